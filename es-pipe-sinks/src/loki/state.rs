//! What a checkpoint holds for Loki. This is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::instant;
use super::labeling::Labeling;
use super::limits::{EntryLimits, Limits};
use super::timeline::SavedTimeline;

/// More streams than this share one range in the report.
const STREAMS_NAMED: usize = 20;
/// The key of that shared range. It sorts after every selector.
const OTHER_STREAMS: &str = "~";

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct SavedState {
    #[serde(flatten, skip_deserializing)]
    pub(super) timeline: SavedTimeline,
    /// The [version](Labeling::VERSION) of the rules by which lines get their labels.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) labeling: u32,
    /// Lower limits that Loki's replies named. They are kept so that a replay refuses the same
    /// lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) limits: Option<EntryLimits>,
    /// The limits that Loki published. They are kept so that a replay admits the same lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) published: Option<Limits>,
    /// Lines that were sent again with the same timestamp. Metric queries may count them twice.
    #[serde(default)]
    pub(super) resent: Resent,
    /// Lines that were sent again, perhaps with another timestamp. Log queries may show them twice.
    #[serde(default, skip_serializing_if = "Resent::is_empty", rename = "resent_elsewhere")]
    pub(super) resent_shifted: Resent,
}

fn is_zero(version: &u32) -> bool {
    *version == 0
}

impl SavedState {
    pub(super) fn of_new_job() -> Self {
        Self { labeling: Labeling::VERSION, ..Self::default() }
    }

    /// Reads the timeline by itself, since a flattened map cannot have numbers as its keys.
    pub(super) fn from_json(state: &serde_json::Value) -> serde_json::Result<Self> {
        Ok(Self { timeline: SavedTimeline::deserialize(state)?, ..Self::deserialize(state)? })
    }
}

/// For each stream's selector, the first and last time of the lines that may have been sent twice.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Resent(BTreeMap<String, (i64, i64)>);

impl Resent {
    pub(super) fn add(&mut self, selector: String, oldest: i64, newest: i64) {
        let is_named = self.0.len() < STREAMS_NAMED || self.0.contains_key(&selector);
        let range = self
            .0
            .entry(if is_named { selector } else { OTHER_STREAMS.into() })
            .or_insert((oldest, newest));
        *range = (range.0.min(oldest), range.1.max(newest));
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each range, in words.
    pub(super) fn ranges(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(selector, &(oldest, newest))| {
            let streams = if selector == OTHER_STREAMS { "further streams" } else { selector };
            format!("{streams} from {} to {}", instant(oldest), instant(newest))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checkpoints that hold these must resume in every release.
    #[test]
    fn the_stored_states_keep_their_form() {
        for stored in [
            r#"{"streams":{"7":[10,2,30]},"limits":{"line_bytes":1,"metadata_bytes":2,"metadata_pairs":3},"resent":{"{a=\"b\"}":[1,2]}}"#,
            r#"{"streams":{"7":[10,2,30]},"rules":1,"no_shared_times":true,"furthest_shift":4,"forgotten_up_to":5,"lacks_records":true,"open_tie":{"start":6,"slots":[18446744073709551615]},"replays":{"7":{"digest":8,"recorded":[[1,2,3]]}},"labeling":1,"published":{"entry":{"line_bytes":1,"metadata_bytes":2,"metadata_pairs":3},"labels":4,"window":5},"resent":{},"resent_elsewhere":{"~":[1,2]}}"#,
        ] {
            let state = SavedState::from_json(&serde_json::from_str(stored).unwrap()).unwrap();
            assert_eq!(serde_json::to_string(&state).unwrap(), stored);
        }
    }
}
