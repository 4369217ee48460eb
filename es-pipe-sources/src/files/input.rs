//! One file, stream, URL or member of an archive.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use es_pipe_core::{Error, Result};
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::format::Format;
use super::name::{Archive, FileName};
use super::options::Options;
use super::position::Stamp;
use super::remote::{self, RemoteFile};
use super::unpack::{Stream, read_error};
use super::watched::WatchedFile;

#[derive(Clone)]
pub(super) struct Input {
    /// For messages. Like `partition`, it holds no secret.
    pub(super) name: Arc<str>,
    pub(super) partition: String,
    pub(super) address: Address,
    /// What gives the bytes of a URL that is no web server's.
    pub(super) remote: Option<Arc<dyn RemoteFile>>,
}

#[derive(Clone)]
pub(super) enum Address {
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
        Self { name: "stdin".into(), partition: "-".into(), address: Address::Stdin, remote: None }
    }

    pub(super) fn stamped(path: &Path, absolute: &Path, stamp: Option<Stamp>) -> Self {
        Self {
            name: path.strip_prefix(".").unwrap_or(path).to_string_lossy().into(),
            partition: absolute.to_string_lossy().into(),
            address: Address::File { path: path.into(), absolute: absolute.into(), stamp },
            remote: None,
        }
    }

    pub(super) fn url(text: &str) -> Result<Self> {
        if cfg!(not(feature = "http")) {
            return Err(Error::usage("reading a URL needs the http feature of es-pipe-sources"));
        }
        let url = Url::parse(text).map_err(|cause| {
            let hint = "; in a password, write / ? and # as %2F, %3F and %23";
            let hint = if text.contains('@') { hint } else { "" };
            Error::usage(format!("an input is not a valid URL: {cause}{hint}"))
        })?;
        // It is saved only once that host has answered, which shows that it is no user's name.
        let partition = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let name = partition.clone();
        #[cfg(feature = "http")]
        let name = if text.contains('@') { es_pipe_client::redact_url(text) } else { name };
        Ok(Self { name: name.into(), partition, address: Address::Url(url), remote: None })
    }

    pub(super) fn remote(file: &Arc<dyn RemoteFile>) -> Result<Self> {
        let partition = file.address();
        let url = Url::parse(&partition.replace('#', "%23").replace('?', "%3F"))
            .map_err(|cause| Error::usage(format!("{partition} is not an address: {cause}")))?;
        let name = partition.as_str().into();
        let remote = Some(Arc::clone(file));
        Ok(Self { name, partition, address: Address::Url(url), remote })
    }

    /// The file at the relative path `inside` in this archive, as if that were a folder.
    #[cfg(feature = "archives")]
    pub(super) fn member(&self, inside: &Path) -> Self {
        let below = |outer: &str| format!("{outer}/{}", inside.to_string_lossy());
        let address = match &self.address {
            Address::Stdin => Address::Stdin,
            Address::File { path, absolute, stamp } => {
                return Self::stamped(&path.join(inside), &absolute.join(inside), *stamp);
            }
            Address::Url(url) => {
                let mut url = url.clone();
                url.set_path(&below(url.path()));
                Address::Url(url)
            }
        };
        Self {
            name: below(&self.name).into(),
            partition: below(&self.partition),
            address,
            remote: self.remote.clone(),
        }
    }

    /// A partition of its own for a path that is not UTF-8, whose text other paths may share.
    pub(super) fn exact_partition(&self) -> Option<String> {
        let absolute = self.absolute().filter(|absolute| absolute.to_str().is_none())?;
        let bytes = xxh3_64(absolute.as_os_str().as_encoded_bytes());
        Some(format!("{}//{bytes:016x}", self.partition))
    }

    pub(super) fn is_same_url(&self, other: &Self) -> bool {
        match (&self.address, &other.address) {
            (Address::Url(ours), Address::Url(theirs)) => ours == theirs,
            _ => self.partition == other.partition,
        }
    }

    pub(super) fn absolute(&self) -> Option<&Path> {
        match &self.address {
            Address::File { absolute, .. } => Some(absolute),
            _ => None,
        }
    }

    pub(super) fn stamp(&self) -> Option<Stamp> {
        match self.address {
            Address::File { stamp, .. } => stamp,
            _ => self.remote.as_deref().map(remote::stamp),
        }
    }

    /// Whether it can be read only once, and may stay silent for any time.
    pub(super) fn is_stream(&self) -> bool {
        matches!(self.address, Address::Stdin | Address::File { stamp: None, .. })
    }

    pub(super) fn file_name(&self) -> FileName {
        match &self.address {
            Address::Url(url) => FileName::of(url.path()),
            _ => FileName::of(&self.name),
        }
    }

    pub(super) fn archive(&self, options: &Options) -> Option<Archive> {
        let is_told = matches!(options.format, Some(Format::Office | Format::Sheet));
        self.file_name().archive().filter(|_| options.inspects && !is_told)
    }

    /// Whether its name leaves so much open that its first lines have a say in its format.
    pub(super) fn needs_a_look(&self, options: &Options) -> bool {
        let by_extension = self.file_name().extension().and_then(Format::of_extension);
        options.inspects
            && options.format.is_none()
            && options.default_format == Format::Text
            && !self.is_stream()
            && matches!(by_extension, None | Some(Format::Text))
    }

    /// The format, unless only the server or an archive's members can tell.
    pub(super) fn format(&self, options: &Options) -> Option<Format> {
        let name = self.file_name();
        // The merged cells of an xlsb file cannot be read, so its rows must be asked for.
        let may_be_table = options.prefers_rows() && name.extension() != Some("xlsb");
        if (options.sheet.is_some() || may_be_table)
            && name.is_spreadsheet()
            && options.format.is_none()
        {
            return Some(Format::Sheet);
        }
        let suggested = || name.suggested_format().filter(|_| self.needs_a_look(options));
        let by_name = name.extension().and_then(Format::of_extension).or_else(suggested);
        let is_unnamed = self.is_stream() || (name.is_compressed && name.extension().is_none());
        let wants_lines = options.lines.is_set() && matches!(by_name, None | Some(Format::Text));
        match self.address {
            _ if options.format.is_some() => options.format,
            _ if self.archive(options).is_some() => None,
            _ if wants_lines => Some(Format::Lines),
            _ if by_name.is_some() => by_name,
            _ if is_unnamed => Some(Format::Ndjson),
            Address::Url(_) if self.remote.is_none() => None,
            _ => Some(options.default_format),
        }
    }

    /// The stored bytes of a local input.
    pub(super) fn open_local(&self) -> Result<Stream<'static>> {
        let Address::File { path, stamp, .. } = &self.address else {
            return Ok(Box::new(io::stdin().lock()));
        };
        let file = File::open(path).map_err(read_error)?;
        Ok(match *stamp {
            Some(stamp) => Box::new(WatchedFile::new(file, stamp, 0).map_err(read_error)?),
            None => Box::new(file),
        })
    }
}
