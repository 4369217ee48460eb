//! The timeline's part of a checkpoint. This is a stored format. Times are in nanoseconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The most recorded times, and the most slots of an open tie, that a checkpoint holds.
pub(super) const MOST_SAVED: usize = 20_000;
/// The first release saved no version.
pub(super) const RULES_VERSION: u32 = 1;
/// The first release saved no shifts, and remembered too few repeats for a larger one.
const FIRST_RELEASE_SHIFT: u32 = 200_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::loki) struct SavedTimeline {
    /// By the stream's key.
    pub(super) streams: BTreeMap<u64, StreamProgress>,
    /// The version of the rules that replayed lines were given their times by.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) rules: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) no_shared_times: bool,
    /// No line lies further than this past its own time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) furthest_shift: u32,
    /// Lines up to this time were placed without knowing their rivals.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) forgotten_up_to: i64,
    /// There were more times to record than a checkpoint holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) lacks_records: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) open_tie: Option<OpenTie>,
    /// By the stream's key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) replays: BTreeMap<u64, Replay>,
}

/// That of a new job.
impl Default for SavedTimeline {
    fn default() -> Self {
        Self {
            streams: BTreeMap::new(),
            rules: RULES_VERSION,
            no_shared_times: false,
            furthest_shift: 0,
            forgotten_up_to: 0,
            lacks_records: false,
            open_tie: None,
            replays: BTreeMap::new(),
        }
    }
}

impl SavedTimeline {
    /// Whether a resumed job will skip lines as pushed, and so must admit the same ones.
    pub(in crate::loki) fn counts_pushed_lines(&self) -> bool {
        self.streams.values().any(|stream| stream.pushed > 0)
    }

    pub(super) fn furthest_shift(&self) -> u32 {
        let is_unknown = self.rules == 0 && !self.streams.is_empty();
        self.furthest_shift.max(if is_unknown { FIRST_RELEASE_SHIFT } else { 0 })
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The newest time behind the saved positions, how many later lines are pushed, and the time that
/// those lie before.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(super) struct StreamProgress {
    pub(super) settled_newest: i64,
    pub(super) pushed: u64,
    pub(super) boundary: i64,
}

/// As an array, which the derived reader takes too.
impl Serialize for StreamProgress {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.settled_newest, self.pushed, self.boundary).serialize(serializer)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Replay {
    /// The sum of the fingerprints of the lines that count as pushed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) digest: Option<u64>,
    /// The last line comes first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) recorded: Vec<RecordedTime>,
}

impl Replay {
    pub(super) fn is_needed(&self) -> bool {
        self.digest.is_some() || !self.recorded.is_empty()
    }
}

/// The line with this fingerprint has this slot, so far past its own time.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(super) struct RecordedTime {
    pub(super) fingerprint: u64,
    pub(super) slot: u64,
    pub(super) shift: u32,
}

/// As an array, like [`StreamProgress`].
impl Serialize for RecordedTime {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.fingerprint, self.slot, self.shift).serialize(serializer)
    }
}

/// The millisecond that the saved positions may split, and the slots of its lines behind them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct OpenTie {
    pub(super) start: i64,
    /// `None` if there are too many.
    pub(super) slots: Option<Vec<u64>>,
}

impl OpenTie {
    /// Notes a settled line, and moves on to its tie if that is newer.
    pub(super) fn add(&mut self, tie: i64, slot: u64) {
        if tie > self.start {
            let mut slots = self.slots.take().unwrap_or_default();
            slots.clear();
            *self = Self { start: tie, slots: Some(slots) };
        }
        if tie == self.start {
            self.slots.take_if(|slots| slots.len() == MOST_SAVED);
            self.slots.iter_mut().for_each(|slots| slots.push(slot));
        }
    }
}
