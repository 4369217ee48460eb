//! What a checkpoint holds for a followed log, which is a stored format, and finding that place again.
//!
//! Rotation changes a log's name, and may change its file or compress it. So a log is known by its
//! text: its first bytes after any NULs, and the start of the last record that was taken.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};

use es_pipe_core::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::files::position::Stamp;
use crate::files::unpack::{Stream, read_error, unpack};
use crate::files::watched::WatchedFile;

/// That of a log's position.
const VERSION: u32 = 2;
pub(super) const HEAD_BYTES: u64 = 1024;
const RECORD_BYTES: usize = 256;

/// The position of the partition that stands for the whole job.
#[derive(Serialize, Deserialize)]
pub(super) struct Beginning {
    /// That of the rules for reading files when the job began.
    pub(super) version: u32,
    /// When the newest file that was already rotated then had last been written.
    pub(super) history_until: (u64, u32),
    /// That covers rotated files behind a link, and those in xz or bzip2. The first release did not
    /// see them.
    #[serde(default)]
    pub(super) covers_all: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LogPosition {
    version: u32,
    /// The path at which the log is, or was, written.
    pub(super) path: String,
    /// The file that `path` led to when the log was found, if it is a symbolic link.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) target: Option<String>,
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

    fn head_at(&self, offset: u64) -> Result<Vec<u8>> {
        read_up_to(&mut self.text_from(offset)?, HEAD_BYTES)
    }

    /// Where its text starts. A program that writes on at its old offset after a truncation leaves
    /// NULs up to there. `None` if it has no text yet.
    fn start(&self) -> Result<Option<u64>> {
        let mut text = BufReader::with_capacity(64 << 10, self.text_from(0)?);
        let mut start = 0;
        loop {
            let read = text.fill_buf().map_err(read_error)?;
            let length = read.len();
            match read.iter().position(|&byte| byte != 0) {
                Some(at) => return Ok(Some(start + at as u64)),
                None if length == 0 => return Ok(None),
                None => start += length as u64,
            }
            text.consume(length);
        }
    }

    /// If `other` starts with all of its text: the length of that, and whether `other` ends there.
    pub(super) fn as_start_of(&self, other: &Self) -> Result<Option<(u64, bool)>> {
        let mut ours = self.text_from(0)?;
        let mut theirs = other.text_from(0)?;
        let mut length = 0;
        loop {
            let part = read_up_to(&mut ours, 64 << 10)?;
            if part.is_empty() {
                return Ok(Some((length, skip(&mut theirs, 1)? == 0)));
            }
            if part != read_up_to(&mut theirs, part.len() as u64)? {
                return Ok(None);
            }
            length += part.len() as u64;
        }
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
    /// The start of the text in `open`, or `None` if it has none yet.
    pub(super) fn start(path: String, file: FileId, open: &LogFile) -> Result<Option<Self>> {
        let Some(offset) = open.start()? else { return Ok(None) };
        let head = Witness::new(offset, &open.head_at(offset)?);
        let last_record = Witness::new(offset, b"");
        let target = None;
        let position =
            Self { version: VERSION, path, target, file, offset, line: 1, head, last_record };
        Ok(Some(position).filter(|position| position.head.length > 0))
    }

    /// What `file` has where the log's text starts.
    pub(super) fn head_in(&self, file: &LogFile) -> Result<Vec<u8>> {
        file.head_at(self.head.offset)
    }

    /// `head` is from [`head_in`](Self::head_in).
    pub(super) fn starts_like(&self, head: &[u8]) -> bool {
        let start = head.get(..self.head.length);
        start.is_some_and(|start| Witness::new(self.head.offset, start) == self.head)
    }

    /// `head` is from [`head_in`](Self::head_in).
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
        self.head = Witness::new(self.head.offset, head);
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
