//! An index as a stream of the caller's own type.

use es_pipe_core::{Batch, Error, ErrorKind, Record, Rejection, Result, Source, SourceContext};
use futures::stream::{self, Stream, StreamExt};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::source::IndexSource;

impl IndexSource {
    /// Reads the documents as values of your own type, each with its `_id`.
    ///
    /// A document that is not a `T` gives an error of kind [`Rejected`](ErrorKind::Rejected), and
    /// the stream goes on. Any other error is its last item. The snapshot is freed before the
    /// stream ends, or soon after it is dropped. Poll it within a Tokio runtime.
    ///
    /// ```no_run
    /// use futures::TryStreamExt;
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Part { name: String }
    ///
    /// # async fn list(source: es_pipe_sources::IndexSource) -> es_pipe_core::Result<()> {
    /// let mut parts = source.into_stream::<Part>();
    /// while let Some((id, part)) = parts.try_next().await? {
    ///     println!("{id}: {}", part.name);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn into_stream<T: DeserializeOwned>(
        self,
    ) -> impl Stream<Item = Result<(String, T)>> + Send + Unpin + use<T> {
        let started = stream::once(async move {
            let (sender, mut batches) = mpsc::channel(1);
            // A task of its own can free the snapshot after the stream is dropped.
            let task = es_pipe_core::plumbing::spawn(self.send_batches(sender));
            let ending = async { task.await.map_err(Error::from).flatten().err().map(Err) };
            let items = stream::poll_fn(move |context| batches.poll_recv(context));
            let items = items.flat_map(|batch: Batch| stream::iter(batch).map(Ok));
            items.chain(stream::once(ending).filter_map(std::future::ready))
        });
        started.flatten().boxed().map(|item| with_id(item?))
    }

    async fn send_batches(mut self, batches: mpsc::Sender<Batch>) -> Result<()> {
        let read = async {
            self.open(&SourceContext::default()).await?;
            while let Ok(room) = batches.reserve().await {
                let Some(batch) = self.read().await? else { break };
                room.send(batch);
            }
            Ok(())
        };
        let result = tokio::select! {
            result = read => result,
            () = batches.closed() => Ok(()),
        };
        self.close().await;
        result
    }
}

fn with_id<T: DeserializeOwned>(item: Result<Record, Rejection>) -> Result<(String, T)> {
    let record = item.map_err(|rejection| Error::new(ErrorKind::Rejected, rejection.reason()))?;
    Ok((record.id().unwrap_or_default().into(), typed(&record)?))
}

pub(crate) fn typed<T: DeserializeOwned>(record: &Record) -> Result<T> {
    serde_json::from_slice(record.json()).map_err(|cause| {
        let id = record.id().unwrap_or_default();
        let index = record.index().unwrap_or_default();
        let message = format!("{id:?} in {index} is not a {}", std::any::type_name::<T>());
        Error::new(ErrorKind::Rejected, message).with_source(cause)
    })
}
