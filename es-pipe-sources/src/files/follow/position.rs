//! What a checkpoint holds for a followed log, which is a stored format, and finding that place again.
//!
//! Rotation changes a log's name, and may change its file or compress it. So a log is known by its
//! text: its first bytes, and the start of the last record that was taken.

use std::fs::{File, Metadata};
use std::io::{self, Read};

use es_pipe_core::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::files::position::{Stamp, VERSION};
use crate::files::unpack::{Stream, read_error, unpack};
use crate::files::watched::WatchedFile;

const HEAD_BYTES: u64 = 1024;
const RECORD_BYTES: usize = 256;

/// The position of the partition that stands for the whole job.
#[derive(Serialize, Deserialize)]
pub(super) struct Beginning {
    pub(super) version: u32,
    /// When the newest file that was already rotated then had last been written.
    pub(super) history_until: (u64, u32),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LogPosition {
    version: u32,
    /// The path at which the log is, or was, written.
    pub(super) path: String,
    /// The file that held it last.
    pub(super) file: FileId,
    pub(super) offset: u64,
    pub(super) line: u64,
    head: Witness,
    last_record: Witness,
}

/// What stays the same when a file is renamed.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct FileId(u64, u64);

impl FileId {
    #[cfg(unix)]
    pub(super) fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self(metadata.dev(), metadata.ino())
    }

    #[cfg(not(unix))]
    pub(super) fn of(metadata: &Metadata) -> Self {
        let created = metadata
            .created()
            .ok()
            .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        Self(0, created.unwrap_or_default().as_nanos() as u64)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Witness {
    offset: u64,
    length: usize,
    hash: String,
}

impl Witness {
    fn new(offset: u64, bytes: &[u8]) -> Self {
        Self { offset, length: bytes.len(), hash: format!("{:016x}", xxh3_64(bytes)) }
    }
}

/// A file, open, whose text may be compressed.
pub(super) struct LogFile {
    pub(super) file: File,
    pub(super) is_compressed: bool,
}

impl LogFile {
    fn text_from(&self, offset: u64) -> Result<Stream<'static>> {
        let file = self.file.try_clone()?;
        let stamp = Stamp::of(&self.file.metadata()?);
        if !self.is_compressed {
            return Ok(Box::new(WatchedFile::new(file, stamp, offset)?));
        }
        let mut text = unpack(Box::new(WatchedFile::new(file, stamp, 0)?), true)?;
        skip(&mut text, offset)?;
        Ok(text)
    }

    pub(super) fn head(&self) -> Result<Vec<u8>> {
        read_up_to(&mut self.text_from(0)?, HEAD_BYTES)
    }
}

/// How a file's text compares with a log's.
pub(super) enum Likeness {
    Other,
    /// It starts the same, and ends before the position.
    Shorter,
    /// It holds all that was taken, and this is the rest.
    Same(Stream<'static>),
}

impl LogPosition {
    pub(super) fn start(path: String, file: FileId, head: &[u8]) -> Self {
        let head = Witness::new(0, head);
        let last_record = Witness::new(0, b"");
        Self { version: VERSION, path, file, offset: 0, line: 1, head, last_record }
    }

    pub(super) fn starts_like(&self, head: &[u8]) -> bool {
        head.get(..self.head.length).is_some_and(|start| Witness::new(0, start) == self.head)
    }

    /// `head` is the file's.
    pub(super) fn compare(&self, file: &LogFile, head: &[u8]) -> Result<Likeness> {
        if !self.starts_like(head) {
            return Ok(Likeness::Other);
        }
        let Witness { offset, length, .. } = self.last_record;
        let mut text = file.text_from(offset)?;
        let found = read_up_to(&mut text, length as u64)?;
        if found.len() == length && Witness::new(offset, &found) != self.last_record {
            return Ok(Likeness::Other);
        }
        let rest = self.offset.saturating_sub(offset + found.len() as u64);
        Ok(if skip(&mut text, rest)? < rest { Likeness::Shorter } else { Likeness::Same(text) })
    }

    /// A young log's head grows with it.
    pub(super) fn set_head(&mut self, head: &[u8]) {
        self.head = Witness::new(0, head);
    }

    pub(super) fn set_last_record(&mut self, offset: u64, text: &[u8]) {
        self.last_record = Witness::new(offset, &text[..text.len().min(RECORD_BYTES)]);
    }
}

fn read_up_to(text: &mut Stream<'_>, length: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    text.take(length).read_to_end(&mut bytes).map_err(read_error)?;
    Ok(bytes)
}

fn skip(text: &mut Stream<'_>, length: u64) -> Result<u64> {
    io::copy(&mut text.take(length), &mut io::sink()).map_err(read_error)
}
