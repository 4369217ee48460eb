//! Finds each line a nanosecond of its own among its *rivals*: the lines that Loki would merge it with.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Slots in one generation. Two are kept, which costs about 8 MiB.
pub(super) const GENERATION: usize = if cfg!(test) { 500 } else { 100_000 };
/// A generation grows to this many rather than forget a tie that lines still come in.
const LARGEST_GENERATION: usize = 4 * GENERATION;
const COUNTERS: usize = 4096;

/// One nanosecond among these rivals. Checkpoints hold it, so it must never change.
pub(super) fn slot(rivals: u64, time: i64) -> u64 {
    xxh3_64_with_seed(&time.to_le_bytes(), rivals)
}

/// The slots that recent lines of all streams have taken. A *shift* is how far one lies past its
/// line's own time.
#[derive(Default)]
pub(super) struct Repeats {
    /// How many nanoseconds from each slot on are taken.
    newer: HashMap<u64, u32>,
    older: HashMap<u64, u32>,
    /// The newest tie that `older` holds.
    older_up_to: i64,
    /// No line has a larger shift, but for those that the counters gave out.
    furthest_in_turn: u32,
    /// The last shift given to a line whose rivals are unknown, by its slot. Many slots share each,
    /// and there are enough to keep shifts small.
    counters: Vec<u32>,
}

impl Repeats {
    pub(super) fn resuming(taken: impl Iterator<Item = u64>, furthest_shift: u32) -> Self {
        let newer = taken.map(|slot| (slot, 1)).collect();
        Self { newer, furthest_in_turn: furthest_shift, ..Self::default() }
    }

    pub(super) fn furthest_shift(&self) -> u32 {
        self.counters.iter().copied().fold(self.furthest_in_turn, u32::max)
    }

    fn taken_from(&self, slot: u64) -> Option<u32> {
        self.newer.get(&slot).or_else(|| self.older.get(&slot)).copied()
    }

    pub(super) fn is_taken(&self, rivals: u64, time: i64) -> bool {
        self.taken_from(slot(rivals, time)).is_some()
    }

    /// Takes the slot with this shift, and gives the shift back.
    pub(super) fn take(&mut self, rivals: u64, own_time: i64, shift: u32) -> u32 {
        self.newer.entry(slot(rivals, own_time + i64::from(shift))).or_insert(1);
        shift
    }

    /// Takes the first slot that no remembered rival has.
    pub(super) fn take_first_free(&mut self, rivals: u64, own_time: i64) -> u32 {
        let mut shift = 0;
        while let Some(taken) = self.taken_from(slot(rivals, own_time + i64::from(shift))) {
            shift += taken;
        }
        if shift > 0 {
            self.newer.insert(slot(rivals, own_time), shift + 1);
        }
        self.furthest_in_turn = self.furthest_in_turn.max(shift);
        self.take(rivals, own_time, shift)
    }

    /// Takes a slot that no rival can have, remembered or not.
    pub(super) fn take_unused(&mut self, rivals: u64, own_time: i64) -> u32 {
        self.counters.resize(COUNTERS, 0);
        let counter = slot(rivals, own_time) as usize % COUNTERS;
        let mut shift = self.counters[counter].max(self.furthest_in_turn) + 1;
        // A whole microsecond may be the own time of a forgotten line.
        while shift.is_multiple_of(1000) || self.is_taken(rivals, own_time + i64::from(shift)) {
            shift += 1;
        }
        self.counters[counter] = shift;
        self.take(rivals, own_time, shift)
    }

    /// Forgets the older generation if the newer is full, before a line of `tie`. Says whether it did.
    pub(super) fn forget_oldest(&mut self, tie: i64, newest_tie: i64) -> bool {
        let size = if tie > self.older_up_to { GENERATION } else { LARGEST_GENERATION };
        let is_full = self.newer.len() >= size;
        if is_full {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.older_up_to = newest_tie;
        }
        is_full
    }
}
