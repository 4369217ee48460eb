//! A checkpoint store in a folder of a bucket: a stored format, which docs/stored-formats.md describes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use es_pipe_core::{Checkpoint, Error, ErrorKind, JobKey, Result, Saved, async_trait};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Store, Stored};
use crate::lock;

const VERSION: u64 = 1;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// An object for each job and shard, replaced only if it is still the one that was read.
pub struct BucketCheckpoint {
    folder: Arc<dyn Store>,
    /// The last that was read or written, with its generation, which saves a read before each save.
    seen: Mutex<BTreeMap<JobKey, (u64, Stored)>>,
}

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    version: u64,
    generation: u64,
    /// Tells our save from another's of the same state, when its reply was lost.
    nonce: u32,
    #[serde(borrow)]
    state: &'a RawValue,
}

impl BucketCheckpoint {
    pub fn new(folder: Arc<dyn Store>) -> Self {
        Self { folder, seen: Mutex::default() }
    }

    async fn read(&self, job: &JobKey) -> Result<Option<(Saved, Stored)>> {
        let folder = &self.folder;
        let name = name_of(job);
        let Some(stored) = folder.get(&name).await.map_err(ours)? else { return Ok(None) };
        let flaw = |what| Error::new(ErrorKind::Checkpoint, format!("{folder}{name} {what}"));
        let entry: Entry<'_> = serde_json::from_slice(&stored.bytes)
            .map_err(|cause| flaw("is damaged").with_source(cause))?;
        if entry.version > VERSION {
            return Err(flaw("was saved by a newer es-pipe; upgrade to continue it"));
        }
        Ok(Some((Saved::new(entry.generation, entry.state.get()), stored.clone())))
    }
}

#[async_trait]
impl Checkpoint for BucketCheckpoint {
    async fn load(&self, job: &JobKey) -> Result<Option<Saved>> {
        Ok(self.read(job).await?.map(|(saved, _)| saved))
    }

    async fn save(&self, job: &JobKey, replaces: u64, state: &str) -> Result<()> {
        let seen = lock(&self.seen).remove(job).filter(|(generation, _)| *generation == replaces);
        let old = match seen {
            None => self.read(job).await?.map(|(saved, stored)| (saved.generation(), stored)),
            seen => seen,
        };
        let generation = replaces + 1;
        let state = serde_json::from_str(state)?;
        let entry = Entry { version: VERSION, generation, nonce: fastrand::u32(..), state };
        if old.as_ref().map_or(0, |(generation, _)| *generation) == replaces {
            let old = old.map(|(_, stored)| stored);
            let new = serde_json::to_vec(&entry)?;
            let stored = self.folder.replace(&name_of(job), old.as_ref(), new.into()).await;
            if let Some(stored) = stored.map_err(ours)? {
                lock(&self.seen).insert(job.clone(), (generation, stored));
                return Ok(());
            }
        }
        let message = format!("another run has saved {job} in {}", self.folder);
        Err(Error::new(ErrorKind::JobTaken, message))
    }

    async fn jobs(&self) -> Result<Vec<JobKey>> {
        let job = |name: String| {
            let (job, shard) = name.strip_suffix(".json")?.split_once('.')?;
            Some(JobKey::new(percent_decode_str(job).decode_utf8().ok()?, shard.parse().ok()?))
        };
        let mut jobs =
            Vec::from_iter(self.folder.names().await.map_err(ours)?.into_iter().filter_map(job));
        jobs.sort();
        Ok(jobs)
    }
}

fn name_of(job: &JobKey) -> String {
    format!("{}.{}.json", utf8_percent_encode(job.name(), ESCAPED), job.shard())
}

fn ours(error: Error) -> Error {
    error.with_kind(ErrorKind::Checkpoint)
}
