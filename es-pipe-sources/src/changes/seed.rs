//! A first copy that does not come from the cluster, such as a snapshot.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use es_pipe_core::{Result, Source, async_trait};

use super::{Baseline, ShardState, SourceIndex};

/// Where the first copies of some sources can be had, other than from their cluster.
#[async_trait]
pub trait Seed: Send + Sync {
    /// Gets ready for these sources, and refuses one of which it has another history. A new job
    /// is refused too if it has none of them.
    async fn prepare(&self, sources: &[&SourceIndex], is_new_job: bool) -> Result<()>;

    /// `None` if it has nothing of a source, or was not prepared for it.
    async fn copy_of(&self, source: &SourceIndex, with_versions: bool) -> Result<Option<SeedCopy>>;
}

/// One source's documents, and what it takes to [preload](super::Tracker::preload) its tracker.
#[allow(missing_debug_implementations)]
pub struct SeedCopy {
    pub source: Box<dyn Source>,
    pub shards: BTreeMap<String, ShardState>,
    /// It is filled as `source` is read. Take it once that has ended.
    pub baseline: Arc<Mutex<Option<Baseline>>>,
}
