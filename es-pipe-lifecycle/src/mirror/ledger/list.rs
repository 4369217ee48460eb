//! A file of keys under ascending numbers, from which any can be struck off.
//!
//! An entry is a byte that says whether it is struck off, the number in 8 bytes, the lengths of
//! the id and the routing in 4 each, and then both texts. Memory holds one summary for each block.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use es_pipe_client::cluster::search::Key;

use super::narrow::Stretch;

const LIVE: u8 = b'+';
const STRUCK: u8 = b'-';
const HEAD: usize = 17;
const BLOCK: u64 = 512;
/// Fewer struck entries than this are not worth a rewrite.
const LEAST_WASTE: u64 = 50_000;

#[derive(Debug)]
pub(in crate::mirror) struct KeyList {
    path: PathBuf,
    blocks: Vec<Block>,
    length: u64,
    next_number: u64,
    is_synced: bool,
}

#[derive(Debug)]
struct Block {
    first_number: u64,
    offset: u64,
    entries: u64,
    live: u64,
}

/// Where a live entry is.
#[derive(Debug, Clone, Copy)]
pub(in crate::mirror) struct Slot {
    pub(in crate::mirror) number: u64,
    block: usize,
    offset: u64,
}

/// An entry, less its texts.
struct Head {
    is_live: bool,
    number: u64,
    id_length: u32,
    routing_length: u32,
}

impl Head {
    fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut bytes = [0; HEAD];
        from.read_exact(&mut bytes)?;
        let [mark @ (LIVE | STRUCK), number @ .., a, b, c, d, e, f, g, h] = bytes else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        Ok(Self {
            is_live: mark == LIVE,
            number: u64::from_le_bytes(number),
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
    pub(in crate::mirror) fn open(path: PathBuf) -> io::Result<Self> {
        let mut list =
            Self { path, blocks: Vec::new(), length: 0, next_number: 0, is_synced: false };
        let file = match list.file() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(list),
            file => file?,
        };
        let (size, mut reader) = (file.metadata()?.len(), BufReader::with_capacity(1 << 16, &file));
        while let Ok(head) = Head::read(&mut reader)
            && (list.next_number..u64::MAX).contains(&head.number)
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
        if self.blocks.last().is_none_or(|block| block.entries == BLOCK) {
            let (first_number, offset) = (head.number, self.length);
            self.blocks.push(Block { first_number, offset, entries: 0, live: 0 });
        }
        if let Some(block) = self.blocks.last_mut() {
            block.entries += 1;
            block.live += u64::from(head.is_live);
        }
        self.length += HEAD as u64 + head.text_length();
        self.next_number = head.number + 1;
    }

    /// One more than the highest number that was ever added.
    pub(in crate::mirror) fn next_number(&self) -> u64 {
        self.next_number
    }

    pub(in crate::mirror) fn live(&self) -> u64 {
        self.blocks.iter().map(|block| block.live).sum()
    }

    /// Adds the entries, but for those with numbers that the list has passed.
    pub(in crate::mirror) fn add<'a>(
        &mut self,
        entries: impl IntoIterator<Item = (u64, &'a Key)>,
    ) -> io::Result<()> {
        let (mut bytes, mut heads, mut next) = (Vec::new(), Vec::new(), self.next_number);
        for (number, key) in entries {
            if number < next {
                continue;
            }
            next = number + 1;
            let (id, routing) = (key.id.as_str(), key.routing.as_deref().unwrap_or_default());
            let (id_length, routing_length) = (id.len() as u32, routing.len() as u32);
            bytes.push(LIVE);
            bytes.extend(number.to_le_bytes());
            bytes.extend([id_length, routing_length].map(u32::to_le_bytes).as_flattened());
            bytes.extend(id.bytes().chain(routing.bytes()));
            heads.push(Head { is_live: true, number, id_length, routing_length });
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

    /// One stretch for each block, which together cover every number below `end`.
    pub(in crate::mirror) fn stretches(&self, end: u64) -> Vec<Stretch> {
        let starts = || self.blocks.iter().skip(1).map(|block| block.first_number);
        let bounds = [0].into_iter().chain(starts()).zip(starts().chain([end]));
        let live = self.blocks.iter().map(|block| block.live).chain([0]);
        let stretch = |((start, end), documents)| Stretch { numbers: start..end, documents };
        bounds.zip(live).map(stretch).collect()
    }

    /// The blocks that have live entries.
    pub(in crate::mirror) fn live_blocks(&self) -> Vec<usize> {
        (0..self.blocks.len()).filter(|&nth| self.blocks[nth].live > 0).collect()
    }

    /// The live entries of a block.
    pub(in crate::mirror) fn slots(&self, block: usize) -> io::Result<Vec<Slot>> {
        let Block { mut offset, entries, .. } = self.blocks[block];
        let (mut reader, mut slots) = (BufReader::with_capacity(1 << 15, self.file()?), Vec::new());
        reader.seek(SeekFrom::Start(offset))?;
        for _ in 0..entries {
            let head = Head::read(&mut reader)?;
            reader.seek_relative(head.text_length().cast_signed())?;
            slots.extend(head.is_live.then_some(Slot { number: head.number, block, offset }));
            offset += HEAD as u64 + head.text_length();
        }
        Ok(slots)
    }

    pub(in crate::mirror) fn keys(&self, slots: &[Slot]) -> io::Result<Vec<Key>> {
        let mut reader = BufReader::with_capacity(256, self.file()?);
        let key = |slot: &Slot| {
            reader.seek(SeekFrom::Start(slot.offset))?;
            let head = Head::read(&mut reader)?;
            let mut text = |length: u32| {
                let mut bytes = Vec::new();
                reader.by_ref().take(length.into()).read_to_end(&mut bytes)?;
                io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
            };
            let (id, routing) = (text(head.id_length)?, text(head.routing_length)?);
            Ok(Key { id, routing: Some(routing).filter(|routing| !routing.is_empty()) })
        };
        slots.iter().map(key).collect()
    }

    /// A strike that a crash undoes is only made again, so it needs no sync.
    pub(in crate::mirror) fn strike(&mut self, slots: &[Slot]) -> io::Result<()> {
        let mut file = self.file()?;
        for slot in slots {
            file.seek(SeekFrom::Start(slot.offset))?;
            file.write_all(&[STRUCK])?;
            self.blocks[slot.block].live -= 1;
        }
        Ok(())
    }

    pub(in crate::mirror) fn sync(&mut self) -> io::Result<()> {
        if !self.is_synced && self.length > 0 {
            self.file()?.sync_data()?;
        }
        self.is_synced = true;
        Ok(())
    }

    /// Drops the struck entries once they are most of the file. Earlier slots are void after it.
    pub(in crate::mirror) fn tidy(&mut self) -> io::Result<()> {
        let entries: u64 = self.blocks.iter().map(|block| block.entries).sum();
        if entries - self.live() < self.live().max(LEAST_WASTE) {
            return Ok(());
        }
        let draft = self.path.with_extension("new");
        let (mut old, mut new) =
            (BufReader::new(self.file()?), BufWriter::new(File::create(&draft)?));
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

    fn key(number: u64) -> Key {
        Key { id: format!("é{number}"), routing: number.is_multiple_of(3).then(|| "r\n".into()) }
    }

    fn add(list: &mut KeyList, numbers: impl Iterator<Item = u64>) {
        let entries: Vec<_> = numbers.map(|number| (number, key(number))).collect();
        list.add(entries.iter().map(|(number, key)| (*number, key))).unwrap();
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
            assert!(list.next_number() < 4);
            add(&mut list, 0..4);
            assert_eq!(fs::read(&path).unwrap(), whole);
        }
    }

    #[test]
    fn tidying_keeps_the_live_keys_and_the_highest_number() {
        let folder = tempfile::tempdir().unwrap();
        let mut list = KeyList::open(folder.path().join("list")).unwrap();
        add(&mut list, (0..52_000).map(|n| 2 * n));
        let mut slots = live_slots(&list);
        slots.retain(|slot| slot.number % 100 != 0);
        list.strike(&slots).unwrap();
        list.tidy().unwrap();

        let kept: Vec<_> = (0..104_000).step_by(100).map(key).collect();
        assert_eq!((list.keys(&live_slots(&list)).unwrap(), list.next_number()), (kept, 103_999));
        let stretches = [(0..51_200, 512), (51_200..102_400, 512), (102_400..200_000, 16)];
        let stretches = stretches.map(|(numbers, documents)| Stretch { numbers, documents });
        assert_eq!(list.stretches(200_000), stretches);
    }
}
