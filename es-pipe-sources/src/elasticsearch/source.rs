//! `impl Source` for an index.

use std::sync::Arc;

use async_trait::async_trait;
use es_pipe_client::Client;
use es_pipe_core::{Batch, Error, Result, Source, SourceContext, SourceInfo};

use super::options::Options;
use super::reading::Reading;

/// Reads indices, aliases and data streams of Elasticsearch or OpenSearch.
///
/// Each record is a `_source` as it is stored, with its [id](es_pipe_core::Record::id), routing
/// and index. Under a sort on a time field it has that [time](es_pipe_core::Record::time) too.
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
/// shards' sequence numbers. A document that was updated comes again. The source is refreshed
/// first, if the login may do that.
///
/// Opening fails if there are documents that the job can no longer read: the rest of an index that
/// was closed, hidden or deleted, or, where there are no sequence numbers to go by, documents that
/// arrived behind its position. See [`allow_missing`](crate::IndexSourceBuilder::allow_missing).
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
    reading: Option<Reading>,
}

impl IndexSource {
    pub(super) fn new(options: Options) -> Self {
        Self { options: Arc::new(options), reading: None }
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

    /// Whether a query, a time, a starting place or a limit may leave documents out.
    pub fn is_filtered(&self) -> bool {
        let Options { query, since, until, search_after, limit, .. } = &*self.options;
        query.is_some()
            || since.is_some()
            || until.is_some()
            || limit.is_some()
            || !search_after.is_empty()
    }
}

/// A clone has the same options, and has not been opened.
impl Clone for IndexSource {
    fn clone(&self) -> Self {
        Self { options: Arc::clone(&self.options), reading: None }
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
        self.reading = Some(Reading::open(Arc::clone(&self.options), context).await?);
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        match &mut self.reading {
            Some(reading) => reading.next().await,
            None => Err(Error::usage("an index source must be opened before it is read")),
        }
    }

    async fn close(&mut self) {
        if let Some(reading) = &mut self.reading {
            reading.end_pass().await;
        }
        self.reading = None;
    }
}
