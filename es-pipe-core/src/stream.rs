//! A source over any stream or iterator of values.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, Fuse};
use futures::{FutureExt, Stream, StreamExt};
use serde::Serialize;

use crate::{Batch, Error, Location, Record, Rejection, Result, Source, SourceContext, SourceInfo};

type Item = Result<Result<Record, Rejection>>;

/// Reads a stream to its end. Records are numbered from 1, as their line. It cannot resume.
///
/// To learn when each value has arrived, use a [`channel`](crate::channel()) instead.
///
/// ```
/// use es_pipe_core::{MemorySink, Pipeline, StreamSource};
///
/// #[derive(serde::Serialize)]
/// struct Reading { sensor: u32 }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let readings = futures::stream::iter((0..3).map(|sensor| Reading { sensor }));
/// let report = Pipeline::new(StreamSource::new(readings), MemorySink::new()).run().await?;
/// assert_eq!(report.written(), 3);
/// # Ok(()) }
/// ```
pub struct StreamSource {
    items: Fuse<BoxStream<'static, Item>>,
    name: Arc<str>,
    read: u64,
    batch_memory: usize,
    /// An error that waits for the batch before it to be handed over.
    failure: Option<Error>,
    gives_deletes: bool,
}

impl StreamSource {
    /// A source of the values that `stream` yields, each made a record by [`Record::from_value`].
    /// A value that makes none is rejected.
    pub fn new<T: Serialize>(stream: impl Stream<Item = T> + Send + 'static) -> Self {
        Self::of_items(stream.map(|value| Ok(to_record(&value))))
    }

    /// Like [`new`](Self::new), for a stream that can fail, such as a database's rows. An error
    /// ends the run once the values before it are delivered.
    pub fn try_new<T, E>(stream: impl Stream<Item = Result<T, E>> + Send + 'static) -> Self
    where
        T: Serialize,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        Self::of_items(stream.map(|item| item.map(|value| to_record(&value)).map_err(Error::other)))
    }

    /// Like [`new`](Self::new), for pairs of an id and a value.
    ///
    /// ```
    /// # use es_pipe_core::{MemorySink, Pipeline, StreamSource};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
    /// let orders = futures::stream::iter([(7, serde_json::json!({ "paid": true }))]);
    /// let sink = MemorySink::new();
    /// Pipeline::new(StreamSource::with_ids(orders), sink.clone()).run().await?;
    /// assert_eq!(sink.lines(), [r#"{"_id":"7","paid":true}"#]);
    /// # Ok(()) }
    /// ```
    pub fn with_ids<I: ToString, T: Serialize>(
        stream: impl Stream<Item = (I, T)> + Send + 'static,
    ) -> Self {
        let record = |(id, value): (I, T)| Ok(to_record(&value)?.with_id(id.to_string()));
        Self::of_items(stream.map(move |pair| Ok(record(pair))))
    }

    /// A source of the values in a collection or iterator.
    pub fn from_values<I>(values: I) -> Self
    where
        I: IntoIterator<Item: Serialize, IntoIter: Send + 'static>,
    {
        Self::new(stream::iter(values))
    }

    /// A source of ready-made records. One that has a location keeps it.
    pub fn from_records(stream: impl Stream<Item = Record> + Send + 'static) -> Self {
        Self::of_items(stream.map(|record| Ok(Ok(record))))
    }

    /// Says whether the records are changes, as [`SourceInfo::with_deletes`] does.
    #[must_use]
    pub fn with_deletes(mut self, gives_deletes: bool) -> Self {
        self.gives_deletes = gives_deletes;
        self
    }

    fn of_items(items: impl Stream<Item = Item> + Send + 'static) -> Self {
        let batch_memory = batch_memory(&SourceContext::default());
        Self {
            items: items.boxed().fuse(),
            name: "stream".into(),
            read: 0,
            batch_memory,
            failure: None,
            gives_deletes: false,
        }
    }
}

pub(crate) fn to_record<T: Serialize + ?Sized>(value: &T) -> Result<Record, Rejection> {
    match serde_json::to_vec(value) {
        Ok(text) => Record::parse(text.into_boxed_slice()),
        Err(error) => Err(Rejection::of_text("", format!("cannot be written as JSON: {error}"))),
    }
}

pub(crate) fn batch_memory(context: &SourceContext) -> usize {
    context.read_ahead_bytes() / 8
}

#[async_trait]
impl Source for StreamSource {
    async fn read(&mut self) -> Result<Option<Batch>> {
        self.failure.take().map_or(Ok(()), Err)?;
        let Some(first) = self.items.next().await else { return Ok(None) };
        let mut batch = Batch::new();
        let mut memory = 0;
        let mut next = Some(first?);
        while let Some(item) = next.take() {
            self.read += 1;
            let location = Location::new(Arc::clone(&self.name), self.read);
            memory += item.as_ref().map_or_else(Rejection::footprint, Record::footprint);
            match item {
                Ok(record) if record.location().input().is_some() => batch.push(record),
                Ok(record) => batch.push(record.at(location)),
                Err(rejection) => batch.reject(rejection.at(location)),
            }
            if memory < self.batch_memory {
                match self.items.next().now_or_never().flatten().transpose() {
                    Ok(ready) => next = ready,
                    Err(error) => self.failure = Some(error),
                }
            }
        }
        Ok(Some(batch))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo::new(&*self.name).with_deletes(self.gives_deletes)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.batch_memory = batch_memory(context);
        Ok(())
    }
}

impl fmt::Debug for StreamSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamSource").field("read", &self.read).finish_non_exhaustive()
    }
}
