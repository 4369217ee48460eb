//! Which index each id was first seen in, for any number of ids in bounded memory. All of it blocks.

use std::collections::HashMap;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

/// Past this size, the entries move to a temporary file.
const IN_MEMORY: usize = 4 << 20;
const ENTRY_BYTES: usize = size_of::<Entry>();
const BUCKET_BYTES: usize = 128 * ENTRY_BYTES;

/// The top 96 bits of an id's hash, and then its index's number, from 1. Zero is an empty place.
type Entry = u128;
const INDEX_BITS: Entry = u32::MAX as Entry;

pub(super) struct SeenIds {
    numbers: HashMap<String, Entry>,
    /// The entries while all are of one index, when none can collide and so none is looked up.
    log: Option<BufWriter<SpooledTempFile>>,
    table: Table,
}

/// A hash table, in which an entry's top `bits` choose its bucket.
struct Table {
    file: SpooledTempFile,
    bits: u32,
}

impl Default for SeenIds {
    fn default() -> Self {
        let log = Some(BufWriter::new(SpooledTempFile::new(IN_MEMORY)));
        let table = Table { file: SpooledTempFile::new(IN_MEMORY), bits: 0 };
        Self { numbers: HashMap::new(), log, table }
    }
}

impl SeenIds {
    /// Notes that `index` has the id with this `hash`, or gives the other index that had it first.
    pub(super) fn add(&mut self, hash: u128, index: &str) -> io::Result<Option<&str>> {
        if !self.numbers.contains_key(index) {
            self.numbers.insert(index.into(), self.numbers.len() as Entry + 1);
        }
        let entry = hash & !INDEX_BITS | self.numbers[index];
        match &mut self.log {
            Some(log) if self.numbers.len() == 1 => {
                return log.write_all(&entry.to_le_bytes()).map(|()| None);
            }
            _ => self.move_log_to_table()?,
        }
        let first = self.table.find_or_insert(entry)?;
        if first == entry {
            return Ok(None);
        }
        let named = self.numbers.iter().find(|(_, number)| **number == first & INDEX_BITS);
        Ok(named.map(|(name, _)| name.as_str()))
    }

    fn move_log_to_table(&mut self) -> io::Result<()> {
        let Some(log) = self.log.take() else { return Ok(()) };
        let mut log = log.into_inner().map_err(io::IntoInnerError::into_error)?;
        let entries = log.stream_position()? / ENTRY_BYTES as u64;
        log.rewind()?;
        let mut log = BufReader::new(log);
        let mut entry = [0; ENTRY_BYTES];
        for _ in 0..entries {
            log.read_exact(&mut entry)?;
            self.table.find_or_insert(Entry::from_le_bytes(entry))?;
        }
        Ok(())
    }
}

impl Table {
    /// The entry that has the same hash, which is `entry` itself if there was none.
    fn find_or_insert(&mut self, entry: Entry) -> io::Result<Entry> {
        if self.bits == 0 {
            self.file.set_len(2 * BUCKET_BYTES as u64)?;
            self.bits = 1;
        }
        let mut bucket = [0; BUCKET_BYTES];
        loop {
            let start = (entry >> (Entry::BITS - self.bits)) as u64 * BUCKET_BYTES as u64;
            self.file.seek(SeekFrom::Start(start))?;
            self.file.read_exact(&mut bucket)?;
            for (place, found) in (0..).zip(entries(&bucket)) {
                if found == 0 {
                    self.file.seek(SeekFrom::Start(start + place * ENTRY_BYTES as u64))?;
                    return self.file.write_all(&entry.to_le_bytes()).map(|()| entry);
                }
                if (found ^ entry) & !INDEX_BITS == 0 {
                    return Ok(found);
                }
            }
            self.split_buckets()?;
        }
    }

    fn split_buckets(&mut self) -> io::Result<()> {
        let mut larger = BufWriter::new(SpooledTempFile::new(IN_MEMORY));
        let mut bucket = [0; BUCKET_BYTES];
        self.file.rewind()?;
        for _ in 0..1_u64 << self.bits {
            self.file.read_exact(&mut bucket)?;
            for half in [0, 1] {
                let belongs =
                    |&it: &Entry| it != 0 && (it << self.bits) >> (Entry::BITS - 1) == half;
                let kept = entries(&bucket).filter(belongs).chain(std::iter::repeat(0));
                for entry in kept.take(BUCKET_BYTES / ENTRY_BYTES) {
                    larger.write_all(&entry.to_le_bytes())?;
                }
            }
        }
        self.file = larger.into_inner().map_err(io::IntoInnerError::into_error)?;
        self.bits += 1;
        Ok(())
    }
}

fn entries(bucket: &[u8]) -> impl Iterator<Item = Entry> {
    bucket.as_chunks().0.iter().copied().map(Entry::from_le_bytes)
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_128;

    use super::*;

    #[test]
    fn each_id_keeps_its_first_index_while_the_table_outgrows_the_memory() {
        let hash = |id: u32| xxh3_128(&id.to_le_bytes());
        let index = |id| if id < 1000 || id % 2 == 0 { "a" } else { "b" };
        let mut seen = SeenIds::default();
        let mut ids = 0;
        while !seen.table.file.is_rolled() {
            assert_eq!(seen.add(hash(ids), index(ids)).unwrap(), None);
            ids += 1;
        }
        for id in (0..ids).step_by(97) {
            assert_eq!(seen.add(hash(id), "c").unwrap(), Some(index(id)));
            assert_eq!(seen.add(hash(id), index(id)).unwrap(), None);
        }
    }
}
