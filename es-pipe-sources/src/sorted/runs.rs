//! Records in an external sort. Its methods block.

use std::io;
use std::sync::Arc;

use es_pipe_core::{Batch, Location, Record};
use xxhash_rust::xxh3::xxh3_64;

use crate::external_sort::{ExternalSort, Sorted, read_u64};

/// Each item is the number of a record's input, that of its line, and then the line itself.
#[derive(Debug)]
pub(super) struct Sorter {
    sort: ExternalSort,
    inputs: Vec<Arc<str>>,
    records: u64,
}

impl Sorter {
    pub(super) fn new(memory: usize) -> io::Result<Self> {
        Ok(Self { sort: ExternalSort::new(memory)?, inputs: Vec::new(), records: 0 })
    }

    pub(super) fn records(&self) -> u64 {
        self.records
    }

    pub(super) fn add(&mut self, key: i64, record: &Record) -> io::Result<()> {
        let place = record.location();
        let input = place.input().unwrap_or_default();
        if self.inputs.last().is_none_or(|last| **last != *input) {
            self.inputs.push(input.into());
        }
        self.records += 1;
        self.sort.add(key, |item| {
            item.extend((self.inputs.len() as u64 - 1).to_le_bytes());
            item.extend(place.line().unwrap_or(0).to_le_bytes());
            record.write_line(item);
            item.push(b'\n');
        })
    }

    pub(super) fn finish(self) -> io::Result<Merger> {
        Ok(Merger { sorted: self.sort.finish()?, inputs: self.inputs })
    }
}

#[derive(Debug)]
pub(super) struct Merger {
    sorted: Sorted,
    inputs: Vec<Arc<str>>,
}

pub(super) struct Taken {
    pub(super) batch: Batch,
    pub(super) digest: u64,
    /// The last record's key, if no later record has it.
    pub(super) ends_a_time: Option<i64>,
}

impl Merger {
    pub(super) fn is_empty(&self) -> bool {
        self.next_key().is_none()
    }

    fn next_key(&self) -> Option<i64> {
        self.sorted.next_key()
    }

    fn pop(&mut self) -> io::Result<Option<(i64, Location, Vec<u8>)>> {
        let Some((key, item)) = self.sorted.pop()? else { return Ok(None) };
        let mut rest = &item[..];
        let input = self.inputs.get(read_u64(&mut rest)? as usize).cloned().unwrap_or_default();
        let location = Location::new(input, read_u64(&mut rest)?);
        Ok(Some((key, location, rest.to_vec())))
    }

    /// Gives the digest of what it drops.
    pub(super) fn skip_up_to(&mut self, key: i64) -> io::Result<u64> {
        let mut digest = 0u64;
        while self.next_key().is_some_and(|next| next <= key) {
            digest = digest.wrapping_add(self.pop()?.map_or(0, |(_, _, text)| xxh3_64(&text)));
        }
        Ok(digest)
    }

    /// Takes about so many records or bytes, and up to twice that to reach the end of a key.
    pub(super) fn take(&mut self, records: usize, bytes: usize) -> io::Result<Taken> {
        let mut taken = Taken { batch: Batch::new(), digest: 0, ends_a_time: None };
        let mut size = 0;
        while let Some((key, location, text)) = self.pop()? {
            size += text.len();
            taken.digest = taken.digest.wrapping_add(xxh3_64(&text));
            taken.batch.parse(text, location);
            taken.ends_a_time = Some(key).filter(|&key| self.next_key() != Some(key));
            let slack = if taken.ends_a_time.is_some() { 1 } else { 2 };
            if taken.batch.len() / slack >= records || size / slack >= bytes {
                break;
            }
        }
        Ok(taken)
    }
}
