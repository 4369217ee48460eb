//! Applies the shared flags to a pipeline.

use es_pipe_core::{Error, Event, Pipeline, Result, open_checkpoint};
use es_pipe_sinks::RejectsFile;

use super::Session;

impl Session {
    /// Applies the shared flags, opens the checkpoint, and connects progress and signals. A flag
    /// that was not given leaves the pipeline's own setting.
    pub(crate) fn configure(&self, pipeline: Pipeline) -> Result<Pipeline> {
        let args = self.args();
        if args.checkpoint.is_none() && args.start_over {
            return Err(Error::usage("--start-over needs the job's --checkpoint"));
        }
        let observer = self.clone();
        let mut pipeline = self
            .keep_rejects(self.reread(pipeline))
            .observe(move |event| observer.observe(event))
            .fixed_concurrency(args.fixed_concurrency)
            .start_over(args.start_over);
        pipeline = given(pipeline, args.batch_size, Pipeline::batch_size);
        pipeline = given(pipeline, args.batch_bytes, Pipeline::batch_bytes);
        pipeline = given(pipeline, args.max_requests, Pipeline::max_requests);
        pipeline = given(pipeline, args.rate, Pipeline::rate);
        pipeline = given(pipeline, args.max_rejects, Pipeline::max_rejects);
        pipeline = given(pipeline, args.job.as_deref(), Pipeline::job);
        let checkpoint = args.checkpoint.as_deref().filter(|_| !self.state().dry_run);
        Ok(given(pipeline, checkpoint.map(open_checkpoint).transpose()?, Pipeline::checkpoint))
    }

    /// Applies only the flags that decide which records there are, for a pass that checks them.
    pub(crate) fn reread(&self, mut pipeline: Pipeline) -> Pipeline {
        let args = self.args();
        pipeline = args.transforms.build().into_iter().fold(pipeline, Pipeline::transform);
        pipeline = given(pipeline, args.memory, Pipeline::memory);
        pipeline = given(pipeline, args.retry_for.map(|_| self.retry_policy()), Pipeline::retry);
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

    fn keep_rejects(&self, pipeline: Pipeline) -> Pipeline {
        let mut state = self.state();
        let unnamed = || (!state.dry_run).then(|| RejectsFile::in_folder("."));
        let file = self.args().rejects.as_ref().map(RejectsFile::at).or_else(unnamed);
        state.rejects = file.map(|file| file.with_inputs(&state.inputs));
        given(pipeline, state.rejects.clone(), Pipeline::rejects)
    }
}

fn given<T>(
    pipeline: Pipeline,
    flag: Option<T>,
    set: impl FnOnce(Pipeline, T) -> Pipeline,
) -> Pipeline {
    match flag {
        Some(value) => set(pipeline, value),
        None => pipeline,
    }
}
