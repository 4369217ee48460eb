//! The builder of a whole job. Each endpoint's file adds the methods for its own options.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use es_pipe_client::ConnectionOptions;
use es_pipe_client::cluster::Stop;
use es_pipe_client::store::Access;
use es_pipe_core::{Checkpoint, Event, Pipeline, Record, Result, RetryPolicy, Shard, Transform};

use crate::address::{Endpoint, InputAddress, OutputAddress};
use crate::options::{Change, EndpointOptions, Options, reusable};

/// Everything that moves from one address to another, with the options of the `es-pipe` command.
///
/// | Address | As the input | As the output |
/// |---|---|---|
/// | A path | A file, a folder or a glob | NDJSON, CSV or TSV, compressed if the name says so, or Parquet |
/// | A folder, as in `nightly/` | A backup, if it has a manifest | A backup |
/// | `s3://`, `gs://` or `az://`, with the feature `buckets` | As a path | As a path |
/// | `-` | stdin | stdout |
/// | Any [`Target`](crate::Target), such as `http://localhost:9200/logs` | Indices, or a file to download | An index |
/// | `loki+http://localhost:3100` | The lines of a [log query](Self::read_loki) | Loki |
/// | `postgres://…`, `mysql://…`, `sqlite://…` | The rows of a query, with that feature | |
///
/// An option that the job's endpoints cannot honour is refused, before anything is touched.
///
/// ```no_run
/// use es_pipe::{Job, Labels, Query, Record};
///
/// # async fn jobs() -> es_pipe::Result<()> {
/// Job::new("http://localhost:9200/logs-*", "errors.ndjson.gz")
///     .read_index(|index| index.query(Query::string("log.level:error")).since("now-7d"))
///     .run()
///     .await?;
///
/// Job::new("http://localhost:9200/logs-*", "loki+http://localhost:3100")
///     .labels(|log: &Record| Some(Labels::new().with_field("host", log.get("host.name"))))
///     .checkpoint("jobs.json")
///     .run()
///     .await?;
/// # Ok(()) }
/// ```
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    pub(crate) input: InputAddress,
    pub(crate) output: OutputAddress,
    pub(crate) endpoints: Vec<Box<dyn Endpoint>>,
    pub(crate) options: Options,
    pub(crate) steps: Vec<Change<Pipeline>>,
    pub(crate) stop: Stop,
    pub(crate) moving: Moving,
    pub(crate) mode: Mode,
}

/// The settings of the pass that moves the records, which a pass that checks them does without.
#[derive(Default)]
pub(crate) struct Moving {
    pub(crate) checkpoint: Option<Store>,
    pub(crate) name: Option<String>,
    pub(crate) start_over: bool,
    pub(crate) overwrite: bool,
    pub(crate) rejects: Option<PathBuf>,
    pub(crate) differences: Option<PathBuf>,
    /// The repository that a mirror is seeded from, in which none of these files may be.
    pub(crate) seed: Option<String>,
    pub(crate) has_searches: bool,
    pub(crate) buckets: Access,
    pub(crate) tuning: Vec<Change<Pipeline>>,
}

pub(crate) enum Store {
    At(String),
    Given(Box<dyn Checkpoint>),
}

/// Each outranks those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Move,
    MoveAndVerify,
    Verify,
    DryRun,
}

impl Job {
    /// A job from `input` to `output`. Each is an address, or an [`Input`](crate::Input) or
    /// [`Output`](crate::Output) itself. Several files go in a `Vec`.
    ///
    /// A plain source or sink serves for a job that is not verified. Most built-in ones go in as they
    /// are, and any through [`InputAddress::source`] or [`OutputAddress::sink`].
    pub fn new(input: impl Into<InputAddress>, output: impl Into<OutputAddress>) -> Self {
        Self {
            input: input.into(),
            output: output.into(),
            endpoints: Vec::new(),
            options: Options::default(),
            steps: Vec::new(),
            stop: Stop::default(),
            moving: Moving::default(),
            mode: Mode::Move,
        }
    }

    /// Afterwards, compares the output with the input, and fails if they differ. Indices must also
    /// have the same definitions, and give the same answers about each field.
    pub fn verify(self) -> Self {
        self.at_least(Mode::MoveAndVerify)
    }

    /// Only compares, and moves nothing.
    pub fn verify_only(self) -> Self {
        self.at_least(Mode::Verify)
    }

    /// Writes every difference that a comparison finds to this file, as a line of JSON with the
    /// document's `_index` and `_id`, and the `fields` that differ.
    pub fn differences(mut self, path: impl Into<PathBuf>) -> Self {
        self.moving.differences = Some(path.into());
        self
    }

    /// Reads and checks the input, sends nothing, and leaves the checkpoint alone.
    pub fn dry_run(self) -> Self {
        self.at_least(Mode::DryRun)
    }

    fn at_least(mut self, mode: Mode) -> Self {
        self.mode = self.mode.max(mode);
        self
    }

    /// Saves progress in a file, in a bucket's folder, or at a `sqlite://`, `postgres://` or `mysql://` URL, and
    /// continues from it. A finished job takes only what is new.
    pub fn checkpoint(mut self, location: impl Into<String>) -> Self {
        self.moving.checkpoint = Some(Store::At(location.into()));
        self
    }

    /// The same, in a store of your own.
    pub fn checkpoint_store(mut self, store: impl Checkpoint + 'static) -> Self {
        self.moving.checkpoint = Some(Store::Given(Box::new(store)));
        self
    }

    /// Names the job in the checkpoint, so that one holds many. The default is `default`.
    pub fn job(mut self, name: impl Into<String>) -> Self {
        self.moving.name = Some(name.into());
        self
    }

    /// Whether to [drop the saved job](Pipeline::start_over) and read from the start.
    pub fn start_over(mut self, start_over: bool) -> Self {
        self.moving.start_over = start_over;
        self
    }

    /// Does one share of the job, while other processes do the rest.
    pub fn shard(mut self, shard: Shard) -> Self {
        self.options.shard = shard;
        self
    }

    /// Keeps rejected records in [this file](crate::RejectsFile::at), or object. Without one, the
    /// error names the first, and a job with a checkpoint [ends at it](Pipeline::rejects).
    pub fn rejects(mut self, path: impl Into<PathBuf>) -> Self {
        self.moving.rejects = Some(path.into());
        self
    }

    /// The largest share of its documents, from 0 to 1, that a backup or a mirror's target may lose
    /// in one run. By default, one that holds 100 or more may lose half.
    pub fn max_shrink(mut self, share: f64) -> Self {
        self.options.max_shrink = Some(share);
        self
    }

    /// Whether a restore may write into an index that holds documents. The backup's versions then
    /// replace newer ones, and a data stream may get them twice. It also lets an export with no
    /// record [empty its file](Pipeline::overwrite).
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.options.overwrite = overwrite;
        self.moving.overwrite = overwrite;
        self
    }

    /// How passing faults are retried.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.options.retry = policy;
        self
    }

    /// [Stops cleanly](Pipeline::stop_when) when `signal` completes.
    pub fn stop_when(mut self, signal: impl Future + Send + 'static) -> Self {
        self.stop = Stop::when(signal);
        self
    }

    /// Calls `observer` on each [`Event`] while the records move. It must not block.
    pub fn observe(self, observer: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        let observer = Arc::new(observer);
        self.tune(|pipeline| pipeline.observe(move |event| observer(event)))
    }

    /// Adds a transform after those already added. Each reading of the input gets a clone.
    pub fn transform(self, transform: impl Transform + Clone + Sync + 'static) -> Self {
        self.shape(|pipeline| pipeline.transform(transform))
    }

    /// Adds a transform that changes each record. An error rejects that record.
    pub fn map(
        self,
        change: impl FnMut(Record) -> Result<Record> + Clone + Send + Sync + 'static,
    ) -> Self {
        self.shape(|pipeline| pipeline.map(change))
    }

    /// Adds a transform that keeps the records for which `keep` is true.
    pub fn filter(self, keep: impl FnMut(&Record) -> bool + Clone + Send + Sync + 'static) -> Self {
        self.shape(|pipeline| pipeline.filter(keep))
    }

    /// Writes only these fields, after every transform. They are also a table's columns.
    pub fn fields(mut self, paths: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.fields = paths.into_iter().map(Into::into).collect();
        self
    }

    /// The field for `since` and `until`, and for the time of a line in Loki. The default is
    /// `@timestamp`.
    pub fn time_field(mut self, path: impl Into<String>) -> Self {
        self.options.time_field = Some(path.into());
        self
    }

    /// Changes the [`Pipeline`] of every reading of the input, the verifying one too. This is for
    /// what decides which records there are, such as any kind of transform.
    pub fn shape(
        mut self,
        change: impl FnOnce(Pipeline) -> Pipeline + Clone + Send + Sync + 'static,
    ) -> Self {
        self.steps.push(reusable(change));
        self
    }

    /// Changes only the [`Pipeline`] that moves the records. This is for its pace and limits, as in
    /// `.tune(|pipeline| pipeline.rate(500.0).max_rejects(10))`.
    pub fn tune(
        mut self,
        change: impl FnOnce(Pipeline) -> Pipeline + Clone + Send + Sync + 'static,
    ) -> Self {
        self.moving.tuning.push(reusable(change));
        self
    }

    /// Changes the login, TLS and timeout for the output. They hold for the input too if the output
    /// is local, or on the same hosts.
    pub fn connection(
        mut self,
        change: impl FnOnce(ConnectionOptions) -> ConnectionOptions,
    ) -> Self {
        self.options.connection = change(self.options.connection);
        self
    }

    /// Changes them for the input alone.
    pub fn input_connection(
        mut self,
        change: impl FnOnce(ConnectionOptions) -> ConnectionOptions + Clone + Send + Sync + 'static,
    ) -> Self {
        self.options.input_connection.push(reusable(change));
        self
    }

    /// Adds a kind of address. It is asked before the built-in ones.
    pub fn endpoint(mut self, endpoint: impl Endpoint + 'static) -> Self {
        self.endpoints.push(Box::new(endpoint));
        self
    }

    /// Changes the options that an endpoint [takes](Options::take). If neither side takes a `T`,
    /// the job is refused with [`Remedy::Unset(name)`](crate::Remedy::Unset).
    pub fn option<T: EndpointOptions>(
        mut self,
        name: &'static str,
        change: impl FnOnce(T) -> T + Clone + Send + Sync + 'static,
    ) -> Self {
        self.options.push(Some(name), reusable(change));
        self
    }

    /// The same, but ignored if neither side takes a `T`. This is for a program's own defaults.
    pub fn preset<T: EndpointOptions>(
        mut self,
        change: impl FnOnce(T) -> T + Clone + Send + Sync + 'static,
    ) -> Self {
        self.options.push(None, reusable(change));
        self
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("mode", &self.mode).finish_non_exhaustive()
    }
}
