//! Whether an index is written to while a reindex reads it.

use std::collections::BTreeMap;
use std::time::Duration;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::Result;
use serde::Deserialize;
use serde_json::json;

use super::index;
use crate::load::error::refused;
use crate::load::observe;
use crate::load::polling::Polling;

/// A shard that syncs its log now and then confirms its last write within this time.
const SETTLING: Duration = Duration::from_secs(10);

/// The number of the last write to each shard, by its index's id and its own number. Every new
/// document, update and delete takes the next number.
#[derive(Debug, Default, PartialEq)]
pub(super) struct LastWrites(BTreeMap<(String, String), i64>);

#[derive(Deserialize)]
struct Statistics {
    indices: BTreeMap<String, IndexStatistics>,
}

#[derive(Deserialize)]
struct IndexStatistics {
    uuid: String,
    shards: BTreeMap<String, Vec<ShardCopy>>,
}

#[derive(Deserialize)]
struct ShardCopy {
    seq_no: SequenceNumbers,
}

#[derive(Deserialize)]
struct SequenceNumbers {
    max_seq_no: i64,
    global_checkpoint: i64,
}

impl LastWrites {
    /// Waits for the writes in flight, so that the next refresh shows each of these.
    pub(super) async fn settled(cluster: &Cluster, indices: &str) -> Result<Self> {
        let polling = Polling::for_up_to(SETTLING);
        loop {
            let begun = Self::read(cluster, indices, |numbers| numbers.max_seq_no).await?;
            if begun == Self::read(cluster, indices, |numbers| numbers.global_checkpoint).await? {
                return Ok(begun);
            }
            if !polling.again().await {
                return refused("it is being written to; stop its writers for a reindex".into());
            }
        }
    }

    /// Fails if anything has been written since.
    pub(super) async fn check(&self, cluster: &Cluster, indices: &str) -> Result<()> {
        if *self == Self::read(cluster, indices, |numbers| numbers.max_seq_no).await? {
            return Ok(());
        }
        refused(format!(
            "it was written to after it was read, and only {indices} has those changes; stop its \
             writers for a reindex"
        ))
    }

    async fn read(
        cluster: &Cluster,
        indices: &str,
        number: fn(&SequenceNumbers) -> i64,
    ) -> Result<Self> {
        let request = cluster.get([indices, "_stats", "docs"]).query("level", "shards");
        let reply = cluster.send(request).await?.success()?;
        index::from_all_shards(cluster, &reply)?;
        let mut last = BTreeMap::new();
        for index in reply.json::<Statistics>()?.indices.into_values() {
            for (shard, copies) in index.shards {
                let highest = copies.iter().map(|copy| number(&copy.seq_no)).max();
                last.extend(highest.map(|highest| ((index.uuid.clone(), shard), highest)));
            }
        }
        if last.is_empty() { Err(reply.unexpected("no shards")) } else { Ok(Self(last)) }
    }
}

pub(super) async fn are_blocked(cluster: &Cluster, index: &str) -> Result<bool> {
    let named = observe::named(cluster, index).await?;
    Ok(named
        .indices
        .iter()
        .any(|it| it.settings.get("blocks.write").is_some_and(|on| on == "true")))
}

/// Returns once the writes in flight are done.
pub(super) async fn block(cluster: &Cluster, index: &str) -> Result<()> {
    cluster.change(cluster.put([index, "_block", "write"])).await
}

pub(super) async fn unblock(cluster: &Cluster, index: &str) -> Result<()> {
    cluster
        .change(cluster.put([index, "_settings"]).json(&json!({ "index.blocks.write": null })))
        .await
}
