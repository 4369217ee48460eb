//! From stored bytes to plain ones.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use es_pipe_core::{Error, Result};

use super::complaint::flaw;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";

pub(super) type Stream<'a> = Box<dyn Read + 'a>;

/// Decompresses `stored` if its first bytes say so.
pub(super) fn unpack<'a>(mut stored: Stream<'a>, is_named_compressed: bool) -> Result<Stream<'a>> {
    let mut start = Vec::new();
    stored.by_ref().take(2).read_to_end(&mut start).map_err(read_error)?;
    if ZSTD_MAGIC.starts_with(&start) {
        stored.by_ref().take(2).read_to_end(&mut start).map_err(read_error)?;
    }
    if start.is_empty() && is_named_compressed {
        return Err(flaw("it is empty, so its compressed data is cut off"));
    }
    let is_gzip = start == GZIP_MAGIC;
    let is_zstd = start == ZSTD_MAGIC;
    let whole = io::Cursor::new(start).chain(stored);
    let buffered = |whole| BufReader::with_capacity(128 << 10, whole);
    match (is_gzip, is_zstd) {
        (true, _) => {
            Ok(Box::new(Unpacked(flate2::bufread::MultiGzDecoder::new(buffered(whole)), "gzip")))
        }
        (_, true) => unpack_zstd(buffered(whole)),
        _ => Ok(Box::new(whole)),
    }
}

#[cfg(feature = "zstd")]
fn unpack_zstd<'a>(packed: impl BufRead + 'a) -> Result<Stream<'a>> {
    Ok(Box::new(Unpacked(zstd::Decoder::with_buffer(packed).map_err(read_error)?, "zstd")))
}

#[cfg(not(feature = "zstd"))]
fn unpack_zstd<'a>(_: impl BufRead) -> Result<Stream<'a>> {
    Err(flaw("it is compressed with zstd, which needs the zstd feature of es-pipe-sources"))
}

/// Keeps the kind of an error that a reader wrapped, since an outage is no fault of the file.
pub(super) fn read_error(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| flaw(error.to_string()))
}

/// Adds what is read to a count.
pub(super) struct Counted<R>(pub(super) R, pub(super) Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}

/// A decoder whose errors name the compression.
struct Unpacked<R>(R, &'static str);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            let is_already_explained = error.get_ref().is_some_and(|inner| inner.is::<Error>());
            if is_already_explained || error.raw_os_error().is_some() {
                return error;
            }
            io::Error::other(format!("its {} data is cut off or damaged ({error})", self.1))
        })
    }
}
