//! A part that is being filled, and how it outlives a kill.
//!
//! It waits in memory until it is full. At each save of a job, what is new in it is stored as a
//! piece. Whatever length a save has recorded, those bytes begin the pieces, or the whole part.

use std::collections::BTreeMap;

use es_pipe_client::store::Store;
use es_pipe_core::{Bytes, Result};
use sha2::{Digest, Sha256};

use super::manifest::{Listed, Part, hex};

pub(super) struct OpenPart {
    file: String,
    chunks: Vec<Bytes>,
    documents: u64,
    hash: Sha256,
    pieces: Vec<String>,
    /// How many of the chunks are in pieces.
    saved: usize,
}

impl OpenPart {
    pub(super) fn new(file: String) -> Self {
        let chunks = Vec::new();
        let pieces = Vec::new();
        Self { file, chunks, documents: 0, hash: Sha256::new(), pieces, saved: 0 }
    }

    /// Adds whole gzip members.
    pub(super) fn push(&mut self, chunk: Bytes, documents: u64) {
        self.hash.update(&chunk);
        self.chunks.push(chunk);
        self.documents += documents;
    }

    pub(super) fn len(&self) -> usize {
        self.chunks.iter().map(Bytes::len).sum()
    }

    pub(super) fn so_far(&self) -> Part {
        let file = self.file.clone();
        let sha256 = hex(self.hash.clone());
        Part {
            listed: Listed { file, bytes: self.len() as u64, sha256 },
            documents: self.documents,
            live: None,
            keys: None,
        }
    }

    pub(super) async fn save(&mut self, store: &dyn Store) -> Result<()> {
        let (saved, new) = self.chunks.split_at(self.saved);
        if !new.is_empty() {
            let name = piece(&self.file, saved.iter().map(Bytes::len).sum());
            store.put(&name, new.to_vec()).await?;
            self.pieces.push(name);
            self.saved = self.chunks.len();
        }
        Ok(())
    }

    pub(super) async fn close(self, store: &dyn Store) -> Result<Part> {
        let part = self.so_far();
        store.put(&self.file, self.chunks).await?;
        // Only for the space: the finished backup's sweep tries again, and tells if it cannot.
        let _ = store.remove(self.pieces).await;
        Ok(part)
    }
}

fn piece(file: &str, offset: usize) -> String {
    format!("{file}.{offset}.piece")
}

/// The bytes that a part had at a save.
pub(super) async fn recover(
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
