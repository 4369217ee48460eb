//! Runs a [`Pipeline`]: one pass over the input, or more if the source loses its snapshot.
//!
//! A [`pass`] opens the adapters and hands them to the [`driver`], whose loop is the only place
//! where state changes. Batches come through the [`intake`] into the ledger and the [`queue`],
//! leave as a [`flight`] when the [`traffic`] rules allow, and become permanent in a [`commit`].

mod commit;
mod concurrency;
mod driver;
mod ending;
mod flight;
mod intake;
mod job;
mod linger;
mod pass;
mod queue;
mod rejects;
mod saving;
mod settings;
mod tally;
#[cfg(test)]
mod tests;
mod traffic;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Fuse};

use self::job::Job;
pub(crate) use self::settings::{Observers, Settings};
use self::tally::Tally;
use crate::{Error, ErrorKind, Event, Pipeline, Report, Result, RunError, Sink, Source, Transform};

/// A wait that never ends, yet can be added to an `Instant`.
pub(crate) const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// How often in a row a run goes back to the same point before it gives up.
const MAX_FALLBACKS: u32 = 3;

type Stop = Fuse<BoxFuture<'static, ()>>;
type Transforms = Arc<Mutex<Vec<Box<dyn Transform>>>>;

/// What outlives a pass.
struct Run {
    source: Box<dyn Source>,
    transforms: Transforms,
    sink: Arc<dyn Sink>,
    rejects: Option<Box<dyn Sink>>,
    job: Option<Job>,
    stop: Stop,
    observers: Observers,
    settings: Arc<Settings>,
    tally: Tally,
}

pub(crate) async fn run(pipeline: Pipeline) -> Result<Report, RunError> {
    let Pipeline { source, transforms, sink, rejects, checkpoint, stop, observers, settings } =
        pipeline;
    let mut run = Run {
        source,
        transforms: Arc::new(Mutex::new(transforms)),
        sink: sink.into(),
        rejects,
        job: None,
        stop: stop.fuse(),
        observers,
        settings: Arc::new(settings),
        tally: Tally::start(),
    };
    let result = async {
        run.check_usage(checkpoint.is_some())?;
        if let Some(store) = checkpoint {
            let (names, settings) = (job::Names::of(&run), Arc::clone(&run.settings));
            let job = unless_stopped(&mut run.stop, Job::open(store, names, settings)).await?;
            run.tally.resume(&job);
            run.job = Some(job);
        }
        run.passes().await
    }
    .await;

    let report = run.tally.report();
    run.observers.tell(Event::Progress(&report));
    match result.and_then(|()| check_nothing_rejected(&report)) {
        Ok(()) => Ok(report),
        Err(error) => Err(RunError::new(error, report)),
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
        Ok(())
    }

    async fn passes(&mut self) -> Result<()> {
        let (mut fell_back_to, mut fallbacks) = (None, 0);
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

/// Runs `work`, unless the run is asked to stop first.
async fn unless_stopped<T>(stop: &mut Stop, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        () = stop => Err(ending::stopped()),
        result = work => result,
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
