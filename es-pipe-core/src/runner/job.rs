//! A checkpointed job: claiming it, checking that it is the same job, and saving it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::settings::RunSettings;
use crate::checkpoint::state::{
    DEFAULTS, Fingerprint, PartitionMoves, Progress, SnapshotRead, State, VERSION,
};
use crate::{Checkpoint, Claim, Counts, Error, ErrorKind, JobKey, Remedy, Result};
use crate::{SinkInfo, SourceInfo};

/// A send limit that covers every record, and that any store's integer can hold.
const NO_SEND_LIMIT: u64 = i64::MAX as u64;

/// What a run reads, does and writes.
pub(super) struct JobDescription {
    input: String,
    output: String,
    fingerprint: Fingerprint,
    snapshot: Option<SnapshotRead>,
    /// A job that has finished begins anew.
    repeats: bool,
}

impl JobDescription {
    pub(super) fn new(source: &SourceInfo, transforms: &str, sink: &SinkInfo) -> Self {
        let hash = |text: &str| URL_SAFE_NO_PAD.encode(Sha256::digest(text));
        Self {
            input: source.name().into(),
            output: sink.name().into(),
            snapshot: source.snapshot.clone(),
            repeats: sink.needs_whole_input(),
            fingerprint: Fingerprint {
                input: hash(source.identity()),
                transforms: hash(transforms),
                output: hash(sink.identity()),
            },
        }
    }
}

/// The job at a later cut, with only the partitions that have moved, since there may be millions.
#[derive(Default)]
pub(super) struct ProgressStep {
    pub(super) counts: Counts,
    pub(super) fraction: Option<f64>,
    pub(super) partitions: PartitionMoves,
    pub(super) sink: Option<Value>,
    pub(super) rejects: Option<Value>,
}

pub(super) struct ClaimedJob {
    store: Box<dyn Checkpoint>,
    key: JobKey,
    settings: Arc<RunSettings>,
    generation: u64,
    state: State,
    saved_bytes: usize,
    /// It has dropped what it saved, which the other shards may not have done yet.
    begins_anew: bool,
    _claim: Claim,
}

impl ClaimedJob {
    /// Claims and loads the job. Nothing is saved yet.
    pub(super) async fn open(
        store: Box<dyn Checkpoint>,
        description: JobDescription,
        settings: Arc<RunSettings>,
    ) -> Result<Self> {
        let key = JobKey::new(&settings.job, settings.shard.index());
        let claim = ask(&settings, || store.claim(&key)).await?;
        let saved = ask(&settings, || store.load(&key)).await?;
        let generation = saved.as_ref().map_or(0, |saved| saved.generation());
        let repeats = description.repeats;
        let state = fresh_state(description, settings.shard.count());
        let begins_anew = settings.start_over;
        let mut job = Self {
            store,
            key,
            settings,
            generation,
            state,
            saved_bytes: 0,
            begins_anew,
            _claim: claim,
        };
        match saved {
            Some(_) if job.settings.start_over => tracing::warn!(
                "{} starts over: what it stored stays, and records without an id of their own \
                 will be stored again",
                job.key
            ),
            Some(saved) => job.continue_from(State::decode(&job.key, saved.state())?, repeats)?,
            None if job.settings.start_over => {}
            None => job.check_against_another_shard().await?,
        }
        job.check_snapshot_of_other_shards().await?;
        Ok(job)
    }

    fn continue_from(&mut self, mut saved: State, repeats: bool) -> Result<()> {
        self.check_shards(&saved)?;
        let old = &saved.fingerprint;
        let new = &self.state.fingerprint;
        let difference = if old.input != new.input {
            Some(format!("another input, query or way of reading ({})", saved.input))
        } else if old.transforms != new.transforms {
            Some("other transforms".into())
        } else {
            (old.output != new.output).then(|| {
                format!(
                    "another output or way of writing, such as another tenant or action ({})",
                    saved.output
                )
            })
        };
        if let Some(difference) = difference {
            return Err(self.changed(&difference));
        }
        if saved.finished && repeats {
            self.begins_anew = true;
            return Ok(());
        }
        self.check_snapshot(&saved, "cannot resume: the job")?;
        saved.snapshot = self.state.snapshot.take();
        if saved.finished {
            *saved.earlier.get_or_insert_default() += std::mem::take(&mut saved.progress.counts);
            saved.finished = false;
            saved.send_limit = 0;
            saved.progress.fraction = None;
        }
        self.state = saved;
        Ok(())
    }

    /// A new shard must split the input as the shards that have already started do.
    async fn check_against_another_shard(&self) -> Result<()> {
        let keys = ask(&self.settings, || self.store.jobs()).await?;
        let Some(other) = keys.into_iter().filter(|key| key.name() == self.key.name()).min() else {
            return Ok(());
        };
        match ask(&self.settings, || self.store.load(&other)).await? {
            Some(saved) => self.check_shards(&State::decode(&other, saved.state())?),
            None => Ok(()),
        }
    }

    /// Shards that start together find nothing saved, so this is asked again at the end.
    async fn check_snapshot_of_other_shards(&self) -> Result<()> {
        if self.state.snapshot.is_none() || self.state.shards == 1 || self.begins_anew {
            return Ok(());
        }
        for other in ask(&self.settings, || self.store.jobs()).await? {
            if other.name() != self.key.name() || other == self.key {
                continue;
            }
            let Some(saved) = ask(&self.settings, || self.store.load(&other)).await? else {
                continue;
            };
            let saved = State::decode(&other, saved.state())?;
            if saved.shards == self.state.shards {
                self.check_snapshot(&saved, "all shards must read one snapshot: another shard")?;
            }
        }
        Ok(())
    }

    /// `subject` begins the message, and names what was `saved`.
    fn check_snapshot(&self, saved: &State, subject: &str) -> Result<()> {
        let (Some(old), Some(new)) = (&saved.snapshot, &self.state.snapshot) else { return Ok(()) };
        if old.uuid == new.uuid {
            return Ok(());
        }
        let began = format!("{subject} began with the snapshot {}", old.name);
        let error = if old.name == new.name {
            let message = format!("{began}, which has since been taken again under that name");
            Error::new(ErrorKind::JobChanged, message)
        } else {
            let message = format!("{began}, and this run would read another, {}", new.name);
            Error::new(ErrorKind::JobChanged, message)
                .with_remedy(Remedy::SetTo("at", old.name.clone()))
        };
        Err(error.with_remedy(Remedy::StartOver))
    }

    fn check_shards(&self, saved: &State) -> Result<()> {
        let old = saved.shards;
        let new = self.state.shards;
        if old == new {
            return Ok(());
        }
        Err(self.changed(&format!("another number of shards ({old}, not {new})")))
    }

    fn changed(&self, difference: &str) -> Error {
        let message =
            format!("{} was saved with {difference}, and cannot continue with this one", self.key);
        let error = Error::new(ErrorKind::JobChanged, message);
        error.with_remedy(Remedy::SetTo("job", "NAME".into())).with_remedy(Remedy::StartOver)
    }

    pub(super) fn token(&self) -> &str {
        &self.state.token
    }

    pub(super) fn has_first_defaults(&self) -> bool {
        self.state.defaults == 0
    }

    /// Whether earlier runs have read records that this one does not.
    pub(super) fn is_continued(&self) -> bool {
        self.state.progress.counts.read > 0 || self.state.earlier.is_some()
    }

    /// The progress as last saved.
    pub(super) fn progress(&self) -> &Progress {
        &self.state.progress
    }

    pub(super) fn earlier(&self) -> Option<Counts> {
        self.state.earlier
    }

    pub(super) fn send_limit(&self) -> u64 {
        self.state.send_limit
    }

    /// Whether an earlier run may have sent records that this one reads.
    pub(super) fn expects_replays(&self) -> bool {
        self.state.send_limit > self.state.progress.counts.read
    }

    /// The size of the last save.
    pub(super) fn saved_bytes(&self) -> usize {
        self.saved_bytes
    }

    /// Saves a new send limit, and new progress if there is any.
    pub(super) async fn advance(&mut self, step: Option<ProgressStep>, limit: u64) -> Result<()> {
        if let Some(ProgressStep { counts, fraction, partitions, sink, rejects }) = step {
            let State { progress, fallback, .. } = &mut self.state;
            if partitions.values().flatten().any(|partition| partition.provisional) {
                fallback.get_or_insert_with(|| progress.clone());
            }
            progress.move_partitions(partitions);
            progress.counts = counts;
            progress.fraction = fraction;
            progress.sink = sink;
            progress.rejects = rejects;
            fallback.take_if(|_| !progress.is_provisional());
        }
        self.state.send_limit = limit;
        self.save().await
    }

    pub(super) async fn finish(&mut self) -> Result<()> {
        self.check_snapshot_of_other_shards().await?;
        self.state.finished = true;
        self.save().await
    }

    /// Goes back to the last progress that did not depend on a snapshot.
    pub(super) async fn fall_back(&mut self) -> Result<()> {
        if let Some(fallback) = self.state.fallback.take() {
            self.state.progress = fallback;
        }
        // A new snapshot has another order, so any of its records may have been sent.
        if self.expects_replays() {
            self.state.send_limit = NO_SEND_LIMIT;
        }
        self.save().await
    }

    async fn save(&mut self) -> Result<()> {
        self.state.saved_at = Timestamp::now();
        let text = Arc::new(serde_json::to_string(&self.state)?);
        let save = || self.store.save_shared(&self.key, self.generation, Arc::clone(&text));
        let saved = ask(&self.settings, save).await;
        if let Err(error) = saved {
            // A save whose reply was lost makes its own retry look stale.
            let is_ours = error.kind() == ErrorKind::JobTaken
                && ask(&self.settings, || self.store.load(&self.key))
                    .await?
                    .is_some_and(|found| found.state() == *text);
            if !is_ours {
                return Err(error);
            }
        }
        self.generation += 1;
        self.saved_bytes = text.len();
        Ok(())
    }
}

async fn ask<T, F>(settings: &RunSettings, mut call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    settings.retry.run(|| settings.in_time("the checkpoint", call())).await
}

pub(super) fn random_token() -> String {
    // The standard hasher's keys come from the system, so two processes never share a seed.
    let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), Timestamp::now());
    format!("{seed:016x}")
}

fn fresh_state(description: JobDescription, shards: u32) -> State {
    State {
        version: VERSION,
        token: random_token(),
        defaults: DEFAULTS,
        shards,
        input: description.input,
        output: description.output,
        fingerprint: description.fingerprint,
        snapshot: description.snapshot,
        saved_at: Timestamp::now(),
        finished: false,
        earlier: None,
        send_limit: 0,
        progress: Progress::default(),
        fallback: None,
    }
}
