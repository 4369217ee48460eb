//! How far a round has read a partition. This is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The one partition of a sort on a time or number. No index's name starts with an underscore.
pub(super) const BY_VALUE: &str = "_sorted";
/// The one partition of any other sort. Without a sort, each index is a partition.
pub(super) const AS_A_WHOLE: &str = "_all";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Bookmark {
    /// The documents that the partition has yielded in all rounds, which count towards a limit.
    pub(super) taken: u64,
    /// The round that the other members describe. It is 0 in a job that has no history.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) round: u64,
    /// The documents that each index has given in that round.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) by_index: BTreeMap<String, u64>,
    /// Every document up to this sort value is taken, and none past it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) after: Option<SavedValue>,
    /// Every document that has no sort value to go by is taken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) done: bool,
    /// Set in a provisional position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) within: Option<PitBookmark>,
}

impl Bookmark {
    /// The bookmark to go on from in `round`.
    pub(super) fn in_round(&self, round: u64) -> Self {
        match self.round == round {
            true => self.clone(),
            false => Self { taken: self.taken, round, ..Self::default() },
        }
    }
}

pub(super) fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// A sort value, as text so that no store rounds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SavedValue {
    Nanos(String),
    Number(String),
}

/// A place in a point in time. A scroll cannot go back to one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PitBookmark {
    /// The point in time, if there is one for all shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) pit: Option<String>,
    /// Otherwise, that of each shard number. The lanes are in this order.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) shards: BTreeMap<u32, String>,
    pub(super) lanes: Vec<LaneProgress>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct LaneProgress {
    pub(super) read: u64,
    pub(super) total: Option<u64>,
    /// The JSON text of the last hit's `sort`.
    pub(super) search_after: Option<String>,
    /// So many of the hits after that are taken too.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) skip: u64,
}

impl LaneProgress {
    pub(super) fn is_finished(&self) -> bool {
        self.total == Some(self.read)
    }
}

impl From<&Bookmark> for Value {
    fn from(position: &Bookmark) -> Self {
        serde_json::json!(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checkpoints that hold these must resume in every release.
    #[test]
    fn stored_positions_keep_their_form() {
        for stored in [
            r#"{"taken":7,"after":{"nanos":"1700000000123000000"}}"#,
            r#"{"taken":7,"after":{"number":"1.5"},"done":true}"#,
            r#"{"taken":7,"done":true}"#,
            r#"{"taken":7,"within":{"pit":"p","lanes":[{"read":7,"total":9,"search_after":"[6,6]"}]}}"#,
            r#"{"taken":7,"round":2,"by_index":{"a":3},"within":{"shards":{"1":"p"},"lanes":[{"read":0,"total":9,"search_after":null,"skip":3}]}}"#,
        ] {
            let position: Bookmark = serde_json::from_str(stored).unwrap();
            assert_eq!(Value::from(&position), serde_json::from_str::<Value>(stored).unwrap());
        }
    }
}
