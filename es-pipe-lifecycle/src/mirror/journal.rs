//! A mirror's state, and the checkpoint that keeps it.

use std::path::PathBuf;
use std::sync::Arc;

use es_pipe_core::{Checkpoint, Claim, Error, ErrorKind, JobKey, Remedy, Result, RetryPolicy};
use es_pipe_sources::changes::discard;

use super::config::MirrorConfig;

use super::report::Progress;
use super::state::State;
use super::way_back;

pub(super) struct Journal {
    pub(super) state: State,
    store: Option<Arc<dyn Checkpoint>>,
    key: JobKey,
    retry: RetryPolicy,
    progress: Progress,
    id_logs: PathBuf,
    generation: u64,
    /// The changes of earlier runs.
    earlier_changes: u64,
    /// The states that were sent to the store since it last confirmed a save.
    unconfirmed: Vec<String>,
    _claim: Option<Claim>,
}

impl Journal {
    /// Claims and loads the job. Nothing is saved yet.
    pub(super) async fn open(config: &MirrorConfig) -> Result<Self> {
        let key = JobKey::new(&config.job, 0);
        let retry = &config.from.retry;
        let claim = match &config.store {
            Some(store) => Some(retry.run(|| store.claim(&key)).await?),
            None => None,
        };
        let (generation, state, dropped) = load(config).await?;
        let journal = Self {
            earlier_changes: state.changes,
            state,
            store: config.store.clone(),
            key,
            retry: retry.clone(),
            progress: config.progress.clone(),
            id_logs: config.id_logs.clone(),
            generation,
            unconfirmed: Vec::new(),
            _claim: claim,
        };
        if let Some(old) = dropped {
            discard(&journal.folder_of(old.token));
            discard(&journal.folder_of(old.token_back()));
        }
        Ok(journal)
    }

    fn folder_of(&self, token: u64) -> PathBuf {
        self.id_logs.join(format!("es-pipe-ledger-{token:016x}"))
    }

    /// Where the pairs' id logs are.
    pub(super) fn ledger(&self) -> PathBuf {
        self.folder_of(self.state.token)
    }

    /// Where those for the way back are.
    pub(super) fn ledger_back(&self) -> PathBuf {
        self.folder_of(self.state.token_back())
    }

    pub(super) fn discard_id_logs(&self) {
        discard(&self.ledger());
    }

    /// Tells the watchers the present lag.
    pub(super) fn publish(&mut self) {
        let report = self.progress.update(|report| report.lag = self.state.lag());
        self.state.changes = self.earlier_changes + report.written + report.deleted;
    }

    pub(super) async fn save(&mut self) -> Result<()> {
        self.save_as(false).await
    }

    pub(super) async fn finish(&mut self) -> Result<()> {
        self.save_as(true).await
    }

    async fn save_as(&mut self, is_finished: bool) -> Result<()> {
        self.publish();
        let Some(store) = &self.store else { return Ok(()) };
        let text = self.state.encode(is_finished);
        self.unconfirmed.push(text.clone());
        while let Err(error) =
            self.retry.run(|| store.save(&self.key, self.generation, &text)).await
        {
            if error.kind() != ErrorKind::JobTaken {
                return Err(error);
            }
            // A save whose reply was lost makes the next one look stale.
            let found = self.retry.run(|| store.load(&self.key)).await?;
            let ours = found.filter(|found| {
                found.generation() > self.generation
                    && self.unconfirmed.iter().any(|sent| sent == found.state())
            });
            self.generation = ours.ok_or(error)?.generation();
        }
        self.generation += 1;
        self.unconfirmed.clear();
        Ok(())
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if self.store.is_none() {
            self.discard_id_logs();
        }
    }
}

/// The saved generation, the state to go on from, and a state that this replaces.
pub(super) async fn load(config: &MirrorConfig) -> Result<(u64, State, Option<State>)> {
    let input = format!("{}/{}", config.from.client, config.indices);
    let output = format!("{}/{}", config.to.client, config.names);
    let mut fresh = State::new(input, output, config.transforms);
    let key = JobKey::new(&config.job, 0);
    let Some(store) = &config.store else { return Ok((0, fresh, None)) };
    let Some(saved) = config.from.retry.run(|| store.load(&key)).await? else {
        return Ok((0, fresh, None));
    };
    let generation = saved.generation();
    let saved = State::decode(&key, saved.state());
    let saved = saved.map(|saved| saved.map(|old| way_back::turn_if_asked(old, &fresh)));
    if config.start_over {
        let Ok(Some(old)) = saved else { return Ok((generation, fresh, None)) };
        // A block that a killed cut-over left must not be forgotten.
        if old.unfinished_cut_over().is_some() {
            if old.input != fresh.input && old.cut_over.iter().any(|cut| !cut.blocked.is_empty()) {
                let message = format!("{key} may have left writes to {} blocked", old.input);
                return Err(Error::new(
                    ErrorKind::JobChanged,
                    message + "; run it as it was first",
                ));
            }
            fresh.cut_over = old.cut_over.clone();
        }
        if (&old.input, &old.output) == (&fresh.input, &fresh.output) {
            fresh.returning = old.returning.clone();
        }
        return Ok((generation, fresh, Some(old)));
    }
    let difference = match saved? {
        None => "as a job that is no mirror".into(),
        Some(old) if old.input != fresh.input => format!("with another input ({})", old.input),
        Some(old) if old.output != fresh.output => format!("with another output ({})", old.output),
        Some(old) if old.transforms != fresh.transforms => {
            "with other transforms or versions".into()
        }
        Some(old) => return Ok((generation, old, None)),
    };
    let message = format!("{key} was saved {difference}, and cannot continue in another way");
    let error = Error::new(ErrorKind::JobChanged, message);
    Err(error.with_remedy(Remedy::SetTo("job", "NAME".into())).with_remedy(Remedy::StartOver))
}
