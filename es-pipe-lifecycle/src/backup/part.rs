//! A part that is being filled, and how it outlives a kill.
//!
//! It waits in memory until it is full. At each save of a job, what is new in it is stored as a
//! piece. Whatever length a save has recorded, those bytes begin the pieces, or the whole part.

use std::collections::BTreeMap;
use std::io::{self, Write};

use es_pipe_client::store::Store;
use es_pipe_core::{Bytes, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use super::manifest::{Listed, Part, hex};

/// Whole gzip members, with so many lines.
pub(super) struct Chunk {
    pub(super) documents: Bytes,
    /// A line for each document, if changes are tracked.
    pub(super) keys: Option<Bytes>,
    pub(super) lines: u64,
}

pub(super) struct OpenPart {
    documents: OpenFile,
    keys: OpenFile,
    lines: u64,
}

impl OpenPart {
    /// The part `name` of the index whose folder is given.
    pub(super) fn new(folder: &str, name: &str) -> Self {
        Self {
            documents: OpenFile::new(format!("{folder}/{name}.ndjson.gz")),
            keys: OpenFile::new(format!("{folder}/keys/{name}.gz")),
            lines: 0,
        }
    }

    pub(super) fn push(&mut self, chunk: Chunk) {
        self.documents.push(chunk.documents);
        if let Some(keys) = chunk.keys {
            self.keys.push(keys);
        }
        self.lines += chunk.lines;
    }

    /// The bytes that it holds in memory.
    pub(super) fn len(&self) -> usize {
        self.documents.len() + self.keys.len()
    }

    pub(super) fn so_far(&self) -> Part {
        let keys = (!self.keys.chunks.is_empty()).then(|| self.keys.so_far());
        Part { listed: self.documents.so_far(), documents: self.lines, live: None, keys }
    }

    pub(super) async fn save(&mut self, store: &dyn Store) -> Result<()> {
        tokio::try_join!(self.documents.save(store), self.keys.save(store)).map(drop)
    }

    pub(super) async fn close(self, store: &dyn Store) -> Result<Part> {
        let part = self.so_far();
        tokio::try_join!(self.documents.close(store), self.keys.close(store))?;
        Ok(part)
    }
}

struct OpenFile {
    file: String,
    chunks: Vec<Bytes>,
    hash: Sha256,
    pieces: Vec<String>,
    /// How many of the chunks are in pieces.
    saved: usize,
}

impl OpenFile {
    fn new(file: String) -> Self {
        Self { file, chunks: Vec::new(), hash: Sha256::new(), pieces: Vec::new(), saved: 0 }
    }

    fn push(&mut self, chunk: Bytes) {
        self.hash.update(&chunk);
        self.chunks.push(chunk);
    }

    fn len(&self) -> usize {
        self.chunks.iter().map(Bytes::len).sum()
    }

    fn so_far(&self) -> Listed {
        Listed { file: self.file.clone(), bytes: self.len() as u64, sha256: hex(self.hash.clone()) }
    }

    async fn save(&mut self, store: &dyn Store) -> Result<()> {
        let (saved, new) = self.chunks.split_at(self.saved);
        if !new.is_empty() {
            let name = piece(&self.file, saved.iter().map(Bytes::len).sum());
            store.put(&name, new.to_vec()).await?;
            self.pieces.push(name);
            self.saved = self.chunks.len();
        }
        Ok(())
    }

    async fn close(self, store: &dyn Store) -> Result<()> {
        if !self.chunks.is_empty() {
            store.put(&self.file, self.chunks).await?;
            // Only for the space: the finished backup's sweep tries again, and tells if it cannot.
            let _ = store.remove(self.pieces).await;
        }
        Ok(())
    }
}

/// One gzip member, at the level that the documents get.
pub(super) fn gzip(text: &[u8]) -> io::Result<Bytes> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    encoder.write_all(text)?;
    Ok(encoder.finish()?.into_boxed_slice().into())
}

fn piece(file: &str, offset: usize) -> String {
    format!("{file}.{offset}.piece")
}

/// What a part held at a save.
pub(super) async fn recover(
    store: &dyn Store,
    found: &BTreeMap<String, u64>,
    saved: &Part,
) -> Result<Chunk> {
    let keys = match &saved.keys {
        Some(keys) => Some(recover_file(store, found, keys).await?),
        None => None,
    };
    let documents = recover_file(store, found, &saved.listed).await?;
    Ok(Chunk { documents, keys, lines: saved.documents })
}

async fn recover_file(
    store: &dyn Store,
    found: &BTreeMap<String, u64>,
    saved: &Listed,
) -> Result<Bytes> {
    let length = saved.bytes as usize;
    let is_whole = found.contains_key(&saved.file);
    let mut bytes = Vec::new();
    while bytes.len() < length {
        let name = if is_whole { saved.file.clone() } else { piece(&saved.file, bytes.len()) };
        match store.get(&name).await? {
            Some(more) if !more.bytes.is_empty() => bytes.extend_from_slice(&more.bytes),
            _ => break,
        }
    }
    bytes.truncate(length);
    let bytes = Bytes::from(bytes);
    match saved.matches(&bytes).await? {
        true => Ok(bytes),
        false => Err(saved.flaw(store, "has been changed or deleted")),
    }
}
