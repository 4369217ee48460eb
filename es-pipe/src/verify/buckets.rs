//! Digests dealt into buckets in a temporary file, so that one bucket at a time fits in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use es_pipe_lifecycle::compare::Digest;

pub(super) const COUNT: usize = 1024;
const CHUNK_BYTES: usize = 8 << 10;

pub(super) struct Buckets {
    file: File,
    buckets: Vec<Bucket>,
}

#[derive(Default, Clone)]
struct Bucket {
    /// The offset and length of each chunk in the file.
    chunks: Vec<(u64, usize)>,
    unwritten: Vec<u8>,
}

impl Buckets {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, buckets: vec![Bucket::default(); COUNT] })
    }

    pub(super) fn add(&mut self, hash: u128, digest: &Digest) -> io::Result<()> {
        let bucket = &mut self.buckets[hash as usize % COUNT];
        digest.encode(&mut bucket.unwritten);
        if bucket.unwritten.len() >= CHUNK_BYTES {
            bucket.chunks.push((self.file.seek(SeekFrom::End(0))?, bucket.unwritten.len()));
            self.file.write_all(&std::mem::take(&mut bucket.unwritten))?;
        }
        Ok(())
    }

    /// Empties a bucket, in the order in which it was filled.
    pub(super) fn take(&mut self, number: usize) -> io::Result<Vec<Digest>> {
        let bucket = std::mem::take(&mut self.buckets[number]);
        let mut bytes = Vec::new();
        for (offset, length) in bucket.chunks {
            self.file.seek(SeekFrom::Start(offset))?;
            let start = bytes.len();
            bytes.resize(start + length, 0);
            self.file.read_exact(&mut bytes[start..])?;
        }
        bytes.extend(bucket.unwritten);
        let mut rest = &bytes[..];
        Ok(std::iter::from_fn(|| Digest::decode(&mut rest)).collect())
    }
}
