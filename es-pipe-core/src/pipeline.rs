//! The builder that joins a source, transforms and a sink.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use crate::runner::{self, Observers, Parts, RunSettings, Step};
use crate::transform::MapAsync;
use crate::{
    AsyncTransform, Checkpoint, Event, Record, Report, Result, RetryPolicy, RunError, Shard, Sink,
    Source, Transform,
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
    parts: Parts,
}

impl Pipeline {
    /// A pipeline from `source` to `sink`, with default settings.
    pub fn new(source: impl Source + 'static, sink: impl Sink + 'static) -> Self {
        let parts = Parts {
            source: Box::new(source),
            steps: Vec::new(),
            sink: Box::new(sink),
            rejects: None,
            checkpoint: None,
            stop: std::future::pending().boxed(),
            observers: Observers::default(),
            settings: RunSettings::default(),
        };
        Self { parts }
    }

    /// Adds a transform after those already added.
    pub fn transform(mut self, transform: impl Transform + 'static) -> Self {
        self.parts.steps.push(Step::Blocking(Box::new(transform)));
        self
    }

    /// The [identity](Transform::identity) of each transform so far, for a job of several pipelines
    /// that keeps its own checkpoint.
    pub fn transform_identities(&self) -> Vec<String> {
        self.parts.steps.iter().map(Step::identity).collect()
    }

    /// The old and the new path of each [`Rename`](crate::transform::Rename) so far, in order.
    #[doc(hidden)]
    pub fn renames(&self) -> Vec<(String, String)> {
        self.parts.steps.iter().filter_map(Step::rename).collect()
    }

    /// Adds a transform that changes each record. An error rejects that record. A
    /// [delete](Record::delete) passes unseen.
    pub fn map(self, mut change: impl FnMut(Record) -> Result<Record> + Send + 'static) -> Self {
        self.transform(move |record, out: &mut Vec<Record>| change(record).map(|new| out.push(new)))
    }

    /// Adds a transform that keeps the records for which `keep` is true. A
    /// [delete](Record::delete) passes unseen, and a [change](Record::is_change) that is not kept
    /// becomes one.
    pub fn filter(self, mut keep: impl FnMut(&Record) -> bool + Send + 'static) -> Self {
        self.transform(move |record, out: &mut Vec<Record>| {
            out.extend(Some(record).filter(&mut keep));
            Ok(())
        })
    }

    /// Adds a transform that awaits, after those already added. Up to `concurrency` records are in
    /// it at once, and they leave in their order.
    pub fn transform_async(
        mut self,
        concurrency: usize,
        transform: impl AsyncTransform + 'static,
    ) -> Self {
        self.parts.steps.push(Step::Awaiting { transform: Arc::new(transform), concurrency });
        self
    }

    /// Like [`transform_async`](Self::transform_async), for a closure that changes each record. Its
    /// errors count as [those of the trait](AsyncTransform::apply).
    ///
    /// ```
    /// # use es_pipe_core::{MemorySink, Pipeline, StreamSource};
    /// # use serde_json::json;
    /// async fn country_of(address: &str) -> es_pipe_core::Result<&'static str> { Ok("pt") }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
    /// let visits = StreamSource::from_values([json!({ "ip": "::1" })]);
    /// let sink = MemorySink::new();
    /// Pipeline::new(visits, sink.clone())
    ///     .map_async(16, |mut visit| async move {
    ///         let country = country_of(&visit.text("ip").unwrap_or_default()).await?;
    ///         visit.set_value(&json!({ "country": country }))?;
    ///         Ok(visit)
    ///     })
    ///     .run()
    ///     .await?;
    /// assert_eq!(sink.lines(), [r#"{"country":"pt"}"#]);
    /// # Ok(()) }
    /// ```
    pub fn map_async<F: Future<Output = Result<Record>> + Send>(
        self,
        concurrency: usize,
        change: impl Fn(Record) -> F + Send + Sync + 'static,
    ) -> Self {
        self.transform_async(concurrency, MapAsync(change))
    }

    /// Sends each rejection's [entry](crate::Rejection::to_entry) to `sink`, in input order.
    ///
    /// Without one, rejections are counted and [observed](Self::observe), and the run's error names
    /// the first. A run with a [checkpoint](Self::checkpoint) then ends at that one, with kind
    /// [`TooManyRejects`](crate::ErrorKind::TooManyRejects), so that the next run reads it again.
    ///
    /// Without a checkpoint, this sink is [finished](Sink::finish) even if the run ends early.
    pub fn rejects(mut self, sink: impl Sink + 'static) -> Self {
        self.parts.rejects = Some(Box::new(sink));
        self
    }

    /// Ends the run once more than `limit` records are rejected.
    pub fn max_rejects(mut self, limit: u64) -> Self {
        self.parts.settings.max_rejects = limit;
        self
    }

    /// Saves progress in `store`, and continues from what is saved there. A finished job takes only
    /// what is new. The source must be [resumable](crate::SourceInfo::resumable).
    pub fn checkpoint(mut self, store: impl Checkpoint + 'static) -> Self {
        self.parts.checkpoint = Some(Box::new(store));
        self
    }

    /// How long to wait between saves of the checkpoint. The default is 500 ms, and a state of
    /// megabytes is saved less often. A sink or a [batch](crate::Batch::on_delivered) that waits for
    /// a save gets one at once.
    ///
    /// ```
    /// # use es_pipe_core::{MemorySink, Pipeline, channel};
    /// # let pipeline = Pipeline::new(channel(1).1, MemorySink::new());
    /// let pipeline = pipeline.save_interval(std::time::Duration::from_secs(30));
    /// ```
    pub fn save_interval(mut self, interval: Duration) -> Self {
        self.parts.settings.save_interval = interval.min(runner::FOREVER);
        self
    }

    /// Names the job in the checkpoint. The default is `default`.
    pub fn job(mut self, name: impl Into<String>) -> Self {
        self.parts.settings.job = name.into();
        self
    }

    /// Whether to drop the saved job and read from the start. What it stored stays, so records
    /// without an id of their own are stored again.
    pub fn start_over(mut self, start_over: bool) -> Self {
        self.parts.settings.start_over = start_over;
        self
    }

    /// Whether a record without an id gets one where the sink [stores by id](crate::Resend::SafeWithId),
    /// so that a resend stores nothing twice. It is on by default, and always with a checkpoint.
    ///
    /// Without such ids, a run that may have stored a record twice fails at its end.
    pub fn derive_ids(mut self, derive: bool) -> Self {
        self.parts.settings.derives_ids = derive;
        self
    }

    /// Whether a run with no record may replace a file or an object that has some. By default it fails,
    /// since a mistyped query gives no record either.
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.parts.settings.overwrite = overwrite;
        self
    }

    /// Does one share of the job. The source must be [shardable](crate::SourceInfo::shardable).
    pub fn shard(mut self, shard: Shard) -> Self {
        self.parts.settings.shard = shard;
        self
    }

    /// The most records in a request. The default is 5,000.
    pub fn batch_size(mut self, records: usize) -> Self {
        self.parts.settings.batch_size = records.max(1);
        self
    }

    /// The most bytes of document text in a request; a larger record goes alone. The default is
    /// 5 MiB.
    pub fn batch_bytes(mut self, bytes: usize) -> Self {
        self.parts.settings.batch_bytes = bytes;
        self
    }

    /// The longest that a part-filled request waits for more records. It leaves after a fifth of
    /// this if the input is idle. The default is 750 ms.
    ///
    /// Unless this is set, a record whose [receipt](crate::Receipt) or
    /// [delivery](crate::Batch::on_delivered) is awaited leaves as soon as input and sink are idle.
    pub fn linger(mut self, linger: Duration) -> Self {
        self.parts.settings.linger = Some(linger.min(runner::FOREVER));
        self
    }

    /// The ceiling on requests in flight. Below it, the runner finds the level at which the sink is
    /// busy but not queueing. The default is 16.
    pub fn max_requests(mut self, requests: usize) -> Self {
        self.parts.settings.max_requests = requests.max(1);
        self
    }

    /// Whether to keep [`max_requests`](Self::max_requests) in flight instead of adapting.
    pub fn fixed_concurrency(mut self, fixed: bool) -> Self {
        self.parts.settings.fixed_concurrency = fixed;
        self
    }

    /// The bytes of records that the run may hold, a quarter of them in the source. It outranks the
    /// other limits. A batch that is larger passes alone. The default is 32 MiB.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.parts.settings.memory = bytes;
        self
    }

    /// Sends at most this many records a second. There is no limit by default.
    pub fn rate(mut self, records_per_second: f64) -> Self {
        self.parts.settings.rate = Some(records_per_second);
        self
    }

    /// How passing faults are retried.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.parts.settings.retry = policy;
        self
    }

    /// The longest that one call to the sink, the checkpoint or a transform that awaits may take.
    /// This is a backstop for those with no deadline of their own. The default is ten minutes.
    pub fn write_deadline(mut self, deadline: Duration) -> Self {
        self.parts.settings.write_deadline = deadline;
        self
    }

    /// Stops the run when `signal` completes, such as on `tokio::signal::ctrl_c()`.
    ///
    /// Reading ends at once. What was read is sent for up to 2 s more, and requests in flight get
    /// 20 s. Then progress is saved, and the run fails with [`Stopped`](crate::ErrorKind::Stopped).
    /// To deliver everything instead, end the source.
    pub fn stop_when(mut self, signal: impl Future + Send + 'static) -> Self {
        self.parts.stop = signal.map(drop).boxed();
        self
    }

    /// Calls `observer` on each [`Event`], after any added before. It must not block.
    pub fn observe(mut self, observer: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.parts.observers.push(observer);
        self
    }

    /// Runs to the end of the input, on a Tokio runtime with timers enabled.
    ///
    /// `Ok` means that every record was written or filtered.
    ///
    /// # Errors
    /// If anything was rejected or left unfinished, or a sink that stores by id may hold a record
    /// twice. The error has the report.
    ///
    /// # Cancellation
    /// Dropping the future abandons the run as a crash would, and the last save stands.
    /// [`stop_when`](Self::stop_when) is the clean way.
    pub async fn run(self) -> Result<Report, RunError> {
        // Boxed, so that a caller's future stays small enough for any thread's stack.
        Box::pin(runner::run(self.parts)).await
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline")
            .field("source", &self.parts.source.info().name())
            .field("sink", &self.parts.sink.info().name())
            .field("settings", &self.parts.settings)
            .finish_non_exhaustive()
    }
}
