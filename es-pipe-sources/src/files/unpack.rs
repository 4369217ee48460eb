//! From stored bytes to plain ones.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bzip2::bufread::MultiBzDecoder;
use es_pipe_core::{Error, Result};
use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;

use super::complaint::flaw;

/// The most that xz data may ask for, in KiB. `xz -9` needs a quarter of it.
const XZ_MEMORY: u32 = 256 << 10;

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

/// The first bytes of each, where `?` is any byte. Those of bzip2 go on into its first block, or its
/// end, since a text may start with `BZh`.
const MAGIC: [(&[u8], Compression); 5] = [
    (b"\x1f\x8b", Compression::Gzip),
    (b"\x28\xb5\x2f\xfd", Compression::Zstd),
    (b"\xfd7zXZ\0", Compression::Xz),
    (b"BZh?1AY&SY", Compression::Bzip2),
    (b"BZh?\x17rE8P\x90", Compression::Bzip2),
];

pub(super) type Stream<'a> = Box<dyn Read + 'a>;

/// Decompresses `stored` if its first bytes say so.
pub(super) fn unpack<'a>(mut stored: Stream<'a>, is_named_compressed: bool) -> Result<Stream<'a>> {
    let mut start = Vec::new();
    let compression = recognize(&mut stored, &mut start).map_err(read_error)?;
    if start.is_empty() && is_named_compressed {
        return Err(flaw("it is empty, so its compressed data is cut off"));
    }
    let whole = io::Cursor::new(start).chain(stored);
    let Some(compression) = compression else { return Ok(Box::new(whole)) };
    let packed = BufReader::with_capacity(128 << 10, whole);
    Ok(match compression {
        Compression::Gzip => Box::new(Unpacked(MultiGzDecoder::new(packed), "gzip")),
        Compression::Zstd => unpack_zstd(packed)?,
        Compression::Xz => {
            Box::new(Unpacked(XzReader::new_mem_limit(packed, true, XZ_MEMORY), "xz"))
        }
        Compression::Bzip2 => Box::new(Unpacked(MultiBzDecoder::new(packed), "bzip2")),
    })
}

/// Reads no more into `start` than it takes to tell, since a stream may stay silent.
fn recognize(stored: &mut Stream<'_>, start: &mut Vec<u8>) -> io::Result<Option<Compression>> {
    while stored.by_ref().take(1).read_to_end(start)? > 0 {
        let fits = |magic: &[u8]| magic.iter().zip(&*start).all(|(&a, &b)| a == b || a == b'?');
        match MAGIC.into_iter().find(|(magic, _)| fits(magic)) {
            Some((magic, compression)) if magic.len() == start.len() => {
                return Ok(Some(compression));
            }
            Some(_) => {}
            None => break,
        }
    }
    Ok(None)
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
