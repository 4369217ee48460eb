//! An external merge sort of bytes by a number, in one temporary file. It is stable, and its
//! methods block.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

/// In the file, an item has its key and its length before it, in eight bytes each.
const HEADER_BYTES: usize = 16;

/// A stretch of the file that is in order.
#[derive(Debug)]
struct Run {
    last_key: i64,
    bytes: Range<u64>,
}

/// Takes items in any order.
#[derive(Debug)]
pub struct ExternalSort {
    file: File,
    memory: usize,
    bytes: Vec<u8>,
    items: Vec<(i64, Range<usize>)>,
    runs: Vec<Run>,
}

impl ExternalSort {
    /// A sort that holds about `memory` bytes at a time.
    pub fn new(memory: usize) -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        Ok(Self { file, memory, bytes: Vec::new(), items: Vec::new(), runs: Vec::new() })
    }

    /// Adds the item that `write` appends to its buffer.
    pub fn add(&mut self, key: i64, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.items.push((key, start..self.bytes.len()));
        let held = self.bytes.len() + size_of_val(&self.items[..]);
        if held >= self.memory { self.write_run() } else { Ok(()) }
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.items.sort_by_key(|(key, _)| *key);
        let (Some(&(first_key, _)), Some(&(last_key, _))) = (self.items.first(), self.items.last())
        else {
            return Ok(());
        };
        let start = self.runs.last().map_or(0, |run| run.bytes.end);
        let end = start + (self.bytes.len() + HEADER_BYTES * self.items.len()) as u64;
        let mut out = BufWriter::with_capacity(1 << 16, &self.file);
        for (key, item) in self.items.drain(..) {
            out.write_all(&key.to_le_bytes())?;
            out.write_all(&(item.len() as u64).to_le_bytes())?;
            out.write_all(&self.bytes[item])?;
        }
        out.flush()?;
        self.bytes.clear();
        match self.runs.last_mut() {
            // Input that is already in order stays one run.
            Some(run) if run.last_key <= first_key => {
                run.last_key = last_key;
                run.bytes.end = end;
            }
            _ => self.runs.push(Run { last_key, bytes: start..end }),
        }
        Ok(())
    }

    /// All the items, by ascending keys.
    pub fn finish(mut self) -> io::Result<Sorted> {
        self.write_run()?;
        let buffer = (self.memory / self.runs.len().max(1)).clamp(1 << 10, 1 << 18);
        let file = Arc::new(self.file);
        let reader = |run: Run| {
            let range = FileRange { file: Arc::clone(&file), bytes: run.bytes };
            BufReader::with_capacity(buffer, range)
        };
        let readers = self.runs.into_iter().map(reader).collect();
        let mut sorted = Sorted { readers, heads: BinaryHeap::new() };
        for run in 0..sorted.readers.len() {
            sorted.read_head(run)?;
        }
        Ok(sorted)
    }
}

#[derive(Debug)]
struct FileRange {
    file: Arc<File>,
    bytes: Range<u64>,
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.bytes.start))?;
        let length = (&*self.file).take(self.bytes.end - self.bytes.start).read(buffer)?;
        self.bytes.start += length as u64;
        Ok(length)
    }
}

/// Gives the items of a finished sort.
#[derive(Debug)]
pub struct Sorted {
    readers: Vec<BufReader<FileRange>>,
    /// Each run's next key. Among equal keys the earlier run wins, which keeps the sort stable.
    heads: BinaryHeap<Reverse<(i64, usize)>>,
}

impl Sorted {
    /// The key of the item that [`pop`](Self::pop) would give.
    pub fn next_key(&self) -> Option<i64> {
        self.heads.peek().map(|Reverse((key, _))| *key)
    }

    /// The next item, with its key.
    pub fn pop(&mut self) -> io::Result<Option<(i64, Vec<u8>)>> {
        let Some(Reverse((key, run))) = self.heads.pop() else { return Ok(None) };
        let reader = &mut self.readers[run];
        let mut item = vec![0; read_u64(reader)? as usize];
        reader.read_exact(&mut item)?;
        self.read_head(run)?;
        Ok(Some((key, item)))
    }

    fn read_head(&mut self, run: usize) -> io::Result<()> {
        let reader = &mut self.readers[run];
        if !reader.fill_buf()?.is_empty() {
            self.heads.push(Reverse((read_u64(reader)?.cast_signed(), run)));
        }
        Ok(())
    }
}

/// Reads what `to_le_bytes` wrote.
pub fn read_u64(reader: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    reader.read_exact(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}
