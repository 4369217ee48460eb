//! The builder that joins a source, transforms and a sink.

use std::fmt;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;

use crate::runner::{self, Observers, Settings};
use crate::{
    Checkpoint, Event, Record, Report, Result, RetryPolicy, RunError, Shard, Sink, Source,
    Transform,
};

/// A source, any transforms and a sink, with the settings of one run.
///
/// ```
/// use es_pipe_core::{MemorySink, Pipeline, StreamSource};
/// use serde_json::json;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let source = StreamSource::from_values([json!({ "level": "debug" }), json!({ "level": "warn" })]);
/// let sink = MemorySink::new();
/// let report = Pipeline::new(source, sink.clone())
///     .filter(|record| record.text("level").is_some_and(|level| level != "debug"))
///     .run()
///     .await?;
/// assert_eq!((report.written(), report.filtered()), (1, 1));
/// assert_eq!(sink.lines(), [r#"{"level":"warn"}"#]);
/// # Ok(()) }
/// ```
#[must_use = "a pipeline does nothing until it is run"]
pub struct Pipeline {
    pub(crate) source: Box<dyn Source>,
    pub(crate) transforms: Vec<Box<dyn Transform>>,
    pub(crate) sink: Box<dyn Sink>,
    pub(crate) rejects: Option<Box<dyn Sink>>,
    pub(crate) checkpoint: Option<Box<dyn Checkpoint>>,
    pub(crate) stop: BoxFuture<'static, ()>,
    pub(crate) observers: Observers,
    pub(crate) settings: Settings,
}

impl Pipeline {
    /// A pipeline from `source` to `sink`, with default settings.
    pub fn new(source: impl Source + 'static, sink: impl Sink + 'static) -> Self {
        Self {
            source: Box::new(source),
            transforms: Vec::new(),
            sink: Box::new(sink),
            rejects: None,
            checkpoint: None,
            stop: std::future::pending().boxed(),
            observers: Observers::default(),
            settings: Settings::default(),
        }
    }

    /// Adds a transform after those already added.
    pub fn transform(mut self, transform: impl Transform + 'static) -> Self {
        self.transforms.push(Box::new(transform));
        self
    }

    /// Adds a transform that changes each record. An error rejects that record.
    pub fn map(self, mut change: impl FnMut(Record) -> Result<Record> + Send + 'static) -> Self {
        self.transform(move |record, out: &mut Vec<Record>| change(record).map(|new| out.push(new)))
    }

    /// Adds a transform that keeps the records for which `keep` is true.
    pub fn filter(self, mut keep: impl FnMut(&Record) -> bool + Send + 'static) -> Self {
        self.transform(move |record, out: &mut Vec<Record>| {
            out.extend(Some(record).filter(&mut keep));
            Ok(())
        })
    }

    /// Sends each rejection's [entry](crate::Rejection::to_entry) to `sink`, in input order.
    /// Without one, rejections are only counted and [observed](Self::observe).
    ///
    /// Without a checkpoint, this sink is [finished](Sink::finish) even if the run ends early.
    pub fn rejects(mut self, sink: impl Sink + 'static) -> Self {
        self.rejects = Some(Box::new(sink));
        self
    }

    /// Ends the run once more than `limit` records are rejected.
    pub fn max_rejects(mut self, limit: u64) -> Self {
        self.settings.max_rejects = limit;
        self
    }

    /// Saves progress in `store`, and continues from what is saved there. A finished job takes only
    /// what is new. The source must be [resumable](crate::SourceInfo::resumable).
    pub fn checkpoint(mut self, store: impl Checkpoint + 'static) -> Self {
        self.checkpoint = Some(Box::new(store));
        self
    }

    /// Names the job in the checkpoint. The default is `default`.
    pub fn job(mut self, name: impl Into<String>) -> Self {
        self.settings.job = name.into();
        self
    }

    /// Whether to drop the saved job and read from the start. What it stored stays, so records
    /// without an id of their own are stored again.
    pub fn start_over(mut self, start_over: bool) -> Self {
        self.settings.start_over = start_over;
        self
    }

    /// Does one share of the job. The source must be [shardable](crate::SourceInfo::shardable).
    pub fn shard(mut self, shard: Shard) -> Self {
        self.settings.shard = shard;
        self
    }

    /// The most records in a request. The default is 5,000.
    pub fn batch_size(mut self, records: usize) -> Self {
        self.settings.batch_size = records.max(1);
        self
    }

    /// The most bytes of document text in a request; a larger record goes alone. The default is
    /// 5 MiB.
    pub fn batch_bytes(mut self, bytes: usize) -> Self {
        self.settings.batch_bytes = bytes;
        self
    }

    /// The longest that a part-filled request waits for more records. It leaves after a fifth of
    /// this if the input is idle. The default is 750 ms.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.settings.linger = linger.min(runner::FOREVER);
        self
    }

    /// The ceiling on requests in flight. Below it, the runner finds the level at which the sink is
    /// busy but not queueing. The default is 16.
    pub fn max_requests(mut self, requests: usize) -> Self {
        self.settings.max_requests = requests.max(1);
        self
    }

    /// Whether to keep [`max_requests`](Self::max_requests) in flight instead of adapting.
    pub fn fixed_concurrency(mut self, fixed: bool) -> Self {
        self.settings.fixed_concurrency = fixed;
        self
    }

    /// The bytes of records that the run may hold, a quarter of them in the source. It outranks the
    /// other limits. A batch that is larger passes alone. The default is 32 MiB.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.settings.memory = bytes;
        self
    }

    /// Sends at most this many records a second. There is no limit by default.
    pub fn rate(mut self, records_per_second: f64) -> Self {
        self.settings.rate = Some(records_per_second);
        self
    }

    /// How passing faults are retried.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.settings.retry = policy;
        self
    }

    /// The longest that one call to the sink or the checkpoint may take. This is a backstop for
    /// adapters with no deadline of their own. The default is ten minutes.
    pub fn write_deadline(mut self, deadline: Duration) -> Self {
        self.settings.write_deadline = deadline;
        self
    }

    /// Stops the run when `signal` completes, such as on `tokio::signal::ctrl_c()`.
    ///
    /// Reading ends at once. What was read is sent for up to 2 s more, and requests in flight get
    /// 20 s. Then progress is saved, and the run fails with [`Stopped`](crate::ErrorKind::Stopped).
    /// To deliver everything instead, end the source.
    pub fn stop_when(mut self, signal: impl Future + Send + 'static) -> Self {
        self.stop = signal.map(drop).boxed();
        self
    }

    /// Calls `observer` on each [`Event`], after any added before. It must not block.
    pub fn observe(mut self, observer: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.observers.push(observer);
        self
    }

    /// Runs to the end of the input, on a Tokio runtime with timers enabled.
    ///
    /// `Ok` means that every record was written or filtered.
    ///
    /// # Errors
    /// If anything was rejected or left unfinished. The error has the report.
    ///
    /// # Cancellation
    /// Dropping the future abandons the run as a crash would, and the last save stands.
    /// [`stop_when`](Self::stop_when) is the clean way.
    pub async fn run(self) -> Result<Report, RunError> {
        runner::run(self).await
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline")
            .field("source", &self.source.info().name())
            .field("sink", &self.sink.info().name())
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
