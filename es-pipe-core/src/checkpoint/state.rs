//! The saved state of one job and shard: a stored format, which every later release must open.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Checkpoint, JobKey};
use crate::{Counts, Error, ErrorKind, Remedy, Result, Time};

pub(crate) const VERSION: u64 = 1;
/// Goes up when a default changes that a saved job must not follow.
pub(crate) const DEFAULTS: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) version: u64,
    /// Random, and part of every derived id.
    pub(crate) token: String,
    pub(crate) shards: u32,
    /// The [`DEFAULTS`] that the job began with. The first release saved none, which is 0.
    #[serde(default)]
    pub(crate) defaults: u32,
    pub(crate) input: String,
    pub(crate) output: String,
    pub(crate) fingerprint: Fingerprint,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) snapshot: Option<SnapshotRead>,
    pub(crate) saved_at: Timestamp,
    pub(crate) finished: bool,
    /// The counts up to the last time the job finished before its present pass.
    pub(crate) earlier: Option<Counts>,
    /// No record past this many read was sent, so only those before it can be replays.
    #[serde(rename = "reach")]
    pub(crate) send_limit: u64,
    pub(crate) progress: Progress,
    /// The last progress without a provisional position, while `progress` has one.
    pub(crate) fallback: Option<Progress>,
}

/// SHA-256 of each part's identity.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub(crate) input: String,
    pub(crate) transforms: String,
    pub(crate) output: String,
}

/// The snapshot of a repository that a job reads.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SnapshotRead {
    pub(crate) name: String,
    pub(crate) uuid: String,
}

/// One consistent moment of a job: every field describes the same records.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) counts: Counts,
    pub(crate) fraction: Option<f64>,
    pub(crate) partitions: BTreeMap<Arc<str>, Partition>,
    /// The partitions retired most recently, whose names must not come back.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    pub(crate) retired: VecDeque<Arc<str>>,
    pub(crate) sink: Option<Value>,
    pub(crate) rejects: Option<Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub(crate) position: SavedPosition,
    /// Records and rejections before the position, which numbers the derived ids.
    pub(crate) read: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) provisional: bool,
}

/// Kept as text, since a job has one for each file, and a tree takes ten times the memory.
pub(crate) type SavedPosition = Arc<RawValue>;

pub(crate) fn saved_position(position: &Value) -> SavedPosition {
    // Every `Value` serializes.
    serde_json::value::to_raw_value(position).unwrap_or_default().into()
}

/// Each partition that has moved, or `None` for one that was retired.
pub(crate) type PartitionMoves = BTreeMap<Arc<str>, Option<Partition>>;

/// Adds `name` to the latest retired partitions, of which only a few are kept.
pub(crate) fn remember_retired(retired: &mut VecDeque<Arc<str>>, name: Arc<str>) {
    const REMEMBERED: usize = 64;
    if retired.len() >= REMEMBERED {
        retired.pop_front();
    }
    retired.push_back(name);
}

impl Progress {
    pub(crate) fn move_partitions(&mut self, moves: PartitionMoves) {
        for (name, moved) in moves {
            match moved {
                Some(partition) => drop(self.partitions.insert(name, partition)),
                None => {
                    self.partitions.remove(&name);
                    remember_retired(&mut self.retired, name);
                }
            }
        }
    }

    pub(crate) fn is_provisional(&self) -> bool {
        self.partitions.values().any(|partition| partition.provisional)
    }
}

impl State {
    pub(crate) fn decode(job: &JobKey, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let damaged = |cause| {
            Error::new(ErrorKind::Checkpoint, format!("the saved state of {job} is damaged"))
                .with_source(cause)
                .with_remedy(Remedy::StartOver)
        };
        match serde_json::from_str::<Header>(text).map_err(damaged)?.version {
            ..=VERSION => serde_json::from_str(text).map_err(damaged),
            newer => Err(Error::new(
                ErrorKind::Checkpoint,
                format!(
                    "{job} was saved by a newer es-pipe (state version {newer}; this one reads \
                     up to {VERSION}): upgrade to continue it"
                ),
            )),
        }
    }
}

/// How far one shard of a job has come, as of its last save.
#[derive(Debug, Clone)]
pub struct JobStatus {
    key: JobKey,
    state: State,
}

impl JobStatus {
    /// The status of every job and shard in `store`, by name and then by shard. A shard that has
    /// not started has none.
    ///
    /// # Errors
    /// If the store cannot be read, or a state is damaged or from a newer version.
    pub async fn all(store: &dyn Checkpoint) -> Result<Vec<Self>> {
        let mut keys = store.jobs().await?;
        keys.sort();
        let mut all = Vec::new();
        for key in keys {
            all.extend(Self::of(store, key).await?);
        }
        Ok(all)
    }

    /// The status of one job and shard, if it has started.
    ///
    /// # Errors
    /// As for [`all`](Self::all).
    pub async fn of(store: &dyn Checkpoint, key: JobKey) -> Result<Option<Self>> {
        let Some(saved) = store.load(&key).await? else { return Ok(None) };
        Ok(Some(Self { state: State::decode(&key, saved.state())?, key }))
    }

    /// The job's name and this shard's index.
    pub fn key(&self) -> &JobKey {
        &self.key
    }

    /// How many shards the job has.
    pub fn shards(&self) -> u32 {
        self.state.shards
    }

    /// The source's name.
    pub fn input(&self) -> &str {
        &self.state.input
    }

    /// The sink's name.
    pub fn output(&self) -> &str {
        &self.state.output
    }

    /// Whether this shard's last run reached the end of its input.
    pub fn is_finished(&self) -> bool {
        self.state.finished
    }

    /// All that this shard has done, over all its runs.
    pub fn counts(&self) -> Counts {
        let mut counts = self.state.progress.counts;
        counts += self.state.earlier.unwrap_or_default();
        counts
    }

    /// How much of the work is done, from 0 to 1, if the source knows its total.
    pub fn fraction_done(&self) -> Option<f64> {
        if self.state.finished { Some(1.0) } else { self.state.progress.fraction }
    }

    /// When the state was saved.
    pub fn saved_at(&self) -> Time {
        self.state.saved_at.into()
    }
}
