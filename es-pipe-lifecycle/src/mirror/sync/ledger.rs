//! The ids and hashes that a target held at one moment: a stored format. It all blocks.
//!
//! The file is a line of JSON, and then the entries in their order. It says what the target held,
//! whoever wrote that, and any write makes it out of date. So no crash can make it wrong.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use es_pipe_core::plumbing::replace_file;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::diff::Entries;
use super::entry::Entry;

const VERSION: u64 = 1;
const LONGEST_HEADER: u64 = 4096;

/// Changes with each write to a target, and when it is made anew or restored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub(super) identity: String,
    pub(super) writes: u64,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    target: Stamp,
    /// Of all that follows the header.
    checksum: u64,
}

pub(super) struct Ledger {
    pub(super) stamp: Stamp,
    file: File,
    /// Where the entries begin.
    start: u64,
}

impl Ledger {
    pub(super) fn new(stamp: Stamp, entries: File) -> Self {
        Self { stamp, file: entries, start: 0 }
    }

    /// `None` if the file is missing, damaged or of another version, which only costs a reading of
    /// the target.
    pub(super) fn load(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let mut line = Vec::new();
        BufReader::new((&file).take(LONGEST_HEADER)).read_until(b'\n', &mut line).ok()?;
        let header: Header = serde_json::from_slice(&line).ok()?;
        let ledger = Self { stamp: header.target, file, start: line.len() as u64 };
        (header.version == VERSION && ledger.checksum().ok()? == header.checksum).then_some(ledger)
    }

    pub(super) fn save(&self, path: &Path) -> io::Result<()> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        let header =
            Header { version: VERSION, target: self.stamp.clone(), checksum: self.checksum()? };
        replace_file(path, &path.with_extension("draft"), |out| {
            writeln!(out, "{}", serde_json::to_string(&header)?)?;
            io::copy(&mut self.reader()?, out).map(drop)
        })
    }

    pub(super) fn entries(&self) -> io::Result<Entries> {
        let mut reader = self.reader()?;
        Ok(Box::new(move || Entry::read(&mut reader)))
    }

    /// Only one reader can be in use at a time.
    fn reader(&self) -> io::Result<BufReader<File>> {
        let mut file = self.file.try_clone()?;
        file.seek(SeekFrom::Start(self.start))?;
        Ok(BufReader::with_capacity(1 << 16, file))
    }

    fn checksum(&self) -> io::Result<u64> {
        let mut reader = self.reader()?;
        let mut hash = Xxh3::new();
        loop {
            let bytes = reader.fill_buf()?;
            if bytes.is_empty() {
                return Ok(hash.digest());
            }
            hash.update(bytes);
            let length = bytes.len();
            reader.consume(length);
        }
    }
}
