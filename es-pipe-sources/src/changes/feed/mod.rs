//! An index's changes as a source.

mod followed;
mod ledger;
mod outlet;
mod reader;
mod stream;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use es_pipe_client::Client;
use es_pipe_core::{Batch, Result, Source, SourceContext, SourceInfo, async_trait};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::mpsc;

use self::reader::Reader;
pub use self::stream::Change;

type MakeSource = Arc<dyn Fn() -> Result<Box<dyn Source>> + Send + Sync>;

/// Reads every insert, update and delete of indices that are in use, with nothing installed.
///
/// The first run gives every document. With a checkpoint, each later one gives what has changed
/// since: a document as a record with its index, id and routing, and one that is gone as a
/// [delete](es_pipe_core::Record::delete). It gives each document's latest state, not every
/// version, and may give a change twice. A consumer that applies them in order becomes equal to the
/// index.
///
/// After a failover it gives every document again, and then deletes for those that were lost.
///
/// ```no_run
/// use es_pipe_core::{FileCheckpoint, MemorySink, Pipeline};
/// use es_pipe_sources::IndexChanges;
///
/// # async fn feed(client: es_pipe_client::Client) -> es_pipe_core::Result<()> {
/// let changes = IndexChanges::new(client, "products").ledger("feed.ledger").follow(true);
/// let pipeline = Pipeline::new(changes, MemorySink::new());
/// pipeline.checkpoint(FileCheckpoint::new("feed.json")).run().await?;
/// # Ok(()) }
/// ```
#[must_use = "a source does nothing until it is read"]
pub struct IndexChanges {
    options: Options,
    reading: std::sync::Mutex<Option<Reading>>,
}

#[derive(Clone)]
struct Options {
    client: Client,
    indices: String,
    follows: bool,
    allows_missing: bool,
    ledger: Option<PathBuf>,
    /// Tells this job's part of the ledger's folder from that of others on the same indices.
    job: String,
    held: Option<MakeSource>,
}

/// The reader works only while a batch is asked for, and hands each over through the channel.
struct Reading {
    reader: BoxFuture<'static, Result<()>>,
    batches: mpsc::Receiver<Batch>,
}

impl Options {
    fn name(&self) -> String {
        format!("the feed of {}/{}", self.client, self.indices)
    }
}

impl IndexChanges {
    /// The changes of `indices`: names, patterns, aliases and data streams, with commas between.
    pub fn new(client: Client, indices: impl Into<String>) -> Self {
        let options = Options {
            client,
            indices: indices.into(),
            follows: false,
            allows_missing: false,
            ledger: None,
            job: String::new(),
            held: None,
        };
        Self { options, reading: Default::default() }
    }

    /// Whether to look for more each second, and wait out any outage. By default, the source ends
    /// once it has given every change from before it was opened.
    pub fn follow(mut self, follows: bool) -> Self {
        self.options.follows = follows;
        self
    }

    /// The folder for the list of ids by which deletes are named. A job with a checkpoint needs one
    /// that lasts as long, and that no other job on these indices uses.
    pub fn ledger(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.ledger = Some(folder.into());
        self
    }

    /// Says which documents the consumer holds, in case the ledger is lost. Only then is `source`
    /// made and read. Its records need their ids and routings, and with several indices their index.
    /// Without it, a lost ledger is an error, since deletes could be missed.
    pub fn held<S: Source + 'static>(
        mut self,
        source: impl Fn() -> Result<S> + Send + Sync + 'static,
    ) -> Self {
        self.options.held = Some(Arc::new(move || Ok(Box::new(source()?) as _)));
        self
    }

    /// Whether to go on although the indices cannot be read whole, as when a mapping leaves fields
    /// out of `_source`.
    pub fn allow_missing(mut self, allows_missing: bool) -> Self {
        self.options.allows_missing = allows_missing;
        self
    }

    /// The cluster that it reads.
    pub fn client(&self) -> &Client {
        &self.options.client
    }

    /// The indices that it reads, as they were given.
    pub fn indices(&self) -> &str {
        &self.options.indices
    }

    /// Whether it [follows](Self::follow).
    pub fn is_following(&self) -> bool {
        self.options.follows
    }

    /// Lets jobs with different names share the ledger's folder.
    #[doc(hidden)]
    pub fn of_job(mut self, job: impl Into<String>) -> Self {
        self.options.job = job.into();
        self
    }

    fn reading(&mut self) -> &mut Option<Reading> {
        self.reading.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

/// A clone has the same options, and has not been opened.
impl Clone for IndexChanges {
    fn clone(&self) -> Self {
        Self { options: self.options.clone(), reading: Default::default() }
    }
}

#[async_trait]
impl Source for IndexChanges {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(self.options.name()).resumable(true).with_deletes(true)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.close().await;
        let (sender, batches) = mpsc::channel(1);
        let reader = Reader::open(self.options.clone(), context, sender).await?;
        *self.reading() = Some(Reading { reader: reader.run().boxed(), batches });
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let Some(Reading { reader, batches }) = self.reading() else { return Ok(None) };
        let ended = tokio::select! {
            biased;
            Some(batch) = batches.recv() => return Ok(Some(batch)),
            ended = reader => ended,
        };
        self.close().await;
        ended.map(|()| None)
    }

    async fn close(&mut self) {
        *self.reading() = None;
    }
}

impl fmt::Debug for IndexChanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IndexChanges").field("name", &self.options.name()).finish_non_exhaustive()
    }
}
