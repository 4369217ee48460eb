//! `impl Source` for an index.

use std::sync::Arc;

use async_trait::async_trait;
use es_pipe_client::Client;
use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Batch, Error, Result, RetryPolicy, Source, SourceContext, SourceInfo};

use super::gaps;
use super::options::Options;
use super::reader::IndexReader;

/// Reads indices, aliases and data streams of Elasticsearch or OpenSearch.
///
/// Each record is a `_source` as it is stored, with its [id](es_pipe_core::Record::id), routing
/// and index. Under a sort on a time field it has that [time](es_pipe_core::Record::time) too.
///
/// The indices are refreshed first, so every acknowledged write is read. A login that may not
/// refresh waits until they have refreshed themselves. Search pipelines are turned off.
///
/// Documents come from a snapshot: a point in time where the server can page through one, and
/// otherwise a scroll. A page that lacks a shard is asked for again, and the read fails unless it
/// gets as many documents as the snapshot holds.
///
/// ```no_run
/// use es_pipe_client::{Client, ConnectionOptions, Target};
/// use es_pipe_core::{MemorySink, Pipeline};
/// use es_pipe_sources::{IndexSource, Query, SortKey};
///
/// # async fn read() -> es_pipe_core::Result<()> {
/// let cluster = Target::cluster("http://a:9200,http://b:9200")?;
/// let client = Client::new(&cluster, &ConnectionOptions::default())?;
/// let source = IndexSource::builder(client, "logs-*")
///     .query(Query::string("log.level:error"))
///     .since("2025-01-01")
///     .sort([SortKey::ascending("@timestamp")])
///     .build()?;
/// Pipeline::new(source, MemorySink::new()).run().await?;
/// # Ok(()) }
/// ```
///
/// # Resuming
///
/// Each run of a checkpointed job takes what was written since the last, whatever the sort, by the
/// shards' sequence numbers. A document that was updated comes again.
///
/// Opening fails if there are documents that the job can no longer read: the rest of an index that
/// was closed, hidden, deleted or restored, or, where there are no sequence numbers to go by, new
/// documents that sort before the saved position. See [`allow_missing`](crate::IndexSourceBuilder::allow_missing).
///
/// If the sort's first field is a time or a number, positions are given only where its value
/// changes, and they hold on any later snapshot. Documents that lack the field come last. Other
/// positions are [provisional](Batch::at_provisional): they hold while their point in time lasts,
/// and after that the unfinished index is read again.
///
/// # Shards
///
/// A document's [shard](es_pipe_core::Shard) follows from its id alone.
#[derive(Debug)]
pub struct IndexSource {
    options: Arc<Options>,
    reader: Option<IndexReader>,
}

impl IndexSource {
    pub(super) fn new(options: Options) -> Self {
        Self { options: Arc::new(options), reader: None }
    }

    /// The cluster.
    pub fn client(&self) -> &Client {
        &self.options.client
    }

    /// The indices, as they were given.
    pub fn indices(&self) -> &str {
        &self.options.indices
    }

    /// The keys that it is sorted by.
    pub fn sort_keys(&self) -> &[super::SortKey] {
        &self.options.sort
    }

    /// The [most documents in a page](crate::IndexSourceBuilder::page_size).
    #[doc(hidden)]
    pub fn page_size(&self) -> usize {
        self.options.page_size
    }

    /// Whether a query, a time, a starting place or a limit may leave documents out.
    pub fn is_filtered(&self) -> bool {
        let Options { query, since, until, search_after, limit, .. } = &*self.options;
        query.is_some()
            || since.is_some()
            || until.is_some()
            || limit.is_some()
            || !search_after.is_empty()
    }

    /// Whether [`allow_missing`](crate::IndexSourceBuilder::allow_missing) is set.
    pub fn allows_missing(&self) -> bool {
        self.options.allow_missing
    }

    /// Checks that reading gives back all that the indices hold. Call it before you make a copy
    /// that is to stand in for them. Reading alone only warns of these.
    ///
    /// # Errors
    /// Of kind [`Input`](es_pipe_core::ErrorKind::Input), if a mapping leaves fields out of
    /// `_source`, or document-level security hides documents from the login. With
    /// [`allow_missing`](crate::IndexSourceBuilder::allow_missing), those are a warning.
    pub async fn check_complete(&self, retry: &RetryPolicy) -> Result<()> {
        gaps::refuse(&Cluster::new(self.client().clone(), retry.clone()), &self.options).await
    }
}

/// A clone has the same options, and has not been opened.
impl Clone for IndexSource {
    fn clone(&self) -> Self {
        Self { options: Arc::clone(&self.options), reader: None }
    }
}

#[async_trait]
impl Source for IndexSource {
    fn info(&self) -> SourceInfo {
        let info = SourceInfo::new(self.options.name()).with_identity(self.options.identity());
        info.resumable(true).shardable(true)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.close().await;
        self.reader = Some(IndexReader::open(Arc::clone(&self.options), context).await?);
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        match &mut self.reader {
            Some(reader) if reader.shows_indices() => {
                Ok(reader.next().await?.map(Batch::showing_indices))
            }
            Some(reader) => reader.next().await,
            None => Err(Error::usage("an index source must be opened before it is read")),
        }
    }

    async fn close(&mut self) {
        if let Some(reader) = &mut self.reader {
            reader.end_pass().await;
        }
        self.reader = None;
    }
}
