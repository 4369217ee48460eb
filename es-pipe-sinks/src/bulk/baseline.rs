//! How far each shard of the output had been written when the job began.
//!
//! When a resumed job sends a record again and finds its id taken, this tells whether the job itself
//! stored that document, and which indices it can have written to.

use std::collections::BTreeMap;

use es_pipe_client::Client;
use es_pipe_client::cluster::shards::{Shard, ShardStatistics};
use es_pipe_core::Result;
use serde::{Deserialize, Serialize};

/// The highest sequence number of each shard, by shard number.
type Shards = BTreeMap<String, i64>;

/// It is part of the sink's saved state.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Baseline {
    /// By each index's uuid, since a new index of the same name starts its numbers anew.
    seq_nos: BTreeMap<String, Shards>,
}

/// One concrete index, as it is now.
pub(super) struct IndexState {
    pub(super) name: String,
    pub(super) uuid: String,
    shards: Shards,
}

/// When a stored document was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Written {
    BeforeRun,
    SinceRunStarted,
    Unknown,
}

impl Baseline {
    pub(super) fn of(indices: Vec<IndexState>) -> Self {
        let seq_nos = indices.into_iter().map(|index| (index.uuid, index.shards));
        Self { seq_nos: seq_nos.collect() }
    }

    pub(super) fn is_untouched(&self, index: &IndexState) -> bool {
        self.seq_nos.get(&index.uuid) == Some(&index.shards)
    }

    /// When the document with this `seq_no` was written. If its shard is not known, the answer must
    /// be the same for every shard.
    pub(super) fn written(&self, uuid: &str, shard: Option<&str>, seq_no: i64) -> Written {
        let Some(shards) = self.seq_nos.get(uuid) else { return Written::SinceRunStarted };
        let possible = shards.iter().filter(|(number, _)| shard.is_none_or(|it| it == *number));
        let highest = possible.map(|(_, &highest)| highest);
        match (highest.clone().min(), highest.max()) {
            (Some(least), _) if seq_no <= least => Written::BeforeRun,
            (_, Some(most)) if seq_no > most => Written::SinceRunStarted,
            _ => Written::Unknown,
        }
    }
}

/// The indices behind a name or a pattern, or `None` if the cluster will not say.
///
/// # Errors
/// Only for a fault that may pass.
pub(super) async fn indices(client: &Client, name: &str) -> Result<Option<Vec<IndexState>>> {
    let request = ShardStatistics::request(client, name);
    let Some(reply) = super::lookup::ask(request).await? else { return Ok(None) };
    if reply.is_error("index_not_found_exception") {
        return Ok(Some(Vec::new()));
    }
    let Ok(statistics) = ShardStatistics::parse(reply) else { return Ok(None) };
    if statistics.shards.failed > 0 {
        return Ok(None);
    }
    let state = |(name, shards): (String, Vec<Shard>)| {
        let uuid = shards.first()?.position.index_uuid.clone()?;
        let shards = shards.iter().map(|shard| (shard.number.to_string(), shard.position.seq_no));
        Some(IndexState { name, uuid, shards: shards.collect() })
    };
    Ok(statistics.indices.into_iter().map(state).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Version 1 of the format, which every later release must open.
    const STORED: &str = r#"{"version":1,"seq_nos":{"u":{"0":4,"1":9}}}"#;

    #[test]
    fn a_stored_baseline_dates_documents_as_far_as_it_can() {
        let state: crate::bulk::state::State = serde_json::from_str(STORED).unwrap();
        assert_eq!(serde_json::to_string(&state).unwrap(), STORED);
        let baseline = state.baseline.unwrap();
        for (uuid, shard, seq_no, expected) in [
            ("u", Some("1"), 9, Written::BeforeRun),
            ("u", Some("0"), 5, Written::SinceRunStarted),
            ("u", Some("2"), 0, Written::Unknown),
            ("u", None, 4, Written::BeforeRun),
            ("u", None, 5, Written::Unknown),
            ("u", None, 10, Written::SinceRunStarted),
            ("new", None, 0, Written::SinceRunStarted),
        ] {
            assert_eq!(baseline.written(uuid, shard, seq_no), expected, "{shard:?} {seq_no}");
        }
    }
}
