//! Runs a transform that awaits on several records at once, and keeps their order.

use std::sync::Arc;
use std::task::Poll;

use futures::stream::{BoxStream, FuturesOrdered};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::deletes::{Before, DeleteGuard};
use super::settings::RunSettings;
use super::trip::{Made, Trip};
use crate::{AsyncTransform, Error, ErrorKind, Record, Result};

pub(super) struct AwaitingStage {
    transform: Arc<dyn AsyncTransform>,
    concurrency: usize,
    /// Shared by all trips. A record keeps its turn while it waits to be tried again.
    turns: Semaphore,
    settings: Arc<RunSettings>,
    guard: Arc<DeleteGuard>,
}

impl AwaitingStage {
    pub(super) fn new(
        transform: Arc<dyn AsyncTransform>,
        concurrency: usize,
        settings: Arc<RunSettings>,
        guard: Arc<DeleteGuard>,
    ) -> Self {
        let concurrency = concurrency.clamp(1, Semaphore::MAX_PERMITS);
        Self { transform, concurrency, turns: Semaphore::new(concurrency), settings, guard }
    }

    /// Reads ahead only until it has enough records to keep every turn in use.
    pub(super) fn apply_to<'a>(
        self: &'a Arc<Self>,
        trips: BoxStream<'a, Result<Trip>>,
    ) -> impl Stream<Item = Result<Trip>> + Send + 'a {
        let mut trips = trips.fuse();
        let mut running = FuturesOrdered::new();
        let mut held = 0;
        stream::poll_fn(move |context| {
            while held < 2 * self.concurrency
                && let Poll::Ready(Some(trip)) = trips.poll_next_unpin(context)
            {
                let size = trip.as_ref().map_or(0, Trip::len).max(1);
                held += size;
                // A task goes on while the runner has no room, and ends when its set is dropped.
                let stage = Arc::clone(self);
                let mut task = JoinSet::new();
                task.spawn(async move { stage.apply(trip?).await }.in_current_span());
                running.push_back(async move { (size, task.join_next().await) });
            }
            match running.poll_next_unpin(context) {
                Poll::Ready(Some((size, joined))) => {
                    held -= size;
                    let joined = joined.ok_or_else(|| Error::other("a transform's task is gone"));
                    Poll::Ready(Some(joined.and_then(|joined| joined?)))
                }
                Poll::Ready(None) if trips.is_done() => Poll::Ready(None),
                _ => Poll::Pending,
            }
        })
    }

    async fn apply(&self, mut trip: Trip) -> Result<Trip> {
        let calls = trip.take_made().into_iter().enumerate().map(|(at, made)| self.call(at, made));
        let mut done: Vec<_> =
            stream::iter(calls).boxed().buffer_unordered(self.concurrency).try_collect().await?;
        done.sort_unstable_by_key(|&(at, _)| at);
        trip.set_made(done.into_iter().flat_map(|(_, made)| made).collect());
        Ok(trip)
    }

    async fn call(&self, at: usize, Made { origin, result }: Made) -> Result<(usize, Vec<Made>)> {
        let takes_deletes = self.transform.takes_deletes();
        let results = match result {
            Err(reason) => vec![Err(reason)],
            Ok(record) if record.is_delete() && !takes_deletes => {
                self.guard.pass_delete()?;
                vec![Ok(record)]
            }
            Ok(record) => match self.with_retries(&record).await {
                Ok(mut records) => {
                    self.guard.after(Before::of(&record, takes_deletes), &mut records)?;
                    records.into_iter().map(Ok).collect()
                }
                Err(error) if is_outage(&error) => return Err(error.context("a transform failed")),
                Err(error) => vec![Err(format!("{error:#}"))],
            },
        };
        Ok((at, results.into_iter().map(|result| Made { origin, result }).collect()))
    }

    async fn with_retries(&self, record: &Record) -> Result<Vec<Record>> {
        let _turn = self.turns.acquire().await.map_err(Error::other)?;
        let attempt = || self.settings.in_time("a transform", self.transform.apply(record.clone()));
        self.settings.retry.run(attempt).await
    }
}

/// Whether every other record would fail as well.
fn is_outage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::RetriesSpent | ErrorKind::Denied | ErrorKind::Connection)
}
