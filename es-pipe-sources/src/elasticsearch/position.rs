//! What a checkpoint holds for an index. This is a stored format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The one partition of a sort on a time or number. No index's name starts with an underscore.
pub(super) const BY_VALUE: &str = "_sorted";
/// The one partition of any other sort. Without a sort, each index is a partition.
pub(super) const AS_A_WHOLE: &str = "_all";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Position {
    /// The documents that the partition has yielded, which count towards a limit.
    pub(super) taken: u64,
    /// Every document up to this sort value is taken, and none past it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) after: Option<Mark>,
    /// Every document that has no sort value to go by is taken.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) done: bool,
    /// Set in a provisional position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) within: Option<Within>,
}

/// A sort value, as text so that no store rounds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Mark {
    Nanos(String),
    Number(String),
}

/// A place in one point in time. A scroll cannot go back to one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Within {
    pub(super) pit: String,
    pub(super) lanes: Vec<LaneProgress>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct LaneProgress {
    pub(super) read: u64,
    pub(super) total: Option<u64>,
    /// The JSON text of the last hit's `sort`.
    pub(super) search_after: Option<String>,
}

impl LaneProgress {
    pub(super) fn is_finished(&self) -> bool {
        self.total == Some(self.read)
    }
}

impl From<&Position> for Value {
    fn from(position: &Position) -> Self {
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
        ] {
            let position: Position = serde_json::from_str(stored).unwrap();
            assert_eq!(Value::from(&position).to_string(), stored);
        }
    }
}
