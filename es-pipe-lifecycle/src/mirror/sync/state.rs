//! What such a mirror saves in its checkpoint: a stored format.
//!
//! It is the member `sync` of a state that otherwise reads as a pipeline's, so that whatever lists
//! jobs lists it too. No result depends on it, since the ledger is checked against the target.

use std::path::PathBuf;
use std::sync::Arc;

use es_pipe_core::{Checkpoint, Claim, Error, ErrorKind, JobKey, Remedy, Result, RetryPolicy};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::SyncConfig;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct State {
    version: u64,
    /// Random. It names the ledger.
    token: u64,
    /// Documents written and deleted, over all runs.
    changes: u64,
}

/// A job that this process holds.
pub(super) struct SavedJob {
    store: Arc<dyn Checkpoint>,
    key: JobKey,
    retry: RetryPolicy,
    output: String,
    state: State,
    pub(super) ledger_path: PathBuf,
    _claim: Claim,
}

impl SavedJob {
    /// Claims and loads the job, if it has a checkpoint. Nothing is saved yet.
    pub(super) async fn open(config: &SyncConfig) -> Result<Option<Self>> {
        let Some(store) = config.store.clone() else { return Ok(None) };
        let key = JobKey::new(&config.job, 0);
        let retry = config.to.retry.clone();
        let claim = retry.run(|| store.claim(&key)).await?;
        let output = format!("{}/{}", config.to.client, config.index);
        let fresh = State { version: VERSION, token: fastrand::u64(..), changes: 0 };
        let state = match retry.run(|| store.load(&key)).await? {
            Some(saved) => match decode(&key, saved.state(), &output) {
                Err(_) if config.start_over => fresh,
                state => state?,
            },
            None => fresh,
        };
        let ledger_path = config.ledger_folder.join(format!("es-pipe-ledger-{:016x}", state.token));
        Ok(Some(Self { store, key, retry, output, state, ledger_path, _claim: claim }))
    }

    /// `changes` are those of this run so far.
    pub(super) async fn save(&self, input: &str, changes: u64, is_finished: bool) -> Result<()> {
        let state = State { changes: self.state.changes + changes, ..self.state };
        let counts = json!({ "read": state.changes, "written": state.changes });
        let text = json!({
            "version": 1,
            "token": format!("{:016x}", state.token),
            "shards": 1,
            "input": input,
            "output": self.output,
            "fingerprint": { "input": "sync", "transforms": "", "output": "" },
            "saved_at": Timestamp::now(),
            "finished": is_finished,
            "reach": 0,
            "progress": { "counts": counts, "partitions": {} },
            "sync": state,
        })
        .to_string();
        // Asking for the generation each time makes a save whose reply was lost harmless.
        let attempt = || async {
            let generation = self.store.load(&self.key).await?.map_or(0, |it| it.generation());
            self.store.save(&self.key, generation, &text).await
        };
        self.retry.run(attempt).await
    }
}

fn decode(job: &JobKey, text: &str, output: &str) -> Result<State> {
    let whole: Value = serde_json::from_str(text).unwrap_or_default();
    if whole["sync"]["version"].as_u64() > Some(VERSION) {
        let message = format!("{job} was saved by a newer es-pipe: upgrade to continue it");
        return Err(Error::new(ErrorKind::Checkpoint, message));
    }
    let difference = match State::deserialize(&whole["sync"]) {
        Ok(state) if whole["output"] == output => return Ok(state),
        Ok(_) => format!("with another output ({})", whole["output"].as_str().unwrap_or_default()),
        Err(_) => "as another kind of job".into(),
    };
    Err(Error::new(ErrorKind::JobChanged, format!("{job} was saved {difference}"))
        .with_remedy(Remedy::SetTo("job", "NAME".into()))
        .with_remedy(Remedy::StartOver))
}
