//! A checkpoint store that lasts as long as the process.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;

use super::{Checkpoint, Claim, JobKey, Saved};
use crate::{Error, ErrorKind, Result, lock};

/// Keeps states in memory, for tests and for resuming within one process. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct MemoryCheckpoint {
    states: Arc<Mutex<BTreeMap<JobKey, Saved>>>,
    claimed: Arc<Mutex<BTreeSet<JobKey>>>,
}

impl MemoryCheckpoint {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl Checkpoint for MemoryCheckpoint {
    async fn load(&self, job: &JobKey) -> Result<Option<Saved>> {
        Ok(lock(&self.states).get(job).cloned())
    }

    async fn save(&self, job: &JobKey, replaces: u64, state: &str) -> Result<()> {
        let mut states = lock(&self.states);
        if states.get(job).map_or(0, Saved::generation) != replaces {
            return Err(Error::new(ErrorKind::JobTaken, format!("another run has saved {job}")));
        }
        states.insert(job.clone(), Saved::new(replaces + 1, state));
        Ok(())
    }

    async fn jobs(&self) -> Result<Vec<JobKey>> {
        Ok(lock(&self.states).keys().cloned().collect())
    }

    async fn claim(&self, job: &JobKey) -> Result<Claim> {
        if !lock(&self.claimed).insert(job.clone()) {
            return Err(Error::new(ErrorKind::JobTaken, format!("another run holds {job}")));
        }
        Ok(Claim::new(Release { store: self.clone(), job: job.clone() }))
    }
}

struct Release {
    store: MemoryCheckpoint,
    job: JobKey,
}

impl Drop for Release {
    fn drop(&mut self) {
        lock(&self.store.claimed).remove(&self.job);
    }
}
