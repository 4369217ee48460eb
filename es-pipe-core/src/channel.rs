//! A source that a service feeds, and that tells it when each value has arrived.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use async_trait::async_trait;
use futures::FutureExt;
use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use crate::stream::{batch_memory, to_record};
use crate::{
    Batch, Error, ErrorKind, Location, Record, Rejection, Result, Source, SourceContext, SourceInfo,
};

type Letter = (Record, oneshot::Sender<Result<()>>);

/// A [`Sender`] for a service's own values, and the source that reads them. The channel holds up to
/// `capacity` values beyond the runner's memory budget; after that, sending waits.
///
/// The run delivers everything and ends once every sender is dropped.
///
/// ```
/// use es_pipe_core::{MemorySink, Pipeline, channel};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let (sender, source) = channel(1024);
/// let run = tokio::spawn(Pipeline::new(source, MemorySink::new()).run());
///
/// let receipt = sender.send(&serde_json::json!({ "order": 7 })).await?;
/// receipt.await?; // It is stored.
///
/// drop(sender);
/// assert_eq!(run.await??.written(), 1);
/// # Ok(()) }
/// ```
pub fn channel(capacity: usize) -> (Sender, ChannelSource) {
    let (sender, letters) = mpsc::channel(capacity.clamp(1, tokio::sync::Semaphore::MAX_PERMITS));
    let batch_memory = batch_memory(&SourceContext::default());
    (Sender(sender), ChannelSource { letters, name: "channel".into(), read: 0, batch_memory })
}

/// Feeds a [`channel`]. Clones feed the same one.
#[derive(Debug, Clone)]
pub struct Sender(mpsc::Sender<Letter>);

impl Sender {
    /// Queues `value`, waiting while the channel is full. A field renamed to `_id` is its id.
    ///
    /// Await the receipt to learn that the value has arrived, or drop it.
    ///
    /// # Errors
    /// Of kind [`BadRecord`](ErrorKind::BadRecord) if `value` is not a JSON object, and
    /// [`Stopped`](ErrorKind::Stopped) if the run has ended; its own result says why.
    pub async fn send<T: Serialize + ?Sized>(&self, value: &T) -> Result<Receipt> {
        self.send_record(to_record(value)?).await
    }

    /// Like [`send`](Self::send), and stores the value under `id`.
    ///
    /// ```
    /// # use es_pipe_core::{MemorySink, Pipeline, channel};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
    /// let (sender, source) = channel(8);
    /// let sink = MemorySink::new();
    /// tokio::spawn(Pipeline::new(source, sink.clone()).run());
    /// sender.send_with_id("order-7", &serde_json::json!({ "paid": true })).await?.await?;
    /// assert_eq!(sink.records()[0].id(), Some("order-7"));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As for [`send`](Self::send).
    pub async fn send_with_id<T: Serialize + ?Sized>(
        &self,
        id: impl Into<String>,
        value: &T,
    ) -> Result<Receipt> {
        self.send_record(to_record(value)?.with_id(id)).await
    }

    /// Like [`send`](Self::send), for a ready-made record. Its location becomes its number in the
    /// channel.
    ///
    /// # Errors
    /// Of kind [`Stopped`](ErrorKind::Stopped) if the run has ended.
    pub async fn send_record(&self, record: Record) -> Result<Receipt> {
        let (reply, receipt) = oneshot::channel();
        self.0.send((record, reply)).await.map_err(|_| ended("before the value was queued"))?;
        Ok(Receipt(receipt))
    }
}

/// Resolves to `Ok` once a value is durably written, or filtered.
///
/// The error's kind is [`Rejected`](ErrorKind::Rejected), with the reason, or
/// [`Stopped`](ErrorKind::Stopped) if the run ended first, when the value may or may not be stored.
#[derive(Debug)]
pub struct Receipt(oneshot::Receiver<Result<()>>);

impl Future for Receipt {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.0
            .poll_unpin(context)
            .map(|reply| reply.map_err(|_| ended("before the value was known to be stored"))?)
    }
}

fn ended(when: &str) -> Error {
    Error::new(ErrorKind::Stopped, format!("the pipeline ended {when}"))
}

/// The reading end of a [`channel`]. It cannot resume.
#[derive(Debug)]
pub struct ChannelSource {
    letters: mpsc::Receiver<Letter>,
    name: Arc<str>,
    read: u64,
    batch_memory: usize,
}

#[async_trait]
impl Source for ChannelSource {
    async fn read(&mut self) -> Result<Option<Batch>> {
        let Some(first) = self.letters.recv().await else { return Ok(None) };
        let first_line = self.read + 1;
        let mut batch = Batch::new();
        let mut replies = Vec::new();
        let mut memory = 0;
        let mut next = Some(first);
        while let Some((record, reply)) = next {
            self.read += 1;
            memory += record.footprint();
            batch.push(record.at(Location::new(Arc::clone(&self.name), self.read)));
            replies.push(Some(reply));
            next = (memory < self.batch_memory).then(|| self.letters.try_recv().ok()).flatten();
        }
        let is_awaited = replies.iter().flatten().any(|reply| !reply.is_closed());
        let mut batch =
            batch.on_delivered(move |rejections| answer(replies, first_line, rejections));
        batch.is_awaited = is_awaited;
        Ok(Some(batch))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo::new(&*self.name)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.batch_memory = batch_memory(context);
        Ok(())
    }
}

fn answer(
    mut replies: Vec<Option<oneshot::Sender<Result<()>>>>,
    first_line: u64,
    rejections: &[Rejection],
) {
    for rejection in rejections {
        let index = rejection.location().line().and_then(|line| line.checked_sub(first_line));
        // A transform has moved the location, so no value of the batch is known to be stored.
        let Some(reply) = index.and_then(|index| replies.get_mut(index as usize)) else { return };
        if let Some(reply) = reply.take() {
            let _ = reply.send(Err(Error::new(ErrorKind::Rejected, rejection.reason())));
        }
    }
    for reply in replies.into_iter().flatten() {
        let _ = reply.send(Ok(()));
    }
}
