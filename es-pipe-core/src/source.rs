//! Where records come from.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::checkpoint::state::{SavedPosition, SnapshotRead, saved_position};
use crate::{Batch, Error, ErrorKind, Result, RetryPolicy, Shard, lock};

/// Yields batches of records. Only [`read`](Self::read) is required.
///
/// The runner calls [`info`](Self::info), then [`open`](Self::open), then `read` until it gives
/// `None`, fails or the run ends, and [`close`](Self::close) last, whatever happened.
///
/// ```
/// use es_pipe_core::{Batch, MemorySink, Pipeline, Record, Result, Source, async_trait};
///
/// struct Countdown(u32);
///
/// #[async_trait]
/// impl Source for Countdown {
///     async fn read(&mut self) -> Result<Option<Batch>> {
///         let Some(left) = self.0.checked_sub(1) else { return Ok(None) };
///         self.0 = left;
///         let record = Record::from_value(&serde_json::json!({ "left": left }))?;
///         Ok(Some(Batch::from_iter([record])))
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let report = Pipeline::new(Countdown(3), MemorySink::new()).run().await?;
/// assert_eq!(report.written(), 3);
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Source: Send {
    /// The next batch, or `None` at the end. The runner asks only when it has room.
    ///
    /// A record that cannot be read is a [rejection](Batch::reject) inside the batch. A source
    /// that can know its total checks it before it says `None`. Do heavy CPU work on a blocking
    /// thread.
    ///
    /// # Errors
    /// An error ends the run once the batches read before it are delivered. The runner does not
    /// call again, so retry passing faults here, with [`SourceContext::retry_policy`].
    ///
    /// # Cancellation
    /// When the run stops early the future is dropped, and only `close` follows.
    async fn read(&mut self) -> Result<Option<Batch>>;

    /// What the source is and can do. The default can neither resume nor be sharded.
    fn info(&self) -> SourceInfo {
        SourceInfo::new(std::any::type_name::<Self>())
    }

    /// Gets ready to read from the context's positions. The sink is opened only afterwards.
    ///
    /// From a saved position, a partition must yield what followed it before. Where records have
    /// no id, their order must be the same too, since the runner derives ids from it.
    ///
    /// # Errors
    /// Of kind [`JobChanged`](ErrorKind::JobChanged) if what was already read has changed.
    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        let _ = context;
        Ok(())
    }

    /// Frees what `open` or `read` took, such as a server's search context.
    async fn close(&mut self) {}
}

#[async_trait]
impl<S: Source + ?Sized> Source for Box<S> {
    async fn read(&mut self) -> Result<Option<Batch>> {
        (**self).read().await
    }

    fn info(&self) -> SourceInfo {
        (**self).info()
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        (**self).open(context).await
    }

    async fn close(&mut self) {
        (**self).close().await;
    }
}

/// What a [`Source`] declares about itself.
#[derive(Debug, Clone)]
pub struct SourceInfo {
    name: String,
    identity: Option<String>,
    pub(crate) snapshot: Option<SnapshotRead>,
    resumable: bool,
    shardable: bool,
    gives_deletes: bool,
}

impl SourceInfo {
    /// A source that messages call `name`, which must hold no secret.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            name,
            identity: None,
            snapshot: None,
            resumable: false,
            shardable: false,
            gives_deletes: false,
        }
    }

    /// Sets the text that decides which records are read, such as a path and a query. A job resumes
    /// only if it is unchanged, so leave out credentials and tuning, and keep it stable across your
    /// releases. Only its hash is saved. The default is the name.
    #[must_use]
    pub fn with_identity(mut self, identity: impl Into<String>) -> Self {
        self.identity = Some(identity.into());
        self
    }

    /// Names the stored snapshot that is read, which every run and shard of a job must agree on.
    #[doc(hidden)]
    #[must_use]
    pub fn with_snapshot(mut self, name: &str, uuid: &str) -> Self {
        self.snapshot = Some(SnapshotRead { name: name.into(), uuid: uuid.into() });
        self
    }

    /// Says whether batches carry [positions](Batch::at) that `open` continues from.
    #[must_use]
    pub fn resumable(mut self, resumable: bool) -> Self {
        self.resumable = resumable;
        self
    }

    /// Says whether the source reads only [its shard](SourceContext::shard) of the input.
    #[must_use]
    pub fn shardable(mut self, shardable: bool) -> Self {
        self.shardable = shardable;
        self
    }

    /// Says whether the source keeps its output in step: it gives a [delete](crate::Record::delete)
    /// for a document that is gone, and a document again when it has changed. Each record
    /// needs an id, and is a [change](crate::Record::is_change).
    ///
    /// The job is then refused unless its sink [takes deletes](crate::SinkInfo::with_deletes). A
    /// document that a transform drops becomes a delete, and the run ends if a transform splits
    /// one, or changes its id, routing or index.
    #[must_use]
    pub fn with_deletes(mut self, gives_deletes: bool) -> Self {
        self.gives_deletes = gives_deletes;
        self
    }

    /// Whether the source gives [deletes](Self::with_deletes).
    pub fn gives_deletes(&self) -> bool {
        self.gives_deletes
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The [identity](Self::with_identity).
    pub fn identity(&self) -> &str {
        self.identity.as_deref().unwrap_or(&self.name)
    }

    /// Whether the source can resume.
    pub fn is_resumable(&self) -> bool {
        self.resumable
    }

    /// Whether the source can be sharded.
    pub fn is_shardable(&self) -> bool {
        self.shardable
    }
}

/// What the runner tells a [`Source`] when it opens. Clones share their totals, so keep one if a
/// total is known only later.
///
/// The default is a fresh run without a checkpoint, for using a source on its own.
#[derive(Debug, Clone)]
pub struct SourceContext {
    pub(crate) positions: Arc<BTreeMap<Arc<str>, SavedPosition>>,
    pub(crate) shard: Shard,
    pub(crate) checkpointed: bool,
    pub(crate) has_first_defaults: bool,
    pub(crate) sink_stores_by_id: bool,
    pub(crate) read_ahead: usize,
    pub(crate) batch_records: usize,
    pub(crate) retry: RetryPolicy,
    pub(crate) expected: Arc<Mutex<Expected>>,
}

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Expected {
    pub(crate) work: Option<u64>,
    pub(crate) files: Option<u64>,
}

impl Default for SourceContext {
    fn default() -> Self {
        Self {
            positions: Arc::default(),
            shard: Shard::default(),
            checkpointed: false,
            has_first_defaults: false,
            sink_stores_by_id: false,
            read_ahead: 8 << 20,
            batch_records: 5000,
            retry: RetryPolicy::default(),
            expected: Arc::default(),
        }
    }
}

impl SourceContext {
    /// The saved position of a partition, or `None` to read it from the start.
    ///
    /// # Errors
    /// If the saved position is not a `T`.
    pub fn position<T: DeserializeOwned>(&self, partition: &str) -> Result<Option<T>> {
        let saved = self.positions.get(partition).map(|saved| serde_json::from_str(saved.get()));
        saved.transpose().map_err(|cause| {
            let message = format!("the saved position of {partition:?} is not this source's");
            Error::new(ErrorKind::JobChanged, message).with_source(cause)
        })
    }

    /// The partitions that have a saved position.
    pub fn partitions(&self) -> impl Iterator<Item = &str> {
        self.positions.keys().map(|name| &**name)
    }

    /// The share of the input to read. Shares must not overlap, nor change across restarts.
    pub fn shard(&self) -> Shard {
        self.shard
    }

    /// Whether the first release began the job, which must finish under that release's defaults.
    #[doc(hidden)]
    pub fn has_first_defaults(&self) -> bool {
        self.has_first_defaults
    }

    /// Whether the sink [stores by id](crate::Resend::SafeWithId), so that a record which has one
    /// may be given again.
    pub fn sink_stores_by_id(&self) -> bool {
        self.sink_stores_by_id
    }

    /// Whether positions are saved. If not, a source may skip the cost of working them out.
    pub fn is_checkpointed(&self) -> bool {
        self.checkpointed
    }

    /// The source's part of the memory budget: the bytes it may hold, the batch being read
    /// included. Batches of about an eighth of this keep the run smooth.
    pub fn read_ahead_bytes(&self) -> usize {
        self.read_ahead
    }

    /// The most records that a request holds. Progress is saved only between batches, so in a slow
    /// run, batches no longer than this keep the saves frequent.
    pub fn batch_records(&self) -> usize {
        self.batch_records
    }

    /// How the user wants passing faults retried.
    pub fn retry_policy(&self) -> &RetryPolicy {
        &self.retry
    }

    /// Says how much is left to read in this run, in the unit of [`Batch::covering`], so that
    /// progress can show the time left.
    pub fn expect_work(&self, work: u64) {
        lock(&self.expected).work = Some(work);
    }

    /// Says how many files the input has, for the report.
    pub fn expect_files(&self, files: u64) {
        lock(&self.expected).files = Some(files);
    }

    /// The context with these positions and no others, for a source that wraps another, or a test.
    #[must_use]
    pub fn with_positions(mut self, positions: impl IntoIterator<Item = (String, Value)>) -> Self {
        let saved =
            positions.into_iter().map(|(name, position)| (name.into(), saved_position(&position)));
        self.positions = Arc::new(saved.collect());
        self
    }

    /// The context for this shard.
    #[must_use]
    pub fn with_shard(mut self, shard: Shard) -> Self {
        self.shard = shard;
        self
    }

    /// The context, saying whether positions are saved.
    #[must_use]
    pub fn with_checkpointed(mut self, checkpointed: bool) -> Self {
        self.checkpointed = checkpointed;
        self
    }
}
