//! An external merge sort, in one temporary file. Its methods block.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use es_pipe_core::{Batch, Location, Record};
use xxhash_rust::xxh3::xxh3_64;

/// A stretch of the file that is in order, with one `KEY INPUT LINE RECORD` a line.
#[derive(Debug)]
struct Run {
    first_key: i64,
    last_key: i64,
    bytes: Range<u64>,
}

#[derive(Debug)]
pub(super) struct Sorter {
    file: File,
    memory: usize,
    text: Vec<u8>,
    lines: Vec<(i64, Range<usize>)>,
    runs: Vec<Run>,
    inputs: Vec<Arc<str>>,
    records: u64,
}

impl Sorter {
    pub(super) fn new(memory: usize) -> io::Result<Self> {
        Ok(Self {
            file: tempfile::tempfile()?,
            memory,
            text: Default::default(),
            lines: Default::default(),
            runs: Default::default(),
            inputs: Default::default(),
            records: 0,
        })
    }

    pub(super) fn records(&self) -> u64 {
        self.records
    }

    pub(super) fn add(&mut self, key: i64, record: &Record) -> io::Result<()> {
        let start = self.text.len();
        let place = record.location();
        let input = place.input().unwrap_or_default();
        if self.inputs.last().is_none_or(|last| **last != *input) {
            self.inputs.push(input.into());
        }
        write!(self.text, "{key} {} {} ", self.inputs.len() - 1, place.line().unwrap_or(0))?;
        record.write_line(&mut self.text);
        self.text.push(b'\n');
        self.lines.push((key, start..self.text.len()));
        self.records += 1;
        if self.text.len() >= self.memory { self.write_run() } else { Ok(()) }
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.lines.sort_by_key(|(key, _)| *key);
        let (Some(&(first_key, _)), Some(&(last_key, _))) = (self.lines.first(), self.lines.last())
        else {
            return Ok(());
        };
        let mut out = BufWriter::with_capacity(1 << 16, &self.file);
        self.lines.drain(..).try_for_each(|(_, line)| out.write_all(&self.text[line]))?;
        out.flush()?;
        let start = self.runs.last().map_or(0, |run| run.bytes.end);
        let end = start + self.text.len() as u64;
        self.text.clear();
        match self.runs.last_mut() {
            // Input that is already in order stays one run.
            Some(run) if run.last_key <= first_key => {
                run.last_key = last_key;
                run.bytes.end = end;
            }
            _ => self.runs.push(Run { first_key, last_key, bytes: start..end }),
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<Merger> {
        self.write_run()?;
        let buffer = (self.memory / self.runs.len().max(1)).clamp(1 << 10, 1 << 18);
        let heads = self
            .runs
            .iter()
            .enumerate()
            .map(|(index, run)| Reverse((run.first_key, index)))
            .collect();
        let file = Arc::new(self.file);
        let reader = |run: Run| {
            BufReader::with_capacity(
                buffer,
                FileRange { file: Arc::clone(&file), bytes: run.bytes },
            )
        };
        Ok(Merger {
            readers: self.runs.into_iter().map(reader).collect(),
            heads,
            started: Vec::new(),
            inputs: self.inputs,
        })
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

#[derive(Debug)]
pub(super) struct Merger {
    readers: Vec<BufReader<FileRange>>,
    /// Each run's next key. Among equal keys the earlier run wins, which keeps the sort stable.
    heads: BinaryHeap<Reverse<(i64, usize)>>,
    /// Whether a run's reader is past the key of its next line.
    started: Vec<bool>,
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
        self.heads.is_empty()
    }

    fn next_key(&self) -> Option<i64> {
        self.heads.peek().map(|Reverse((key, _))| *key)
    }

    fn pop(&mut self) -> io::Result<Option<(i64, Location, Vec<u8>)>> {
        let Some(Reverse((key, run))) = self.heads.pop() else { return Ok(None) };
        self.started.resize(self.readers.len(), false);
        let reader = &mut self.readers[run];
        if !std::mem::replace(&mut self.started[run], true) {
            number(reader)?;
        }
        let input = self.inputs.get(number(reader)? as usize).cloned().unwrap_or_default();
        let location = Location::new(input, number(reader)?.cast_unsigned());
        let mut text = Vec::new();
        reader.read_until(b'\n', &mut text)?;
        if !reader.fill_buf()?.is_empty() {
            self.heads.push(Reverse((number(reader)?, run)));
        }
        Ok(Some((key, location, text)))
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

fn number(reader: &mut impl BufRead) -> io::Result<i64> {
    let mut word = Vec::new();
    reader.read_until(b' ', &mut word)?;
    let text = std::str::from_utf8(word.trim_ascii_end()).ok();
    text.and_then(|text| text.parse().ok())
        .ok_or_else(|| io::Error::other("the temporary file is damaged"))
}
