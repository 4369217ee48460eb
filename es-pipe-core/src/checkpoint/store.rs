//! The trait for a checkpoint store, and the values that it takes and gives.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::Result;

/// Keeps one small text for each job and shard. The runner decides what the text says.
///
/// The runner calls [`claim`](Self::claim), then [`load`](Self::load), then [`save`](Self::save)
/// before the first write and about twice a second, one call at a time.
///
/// ```
/// use es_pipe_core::{Checkpoint, ErrorKind, JobKey, MemoryCheckpoint};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let store = MemoryCheckpoint::new();
/// let job = JobKey::new("nightly", 0);
/// store.save(&job, 0, "{}").await?;
/// let stale = store.save(&job, 0, "{}").await.unwrap_err();
/// assert_eq!(stale.kind(), ErrorKind::JobTaken);
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Checkpoint: Send + Sync {
    /// The job's last save, or `None` if it has none.
    ///
    /// # Errors
    /// If the store cannot be read. Damage is an error, never `None`.
    async fn load(&self, job: &JobKey) -> Result<Option<Saved>>;

    /// Stores `state`, a JSON object, as generation `replaces + 1`, but only if the stored
    /// generation is `replaces`, where 0 means that nothing is stored.
    ///
    /// The save is atomic and durable: a crash leaves either the old state or the new.
    ///
    /// # Errors
    /// Of kind [`JobTaken`](crate::ErrorKind::JobTaken) if the generation differs. The runner
    /// retries [transient](crate::ErrorKind::is_transient) kinds, and any other ends the run.
    async fn save(&self, job: &JobKey, replaces: u64, state: &str) -> Result<()>;

    /// [`save`](Self::save), for a store that would have to copy a state of many megabytes.
    #[doc(hidden)]
    async fn save_shared(&self, job: &JobKey, replaces: u64, state: Arc<String>) -> Result<()> {
        self.save(job, replaces, &state).await
    }

    /// Every job and shard that has a save.
    ///
    /// # Errors
    /// If the store cannot be read.
    async fn jobs(&self) -> Result<Vec<JobKey>>;

    /// Keeps other live processes off the job until the claim is dropped or this process dies.
    ///
    /// The default keeps nobody off. Generations then still stop the older of two runs at its next
    /// save.
    ///
    /// # Errors
    /// Of kind [`JobTaken`](crate::ErrorKind::JobTaken) if a live process holds the job.
    async fn claim(&self, job: &JobKey) -> Result<Claim> {
        let _ = job;
        Ok(Claim::new(()))
    }
}

macro_rules! forward_checkpoint {
    ($pointer:ident) => {
        #[async_trait]
        impl<C: Checkpoint + ?Sized> Checkpoint for $pointer<C> {
            async fn load(&self, job: &JobKey) -> Result<Option<Saved>> {
                (**self).load(job).await
            }

            async fn save(&self, job: &JobKey, replaces: u64, state: &str) -> Result<()> {
                (**self).save(job, replaces, state).await
            }

            async fn save_shared(
                &self,
                job: &JobKey,
                replaces: u64,
                state: Arc<String>,
            ) -> Result<()> {
                (**self).save_shared(job, replaces, state).await
            }

            async fn jobs(&self) -> Result<Vec<JobKey>> {
                (**self).jobs().await
            }

            async fn claim(&self, job: &JobKey) -> Result<Claim> {
                (**self).claim(job).await
            }
        }
    };
}

forward_checkpoint!(Box);
forward_checkpoint!(Arc);

/// A job's name and the index of one of its shards.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobKey {
    name: String,
    shard: u32,
}

impl JobKey {
    /// The key of shard `shard` of the job `name`. An unsharded job is shard 0.
    pub fn new(name: impl Into<String>, shard: u32) -> Self {
        Self { name: name.into(), shard }
    }

    /// The job's name. Names that differ only in case are different jobs.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The shard's index.
    pub fn shard(&self) -> u32 {
        self.shard
    }
}

impl fmt::Display for JobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {:?}", self.name)?;
        if self.shard > 0 { write!(f, ", shard {}", self.shard) } else { Ok(()) }
    }
}

/// A stored state and its generation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Saved {
    generation: u64,
    state: String,
}

impl Saved {
    /// The `generation`th save of a job, from 1.
    pub fn new(generation: u64, state: impl Into<String>) -> Self {
        Self { generation, state: state.into() }
    }

    /// How many saves the job has had.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The text that was saved.
    pub fn state(&self) -> &str {
        &self.state
    }
}

/// A hold on a job, released when dropped. See [`Checkpoint::claim`].
pub struct Claim {
    _guard: Box<dyn Any + Send + Sync>,
}

impl Claim {
    /// A claim that lasts as long as `guard`, such as a locked file or a database session.
    pub fn new(guard: impl Any + Send + Sync) -> Self {
        Self { _guard: Box::new(guard) }
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").finish_non_exhaustive()
    }
}
