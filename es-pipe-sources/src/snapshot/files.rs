//! The Lucene files of a shard, each stored as a blob under another name, and perhaps in parts.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use es_pipe_client::store::Store;
use es_pipe_core::plumbing::spawn;
use es_pipe_core::{Bytes, Error, Result};
use futures::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::unreadable;

/// How many ranges of a file are on their way at once.
const RANGES_AHEAD: usize = 3;
/// The longest file that is read in one piece. A bit for each of 2³¹ documents fits.
const LONGEST_WHOLE: u64 = 257 << 20;

#[derive(Clone)]
pub(super) struct Folder {
    store: Arc<dyn Store>,
    /// Empty, or with a `/` at its end.
    path: String,
}

impl Folder {
    pub(super) fn top(store: &Arc<dyn Store>) -> Self {
        Self { store: Arc::clone(store), path: String::new() }
    }

    pub(super) fn new(store: &Arc<dyn Store>, path: String) -> Result<Self> {
        Self::top(store).path_of(path.trim_end_matches('/'))?;
        Ok(Self { store: Arc::clone(store), path })
    }

    /// Names come from the repository's own files, so none may lead out of it.
    fn path_of(&self, name: &str) -> Result<String> {
        if name.split(['/', '\\']).any(|step| matches!(step, "" | "..") || step.contains(':')) {
            return Err(unreadable(format!("{self} is damaged: it names the file {name:?}")));
        }
        Ok(format!("{}{name}", self.path))
    }

    pub(super) async fn whole(&self, name: &str) -> Result<Bytes> {
        let found = self.store.get(&self.path_of(name)?).await?;
        found.map(|file| file.bytes).ok_or_else(|| unreadable(format!("{self}{name} is missing")))
    }

    /// Fails unless every part of these blobs is there, with its length.
    pub(super) async fn check_present(&self, blobs: Vec<&Blob>) -> Result<()> {
        let present = self.store.files(self.path.trim_end_matches('/')).await?;
        for blob in blobs {
            for (part, range) in blob.parts(0..blob.length) {
                let flaw = match present.get(&self.path_of(&part)?) {
                    Some(&length) if length == range.end => continue,
                    Some(_) => "is damaged: its length is wrong",
                    None => "is missing",
                };
                return Err(unreadable(format!("{self}{part} ({}) {flaw}", blob.physical_name)));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.store, self.path)
    }
}

/// An entry of a shard's `snap-UUID.dat`.
#[derive(Debug, Deserialize)]
pub(super) struct Blob {
    name: String,
    /// Its name in Lucene.
    pub(super) physical_name: String,
    pub(super) length: u64,
    #[serde(default)]
    part_size: Option<u64>,
    /// For a commit or a `.si`, this is the whole file, and there may be no blob.
    #[serde(default)]
    meta_hash: Option<ByteBuf>,
}

impl Blob {
    /// The parts that hold `range`, each with its piece of it.
    fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (String, Range<u64>)> {
        let size = self.part_size.filter(|&size| size > 0).unwrap_or(u64::MAX);
        (range.start / size..range.end.div_ceil(size)).map(move |part| {
            let first = part * size;
            let name = match self.length > size {
                true => format!("{}.part{part}", self.name),
                false => self.name.clone(),
            };
            (name, range.start.saturating_sub(first)..(range.end - first).min(size))
        })
    }
}

/// The blobs of one shard, by their names in Lucene.
pub(super) type Blobs = BTreeMap<String, Arc<Blob>>;

/// A Lucene file: a whole blob, or a range of a compound one.
#[derive(Clone)]
pub(super) struct File {
    folder: Folder,
    blob: Arc<Blob>,
    name: String,
    range: Range<u64>,
    /// The whole blob, if it is at hand.
    held: Option<Bytes>,
}

impl File {
    pub(super) fn new(folder: &Folder, blob: &Arc<Blob>) -> Self {
        let held = blob.meta_hash.as_ref().filter(|hash| hash.len() as u64 == blob.length);
        Self {
            folder: folder.clone(),
            blob: Arc::clone(blob),
            name: blob.physical_name.clone(),
            range: 0..blob.length,
            held: held.map(|hash| Bytes::copy_from_slice(hash)),
        }
    }

    /// The same for a blob that is fetched once, and not for each read.
    pub(super) async fn held(self) -> Result<Self> {
        Ok(Self { held: Some(self.whole().await?), ..self })
    }

    /// The file at `range` of this compound one.
    pub(super) fn inner(&self, name: &str, range: Range<u64>) -> Result<Self> {
        self.check(&range)?;
        Ok(Self { name: name.into(), range, ..self.clone() })
    }

    pub(super) fn length(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub(super) fn check(&self, range: &Range<u64>) -> Result<()> {
        match range.start <= range.end && range.end <= self.length() {
            true => Ok(()),
            false => Err(self.flawed(es_pipe_lucene::Error::Truncated)),
        }
    }

    pub(super) async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check(&range)?;
        let range = self.range.start + range.start..self.range.start + range.end;
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        if let Some(held) = &self.held {
            return Ok(held.slice(range.start as usize..range.end as usize));
        }
        let mut pieces = Vec::new();
        for (part, range) in self.blob.parts(range) {
            pieces.push(self.folder.store.range(&self.folder.path_of(&part)?, range).await?);
        }
        Ok(if pieces.len() == 1 { pieces.remove(0) } else { pieces.concat().into() })
    }

    pub(super) async fn whole(&self) -> Result<Bytes> {
        if self.length() > LONGEST_WHOLE {
            return Err(self.flawed("is too long for a file of its kind"));
        }
        self.read(0..self.length()).await
    }

    /// Reads it whole, for `parse`.
    pub(super) async fn parse<T>(
        &self,
        parse: impl FnOnce(&[u8]) -> Result<T, es_pipe_lucene::Error>,
    ) -> Result<T> {
        parse(&self.whole().await?).map_err(|flaw| self.flawed(flaw))
    }

    /// `range` in pieces of `step` bytes. Each is fetched by a task of its own, so that no request
    /// times out while the output keeps the reader waiting.
    pub(super) fn stream(
        &self,
        range: Range<u64>,
        step: usize,
    ) -> impl Stream<Item = Result<Bytes>> + Send + Unpin + use<> {
        let file = self.clone();
        let end = range.end;
        let fetch = move |start: u64| {
            let file = file.clone();
            spawn(async move { file.read(start..end.min(start + step as u64)).await })
        };
        let fetches = stream::iter(range.step_by(step)).map(fetch).buffered(RANGES_AHEAD);
        fetches.map(|joined| joined.map_err(Error::from).flatten())
    }

    /// `flaw` is what follows the file's name in a sentence.
    pub(super) fn flawed(&self, flaw: impl fmt::Display) -> Error {
        unreadable(format!("{}{} ({}) {flaw}", self.folder, self.blob.name, self.name))
    }
}
