//! What surrounds a copy from indices to indices.

mod definitions;
mod final_pipeline;
mod overlap;
mod portable;

use std::collections::BTreeSet;

use es_pipe_core::{Record, Result, RetryPolicy};
use es_pipe_sinks::{BulkSink, IndexName};
use es_pipe_sources::IndexSource;

pub(crate) use self::final_pipeline::PausedPipelines;
pub(crate) use self::portable::drop_local_settings;
use es_pipe_client::cluster::Cluster;

/// A copy from an [`IndexSource`] to a [`BulkSink`] that is known not to write over its own input.
/// It can create the targets beforehand, and compare both sides afterwards.
///
/// ```no_run
/// use es_pipe_core::{Pipeline, RetryPolicy};
/// use es_pipe_lifecycle::IndexCopy;
///
/// # async fn copy(source: es_pipe_sources::IndexSource, sink: es_pipe_sinks::BulkSink) -> es_pipe_core::Result<()> {
/// let copy = IndexCopy::check(&source, &sink, RetryPolicy::default()).await?;
/// copy.create_targets().await?;
/// Pipeline::new(source, sink).run().await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct IndexCopy {
    source: IndexSource,
    from: Cluster,
    to: Cluster,
    target: IndexName,
    /// The concrete indices that the source named before anything was written.
    sources: BTreeSet<String>,
    is_one_cluster: bool,
}

impl IndexCopy {
    /// Looks at both sides, and changes nothing.
    ///
    /// # Errors
    /// Of kind [`Usage`](es_pipe_core::ErrorKind::Usage) if a target is also a source, under any
    /// name or address. Otherwise, if a cluster cannot be asked.
    pub async fn check(source: &IndexSource, sink: &BulkSink, retry: RetryPolicy) -> Result<Self> {
        let from = Cluster::new(source.client().clone(), retry.clone());
        let to = Cluster::new(sink.client().clone(), retry);
        let sources = from.open_indices(source.indices()).await?;
        let (source, target) = (source.clone(), sink.index().clone());
        let mut copy = Self { source, from, to, target, sources, is_one_cluster: false };
        copy.is_one_cluster =
            overlap::refuse(&copy.from, &copy.to, &copy.sources, &copy.targets()).await?;
        Ok(copy)
    }

    /// A name that takes fields from the documents may be any that fits its pattern.
    fn targets(&self) -> BTreeSet<String> {
        let target = |source: &String| self.target_of(source);
        self.sources.iter().map(|s| target(s).unwrap_or_else(|| self.target.wildcard())).collect()
    }

    /// Where all of one index goes, unless that depends on the documents.
    fn target_of(&self, source: &str) -> Option<String> {
        let mut record = Record::parse("{}").ok()?;
        record.set_index(Some(source.into()));
        self.target.for_record(&record).ok().map(Into::into)
    }
}
