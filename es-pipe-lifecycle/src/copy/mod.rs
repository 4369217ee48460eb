//! What surrounds a copy from indices to indices.

mod definitions;
mod verify;

use std::collections::BTreeSet;

use es_pipe_core::{Error, Record, Result, RetryPolicy};
use es_pipe_sinks::{BulkSink, IndexName};
use es_pipe_sources::IndexSource;

pub use self::verify::Comparison;
use crate::api::Api;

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
/// assert!(copy.verify(|pipeline| pipeline).await?.is_same());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct IndexCopy {
    source: IndexSource,
    from: Api,
    to: Api,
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
        let from = Api { client: source.client().clone(), retry: retry.clone() };
        let to = Api { client: sink.client().clone(), retry };
        let (ours, theirs) =
            (from.connect(&from.retry).await?.uuid(), to.connect(&to.retry).await?.uuid());
        let is_one_cluster =
            (ours.is_some() && ours == theirs) || from.to_string() == to.to_string();
        let sources = concrete_indices(&from, source.indices()).await?;
        let copy = Self {
            source: source.clone(),
            target: sink.index().clone(),
            from,
            to,
            sources,
            is_one_cluster,
        };
        if is_one_cluster {
            copy.refuse_overlap().await?;
        }
        Ok(copy)
    }

    async fn refuse_overlap(&self) -> Result<()> {
        // A name that takes fields from the documents may be any that fits its pattern.
        let targets = self
            .sources
            .iter()
            .map(|source| self.target_of(source).unwrap_or_else(|| self.target.wildcard()));
        for target in targets.collect::<BTreeSet<_>>() {
            if let Some(both) =
                concrete_indices(&self.to, &target).await?.intersection(&self.sources).next()
            {
                return Err(Error::usage(format!(
                    "cannot copy {both} onto itself; name another output, or leave it out of the \
                     input, as in logs-*,-logs-new*"
                )));
            }
        }
        Ok(())
    }

    /// Where all of one index goes, unless that depends on the documents.
    fn target_of(&self, source: &str) -> Option<String> {
        let mut record = Record::parse("{}").ok()?;
        record.set_index(Some(source.into()));
        self.target.for_record(&record).ok().map(Into::into)
    }
}

/// The indices behind names, patterns, aliases and data streams. Any reader may ask this way.
async fn concrete_indices(api: &Api, names: &str) -> Result<BTreeSet<String>> {
    let request =
        api.get([names, "_field_caps"]).query("fields", "_id").query("ignore_unavailable", true);
    // A user who may write to an index but not read it is not reading it now.
    let reply = api.send(request).await?.success_or(&[403, 404])?;
    let body = reply.json::<serde_json::Value>().unwrap_or_default();
    Ok(body["indices"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|name| name.as_str())
        .map(Into::into)
        .collect())
}
