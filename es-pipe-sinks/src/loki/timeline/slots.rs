//! Finds each line a nanosecond that no other line with its dedup key has.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Slots are evicted a generation at a time. Two generations are kept, which costs about 8 MiB.
pub(super) const GENERATION: usize = if cfg!(test) { 500 } else { 100_000 };
/// A generation may grow to this size, to avoid evicting a millisecond that still gets lines.
const MAX_GENERATION: usize = 4 * GENERATION;
const COUNTERS: usize = 4096;

/// The hash of a dedup key and a timestamp. Checkpoints hold it, so it must never change.
pub(super) fn slot(dedup_key: u64, time: i64) -> u64 {
    xxh3_64_with_seed(&time.to_le_bytes(), dedup_key)
}

/// The slots that recent lines of all streams have taken.
#[derive(Default)]
pub(super) struct Slots {
    /// For each taken slot, how many consecutive nanoseconds from it on are known to be taken.
    newer: HashMap<u64, u32>,
    older: HashMap<u64, u32>,
    /// The newest millisecond that `older` holds.
    older_up_to: i64,
    /// The largest shift so far, not counting those from [`take_unused`](Self::take_unused).
    max_consecutive_shift: u32,
    /// The last shift that `take_unused` gave out, indexed by the slot of the line's original time.
    /// Many slots share a counter, but there are enough counters to keep shifts small.
    counters: Vec<u32>,
}

impl Slots {
    pub(super) fn resuming(taken: impl Iterator<Item = u64>, furthest_shift: u32) -> Self {
        let newer = taken.map(|slot| (slot, 1)).collect();
        Self { newer, max_consecutive_shift: furthest_shift, ..Self::default() }
    }

    pub(super) fn furthest_shift(&self) -> u32 {
        self.counters.iter().copied().fold(self.max_consecutive_shift, u32::max)
    }

    fn taken_from(&self, slot: u64) -> Option<u32> {
        self.newer.get(&slot).or_else(|| self.older.get(&slot)).copied()
    }

    pub(super) fn is_taken(&self, dedup_key: u64, time: i64) -> bool {
        self.taken_from(slot(dedup_key, time)).is_some()
    }

    /// Takes the slot with this shift, and returns the shift.
    pub(super) fn take(&mut self, dedup_key: u64, original_time: i64, shift: u32) -> u32 {
        self.newer.entry(slot(dedup_key, original_time + i64::from(shift))).or_insert(1);
        shift
    }

    /// Takes the first slot from `original_time` on that is not known to be taken. Returns its
    /// shift.
    pub(super) fn take_first_free(&mut self, dedup_key: u64, original_time: i64) -> u32 {
        let mut shift = 0;
        while let Some(taken) = self.taken_from(slot(dedup_key, original_time + i64::from(shift))) {
            shift += taken;
        }
        if shift > 0 {
            self.newer.insert(slot(dedup_key, original_time), shift + 1);
        }
        self.max_consecutive_shift = self.max_consecutive_shift.max(shift);
        self.take(dedup_key, original_time, shift)
    }

    /// Takes a slot that even an evicted or settled line cannot have, by going past every shift
    /// that was given out. Returns its shift.
    pub(super) fn take_unused(&mut self, dedup_key: u64, original_time: i64) -> u32 {
        self.counters.resize(COUNTERS, 0);
        let counter = slot(dedup_key, original_time) as usize % COUNTERS;
        let mut shift = self.counters[counter].max(self.max_consecutive_shift) + 1;
        // A whole microsecond may be the original time of an evicted line.
        while shift.is_multiple_of(1000)
            || self.is_taken(dedup_key, original_time + i64::from(shift))
        {
            shift += 1;
        }
        self.counters[counter] = shift;
        self.take(dedup_key, original_time, shift)
    }

    /// Evicts the older generation if the newer one is full, and returns whether it did.
    /// `millisecond` is that of the line about to be placed.
    pub(super) fn evict_oldest(&mut self, millisecond: i64, newest_millisecond: i64) -> bool {
        let size = if millisecond > self.older_up_to { GENERATION } else { MAX_GENERATION };
        let is_full = self.newer.len() >= size;
        if is_full {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.older_up_to = newest_millisecond;
        }
        is_full
    }
}
