//! Finds the lines of an index whose documents have a later version, or are deleted. Its methods
//! block, and the keys wait in a temporary file.

use std::collections::HashMap;
use std::io::{self, Write};

use es_pipe_client::cluster::search::Key;
use es_pipe_core::Result;
use es_pipe_sources::changes::temporary_file_error;
use es_pipe_sources::external_sort::ExternalSort;
use xxhash_rust::xxh3::xxh3_64;

use super::live::Outdated;

const MEMORY: usize = 4 << 20;

/// Each entry is `KEY\tLINE`, with no number for a delete. They are sorted by a hash of the key.
pub(super) struct Versions {
    sort: ExternalSort,
    lines: u64,
}

impl Versions {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { sort: ExternalSort::new(MEMORY).map_err(temporary_file_error)?, lines: 0 })
    }

    /// Adds the number of a document's line, or `None` for its delete. A later call outranks it.
    pub(super) fn add(&mut self, key: &Key, line: Option<u64>) -> Result<()> {
        let mut entry = serde_json::to_vec(&(&key.id, &key.routing))?;
        let hash = xxh3_64(&entry).cast_signed();
        entry.push(b'\t');
        if let Some(line) = line {
            write!(entry, "{line}")?;
            self.lines += 1;
        }
        self.sort.add(hash, |item| item.extend(entry)).map_err(temporary_file_error)
    }

    /// How many lines were added.
    pub(super) fn lines(&self) -> u64 {
        self.lines
    }

    pub(super) fn outdated(self) -> Result<Outdated> {
        self.find_outdated().map_err(temporary_file_error)
    }

    fn find_outdated(self) -> io::Result<Outdated> {
        let mut sorted = self.sort.finish()?;
        let mut outdated = Outdated::default();
        let mut current_hash = None;
        // The latest line of each key that has the current hash.
        let mut latest = HashMap::<String, Option<u64>>::new();
        while let Some((hash, entry)) = sorted.pop()? {
            if current_hash.replace(hash) != Some(hash) {
                latest.clear();
            }
            let entry = String::from_utf8_lossy(&entry);
            let (key, line) = entry.split_once('\t').ok_or(io::ErrorKind::InvalidData)?;
            if let Some(Some(earlier)) = latest.insert(key.into(), line.parse().ok()) {
                outdated.insert(earlier);
            }
        }
        Ok(outdated)
    }
}
