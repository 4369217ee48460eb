//! The timeline's part of a checkpoint. This is a stored format. Times are in nanoseconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The most shifts, and the most slots of the open millisecond, that a checkpoint holds.
pub(super) const MAX_SAVED: usize = 20_000;
/// The version of the rules for placing lines. The first release saved none, which reads as 0.
pub(super) const RULES_VERSION: u32 = 1;
/// The first release did not save its largest shift, but it could not exceed this.
const FIRST_RELEASE_SHIFT: u32 = 200_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(in crate::loki) struct SavedTimeline {
    /// By the stream's key.
    pub(super) streams: BTreeMap<u64, StreamProgress>,
    /// The [version](RULES_VERSION) of the rules by which the unsettled lines were placed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) rules: u32,
    /// Every line of a stream was given its own timestamp.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) no_shared_times: bool,
    /// No line was moved by more than this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) furthest_shift: u32,
    /// Unsettled lines up to this time were placed after their neighbours' slots had been evicted.
    #[serde(default, skip_serializing_if = "is_default", rename = "forgotten_up_to")]
    pub(super) evicted_up_to: i64,
    /// There were more shifts to save than a checkpoint holds.
    #[serde(default, skip_serializing_if = "is_default", rename = "lacks_records")]
    pub(super) lacks_shifts: bool,
    #[serde(default, skip_serializing_if = "Option::is_none", rename = "open_tie")]
    pub(super) open_millisecond: Option<OpenMillisecond>,
    /// By the stream's key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) replays: BTreeMap<u64, Replay>,
}

/// The state of a new job.
impl Default for SavedTimeline {
    fn default() -> Self {
        Self {
            streams: BTreeMap::new(),
            rules: RULES_VERSION,
            no_shared_times: false,
            furthest_shift: 0,
            evicted_up_to: 0,
            lacks_shifts: false,
            open_millisecond: None,
            replays: BTreeMap::new(),
        }
    }
}

impl SavedTimeline {
    /// Whether a resumed job will skip a number of lines as already pushed. If so, it must apply
    /// the same limits, or it would skip the wrong ones.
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

/// How far one stream has come.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(super) struct StreamProgress {
    /// The newest timestamp of a settled line.
    pub(super) settled_newest: i64,
    /// How many unsettled lines from before `boundary` are pushed. A replay skips that many.
    pub(super) pushed: u64,
    pub(super) boundary: i64,
}

/// It is saved as an array, which the derived `Deserialize` accepts too.
impl Serialize for StreamProgress {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.settled_newest, self.pushed, self.boundary).serialize(serializer)
    }
}

/// What a resumed job needs to replay one stream.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Replay {
    /// The sum of the fingerprints of the lines that count as pushed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) digest: Option<u64>,
    /// The shifts that a replay cannot compute, in reverse input order.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "recorded")]
    pub(super) shifts: Vec<SavedShift>,
}

impl Replay {
    pub(super) fn is_needed(&self) -> bool {
        self.digest.is_some() || !self.shifts.is_empty()
    }
}

/// The slot and shift that the line with this fingerprint was given.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(super) struct SavedShift {
    pub(super) fingerprint: u64,
    pub(super) slot: u64,
    pub(super) shift: u32,
}

/// It is saved as an array, like [`StreamProgress`].
impl Serialize for SavedShift {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.fingerprint, self.slot, self.shift).serialize(serializer)
    }
}

/// The millisecond that the saved position may fall within, and the slots of its settled lines.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct OpenMillisecond {
    pub(super) start: i64,
    /// `None` if there are too many.
    pub(super) slots: Option<Vec<u64>>,
}

impl OpenMillisecond {
    /// Adds a settled line's slot. A line of a newer millisecond starts the list afresh.
    pub(super) fn add(&mut self, millisecond: i64, slot: u64) {
        if millisecond > self.start {
            let mut slots = self.slots.take().unwrap_or_default();
            slots.clear();
            *self = Self { start: millisecond, slots: Some(slots) };
        }
        if millisecond == self.start {
            self.slots.take_if(|slots| slots.len() == MAX_SAVED);
            if let Some(slots) = &mut self.slots {
                slots.push(slot);
            }
        }
    }
}
