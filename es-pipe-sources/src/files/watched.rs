//! A file that fails, and does not just end, if it is truncated or rewritten while it is read.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use es_pipe_core::{Error, ErrorKind};

use super::position::Stamp;

const WITNESS_BYTES: usize = 256;

pub(super) struct WatchedFile {
    file: File,
    /// As it was last seen.
    stamp: Stamp,
    offset: u64,
    /// The bytes just before the offset. A file that only grows keeps them.
    witness: Vec<u8>,
}

impl WatchedFile {
    /// Reads from `offset` a file that was seen with this stamp.
    pub(super) fn new(mut file: File, stamp: Stamp, offset: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self { file, stamp, offset, witness: Vec::new() })
    }

    /// Whether it still holds what was read. `next` is where the read that just ended has left it.
    fn is_intact(&mut self, next: u64) -> io::Result<bool> {
        let now = Stamp::of(&self.file.metadata()?);
        let before = std::mem::replace(&mut self.stamp, now);
        if now == before {
            return Ok(true);
        }
        let mut found = Vec::new();
        self.file.seek(SeekFrom::Start(self.offset - self.witness.len() as u64))?;
        (&self.file).take(self.witness.len() as u64).read_to_end(&mut found)?;
        self.file.seek(SeekFrom::Start(next))?;
        Ok(now.length >= before.length && found == self.witness)
    }
}

impl Read for WatchedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        if !self.is_intact(self.offset + length as u64)? {
            let message = "it was truncated or rewritten during the run";
            return Err(io::Error::other(Error::new(ErrorKind::JobChanged, message)));
        }
        self.offset += length as u64;
        self.witness.extend_from_slice(&buffer[length.saturating_sub(WITNESS_BYTES)..length]);
        self.witness.drain(..self.witness.len().saturating_sub(WITNESS_BYTES));
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_is_read_and_any_other_change_is_an_error() {
        for (changed, rest) in [("abcdefgh", Some("defgh")), ("abcd", None), ("ABCDEFGH", None)] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, "abcdef").unwrap();
            let stamp = Stamp::of(&file.path().metadata().unwrap());
            let mut watched = WatchedFile::new(file.reopen().unwrap(), stamp, 0).unwrap();
            watched.read_exact(&mut [0; 3]).unwrap();
            std::fs::write(&file, changed).unwrap();
            assert_eq!(io::read_to_string(watched).ok().as_deref(), rest);
        }
    }
}
