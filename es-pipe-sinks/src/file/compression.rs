//! Compressing a chunk into one whole gzip member or zstd frame.
//!
//! Both formats allow these to be joined end to end, so chunks compress side by side and a file can
//! be cut back to the end of any of them.

use std::io::{self, Read};
use std::path::Path;

use es_pipe_core::{Error, Result};
use libdeflater::{CompressionLvl, Compressor};

use super::paths::extension;

/// On log lines, higher levels save a few percent of the size for much more time.
const GZIP_LEVEL: i32 = 3;
/// Extensions that promise a format which is not written here.
const FOREIGN: [&str; 12] =
    ["7z", "avro", "br", "bz2", "lz4", "parquet", "rar", "tar", "tgz", "xlsx", "xz", "zip"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    Gzip,
    #[cfg(feature = "zstd")]
    Zstd,
}

impl Compression {
    /// The compression that a file's name asks for.
    pub(super) fn of(path: &Path) -> Result<Option<Self>> {
        let refuse =
            |why: &str| Err(Error::usage(format!("cannot write {}: {why}", path.display())));
        match extension(path).as_str() {
            "gz" => Ok(Some(Self::Gzip)),
            #[cfg(feature = "zstd")]
            "zst" => Ok(Some(Self::Zstd)),
            #[cfg(not(feature = "zstd"))]
            "zst" => refuse("this build lacks the zstd feature; use .gz"),
            other if FOREIGN.contains(&other) => refuse(
                "that format is not supported; end the name in .ndjson or .csv, \
                 and add .gz or .zst to compress it",
            ),
            _ => Ok(None),
        }
    }

    pub(super) fn compress(self, chunk: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip => {
                let mut gzip = Compressor::new(CompressionLvl::new(GZIP_LEVEL).unwrap_or_default());
                let mut member = vec![0; gzip.gzip_compress_bound(chunk.len())];
                let length = gzip.gzip_compress(chunk, &mut member).map_err(io::Error::other)?;
                member.truncate(length);
                Ok(member)
            }
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                let mut zstd = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                zstd.include_checksum(true)?;
                zstd.compress(chunk)
            }
        }
    }
}

/// The text in bytes that were written with this compression.
pub(super) fn unpack<'a>(
    compression: Option<Compression>,
    stored: impl Read + 'a,
) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match compression {
        None => Box::new(stored),
        Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(stored)),
        #[cfg(feature = "zstd")]
        Some(Compression::Zstd) => Box::new(zstd::Decoder::new(stored)?),
    })
}
