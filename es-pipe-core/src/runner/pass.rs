//! One pass over the input: open the adapters at the saved progress, drive them, close the source.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::mpsc;

use super::commit::Committer;
use super::driver::Driver;
use super::ending::StopSignal;
use super::intake::Intake;
use super::job::ClaimedJob;
use super::settings::{Observers, RunSettings};
use super::stages::Stages;
use super::tally::Tally;
use super::traffic::Traffic;
use super::{deletes, trip};
use crate::plumbing::unless_stopped;
use crate::{Error, ErrorKind, Result, Sink, SinkContext, Source, SourceContext, lock};

const CLOSE_DEADLINE: Duration = Duration::from_secs(5);

/// What outlives a pass.
pub(super) struct Run {
    pub(super) source: Box<dyn Source>,
    pub(super) stages: Stages,
    pub(super) sink: Arc<dyn Sink>,
    pub(super) rejects: Option<Box<dyn Sink>>,
    pub(super) job: Option<ClaimedJob>,
    pub(super) stop: StopSignal,
    pub(super) observers: Observers,
    pub(super) settings: Arc<RunSettings>,
    pub(super) tally: Tally,
}

pub(super) async fn run(run: &mut Run) -> Result<()> {
    let progress = run.job.as_ref().map(ClaimedJob::progress);
    let context = SinkContext {
        state: progress.and_then(|progress| progress.sink.clone()),
        token: run.job.as_ref().map(|job| job.token().into()),
        shard: run.settings.shard,
        retry: run.settings.retry.clone(),
        expects_replays: run.job.as_ref().is_some_and(ClaimedJob::expects_replays),
        is_continued: run.job.as_ref().is_some_and(ClaimedJob::is_continued),
        is_interrupted: progress.is_some_and(|progress| progress.counts.read > 0),
        has_first_defaults: run.job.as_ref().is_some_and(ClaimedJob::has_first_defaults),
        may_empty: run.settings.overwrite,
        ..SinkContext::default()
    };
    let result = async {
        open(run, &context).await?;
        drive(run, &context).await
    }
    .await;
    run.tally.add_notes(std::mem::take(&mut lock(&context.link.notes)));
    if tokio::time::timeout(CLOSE_DEADLINE, run.source.close()).await.is_err() {
        tracing::warn!("{} did not close within {CLOSE_DEADLINE:?}", run.source.info().name());
    }
    result
}

/// The source goes first, so that an input that is missing leaves the output untouched.
async fn open(run: &mut Run, context: &SinkContext) -> Result<()> {
    let progress = run.job.as_ref().map(ClaimedJob::progress);
    let partitions = progress.into_iter().flat_map(|progress| &progress.partitions);
    let positions = partitions.map(|(name, saved)| (name.clone(), saved.position.clone()));
    let source_context = SourceContext {
        positions: Arc::new(positions.collect()),
        shard: run.settings.shard,
        checkpointed: run.job.is_some(),
        has_first_defaults: context.has_first_defaults,
        sink_stores_by_id: run.sink.info().resend() == crate::Resend::SafeWithId,
        read_ahead: run.settings.source_memory(),
        batch_records: run.settings.request_records(),
        retry: run.settings.retry.clone(),
        expected: Arc::clone(&run.tally.expected),
    };
    let rejects_context = SinkContext {
        state: progress.and_then(|progress| progress.rejects.clone()),
        link: Arc::default(),
        // No rejection is good news.
        may_empty: true,
        ..context.clone()
    };
    let opening = async {
        run.source.open(&source_context).await?;
        if let Some(rejects) = &mut run.rejects {
            rejects.open(&rejects_context).await?;
        }
        let in_use = || Error::new(ErrorKind::Other, "the sink is still in use by the last pass");
        Arc::get_mut(&mut run.sink).ok_or_else(in_use)?.open(context).await?;
        // Only now does either know all about its store.
        deletes::check_pairing(&run.source.info(), &run.sink.info())
    };
    unless_stopped(&mut run.stop, opening).await
}

async fn drive(run: &mut Run, context: &SinkContext) -> Result<()> {
    let traffic = Traffic::new(Arc::clone(&run.sink), Arc::clone(&run.settings));
    let (saves, save_requests) = mpsc::unbounded_channel();
    if run.job.is_some() && !traffic.is_total() {
        *lock(&context.link.saves) = Some(saves);
    }
    let intake = Intake::new(Arc::clone(&run.sink), run.job.as_ref(), &run.settings);
    let send_limit = run.job.as_ref().map(ClaimedJob::send_limit);
    let rejects = run.rejects.as_deref();
    let job = run.job.as_mut();
    let committer = Committer::new(&*run.sink, &context.link, rejects, job, &run.settings);
    let trips = trip::read(&mut *run.source, run.settings.source_memory() / 32).boxed();
    let batches = intake.stream(run.stages.apply_to(trips)).boxed();
    Driver::new(traffic, committer, send_limit, &mut run.tally, &run.observers, &run.settings)
        .run(batches, save_requests, &mut run.stop)
        .await
}
