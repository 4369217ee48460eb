//! A file of keys in the order of their sequence numbers, from which any can be removed. Keys of a
//! shrunk index may share a number, and are then in one block.
//!
//! An entry is a byte that says whether it is removed, the number in 8 bytes, the lengths of
//! the id and the routing in 4 each, and then both texts. Memory holds one summary for each block.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use es_pipe_client::cluster::search::Key;

use super::narrow::RangeCount;

const LIVE: u8 = b'+';
const REMOVED: u8 = b'-';
const HEAD: usize = 17;
const BLOCK: u64 = 512;
/// Fewer removed entries than this are not worth a rewrite.
const LEAST_WASTE: u64 = 50_000;

#[derive(Debug)]
pub(in crate::changes) struct KeyList {
    path: PathBuf,
    blocks: Vec<Block>,
    length: u64,
    next_seq_no: u64,
    is_synced: bool,
}

#[derive(Debug)]
struct Block {
    first_seq_no: u64,
    offset: u64,
    entries: u64,
    live: u64,
}

/// Where a live entry is.
#[derive(Debug, Clone, Copy)]
pub(in crate::changes) struct Slot {
    pub(in crate::changes) seq_no: u64,
    block: usize,
    offset: u64,
}

/// An entry, less its texts.
struct Head {
    is_live: bool,
    seq_no: u64,
    id_length: u32,
    routing_length: u32,
}

impl Head {
    fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut bytes = [0; HEAD];
        from.read_exact(&mut bytes)?;
        let [mark @ (LIVE | REMOVED), seq_no @ .., a, b, c, d, e, f, g, h] = bytes else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        Ok(Self {
            is_live: mark == LIVE,
            seq_no: u64::from_le_bytes(seq_no),
            id_length: u32::from_le_bytes([a, b, c, d]),
            routing_length: u32::from_le_bytes([e, f, g, h]),
        })
    }

    fn text_length(&self) -> u64 {
        u64::from(self.id_length) + u64::from(self.routing_length)
    }
}

impl KeyList {
    /// Reads the file as far as it is whole. One that does not exist is an empty list.
    pub(in crate::changes) fn open(path: PathBuf) -> io::Result<Self> {
        let mut list =
            Self { path, blocks: Vec::new(), length: 0, next_seq_no: 0, is_synced: false };
        let file = match list.file() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(list),
            file => file?,
        };
        let size = file.metadata()?.len();
        let mut reader = BufReader::with_capacity(1 << 16, &file);
        while let Ok(head) = Head::read(&mut reader)
            && (list.next_seq_no.saturating_sub(1)..u64::MAX).contains(&head.seq_no)
            && list.length + HEAD as u64 + head.text_length() <= size
        {
            reader.seek_relative(head.text_length().cast_signed())?;
            list.count_in(&head);
        }
        file.set_len(list.length)?;
        Ok(list)
    }

    /// Opened for each use, as a cluster may have more shards than a process may have files.
    fn file(&self) -> io::Result<File> {
        File::options().read(true).write(true).open(&self.path)
    }

    fn count_in(&mut self, head: &Head) {
        let is_new_number = head.seq_no >= self.next_seq_no;
        if self.blocks.last().is_none_or(|block| block.entries >= BLOCK && is_new_number) {
            self.blocks.push(Block {
                first_seq_no: head.seq_no,
                offset: self.length,
                entries: 0,
                live: 0,
            });
        }
        if let Some(block) = self.blocks.last_mut() {
            block.entries += 1;
            block.live += u64::from(head.is_live);
        }
        self.length += HEAD as u64 + head.text_length();
        self.next_seq_no = head.seq_no + 1;
    }

    /// One more than the highest sequence number that was ever added.
    pub(in crate::changes) fn next_seq_no(&self) -> u64 {
        self.next_seq_no
    }

    pub(in crate::changes) fn live(&self) -> u64 {
        self.blocks.iter().map(|block| block.live).sum()
    }

    /// Appends the entries. Those below [`next_seq_no`](Self::next_seq_no) are skipped.
    pub(in crate::changes) fn add<'a>(
        &mut self,
        entries: impl IntoIterator<Item = (u64, &'a Key)>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        let mut heads = Vec::new();
        for (seq_no, key) in entries {
            if seq_no < self.next_seq_no {
                continue;
            }
            let id = key.id.as_str();
            let routing = key.routing.as_deref().unwrap_or_default();
            let id_length = id.len() as u32;
            let routing_length = routing.len() as u32;
            bytes.push(LIVE);
            bytes.extend(seq_no.to_le_bytes());
            bytes.extend([id_length, routing_length].map(u32::to_le_bytes).as_flattened());
            bytes.extend(id.bytes().chain(routing.bytes()));
            heads.push(Head { is_live: true, seq_no, id_length, routing_length });
        }
        if !heads.is_empty() {
            let mut file =
                File::options().write(true).create(true).truncate(false).open(&self.path)?;
            file.seek(SeekFrom::Start(self.length))?;
            file.write_all(&bytes)?;
            heads.iter().for_each(|head| self.count_in(head));
            self.is_synced = false;
        }
        Ok(())
    }

    /// The live entries of each block. The ranges together cover every sequence number below `end`.
    pub(in crate::changes) fn block_counts(&self, end: u64) -> Vec<RangeCount> {
        let starts = || self.blocks.iter().skip(1).map(|block| block.first_seq_no);
        let bounds = [0].into_iter().chain(starts()).zip(starts().chain([end]));
        let live = self.blocks.iter().map(|block| block.live).chain([0]);
        let count = |((start, end), documents)| RangeCount { seq_nos: start..end, documents };
        bounds.zip(live).map(count).collect()
    }

    /// The blocks that have live entries.
    pub(in crate::changes) fn live_blocks(&self) -> Vec<usize> {
        (0..self.blocks.len()).filter(|&nth| self.blocks[nth].live > 0).collect()
    }

    /// The live entries of a block.
    pub(in crate::changes) fn slots(&self, block: usize) -> io::Result<Vec<Slot>> {
        let Block { mut offset, entries, .. } = self.blocks[block];
        let mut reader = BufReader::with_capacity(1 << 15, self.file()?);
        let mut slots = Vec::new();
        reader.seek(SeekFrom::Start(offset))?;
        for _ in 0..entries {
            let head = Head::read(&mut reader)?;
            reader.seek_relative(head.text_length().cast_signed())?;
            slots.extend(head.is_live.then_some(Slot { seq_no: head.seq_no, block, offset }));
            offset += HEAD as u64 + head.text_length();
        }
        Ok(slots)
    }

    pub(in crate::changes) fn keys(&self, slots: &[Slot]) -> io::Result<Vec<Key>> {
        let mut reader = BufReader::with_capacity(256, self.file()?);
        let key = |slot: &Slot| {
            reader.seek(SeekFrom::Start(slot.offset))?;
            let head = Head::read(&mut reader)?;
            let mut text = |length: u32| {
                let mut bytes = Vec::new();
                reader.by_ref().take(length.into()).read_to_end(&mut bytes)?;
                io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
            };
            let id = text(head.id_length)?;
            let routing = text(head.routing_length)?;
            Ok(Key { id, routing: Some(routing).filter(|routing| !routing.is_empty()) })
        };
        slots.iter().map(key).collect()
    }

    /// Marks entries as removed. It needs no sync: if a crash undoes it, the next round repeats it.
    pub(in crate::changes) fn remove(&mut self, slots: &[Slot]) -> io::Result<()> {
        let mut file = self.file()?;
        for slot in slots {
            file.seek(SeekFrom::Start(slot.offset))?;
            file.write_all(&[REMOVED])?;
            self.blocks[slot.block].live -= 1;
        }
        Ok(())
    }

    pub(in crate::changes) fn sync(&mut self) -> io::Result<()> {
        if !self.is_synced && self.length > 0 {
            self.file()?.sync_data()?;
        }
        self.is_synced = true;
        Ok(())
    }

    /// Drops the removed entries once they are most of the file. Earlier slots are void after it.
    pub(in crate::changes) fn compact(&mut self) -> io::Result<()> {
        let entries: u64 = self.blocks.iter().map(|block| block.entries).sum();
        if entries - self.live() < self.live().max(LEAST_WASTE) {
            return Ok(());
        }
        let draft = self.path.with_extension("new");
        let mut old = BufReader::new(self.file()?);
        let mut new = BufWriter::new(File::create(&draft)?);
        let mut entry = Vec::new();
        for left in (0..entries).rev() {
            entry.clear();
            old.by_ref().take(HEAD as u64).read_to_end(&mut entry)?;
            let head = Head::read(&mut &entry[..])?;
            old.by_ref().take(head.text_length()).read_to_end(&mut entry)?;
            // The last one stays, to show how far the list has come.
            if head.is_live || left == 0 {
                new.write_all(&entry)?;
            }
        }
        new.into_inner()?.sync_data()?;
        fs::rename(draft, &self.path)?;
        *self = Self::open(self.path.clone())?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(seq_no: u64) -> Key {
        Key { id: format!("é{seq_no}"), routing: seq_no.is_multiple_of(3).then(|| "r\n".into()) }
    }

    fn add(list: &mut KeyList, seq_nos: impl Iterator<Item = u64>) {
        let entries: Vec<_> = seq_nos.map(|seq_no| (seq_no, key(seq_no))).collect();
        list.add(entries.iter().map(|(seq_no, key)| (*seq_no, key))).unwrap();
    }

    fn live_slots(list: &KeyList) -> Vec<Slot> {
        list.live_blocks().into_iter().flat_map(|block| list.slots(block).unwrap()).collect()
    }

    #[test]
    fn a_file_cut_anywhere_gives_its_whole_entries_and_takes_the_rest_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("list");
        add(&mut KeyList::open(path.clone()).unwrap(), 0..4);
        let whole = fs::read(&path).unwrap();
        for length in 0..whole.len() {
            fs::write(&path, &whole[..length]).unwrap();
            let mut list = KeyList::open(path.clone()).unwrap();
            assert!(list.next_seq_no() < 4);
            add(&mut list, 0..4);
            assert_eq!(fs::read(&path).unwrap(), whole);
        }
    }

    #[test]
    fn compacting_keeps_the_live_keys_and_the_highest_seq_no() {
        let folder = tempfile::tempdir().unwrap();
        let mut list = KeyList::open(folder.path().join("list")).unwrap();
        add(&mut list, (0..52_000).map(|n| 2 * n));
        let mut slots = live_slots(&list);
        slots.retain(|slot| slot.seq_no % 100 != 0);
        list.remove(&slots).unwrap();
        list.compact().unwrap();

        let kept: Vec<_> = (0..104_000).step_by(100).map(key).collect();
        assert_eq!((list.keys(&live_slots(&list)).unwrap(), list.next_seq_no()), (kept, 103_999));
        let counts = [(0..51_200, 512), (51_200..102_400, 512), (102_400..200_000, 16)];
        let counts = counts.map(|(seq_nos, documents)| RangeCount { seq_nos, documents });
        assert_eq!(list.block_counts(200_000), counts);
    }
}
