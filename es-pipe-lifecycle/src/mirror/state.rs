//! What a mirror saves in its checkpoint: a stored format, which every later release must open.
//!
//! It is the member `mirror` of a state that otherwise reads as a pipeline's, so that whatever
//! lists jobs lists mirrors too, and no other kind of job takes it for its own.

use std::collections::BTreeMap;
use std::ops::Not;

use es_pipe_core::{Checkpoint, Error, ErrorKind, JobKey, Remedy, Result};
use es_pipe_sources::changes::{Reached, ShardState};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::report::Lag;
use super::way_back::{Departure, Returning};
use crate::definitions::Carried;

const VERSION: u64 = 1;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    version: u64,
    /// Random. It names the folder of the job's id logs.
    pub(super) token: u64,
    pub(super) input: String,
    pub(super) output: String,
    /// A hash of the transforms' identities.
    pub(super) transforms: u64,
    /// Documents written and deleted, over all runs.
    pub(super) changes: u64,
    /// The targets have every change from before this time.
    pub(super) as_of: Option<Timestamp>,
    /// By the name of the source.
    pub(super) pairs: BTreeMap<String, PairState>,
    pub(super) cut_over: Option<CutOver>,
    /// The pipelines, templates and the like that follow the source's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) carried: Carried,
    /// Documents keep their versions. A job from before that was the default goes on without.
    #[serde(default)]
    pub(super) keeps_versions: bool,
    /// Set if the job is the way back from a cut-over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) returning: Option<Returning>,
}

/// One source and its target.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PairState {
    /// How much of the source is in the target.
    #[serde(flatten)]
    pub(super) reached: Reached,
    /// The identity of the target.
    pub(super) target: String,
    /// The target's count of writes when the last round ended, to notice other writers. It is
    /// `None` while a round writes.
    pub(super) target_writes: Option<u64>,
    /// The target may hold documents that the id logs lack.
    pub(super) is_comparing: bool,
    /// The target holds a part of a seed, and nothing else.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_seeding: bool,
    /// The version of the source's definitions that the target has, if the source tells it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) definitions: Option<String>,
    /// On the way back, the target is yet to be marked. The value is the mark's `is_created`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) unmarked: Option<bool>,
    /// On the way back, we may have lifted the target's block.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) is_open: bool,
    /// On the way back, something else has changed the target.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) has_other_writes: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct CutOver {
    /// When it was first tried. The targets' marks give the same time.
    pub(super) began: Timestamp,
    /// The source's indices on which we may have put a block.
    pub(super) blocked: Vec<String>,
    /// How long the proof under the block took. It is set before the first target is marked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) proof_millis: Option<u64>,
    /// How long writes were blocked. It is set last, when all is done.
    pub(super) millis: Option<u64>,
    /// It is set together with `proof_millis`, if there is a way back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) way_back: Option<Box<Departure>>,
}

impl State {
    pub(super) fn new(input: String, output: String, transforms: u64) -> Self {
        let token = fastrand::u64(..);
        let keeps_versions = true;
        Self {
            version: VERSION,
            token,
            input,
            output,
            transforms,
            keeps_versions,
            ..Self::default()
        }
    }

    /// The token that the way back from this job's cut-over has.
    pub(super) fn token_back(&self) -> u64 {
        self.token.wrapping_add(1)
    }

    pub(super) fn is_cut_over(&self) -> bool {
        self.cut_over.as_ref().is_some_and(|cut| cut.millis.is_some())
    }

    fn shards(&self) -> impl Iterator<Item = &ShardState> {
        self.pairs.values().flat_map(|pair| pair.reached.shards.values())
    }

    pub(super) fn lag(&self) -> Lag {
        let is_known = !self.pairs.is_empty()
            && self.pairs.values().all(|pair| !pair.reached.shards.is_empty());
        let behind = self.shards().map(|shard| shard.end.saturating_sub(shard.next)).sum();
        Lag { documents: is_known.then_some(behind), as_of: self.as_of }
    }

    /// When a cut-over was first tried, if one was and none has finished.
    pub(super) fn unfinished_cut_over(&self) -> Option<Timestamp> {
        self.cut_over.as_ref().filter(|cut| cut.millis.is_none()).map(|cut| cut.began)
    }

    pub(super) fn encode(&self, is_finished: bool) -> String {
        let written: u64 = self.shards().map(|shard| shard.end).sum();
        let fraction =
            self.lag().documents.map(|behind| 1.0 - behind as f64 / written.max(1) as f64);
        let counts = json!({ "read": self.changes, "written": self.changes });
        let state = json!({
            "version": 1,
            "token": format!("{:016x}", self.token),
            "shards": 1,
            "input": self.input,
            "output": self.output,
            "fingerprint": { "input": "mirror", "transforms": "", "output": "" },
            "saved_at": Timestamp::now(),
            "finished": is_finished,
            "reach": 0,
            "progress": { "counts": counts, "fraction": fraction, "partitions": {} },
            "mirror": self,
        });
        state.to_string()
    }

    /// `None` for the state of another kind of job.
    pub(super) fn decode(job: &JobKey, text: &str) -> Result<Option<Self>> {
        let damaged = |cause| {
            let message = format!("the saved state of {job} is damaged");
            let error = Error::new(ErrorKind::Checkpoint, message).with_source(cause);
            error.with_remedy(Remedy::StartOver)
        };
        let whole: Value = serde_json::from_str(text).map_err(damaged)?;
        let Some(mirror) = whole.get("mirror") else { return Ok(None) };
        if mirror["version"].as_u64() > Some(VERSION) {
            let message = format!("{job} was saved by a newer es-pipe: upgrade to continue it");
            return Err(Error::new(ErrorKind::Checkpoint, message));
        }
        Self::deserialize(mirror).map(Some).map_err(damaged)
    }
}

/// What a mirror's last save says, beyond its [`JobStatus`](es_pipe_core::JobStatus).
#[derive(Debug, Clone)]
pub struct MirrorStatus(State);

impl MirrorStatus {
    /// The status of a job, if it has started and is a mirror.
    ///
    /// # Errors
    /// If the store cannot be read, or the state is damaged or from a newer version.
    pub async fn of(store: &dyn Checkpoint, job: &JobKey) -> Result<Option<Self>> {
        let Some(saved) = store.load(job).await? else { return Ok(None) };
        Ok(State::decode(job, saved.state())?.map(Self))
    }

    /// How far the targets are behind.
    pub fn lag(&self) -> Lag {
        self.0.lag()
    }

    /// Whether a cut-over is done.
    pub fn is_cut_over(&self) -> bool {
        self.0.is_cut_over()
    }

    /// The source's indices whose writes a cut-over has blocked.
    pub fn blocked(&self) -> &[String] {
        self.0.cut_over.as_ref().map_or(&[], |cut| &cut.blocked)
    }
}
