//! Whether an index is written to while a reindex reads it.

use std::time::Duration;

use es_pipe_client::cluster::shards::{Shard, ShardPosition};
use es_pipe_client::cluster::{Cluster, unavailable};
use es_pipe_core::Result;

use crate::load::error::refused;
use crate::load::observe;
use crate::load::polling::Polling;
use crate::load::state::Index;

/// With an asynchronous translog, a write reaches the global checkpoint within this time.
const SETTLING: Duration = Duration::from_secs(10);

/// The position of each shard of some indices.
#[derive(Debug, Default)]
pub(super) struct LastWrites(Vec<ShardPosition>);

impl LastWrites {
    /// The positions once no write is in flight, so that the next refresh shows all up to them.
    pub(super) async fn settled(cluster: &Cluster, indices: &str) -> Result<Self> {
        let polling = Polling::for_up_to(SETTLING);
        loop {
            let shards = primaries(cluster, indices).await?;
            if shards.iter().all(|shard| shard.global_checkpoint == shard.position.seq_no) {
                return Ok(Self(shards.into_iter().map(|shard| shard.position).collect()));
            }
            if !polling.again().await {
                return refused("it is being written to; stop its writers for a reindex".into());
            }
        }
    }

    /// Fails if anything has been written or restored since.
    pub(super) async fn check(&self, cluster: &Cluster, indices: &str) -> Result<()> {
        let shards = primaries(cluster, indices).await?;
        if shards.iter().map(|shard| &shard.position).eq(&self.0) {
            return Ok(());
        }
        refused(format!(
            "it was written to after it was read, and only {indices} has those changes; stop its \
             writers for a reindex"
        ))
    }
}

async fn primaries(cluster: &Cluster, indices: &str) -> Result<Vec<Shard>> {
    let attempt = || async {
        let statistics = cluster.shard_statistics_once(indices).await?;
        let shards: Vec<_> = statistics.indices.into_values().flatten().collect();
        if statistics.shards.failed > 0 || shards.is_empty() {
            return Err(unavailable(format!("not every shard of {indices} gave its statistics")));
        }
        Ok(shards)
    };
    cluster.with_retries(attempt).await
}

pub(super) async fn are_blocked(cluster: &Cluster, index: &str) -> Result<bool> {
    let named = observe::named(cluster, index).await?;
    let is_blocked =
        |index: &Index| index.settings.get("blocks.write").is_some_and(|on| on == "true");
    Ok(named.indices.iter().any(is_blocked))
}
