//! How far each shard's writes have come, from the cluster's shard statistics.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_core::{ErrorKind, Result};
use serde::Deserialize;

use super::gather::for_each_of;
use super::{Cluster, IndexSettings, ShardCounts, is_withheld, send_once, unavailable};
use crate::{Client, Reply, Request};

/// The `seq_no` of a shard that has had no write.
pub const NO_WRITE: i64 = -1;

/// A place in the writes to one shard. A part is `None` if it was not told, or not saved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShardPosition {
    /// Changes when the index is deleted and made again.
    pub index_uuid: Option<String>,
    /// Changes when the shard is restored, after which its sequence numbers are used again.
    pub history_uuid: Option<String>,
    /// Rises at a failover, which may undo the writes above the global checkpoint.
    pub primary_term: Option<u64>,
    /// The latest write. Each new document, update and delete takes the next number.
    pub seq_no: i64,
}

impl ShardPosition {
    /// Whether the shard has come here from `earlier` by writes alone, so that reading on from
    /// there misses none.
    pub fn continues(&self, earlier: &Self) -> bool {
        !differ(&self.index_uuid, &earlier.index_uuid)
            && !differ(&self.history_uuid, &earlier.history_uuid)
            && self.seq_no >= earlier.seq_no
    }

    pub fn has_failed_over_since(&self, earlier: &Self) -> bool {
        differ(&self.primary_term, &earlier.primary_term)
    }
}

/// Whether both are known, and are not the same.
fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
    a.is_some() && b.is_some() && a != b
}

/// An active primary shard, at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shard {
    pub index: String,
    pub number: u32,
    pub node: String,
    /// The statistics do not give its primary term.
    pub position: ShardPosition,
    /// Every write up to this one is on every copy, and survives a failover.
    pub global_checkpoint: i64,
    pub bytes: u64,
}

impl Shard {
    pub fn name(&self) -> String {
        format!("{}/{}", self.index, self.number)
    }

    /// The sequence number that the next write will take.
    pub fn end(&self) -> u64 {
        after(self.position.seq_no)
    }

    /// The first sequence number above the global checkpoint.
    pub fn durable_end(&self) -> u64 {
        after(self.global_checkpoint)
    }
}

fn after(seq_no: i64) -> u64 {
    u64::try_from(seq_no).map_or(0, |seq_no| seq_no + 1)
}

/// The primary shards of some indices.
#[derive(Debug)]
pub struct ShardStatistics {
    /// By the name of the index, and in order. A shard with no active primary is left out.
    pub indices: BTreeMap<String, Vec<Shard>>,
    pub shards: ShardCounts,
}

#[derive(Deserialize)]
struct Body {
    _shards: ShardCounts,
    /// The filter leaves it out when it is empty.
    #[serde(default)]
    indices: BTreeMap<String, IndexBody>,
}

#[derive(Deserialize)]
struct IndexBody {
    uuid: String,
    #[serde(default)]
    shards: BTreeMap<u32, Vec<serde_json::Value>>,
}

impl ShardStatistics {
    /// The request whose reply [`parse`](Self::parse) reads.
    pub fn request(client: &Client, indices: &str) -> Request {
        let wanted = ["routing", "seq_no", "commit.user_data.history_uuid", "store.size_in_bytes"];
        let wanted = wanted.map(|member| format!("indices.*.shards.*.{member}")).join(",");
        let request = client.get([indices, "_stats", "store"]).query("level", "shards");
        request.query("filter_path", wanted + ",indices.*.uuid,_shards")
    }

    /// The error is of kind `Denied` if the cluster keeps its statistics from this login.
    pub fn parse(reply: Reply) -> Result<Self> {
        if is_withheld(&reply) {
            return Err(reply.to_error().with_kind(ErrorKind::Denied));
        }
        let body: Body = reply.success()?.json()?;
        let mut indices = BTreeMap::new();
        for (name, index) in body.indices {
            let primaries = index.shards.keys().filter_map(|&number| index.primary(&name, number));
            indices.insert(name.clone(), primaries.collect());
        }
        Ok(Self { indices, shards: body._shards })
    }

    /// Every primary of the index that has these settings. One that is missing may soon be back.
    pub fn primaries(&self, index: &str, settings: &IndexSettings) -> Result<Vec<Shard>> {
        let count = settings.text(IndexSettings::SHARDS).and_then(|count| count.parse().ok());
        let is_of_this_index = |shard: &Shard| {
            shard.position.index_uuid.as_deref() == settings.text(IndexSettings::UUID)
        };
        match self.indices.get(index) {
            Some(shards) if Some(shards.len()) == count && shards.iter().all(is_of_this_index) => {
                Ok(shards.clone())
            }
            _ => Err(unavailable(format!("not every shard of {index} is active"))),
        }
    }
}

impl IndexBody {
    fn primary(&self, index: &str, number: u32) -> Option<Shard> {
        // A primary that is moving to another node is listed twice.
        let copy = self.shards.get(&number)?.iter().find(|copy| {
            copy["routing"]["primary"] == true && copy["routing"]["state"] != "INITIALIZING"
        })?;
        Some(Shard {
            index: index.into(),
            number,
            node: copy["routing"]["node"].as_str()?.into(),
            position: ShardPosition {
                index_uuid: Some(self.uuid.clone()),
                history_uuid: Some(copy["commit"]["user_data"]["history_uuid"].as_str()?.into()),
                primary_term: None,
                seq_no: copy["seq_no"]["max_seq_no"].as_i64()?,
            },
            global_checkpoint: copy["seq_no"]["global_checkpoint"].as_i64()?,
            bytes: copy["store"]["size_in_bytes"].as_u64()?,
        })
    }
}

impl Cluster {
    /// One attempt to get the statistics. See [`ShardStatistics::parse`].
    pub async fn shard_statistics_once(&self, indices: &str) -> Result<ShardStatistics> {
        ShardStatistics::parse(send_once(&ShardStatistics::request(self, indices)).await?)
    }

    /// The same for one name, in a reply that may tell of other indices too.
    pub async fn shared_shard_statistics_once(&self, name: &str) -> Result<Arc<ShardStatistics>> {
        let of_all = |list: String| async move {
            Some(for_each_of(&list, Arc::new(self.shard_statistics_once(&list).await.ok()?)))
        };
        match self.together_by_name(name, of_all).await {
            Some(statistics) => Ok(statistics),
            None => self.shard_statistics_once(name).await.map(Arc::new),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn position(index: &str, history: Option<&str>, seq_no: i64) -> ShardPosition {
        ShardPosition {
            index_uuid: Some(index.into()),
            history_uuid: history.map(Into::into),
            primary_term: None,
            seq_no,
        }
    }

    #[test]
    fn only_the_same_history_at_the_same_write_or_a_later_one_continues() {
        let earlier = position("a", Some("h"), 4);
        assert!(earlier.continues(&earlier));
        assert!(position("a", Some("h"), 9).continues(&earlier));
        assert!(position("a", None, 9).continues(&earlier));
        assert!(!position("a", Some("h"), 3).continues(&earlier));
        assert!(!position("a", Some("restored"), 9).continues(&earlier));
        assert!(!position("b", Some("h"), 9).continues(&earlier));
    }
}
