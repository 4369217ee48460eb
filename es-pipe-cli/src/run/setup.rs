//! Applies the shared flags to a job, or to the pipelines of a load.

use es_pipe::checkpoint::open_checkpoint;
use es_pipe::endpoints::IndexOutput;
use es_pipe::pipeline::Event;
use es_pipe::{Error, Job, JobError, JobPlan, JobReport, Pipeline, RejectsFile, Result};
use serde_json::{Map, Value};

use super::console::print;
use super::session::Session;
use super::summary::Target;
use crate::invocation::Program;

#[derive(clap::Args)]
pub(crate) struct VerifyArgs {
    /// Afterwards, compare the output with the input, and fail if they differ
    #[arg(long)]
    verify: bool,

    /// Only compare, and move nothing
    #[arg(long)]
    pub(crate) verify_only: bool,

    /// Write every difference that a comparison finds to this file, as lines of JSON
    #[arg(long, value_name = "FILE")]
    differences: Option<std::path::PathBuf>,
}

impl VerifyArgs {
    /// Adds the file for differences to the run's files.
    pub(crate) fn add_file(&self, session: &Session) {
        session.state().files.set("differences", self.differences.as_ref());
    }

    pub(crate) fn apply(&self, job: Job, dry_run: bool, session: &Session) -> Job {
        let job = given(job, self.differences.as_ref(), Job::differences);
        match (dry_run, self.verify_only, self.verify) {
            (true, ..) => {
                session.set_dry_run();
                job.dry_run()
            }
            (_, true, _) => job.verify_only(),
            (_, _, true) => job.verify(),
            _ => job,
        }
    }
}

impl Session {
    /// Applies the shared flags, and connects progress and signals.
    pub(crate) fn apply(&self, job: Job) -> Job {
        let args = self.args();
        let shaping = self.clone();
        let tuning = self.clone();
        let mut job = job
            .retry(self.retry_policy())
            .stop_when(self.stopped())
            .start_over(args.start_over)
            .shape(move |pipeline| shaping.shape(pipeline))
            .tune(move |pipeline| tuning.tune(pipeline));
        job = given(job, args.shard, Job::shard);
        job = given(job, args.job.as_deref(), Job::job);
        job = given(job, args.rejects.as_deref(), Job::rejects);
        given(job, args.checkpoint.as_deref(), Job::checkpoint)
    }

    /// Learns what the job's places are, for the summary and the report.
    pub(crate) fn take_note_of(&self, plan: &JobPlan) -> Result<()> {
        let path = plan.output().path();
        if let Some(path) = path {
            self.set_output(path);
        }
        self.add_inputs(plan.input().paths())?;
        self.state().target = match IndexOutput::of(plan.output()) {
            Some(output) if self.program() == Program::Espipe => {
                Target::Index(format!("{}:{}", output.host(), output.index()))
            }
            Some(_) => Target::Index(plan.output_name()),
            None if path == Some("-".as_ref()) => Target::Stdout,
            None => Target::Other(plan.output_name()),
        };
        Ok(())
    }

    /// Runs the job, and keeps what it reports for the ending.
    pub(crate) async fn run(&self, plan: JobPlan) -> Result<()> {
        let session = self.clone();
        let object = self.args().rejects.as_ref().and_then(|path| path.to_str());
        let object = object.filter(|address| address.contains("://"));
        self.state().rejects_object = object.map(Into::into);
        let result = match object {
            Some(_) => plan.run().await,
            None => plan.tune(move |pipeline| session.keep_rejects(pipeline)).run().await,
        };
        let shown = self.show(result.as_ref().unwrap_or_else(JobError::report), result.is_ok());
        result?;
        shown
    }

    fn show(&self, report: &JobReport, has_succeeded: bool) -> Result<()> {
        if let Some(found) = report.verification() {
            let counts = found.counts().iter().map(|&(name, count)| (name.into(), count.into()));
            self.add_to_report("verify", counts.collect::<Map<String, Value>>());
            if has_succeeded {
                tracing::info!("Verified: {found}");
                self.show_answers(found.answers());
            } else if found.is_same() {
                tracing::info!("Apart from what was rejected, {found}");
            }
        }
        report.preview().map_or(Ok(()), print)
    }

    /// The same for a pipeline that stores a load's data. A flag that was not given leaves the
    /// pipeline's own setting.
    pub(crate) fn configure(&self, pipeline: Pipeline) -> Result<Pipeline> {
        let args = self.args();
        if args.checkpoint.is_none() && args.start_over {
            return Err(Error::usage("--start-over needs the job's --checkpoint"));
        }
        let pipeline =
            self.keep_rejects(self.tune(self.reread(pipeline))).start_over(args.start_over);
        let pipeline = given(pipeline, args.job.as_deref(), Pipeline::job);
        let checkpoint = args.checkpoint.as_deref().filter(|_| !self.is_dry_run());
        Ok(given(pipeline, checkpoint.map(open_checkpoint).transpose()?, Pipeline::checkpoint))
    }

    /// Applies only the flags that decide which records there are, for a pass that checks them.
    pub(crate) fn reread(&self, pipeline: Pipeline) -> Pipeline {
        let args = self.args();
        let retry = args.retry_for.map(|_| self.retry_policy());
        let pipeline = given(self.shape(pipeline), retry, Pipeline::retry);
        given(pipeline, args.shard, Pipeline::shard).stop_when(self.stopped())
    }

    /// Keeps and names the rejections of a pass that shows no progress.
    pub(crate) fn show_rejects(&self, pipeline: Pipeline) -> Pipeline {
        let observer = self.clone();
        self.keep_rejects(pipeline).observe(move |event| {
            if !matches!(event, Event::Progress(_)) {
                observer.observe(event);
            }
        })
    }

    fn shape(&self, pipeline: Pipeline) -> Pipeline {
        let args = self.args();
        let pipeline = args.transforms.build().into_iter().fold(pipeline, Pipeline::transform);
        given(pipeline, args.memory, Pipeline::memory)
    }

    fn tune(&self, pipeline: Pipeline) -> Pipeline {
        let observer = self.clone();
        self.pace(pipeline).observe(move |event| observer.observe(event))
    }

    /// Applies the flags for the size and speed of requests, and the limit on rejections.
    pub(crate) fn pace(&self, pipeline: Pipeline) -> Pipeline {
        let args = self.args();
        let mut pipeline = pipeline.fixed_concurrency(args.fixed_concurrency);
        pipeline = given(pipeline, args.batch_size, Pipeline::batch_size);
        pipeline = given(pipeline, args.batch_bytes, Pipeline::batch_bytes);
        pipeline = given(pipeline, args.max_requests, Pipeline::max_requests);
        pipeline = given(pipeline, args.rate, Pipeline::rate);
        given(pipeline, args.max_rejects, Pipeline::max_rejects)
    }

    /// The session keeps a handle on the file, to name it however the run ends.
    pub(crate) fn keep_rejects(&self, pipeline: Pipeline) -> Pipeline {
        let mut state = self.state();
        // A mirror's later pipelines add to the file that an earlier one began.
        let begun = state.mirror.as_ref().and(state.rejects.as_ref()).and_then(RejectsFile::path);
        let unnamed = || (!state.dry_run).then(|| RejectsFile::in_folder("."));
        let file = begun.or(self.args().rejects.clone()).map(RejectsFile::at).or_else(unnamed);
        state.rejects = file.map(|file| file.with_inputs(state.files.inputs()));
        given(pipeline, state.rejects.clone(), Pipeline::rejects)
    }
}

fn given<B, T>(builder: B, flag: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match flag {
        Some(value) => set(builder, value),
        None => builder,
    }
}
