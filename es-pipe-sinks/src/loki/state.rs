//! What a checkpoint holds for Loki. This is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::instant;
use super::limits::EntryLimits;

/// More streams than this share one range in the report.
const STREAMS_NAMED: usize = 20;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// By the stream's key.
    pub(super) streams: BTreeMap<u64, SavedStream>,
    /// Lower limits that Loki's replies told, while lines that they refused may be replayed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) limits: Option<EntryLimits>,
    #[serde(default)]
    pub(super) resent: Resent,
}

/// The newest time behind the saved positions, how many later lines are pushed, and the time that
/// those lie before. Times are in nanoseconds.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct SavedStream(pub(super) i64, pub(super) u64, pub(super) i64);

/// For each selector, the first and last time of lines that were sent again unseen.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Resent(BTreeMap<String, (i64, i64)>);

impl Resent {
    pub(super) fn add(&mut self, selector: String, oldest: i64, newest: i64) {
        let is_named = self.0.len() < STREAMS_NAMED || self.0.contains_key(&selector);
        let range =
            self.0.entry(if is_named { selector } else { "~".into() }).or_insert((oldest, newest));
        *range = (range.0.min(oldest), range.1.max(newest));
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(selector, &(oldest, newest))| {
            let streams = if selector == "~" { "further streams" } else { selector };
            format!(
                "metric queries may overcount {streams} from {} to {}: lines there could not be read \
                 back, and were sent again",
                instant(oldest),
                instant(newest)
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checkpoints that hold this must resume in every release.
    #[test]
    fn the_stored_state_keeps_its_form() {
        let stored = r#"{"streams":{"7":[10,2,30]},"limits":{"line_bytes":1,"metadata_bytes":2,"metadata_pairs":3},"resent":{"{a=\"b\"}":[1,2]}}"#;
        let value: serde_json::Value = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&State::deserialize(&value).unwrap()).unwrap(), stored);
    }
}
