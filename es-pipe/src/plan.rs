//! Joins an input to an output, and runs the passes over them. It knows no endpoint by name.

use std::any::Any;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use es_pipe_client::redact_url;
use es_pipe_client::store::{Access, is_bucket};
use es_pipe_core::{Checkpoint, Error, ErrorKind, Pipeline, Remedy, Result, Shard, Sink};
use es_pipe_lifecycle::compare::DifferenceFile;
use es_pipe_lifecycle::copy::FieldChanges;
use es_pipe_sinks::bucket::ObjectSink;
use es_pipe_sinks::{JobFiles, RejectsFile};

use crate::endpoint::Ledger;
use crate::input::Input;
use crate::job::{Job, Mode, Moving, Store};
use crate::options::{Scope, Site};
use crate::output::{Output, cannot_verify};
use crate::reading::{JobInput, SecondReading};
use crate::report::{JobError, JobReport};
use crate::single_pass::PlainSource;
use crate::verification::Verifier;
use crate::{checkpoint, endpoint};

/// Fewer documents a request than usual, since each may be a whole file.
const BATCH_FOR_SEVERAL_FILES: usize = 500;

/// A [`Job`] whose addresses are resolved and whose options are checked. Nothing is touched yet.
#[must_use = "a plan does nothing until it is run"]
pub struct JobPlan {
    pub(crate) reading: JobInput,
    pub(crate) output: Box<dyn Output>,
    pub(crate) sink: Box<dyn Sink>,
    pub(crate) verifier: Option<Box<dyn Verifier>>,
    pub(crate) moving: Moving,
    pub(crate) mode: Mode,
}

impl Job {
    /// Runs the job to its end, on a Tokio runtime with I/O and timers enabled.
    ///
    /// `Ok` means that every record was written or filtered, and that both sides agree if they
    /// were compared.
    ///
    /// # Errors
    /// In every other case. The error has the report.
    pub async fn run(self) -> Result<JobReport, JobError> {
        self.plan().await?.run().await
    }

    /// Does all that [`run`](Self::run) does before the first record is read.
    ///
    /// # Errors
    /// Of kind [`Usage`](ErrorKind::Usage) if an address or an option does not fit. Otherwise, if
    /// a server cannot be asked.
    pub async fn plan(self) -> Result<JobPlan> {
        let stop = self.stop.clone();
        stop.unless_stopped(Box::pin(self.resolve())).await
    }

    /// Gives the options all that an endpoint must know before an address is resolved.
    pub(crate) fn ready_for_endpoints(mut self) -> Self {
        let Self { endpoints, options, steps, moving, .. } = &mut self;
        endpoints.extend(endpoint::built_in());
        options.buckets = Access::new(&options.retry, &options.connection);
        moving.buckets = options.buckets.clone();
        options.files = moving.files(options.shard);
        options.ledger = moving.ledger();

        options.field_changes = FieldChanges::of(|pipeline| {
            steps.iter().fold(pipeline, |pipeline, step| step(pipeline))
        });
        self
    }

    async fn resolve(self) -> Result<JobPlan> {
        let Self { input, output, endpoints, mut options, steps, stop, moving, mode } =
            self.ready_for_endpoints();
        if moving.start_over && moving.checkpoint.is_none() {
            let error = Error::usage("starting over needs the job's checkpoint");
            return Err(error.with_remedy(Remedy::Set("checkpoint")));
        }
        if moving.differences.is_some() && mode == Mode::Move {
            let error = Error::usage("there are no differences to write without a comparison");
            return Err(error.with_remedy(Remedy::Set("verify")));
        }
        if moving.has_searches && mode == Mode::Move {
            let error = Error::usage("searches are run only in a comparison");
            return Err(error.with_remedy(Remedy::Set("verify")));
        }
        options.is_dry_run = mode == Mode::DryRun;
        let output = output.resolve(&endpoints, &mut options).await?;
        options.refuse_leftovers(|scope| matches!(scope, Scope::Output(_)))?;
        if let Some(path) = output.path() {
            options.files.set_output(path);
            options.output_site = Site::Local;
        }
        options.time_order = output.time_order().map(Into::into);
        let input: Arc<dyn Input> = input.resolve(&endpoints, &mut options).await?.into();
        options.refuse_leftovers(|_| true)?;
        options.files.add_inputs(input.paths());
        options.files.check()?;

        let sink = output.sink(&*input).await?;
        if mode == Mode::MoveAndVerify && !input.can_be_read_twice() {
            return Err(cannot_verify(
                "that reads the input twice, so it cannot be stdin or a pipe",
            ));
        }
        if mode == Mode::MoveAndVerify && (&*input as &dyn Any).is::<PlainSource>() {
            return Err(cannot_verify(
                "that reads the input twice, and a plain source can be read only once; \
                 give the job an address or an Input",
            ));
        }
        let verifier = match mode {
            Mode::MoveAndVerify | Mode::Verify if input.is_endless() => {
                return Err(cannot_verify("an input that is followed has no end"));
            }
            Mode::MoveAndVerify | Mode::Verify => Some(output.verifier(&*input).await?),
            Mode::Move | Mode::DryRun => None,
        };
        let time_order = options.time_order;
        let fields = options.fields;
        let retry = options.retry;
        let shard = options.shard;
        let reading = JobInput { input, time_order, steps, fields, retry, shard, stop };
        Ok(JobPlan { reading, output, sink, verifier, moving, mode })
    }
}

impl dyn Input {
    pub(crate) fn can_be_read_twice(&self) -> bool {
        self.paths().iter().all(|path| path != Path::new("-") && path.is_file())
    }
}

impl JobPlan {
    /// The input.
    pub fn input(&self) -> &dyn Input {
        &*self.reading.input
    }

    /// The output.
    pub fn output(&self) -> &dyn Output {
        &*self.output
    }

    /// What messages call the output. It holds no secret.
    pub fn output_name(&self) -> String {
        self.sink.info().name().into()
    }

    /// [`Job::tune`], for a setting that depends on what the addresses turned out to be.
    pub fn tune(
        mut self,
        change: impl FnOnce(Pipeline) -> Pipeline + Clone + Send + Sync + 'static,
    ) -> Self {
        self.moving.tuning.push(Arc::new(move |pipeline| change.clone()(pipeline)));
        self
    }

    /// Carries it out. See [`Job::run`].
    ///
    /// # Errors
    /// If anything did not arrive, or the sides differ. The error has the report.
    pub async fn run(self) -> Result<JobReport, JobError> {
        let mut report = JobReport::default();
        match self.passes(&mut report).await {
            Ok(()) => Ok(report),
            Err(error) => Err(JobError::new(error, report)),
        }
    }

    async fn passes(self, report: &mut JobReport) -> Result<()> {
        let Self { reading, output, sink, verifier, moving, mode } = self;
        let resend = sink.info().resend();
        let differences = match verifier {
            Some(_) => moving.begin_differences()?,
            None => None,
        };
        let mut ending = Ok(());
        if mode != Mode::Verify {
            let is_dry = mode == Mode::DryRun;
            let sink = reading.fit(&*output, sink, is_dry).await?;
            let sink = if is_dry { output.dry_sink(sink) } else { sink };
            let pipeline = match output.changes_of(&*reading.input).filter(|_| !is_dry) {
                Some(changes) => Pipeline::new(changes, sink),
                None => reading.join(sink).await?,
            };
            let pipeline = moving.apply(&reading, pipeline, is_dry)?;
            let (error, moved) = match pipeline.run().await {
                Ok(moved) => (None, moved),
                Err(failure) => {
                    let (error, moved) = failure.into_parts();
                    (Some(error), moved)
                }
            };
            report.moved = Some(moved);
            // Only a run that reached its end, with or without rejections, is worth checking.
            match error {
                Some(error) if error.kind() != ErrorKind::Rejected => return Err(error),
                error => ending = error.map_or(Ok(()), Err),
            }
            if is_dry {
                report.preview = output.preview();
                output.check_dry_run()?;
            }
        }
        let Some(verifier) = verifier else { return ending };
        let again = SecondReading { reading, resend, differences, unread: Arc::default() };
        let found = again.reading.stop.unless_stopped(verifier.verify(&again)).await?;
        let found = report.verification.insert(found);
        let differing = found.counts().iter().map(|(_, count)| count).sum();
        again.differences.iter().try_for_each(|file| file.finish(differing))?;
        if !found.is_same() {
            return Err(found.to_error());
        }
        ending.and(match again.unread.load(Ordering::Relaxed) {
            0 => Ok(()),
            unread => Err(Error::new(
                ErrorKind::Rejected,
                format!("{unread} of the input's records or files were rejected, and not compared"),
            )),
        })
    }
}

impl Moving {
    /// The files that the job writes besides its output.
    pub(crate) fn files(&self, shard: Shard) -> JobFiles {
        let mut files = JobFiles::of_shard(shard);
        files.set("rejects", self.rejects.as_ref());
        files.set("differences", self.differences.as_ref());
        if let Some(repository) = &self.seed {
            files.add_repository(repository);
        }
        if let Some(Store::At(location)) = &self.checkpoint {
            files.set_checkpoint(Some(location));
        }
        files
    }

    /// The default place for the ids of a mirror or a feed: beside a checkpoint that is a file.
    pub(crate) fn ledger(&self) -> Ledger {
        let name = self.name.as_deref().unwrap_or("default");
        let Some(Store::At(location)) = &self.checkpoint else {
            return Ledger { folder: None, job: name.into() };
        };
        if location.contains("://") {
            return Ledger { folder: None, job: format!("{name} {}", redact_url(location)) };
        }
        // Only the file's own name, so that it can be moved together with its ledger.
        let file = Path::new(location).file_name().unwrap_or_default().display();
        Ledger { folder: Some(format!("{location}.ledger").into()), job: format!("{name} {file}") }
    }

    /// Empties the file for differences.
    pub(crate) fn begin_differences(&self) -> Result<Option<DifferenceFile>> {
        self.differences.as_deref().map(DifferenceFile::create).transpose()
    }

    pub(crate) fn take_store(&mut self) -> Result<Option<Box<dyn Checkpoint>>> {
        match self.checkpoint.take() {
            Some(Store::At(location)) => Ok(Some(checkpoint::open(&location, &self.buckets)?.0)),
            Some(Store::Given(store)) => Ok(Some(store)),
            None => Ok(None),
        }
    }

    fn apply(
        mut self,
        reading: &JobInput,
        mut pipeline: Pipeline,
        is_dry: bool,
    ) -> Result<Pipeline> {
        let inputs = reading.input.paths();
        if inputs.len() > 1 && reading.time_order.is_none() {
            pipeline = pipeline.batch_size(BATCH_FOR_SEVERAL_FILES);
        }
        pipeline = reading.shape(pipeline).start_over(self.start_over).overwrite(self.overwrite);
        if let Some(path) = &self.rejects {
            pipeline = match path.to_str().filter(|address| is_bucket(address)) {
                Some(address) => {
                    pipeline.rejects(ObjectSink::log(address, reading.shard, &self.buckets)?)
                }
                None => pipeline.rejects(RejectsFile::at(path).with_inputs(inputs)),
            };
        }
        if !is_dry && let Some(store) = self.take_store()? {
            pipeline = pipeline.checkpoint(store);
        }
        if let Some(job) = self.name {
            pipeline = pipeline.job(job);
        }
        Ok(self.tuning.iter().fold(pipeline, |pipeline, change| change(pipeline)))
    }
}

impl fmt::Debug for JobPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut plan = f.debug_struct("JobPlan");
        plan.field("output", &self.output_name()).field("mode", &self.mode).finish_non_exhaustive()
    }
}
