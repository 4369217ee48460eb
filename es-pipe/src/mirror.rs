//! A mirror's options, and the ways to run one.

use std::any::Any;
use std::convert::Infallible;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::transform::KeepFields;
use es_pipe_core::{Error, MemorySink, Pipeline, Remedy, Result, StreamSource};
use es_pipe_lifecycle::copy::FieldChanges;
use es_pipe_lifecycle::mirror::{MirrorConfig, MirrorPlan, MirrorReport, Progress};
use es_pipe_sinks::RejectsFile;
use es_pipe_sources::IndexSource;

use crate::address::InputAddress;
use crate::endpoint::{self, IndexOutput};
use crate::job::{Job, Mode};
use crate::options::Change;
use crate::sync;

/// Makes indices equal to others that are in use: new documents, updates and deletes.
///
/// It takes its addresses, logins, transforms and checkpoint from a [`Job`] between two clusters.
/// An output with no index keeps the source's names. With a checkpoint, a run reads only what has
/// changed; without one, it compares both sides.
///
/// Any other [`Input`](crate::Input) whose records have ids, such as a query, a folder or a backup,
/// can be mirrored to one index. Each run reads all of it, writes what differs, and deletes what is
/// gone. It deletes nothing if a record was rejected, and changes nothing if the input fails.
///
/// It deletes only from a target that it created or [took over](Self::take_over), and refuses a
/// source that was recreated, restored or emptied unless the job [starts over](Job::start_over).
/// A target may lose no more documents than [`Job::max_shrink`] allows.
///
/// ```no_run
/// use es_pipe::{Job, Mirror};
///
/// # async fn move_cluster() -> es_pipe::Result<()> {
/// let job = || Job::new("http://old:9200/logs-*", "http://new:9200").checkpoint("move.json");
/// println!("{}", Mirror::new(job()).plan().await?);
/// Mirror::new(job()).run().await?;
/// let report = Mirror::new(job()).cut_over().await?;
/// println!("{:?}", report.block());
/// # Ok(()) }
/// ```
#[must_use = "a mirror does nothing until it is run"]
pub struct Mirror {
    pub(crate) job: Job,
    pub(crate) take_over: bool,
    pub(crate) keep_versions: bool,
    pub(crate) ledger: Option<PathBuf>,
    pub(crate) progress: Progress,
    pub(crate) interval: Option<Duration>,
    pub(crate) is_resolved: bool,
    /// The input's address, once the job holds the input itself.
    pub(crate) address: Option<InputAddress>,
}

impl Mirror {
    /// A mirror of the job's input in its output.
    pub fn new(job: Job) -> Self {
        Self {
            job,
            take_over: false,
            keep_versions: false,
            ledger: None,
            progress: Progress::default(),
            interval: None,
            is_resolved: false,
            address: None,
        }
    }

    /// Whether to use a target that exists and is not this source's mirror. It keeps its own
    /// definitions, and loses every document that the source lacks.
    pub fn take_over(mut self, take_over: bool) -> Self {
        self.take_over = take_over;
        self
    }

    /// Whether to fail where documents cannot keep their `_version`: in a data stream, or from a
    /// source that withholds its sequence numbers. Elsewhere they keep it in any case.
    pub fn keep_versions(mut self, keep_versions: bool) -> Self {
        self.keep_versions = keep_versions;
        self
    }

    /// Takes each first copy from the snapshot repository at this address, so that the source's
    /// cluster serves only the changes since. [`Job::at`] picks the snapshot. One that is of another
    /// history is refused, and what it lacks is read from the cluster.
    #[cfg(feature = "snapshots")]
    pub fn seed(mut self, repository: impl Into<String>) -> Self {
        let repository = repository.into();
        self.job.moving.seed = Some(repository.clone());
        self.job = self.job.option("seed", |_| endpoint::SeedFrom(Some(repository)));
        self
    }

    /// The folder for the list of ids that makes deletes quick to find. Losing it costs one full
    /// comparison. The default is beside a checkpoint that is a file, or else the temporary folder.
    pub fn ledger(mut self, folder: impl Into<PathBuf>) -> Self {
        self.ledger = Some(folder.into());
        self
    }

    /// How often it reads an input that is no index when it [follows](Self::follow). The default is
    /// 30 seconds.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = Some(interval);
        self
    }

    /// Calls `watcher` whenever the report changes. It must not block.
    pub fn watch(mut self, watcher: impl Fn(&MirrorReport) + Send + Sync + 'static) -> Self {
        self.progress.watchers.push(Arc::new(watcher));
        self
    }

    /// What a run would do. It changes nothing.
    ///
    /// # Errors
    /// If a run would be refused, but for what [`MirrorPlan::check`] tells.
    pub async fn plan(self) -> Result<MirrorPlan> {
        let mirror = self.resolved().await?;
        if mirror.compared_input().is_some() {
            return Box::pin(sync::plan(mirror)).await;
        }
        Box::pin(mirror.config().await?.plan()).await
    }

    /// Copies, or catches up. If the job is to [verify](Job::verify), it then reads every document
    /// back.
    ///
    /// `Ok` means that the targets have every change from before the call.
    ///
    /// # Errors
    /// In every other case.
    pub async fn run(self) -> Result<MirrorReport> {
        let verifies = self.job.mode == Mode::MoveAndVerify;
        let mirror = self.resolved().await?;
        if mirror.compared_input().is_some() {
            return Box::pin(sync::run(mirror)).await;
        }
        Box::pin(mirror.checked_config(verifies).await?.run(verifies)).await
    }

    /// Catches up each second, or at its [`interval`](Self::interval), and waits out any outage.
    ///
    /// # Errors
    /// Of kind [`Stopped`](crate::ErrorKind::Stopped) when the job is
    /// [asked to stop](Job::stop_when), and of any other if waiting would not help.
    pub async fn follow(self) -> Result<Infallible> {
        if self.job.mode == Mode::MoveAndVerify {
            return Err(refused("a mirror that follows has no end at which to verify", "verify"));
        }
        let mirror = self.resolved().await?;
        if mirror.compared_input().is_some() {
            return Box::pin(sync::follow(mirror)).await;
        } else if mirror.interval.is_some() {
            return Err(refused("an index is followed as it changes", "interval"));
        }
        Box::pin(mirror.checked_config(false).await?.follow()).await
    }

    /// Catches up, blocks the source's writes, catches up again, proves that both sides are equal,
    /// and gives the targets their settings back. The [block](MirrorReport::block) stays.
    ///
    /// # Errors
    /// If any of that fails, or the job has no checkpoint. The block is then lifted.
    ///
    /// # Cancellation
    /// Dropping the future may leave the block, which the job's next run lifts.
    pub async fn cut_over(self) -> Result<MirrorReport> {
        let mirror = self.resolved().await?;
        if mirror.compared_input().is_some() {
            return Err(refused("only an index can be cut over from", "cut_over"));
        } else if mirror.job.moving.checkpoint.is_none() {
            let error =
                Error::usage("a cut-over needs a checkpoint, to lift its block after a crash");
            return Err(error.with_remedy(Remedy::Set("checkpoint")));
        }
        Box::pin(mirror.checked_config(true).await?.cut_over()).await
    }

    pub(crate) async fn checked_config(self, compares: bool) -> Result<MirrorConfig> {
        if self.job.mode == Mode::DryRun {
            return Err(refused("the dry run of a mirror is its plan", "dry_run"));
        }
        if self.job.moving.differences.is_some() && !compares {
            return Err(refused(
                "only a mirror that verifies or cuts over writes differences",
                "differences",
            ));
        }
        if self.job.moving.has_searches && !compares {
            return Err(refused(
                "only a mirror that verifies or cuts over runs searches",
                "searches",
            ));
        }
        self.job.moving.files(self.job.options.shard).check()?;
        let differences = self.job.moving.begin_differences()?;
        Ok(MirrorConfig { differences, ..self.config().await? })
    }

    async fn config(self) -> Result<MirrorConfig> {
        let Job { input, output, mut endpoints, mut options, mut steps, stop, mut moving, mode } =
            self.job;
        if mode == Mode::Verify {
            return Err(refused("a mirror cannot only compare", "verify_only"));
        } else if !options.shard.is_whole() {
            return Err(refused("a mirror cannot be split into shards", "shard"));
        }
        endpoints.extend(endpoint::built_in());
        options.keeps_index_names = true;
        let places = async {
            let output = output.resolve(&endpoints, &mut options).await?;
            Ok((output, input.resolve(&endpoints, &mut options).await?))
        };
        let (output, input) = stop.unless_stopped(Box::pin(places)).await?;
        let source = (&*input as &dyn Any).downcast_ref::<IndexSource>();
        let Some((source, output)) = source.zip(IndexOutput::of(&*output)) else {
            return Err(refused("a mirror needs an index as its output", "mirror"));
        };
        #[cfg(feature = "snapshots")]
        let seed = endpoint::SeedFrom::take(&mut options, source.allows_missing());
        #[cfg(not(feature = "snapshots"))]
        let seed = None;
        options.refuse_leftovers(|_| true)?;
        if source.is_filtered() {
            return Err(refused("a mirror takes whole indices", "read_index"));
        } else if source.indices().contains(':') {
            return Err(Error::usage(
                "a mirror cannot read across clusters; name the remote one's address",
            ));
        } else if !output.writing.stores_as_is() {
            return Err(refused("a mirror stores each document as it is", "write_index"));
        }

        let cluster = |client| Cluster { client, retry: options.retry.clone(), stop: stop.clone() };
        let from = cluster(source.client().clone());
        let to = cluster(output.client.clone());

        if !options.fields.is_empty() {
            let fields = options.fields;
            steps.push(Arc::new(move |pipeline| pipeline.transform(KeepFields::new(&fields))));
        }
        if let Some(path) = moving.rejects.take() {
            moving
                .tuning
                .insert(0, Arc::new(move |pipeline| pipeline.rejects(RejectsFile::at(&path))));
        }
        let beside_checkpoint = moving.ledger().folder;
        let transform = all_of(steps);
        let field_changes =
            FieldChanges::of(&*transform).with_overrides(output.field_changes.overrides().clone());
        let empty = Pipeline::new(StreamSource::from_values([(); 0]), MemorySink::new());
        let mut identities = transform(empty).transform_identities();
        let transform = (!identities.is_empty()).then_some(transform);
        identities.extend(self.keep_versions.then(|| "keep versions".into()));
        Ok(MirrorConfig {
            field_changes,
            paused: Default::default(),
            max_shrink: options.max_shrink,
            indices: source.indices().into(),
            names: output.index().clone(),
            take_over: self.take_over,
            keep_versions: self.keep_versions,
            seed,
            allow_missing: source.allows_missing(),
            start_over: moving.start_over,
            gzip: output.writing.gzip,
            store: moving.take_store()?.map(Arc::from),
            job: moving.name.unwrap_or_else(|| "default".into()),
            id_logs: self.ledger.or(beside_checkpoint).unwrap_or_else(std::env::temp_dir),
            differences: None,
            answers: output.writing.answers.clone(),
            transforms: xxhash_rust::xxh3::xxh3_64(identities.join("\0").as_bytes()),
            transform,
            configure: all_of(moving.tuning),
            progress: self.progress,
            warned: Default::default(),
            course: Default::default(),
            from,
            to,
        })
    }
}

fn all_of(changes: Vec<Change<Pipeline>>) -> Change<Pipeline> {
    Arc::new(move |pipeline| changes.iter().fold(pipeline, |pipeline, change| change(pipeline)))
}

pub(crate) fn refused(why: &str, option: &'static str) -> Error {
    Error::usage(why).with_remedy(Remedy::Unset(option))
}

impl fmt::Debug for Mirror {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mirror").field("take_over", &self.take_over).finish_non_exhaustive()
    }
}
