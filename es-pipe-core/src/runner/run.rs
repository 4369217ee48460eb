//! A run from its start to its result.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::deletes;
use super::job::{ClaimedJob, JobDescription};
use super::pass::{self, Run};
use super::settings::{Observers, RunSettings};
use super::stages::{Stages, Step};
use super::tally::Tally;
use crate::plumbing::unless_stopped;
use crate::{Checkpoint, Error, ErrorKind, Event, Report, Resend, Result, RunError, Sink, Source};

/// How often in a row a run goes back to the same point before it gives up.
const MAX_FALLBACKS: u32 = 3;

/// What a run is made of.
pub(crate) struct Parts {
    pub(crate) source: Box<dyn Source>,
    pub(crate) steps: Vec<Step>,
    pub(crate) sink: Box<dyn Sink>,
    pub(crate) rejects: Option<Box<dyn Sink>>,
    pub(crate) checkpoint: Option<Box<dyn Checkpoint>>,
    pub(crate) stop: BoxFuture<'static, ()>,
    pub(crate) observers: Observers,
    pub(crate) settings: RunSettings,
}

pub(crate) async fn run(parts: Parts) -> Result<Report, RunError> {
    let Parts { source, steps, sink, rejects, checkpoint, stop, observers, settings } = parts;
    let identities: String = steps.iter().map(|step| step.identity() + "\0").collect();
    let settings = Arc::new(settings);
    let mut run = Run {
        source,
        stages: Stages::new(steps, &settings),
        sink: sink.into(),
        rejects,
        job: None,
        stop: stop.fuse(),
        observers,
        settings,
        tally: Tally::start(),
    };
    let result = async {
        run.check_usage(checkpoint.is_some())?;
        if let Some(store) = checkpoint {
            let description =
                JobDescription::new(&run.source.info(), &identities, &run.sink.info());
            let opening = ClaimedJob::open(store, description, Arc::clone(&run.settings));
            let job = unless_stopped(&mut run.stop, opening).await?;
            run.tally.resume(&job);
            run.job = Some(job);
        }
        run.passes().await
    }
    .await;

    let result = match (result, run.sink.close().await) {
        (Err(error), Err(unclosed)) => {
            Err(error.context(format!("{unclosed:#}. The run had failed")))
        }
        (result, closed) => result.and(closed),
    };
    let report = run.tally.report();
    run.observers.tell(Event::Progress(&report));
    let result = result.and_then(|()| run.check_stored_once(&report));
    match result.and_then(|()| check_nothing_rejected(&report)) {
        Ok(()) => Ok(report),
        Err(error) => Err(RunError::new(run.name_first_rejected(error), report)),
    }
}

impl Run {
    fn check_usage(&self, checkpointed: bool) -> Result<()> {
        let source = self.source.info();
        let name = source.name();
        if checkpointed && !source.is_resumable() {
            let advice = "it can be read only once; run without a checkpoint, or save it to a file";
            return Err(Error::usage(format!("{name} cannot resume: {advice}")));
        }
        if !self.settings.shard.is_whole() && !source.is_shardable() {
            return Err(Error::usage(format!("{name} cannot be split into shards")));
        }
        if self.settings.rate.is_some_and(|rate| rate.is_nan() || rate <= 0.0) {
            return Err(Error::usage("the rate must be more than 0 records a second"));
        }
        deletes::check_pairing(&source, &self.sink.info())
    }

    /// A sink that stores by id is expected to hold each record once.
    fn check_stored_once(&self, report: &Report) -> Result<()> {
        let sink = self.sink.info();
        let doubtful = report.counts().maybe_duplicated();
        if doubtful == 0 || sink.resend() != Resend::SafeWithId {
            return Ok(());
        }
        let message = format!(
            "the input was read to its end, but {} may hold up to {doubtful} of the records twice, \
             since they were sent again when no reply had confirmed them",
            sink.name()
        );
        Err(Error::new(ErrorKind::Output, message))
    }

    /// Without a sink for the rejects, the error is all that the caller is sure to see of them.
    fn name_first_rejected(&self, error: Error) -> Error {
        let is_about_rejects =
            matches!(error.kind(), ErrorKind::Rejected | ErrorKind::TooManyRejects);
        match &self.tally.first_rejected {
            Some(first) if is_about_rejects && self.rejects.is_none() => {
                error.with_suffix(&format!(" (the first: {first})"))
            }
            _ => error,
        }
    }

    async fn passes(&mut self) -> Result<()> {
        let mut fell_back_to = None;
        let mut fallbacks = 0;
        loop {
            let result = pass::run(self).await;
            let (error, job) = match (result, &mut self.job) {
                (Err(error), Some(job)) if error.kind() == ErrorKind::SnapshotLost => (error, job),
                (result, _) => return result,
            };
            job.fall_back().await?;
            let point = Some(job.progress().counts);
            fallbacks = if point == fell_back_to { fallbacks + 1 } else { 1 };
            fell_back_to = point;
            self.tally.resume(job);
            if fallbacks > MAX_FALLBACKS {
                return Err(error.context("the input keeps losing its snapshot"));
            }
            tracing::warn!("{error:#}; reading the unfinished part again");
        }
    }
}

fn check_nothing_rejected(report: &Report) -> Result<()> {
    let message = match (report.rejected(), report.counts().rejected_inputs()) {
        (0, 0) => return Ok(()),
        (0, inputs) => format!("{inputs} of the inputs could not be read"),
        (records, _) => format!("{records} of the records could not be delivered"),
    };
    Err(Error::new(ErrorKind::Rejected, message))
}
