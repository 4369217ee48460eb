//! A checkpointed job: claiming it, checking that it is the same job, and saving it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{Run, Settings};
use crate::checkpoint::state::{Fingerprint, Progress, State, VERSION};
use crate::{Checkpoint, Claim, Counts, Error, ErrorKind, JobKey, Remedy, Result, lock};

/// A reach that covers every record, and that any store's integer can hold.
const UNBOUNDED_REACH: u64 = i64::MAX as u64;

/// What a run reads, does and writes.
pub(super) struct Names {
    input: String,
    output: String,
    fingerprint: Fingerprint,
}

impl Names {
    pub(super) fn of(run: &Run) -> Self {
        let hash = |text: &str| URL_SAFE_NO_PAD.encode(Sha256::digest(text));
        let (source, sink) = (run.source.info(), run.sink.info());
        let transforms = lock(&run.transforms);
        let transforms: String = transforms.iter().map(|each| each.identity() + "\0").collect();
        Self {
            input: source.name().into(),
            output: sink.name().into(),
            fingerprint: Fingerprint {
                input: hash(source.identity()),
                transforms: hash(&transforms),
                output: hash(sink.identity()),
            },
        }
    }
}

pub(super) struct Job {
    store: Box<dyn Checkpoint>,
    key: JobKey,
    settings: Arc<Settings>,
    generation: u64,
    state: State,
    _claim: Claim,
}

impl Job {
    /// Claims and loads the job. Nothing is saved yet.
    pub(super) async fn open(
        store: Box<dyn Checkpoint>,
        names: Names,
        settings: Arc<Settings>,
    ) -> Result<Self> {
        let key = JobKey::new(&settings.job, settings.shard.index());
        let claim = ask(&settings, || store.claim(&key)).await?;
        let saved = ask(&settings, || store.load(&key)).await?;
        let generation = saved.as_ref().map_or(0, |saved| saved.generation());
        let state = fresh_state(names, settings.shard.count());
        let mut job = Self { store, key, settings, generation, state, _claim: claim };
        match saved {
            Some(_) if job.settings.start_over => tracing::warn!(
                "{} starts over: what it stored stays, and records without an id of their own \
                 will be stored again",
                job.key
            ),
            Some(saved) => job.continue_from(State::decode(&job.key, saved.state())?)?,
            None if job.settings.start_over => {}
            None => job.check_against_another_shard().await?,
        }
        Ok(job)
    }

    fn continue_from(&mut self, mut saved: State) -> Result<()> {
        self.check_shards(&saved)?;
        let (old, new) = (&saved.fingerprint, &self.state.fingerprint);
        let difference = if old.input != new.input {
            Some(format!("another input, query or way of reading ({})", saved.input))
        } else if old.transforms != new.transforms {
            Some("other transforms".into())
        } else {
            (old.output != new.output)
                .then(|| format!("another output or way of writing ({})", saved.output))
        };
        if let Some(difference) = difference {
            return Err(self.changed(&difference));
        }
        if saved.finished {
            *saved.earlier.get_or_insert_default() += std::mem::take(&mut saved.progress.counts);
            (saved.finished, saved.reach, saved.progress.fraction) = (false, 0, None);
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

    fn check_shards(&self, saved: &State) -> Result<()> {
        let (old, new) = (saved.shards, self.state.shards);
        if old == new {
            return Ok(());
        }
        Err(self.changed(&format!("another number of shards ({old}, not {new})")))
    }

    fn changed(&self, difference: &str) -> Error {
        let message = format!("{} was saved with {difference}, and continues only so", self.key);
        let error = Error::new(ErrorKind::JobChanged, message);
        error.with_remedy(Remedy::SetTo("job", "NAME".into())).with_remedy(Remedy::StartOver)
    }

    pub(super) fn token(&self) -> &str {
        &self.state.token
    }

    /// The progress as last saved.
    pub(super) fn progress(&self) -> &Progress {
        &self.state.progress
    }

    pub(super) fn earlier(&self) -> Option<Counts> {
        self.state.earlier
    }

    pub(super) fn reach(&self) -> u64 {
        self.state.reach
    }

    /// Saves a new reach, and new progress if there is any.
    pub(super) async fn advance(&mut self, progress: Option<Progress>, reach: u64) -> Result<()> {
        if let Some(progress) = progress {
            let previous = std::mem::replace(&mut self.state.progress, progress);
            let fallback = self.state.fallback.take().unwrap_or(previous);
            self.state.fallback = self.state.progress.is_provisional().then_some(fallback);
        }
        self.state.reach = reach;
        self.save().await
    }

    pub(super) async fn finish(&mut self) -> Result<()> {
        self.state.finished = true;
        self.save().await
    }

    /// Goes back to the last progress that did not depend on a snapshot.
    pub(super) async fn fall_back(&mut self) -> Result<()> {
        if let Some(fallback) = self.state.fallback.take() {
            self.state.progress = fallback;
        }
        // A new snapshot has another order, so any of its records may have been sent.
        if self.state.reach > self.state.progress.counts.read {
            self.state.reach = UNBOUNDED_REACH;
        }
        self.save().await
    }

    async fn save(&mut self) -> Result<()> {
        self.state.saved_at = Timestamp::now();
        let text = serde_json::to_string(&self.state)?;
        let saved =
            ask(&self.settings, || self.store.save(&self.key, self.generation, &text)).await;
        if let Err(error) = saved {
            // A save whose reply was lost makes its own retry look stale.
            let is_ours = error.kind() == ErrorKind::JobTaken
                && ask(&self.settings, || self.store.load(&self.key))
                    .await?
                    .is_some_and(|found| found.state() == text);
            if !is_ours {
                return Err(error);
            }
        }
        self.generation += 1;
        Ok(())
    }
}

async fn ask<T, F>(settings: &Settings, mut call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    settings.retry.run(|| settings.in_time("the checkpoint", call())).await
}

fn fresh_state(names: Names, shards: u32) -> State {
    // The standard hasher's keys come from the system, so two processes never share a seed.
    let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), Timestamp::now());
    State {
        version: VERSION,
        token: format!("{seed:016x}"),
        shards,
        input: names.input,
        output: names.output,
        fingerprint: names.fingerprint,
        saved_at: Timestamp::now(),
        finished: false,
        earlier: None,
        reach: 0,
        progress: Progress::default(),
        fallback: None,
    }
}
