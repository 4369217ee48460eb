//! A sink's view of the run it is part of.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::{Error, ErrorKind, Remedy, Result, RetryPolicy, Shard, lock};

/// What the runner tells a [`Sink`](crate::Sink) when it opens. Keep a clone to use it later.
///
/// The default is a fresh run without a checkpoint, for using a sink on its own.
#[derive(Debug, Clone, Default)]
pub struct SinkContext {
    pub(crate) state: Option<Value>,
    pub(crate) token: Option<String>,
    pub(crate) shard: Shard,
    pub(crate) retry: RetryPolicy,
    pub(crate) expects_replays: bool,
    pub(crate) is_continued: bool,
    pub(crate) is_interrupted: bool,
    pub(crate) has_first_defaults: bool,
    pub(crate) may_empty: bool,
    /// The sink shares a [`Tee`](crate::Tee) with one that can be saved only between writes.
    pub(crate) cannot_save_in_write: bool,
    pub(crate) link: Arc<SinkLink>,
}

/// What a sink and the runner share while the run lasts.
#[derive(Debug, Default)]
pub(crate) struct SinkLink {
    pub(crate) settled: AtomicU64,
    pub(crate) has_rejections: AtomicBool,
    pub(crate) notes: Mutex<Vec<String>>,
    /// Where requests for a save go, while the runner takes them.
    pub(crate) saves: Mutex<Option<mpsc::UnboundedSender<oneshot::Sender<()>>>>,
}

impl SinkContext {
    /// What [`flush`](crate::Sink::flush) returned for the save that this run continues from.
    ///
    /// # Errors
    /// If the saved state is not a `T`.
    pub fn saved_state<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.state.as_ref().map(T::deserialize).transpose().map_err(|cause| {
            Error::new(ErrorKind::JobChanged, "the saved state is not this sink's")
                .with_source(cause)
        })
    }

    /// A random word of letters and digits that stays the same across a job's resumes, or `None`
    /// without a checkpoint.
    pub fn job_token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    /// Whether an earlier run may have sent records past the save that this one continues from.
    /// Those come again as [replays](crate::Record::is_replayed).
    pub fn expects_replays(&self) -> bool {
        self.expects_replays
    }

    /// Whether earlier runs of the job have delivered records that this one does not get.
    pub fn is_continued(&self) -> bool {
        self.is_continued
    }

    /// Whether the last run delivered records, and stopped before the end of its input.
    #[doc(hidden)]
    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted
    }

    /// Whether the first release began the job, which must finish under that release's defaults.
    #[doc(hidden)]
    pub fn has_first_defaults(&self) -> bool {
        self.has_first_defaults
    }

    /// This process's share of the job.
    pub fn shard(&self) -> Shard {
        self.shard
    }

    /// How the user wants passing faults retried, for requests made outside `write`.
    pub fn retry_policy(&self) -> &RetryPolicy {
        &self.retry
    }

    /// Has the runner [`flush`](crate::Sink::flush) this sink and save its state, and waits for
    /// that. Call it from `write` to record an intent first; calls that overlap share one save.
    ///
    /// It returns at once without a checkpoint, outside `write`, and under
    /// [`Order::Total`](crate::Order::Total), where saves happen between writes.
    ///
    /// # Errors
    /// If the save failed, in which case the run is ending.
    pub async fn save_state(&self) -> Result<()> {
        if self.cannot_save_in_write {
            return Err(Error::usage(
                "one sink of a tee saves its state before it writes, which the other, being written \
                 in total order, does not allow; give each a job of its own",
            ));
        }
        let (reply, saved) = oneshot::channel();
        match &*lock(&self.link.saves) {
            Some(saves) => drop(saves.send(reply)),
            None => return Ok(()),
        }
        saved.await.map_err(|_| Error::new(ErrorKind::Checkpoint, "the sink's state was not saved"))
    }

    /// During a `flush`: records whose [sequence](crate::Record::sequence) is below this are behind
    /// the positions being saved, so no later run sends them again and the state can forget them.
    pub fn settled_sequence(&self) -> u64 {
        self.link.settled.load(Ordering::Acquire)
    }

    /// During [`finish`](crate::Sink::finish): whether the job, in this run or an earlier one, has
    /// rejected a record or an input.
    pub fn has_rejections(&self) -> bool {
        self.link.has_rejections.load(Ordering::Acquire)
    }

    /// For a sink that is about to replace `name`, which holds records, with an output that has none.
    ///
    /// # Errors
    /// Unless that is [allowed](crate::Pipeline::overwrite).
    #[doc(hidden)]
    pub fn check_emptying(&self, name: impl Display) -> Result<()> {
        if self.may_empty || self.has_first_defaults {
            return Ok(());
        }
        let message = format!(
            "there is no record to write, so {name} is left as it was; check the input, or say that \
             it may be emptied"
        );
        Err(Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("overwrite")))
    }

    /// Adds a line to the report's [notes](crate::Report::notes), for something the user must know.
    pub fn note(&self, note: impl Into<String>) {
        lock(&self.link.notes).push(note.into());
    }

    /// The context with this saved state, for a sink that wraps another, or a test.
    #[must_use]
    pub fn with_saved_state(mut self, state: Option<Value>) -> Self {
        self.state = state;
        self
    }

    /// The context of a checkpointed job with this token.
    #[must_use]
    pub fn with_job_token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }
}
