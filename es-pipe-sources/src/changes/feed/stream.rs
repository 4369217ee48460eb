//! An index's changes as a stream of the caller's own type.

use es_pipe_core::{
    Error, ErrorKind, Outcome, Pipeline, Record, Result, Sink, SinkInfo, async_trait,
};
use futures::stream::{self, Stream, StreamExt};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

use super::IndexChanges;
use crate::elasticsearch::stream::typed;

/// The latest state of one document.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change<T> {
    /// The index or data stream that it is in.
    pub index: String,
    /// Its `_id`.
    pub id: String,
    /// Its `_routing`, if it has one.
    pub routing: Option<String>,
    /// The document, or `None` if it was deleted.
    pub document: Option<T>,
}

impl IndexChanges {
    /// Reads the changes as values of your own type.
    ///
    /// `configure` gets the pipeline behind the stream, to give it a checkpoint. A change counts as
    /// applied once you ask for the next, so after a crash you get the last ones again.
    ///
    /// A document that is not a `T` gives an error of kind [`Rejected`](ErrorKind::Rejected), and
    /// the stream goes on. Any other error is its last item. Poll it within a Tokio runtime.
    ///
    /// ```no_run
    /// use es_pipe_core::FileCheckpoint;
    /// use futures::TryStreamExt;
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Part { name: String }
    ///
    /// # async fn watch(changes: es_pipe_sources::IndexChanges) -> es_pipe_core::Result<()> {
    /// let store = FileCheckpoint::new("feed.json");
    /// let mut changes = changes.into_stream::<Part, _>(|pipeline| pipeline.checkpoint(store));
    /// while let Some(change) = changes.try_next().await? {
    ///     match change.document {
    ///         Some(part) => println!("{} is now {}", change.id, part.name),
    ///         None => println!("{} is gone", change.id),
    ///     }
    /// }
    /// # Ok(()) }
    /// ```
    pub fn into_stream<T: DeserializeOwned, F: FnOnce(Pipeline) -> Pipeline>(
        self,
        configure: F,
    ) -> impl Stream<Item = Result<Change<T>>> + Send + Unpin + use<T, F> {
        let (sender, mut requests) = mpsc::channel(1);
        let (dropped, is_dropped) = oneshot::channel::<()>();
        let pipeline = configure(Pipeline::new(self, Handover(sender)));
        let started = stream::once(async move {
            // A task of its own goes on saving while the caller is busy.
            let task = es_pipe_core::plumbing::spawn(async move {
                tokio::select! {
                    result = pipeline.run() => result.map(drop).map_err(Error::from),
                    _ = is_dropped => Ok(()),
                }
            });
            let ending = async move {
                let _dropped = dropped;
                task.await.map_err(Error::from).flatten().err().map(Err)
            };
            let records = stream::poll_fn(move |context| requests.poll_recv(context));
            let records = records.flat_map(|(records, taken): Request| {
                let after_last = stream::once(async move { taken.send(()).ok().and(None) });
                stream::iter(records).map(Ok).chain(after_last.filter_map(std::future::ready))
            });
            records.chain(stream::once(ending).filter_map(std::future::ready))
        });
        started.flatten().boxed().map(|record| change(record?))
    }
}

fn change<T: DeserializeOwned>(record: Record) -> Result<Change<T>> {
    Ok(Change {
        index: record.index().unwrap_or_default().into(),
        id: record.id().unwrap_or_default().into(),
        routing: record.routing().map(Into::into),
        document: if record.is_delete() { None } else { Some(typed(&record)?) },
    })
}

/// Records, and whom to tell once the caller has asked for what follows them.
type Request = (Vec<Record>, oneshot::Sender<()>);

/// The sink that stands for the stream's caller.
struct Handover(mpsc::Sender<Request>);

#[async_trait]
impl Sink for Handover {
    fn info(&self) -> SinkInfo {
        SinkInfo::new("a stream").with_deletes(true)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let gone = || Error::new(ErrorKind::Stopped, "the stream was dropped");
        let (taken, is_taken) = oneshot::channel();
        self.0.send((records.to_vec(), taken)).await.map_err(|_| gone())?;
        is_taken.await.map_err(|_| gone())?;
        Ok(vec![Outcome::Stored; records.len()])
    }
}
