//! A place to read, above the single passes over it.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use es_pipe_core::{Result, Source, async_trait};
use es_pipe_sources::SortKey;
use es_pipe_sources::table::Table;

/// A place that records come from. Only [`source`](Self::source) is required.
///
/// A [`Source`] is one pass over the data. An input can make any number of them, which is what lets
/// a job be verified. See [`Endpoint`](crate::Endpoint) for an example.
#[async_trait]
pub trait Input: Any + Send + Sync {
    /// A new source, not yet opened.
    ///
    /// # Errors
    /// Any error ends the job.
    async fn source(&self) -> Result<Box<dyn Source>>;

    /// The keys that its records come sorted by. Without any, the job sorts them for an output that
    /// [needs that](crate::Output::time_order).
    fn sort(&self) -> &[SortKey] {
        &[]
    }

    /// The local files that it reads, with `-` for stdin. The job writes to none of them.
    fn paths(&self) -> &[PathBuf] {
        &[]
    }

    /// Whether a source waits for more instead of ending. Such an input is neither sorted nor
    /// verified.
    fn is_endless(&self) -> bool {
        false
    }

    /// Its rows, if it is a table for which a new index should be mapped.
    #[doc(hidden)]
    fn table(&self) -> Option<Arc<dyn Table>> {
        None
    }
}
