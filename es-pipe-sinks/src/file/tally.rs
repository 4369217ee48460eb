//! A file's length and hash, by which a later run knows it again.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

/// The first `length` bytes of a file. This is stored in checkpoints.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Committed {
    pub(super) length: u64,
    xxh3: String,
}

impl Committed {
    pub(super) fn nothing() -> Self {
        Tally::default().committed()
    }
}

/// Counts and hashes what is written to it.
#[derive(Clone, Default)]
pub(super) struct Tally {
    length: u64,
    hash: Box<Xxh3Default>,
}

impl Tally {
    /// The tally of a file's first `limit` bytes, or of all if it has fewer.
    pub(super) fn of(mut file: &File, limit: u64) -> io::Result<Self> {
        let mut tally = Self::default();
        file.rewind()?;
        io::copy(&mut BufReader::with_capacity(256 << 10, file.take(limit)), &mut tally)?;
        Ok(tally)
    }

    /// The tally of what was committed, if the file still starts with it.
    pub(super) fn recognize(file: &File, committed: &Committed) -> io::Result<Option<Self>> {
        let tally = Self::of(file, committed.length)?;
        Ok((tally.committed() == *committed).then_some(tally))
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    pub(super) fn committed(&self) -> Committed {
        Committed { length: self.length, xxh3: format!("{:016x}", self.hash.digest()) }
    }

    /// Lets `write` add to `file`. If it fails, none of what it wrote counts.
    pub(super) fn append(
        &mut self,
        file: &File,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut counted = Counted { file, tally: self.clone() };
        if let Err(error) = write(&mut counted) {
            // Only for tidiness: the next run cuts back too.
            let _ = file.set_len(self.length);
            return Err(error);
        }
        *self = counted.tally;
        Ok(())
    }
}

impl Write for Tally {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len() as u64;
        self.hash.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Counted<'a> {
    file: &'a File,
    tally: Tally,
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.tally.write(&bytes[..written])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
