//! One file, stream or URL, and opening it as plain bytes.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use es_pipe_core::{Error, Result};
use url::Url;

use super::builder::Options;
use super::position::Stamp;
use super::{Format, flaw};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
const COMPRESSED: [&str; 4] = ["gz", "gzip", "zst", "zstd"];

pub(super) struct Input {
    /// For messages. Like `partition`, it holds no secret.
    pub(super) name: Arc<str>,
    pub(super) partition: String,
    pub(super) place: Place,
}

pub(super) enum Place {
    Stdin,
    /// `stamp` is `None` for a pipe or a device.
    File {
        path: PathBuf,
        absolute: PathBuf,
        stamp: Option<Stamp>,
    },
    Url(Url),
}

impl std::fmt::Debug for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}

impl Input {
    pub(super) fn stdin() -> Self {
        Self { name: "stdin".into(), partition: "-".into(), place: Place::Stdin }
    }

    pub(super) fn file(path: &Path, absolute: &Path, metadata: &Metadata) -> Self {
        let stamp = metadata.is_file().then(|| Stamp::of(metadata));
        Self {
            name: path.strip_prefix(".").unwrap_or(path).to_string_lossy().into(),
            partition: absolute.to_string_lossy().into(),
            place: Place::File { path: path.into(), absolute: absolute.into(), stamp },
        }
    }

    pub(super) fn url(text: &str) -> Result<Self> {
        if cfg!(not(feature = "http")) {
            return Err(Error::usage("reading a URL needs the http feature of es-pipe-sources"));
        }
        let url = Url::parse(text)
            .map_err(|cause| Error::usage(format!("an input is not a valid URL: {cause}")))?;
        let name = format!("{}{}", url.origin().ascii_serialization(), url.path());
        Ok(Self { name: name.as_str().into(), partition: name, place: Place::Url(url) })
    }

    pub(super) fn is_same_place(&self, other: &Self) -> bool {
        match (&self.place, &other.place) {
            (Place::Url(ours), Place::Url(theirs)) => ours == theirs,
            _ => self.partition == other.partition,
        }
    }

    pub(super) fn stamp(&self) -> Option<Stamp> {
        match self.place {
            Place::File { stamp, .. } => stamp,
            _ => None,
        }
    }

    /// Whether it can be read only once, and may stay silent for any time.
    pub(super) fn is_stream(&self) -> bool {
        matches!(self.place, Place::Stdin | Place::File { stamp: None, .. })
    }

    /// The extension before any that names a compression, and whether there is such a one.
    fn extension(&self) -> (Option<&str>, bool) {
        let file_name =
            self.name.rsplit(['/', std::path::MAIN_SEPARATOR]).next().unwrap_or_default();
        let mut extensions =
            file_name.split_once('.').into_iter().flat_map(|(_, rest)| rest.rsplit('.'));
        match extensions.next() {
            Some(last) if COMPRESSED.iter().any(|known| known.eq_ignore_ascii_case(last)) => {
                (extensions.next(), true)
            }
            last => (last, false),
        }
    }

    /// The format, unless only the server can tell.
    pub(super) fn format(&self, options: &Options) -> Option<Format> {
        let (extension, is_compressed) = self.extension();
        options.format.or(extension.and_then(Format::of_extension)).or(match self.place {
            _ if self.is_stream() || (is_compressed && extension.is_none()) => Some(Format::Ndjson),
            Place::Url(_) => None,
            _ => Some(options.default_format),
        })
    }

    /// The stored bytes of a local input.
    pub(super) fn open_local(&self) -> Result<Box<dyn Read>> {
        Ok(match &self.place {
            Place::File { path, .. } => Box::new(File::open(path).map_err(read_error)?),
            _ => Box::new(io::stdin().lock()),
        })
    }

    /// Decompresses `stored` if its first bytes say so, and counts them in `progress`.
    pub(super) fn unpack(
        &self,
        stored: Box<dyn Read>,
        progress: Arc<AtomicU64>,
    ) -> Result<Box<dyn Read>> {
        let mut stored = Counted { inner: stored, progress };
        let mut start = Vec::new();
        stored.by_ref().take(2).read_to_end(&mut start).map_err(read_error)?;
        if ZSTD_MAGIC.starts_with(&start) {
            stored.by_ref().take(2).read_to_end(&mut start).map_err(read_error)?;
        }
        if start.is_empty() && self.extension().1 {
            return Err(flaw("it is empty, so its compressed data is cut off"));
        }
        let (is_gzip, is_zstd) = (start == GZIP_MAGIC, start == ZSTD_MAGIC);
        let whole = io::Cursor::new(start).chain(stored);
        let buffered = |whole| BufReader::with_capacity(128 << 10, whole);
        match (is_gzip, is_zstd) {
            (true, _) => Ok(Box::new(Unpacked(
                flate2::bufread::MultiGzDecoder::new(buffered(whole)),
                "gzip",
            ))),
            (_, true) => unpack_zstd(buffered(whole)),
            _ => Ok(Box::new(whole)),
        }
    }
}

#[cfg(feature = "zstd")]
fn unpack_zstd(packed: impl BufRead + 'static) -> Result<Box<dyn Read>> {
    Ok(Box::new(Unpacked(zstd::Decoder::with_buffer(packed).map_err(read_error)?, "zstd")))
}

#[cfg(not(feature = "zstd"))]
fn unpack_zstd(_: impl BufRead) -> Result<Box<dyn Read>> {
    Err(flaw("it is compressed with zstd, which needs the zstd feature of es-pipe-sources"))
}

/// Keeps the kind of an error that a download wrapped, since an outage is no fault of the file.
pub(super) fn read_error(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| flaw(error.to_string()))
}

struct Counted {
    inner: Box<dyn Read>,
    progress: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.progress.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

/// A decoder whose errors name the compression.
struct Unpacked<R>(R, &'static str);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            let is_a_download_fault = error.get_ref().is_some_and(|inner| inner.is::<Error>());
            if is_a_download_fault || error.raw_os_error().is_some() {
                return error;
            }
            io::Error::other(format!("its {} data is cut off or damaged ({error})", self.1))
        })
    }
}
