//! Which batches are finished, and how far the checkpoint may move. No I/O.
//!
//! Batches enter in input order and finish in any order. Only the finished prefix leaves. A *cut*
//! is a point in that prefix at which every partition is at a position; only cuts are saved, so a
//! save's positions, counts and rejects always describe the same records.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::mem;
use std::ops::RangeInclusive;

use crate::batch::{OnDelivered, Position};
use crate::checkpoint::state::{Partition, saved_position};
use crate::{Counts, Rejection};

/// A batch that has been read and prepared.
#[derive(Default)]
pub(crate) struct Entry {
    /// One more than the sequence of its last record.
    pub(crate) end: u64,
    /// Its records that the sink has yet to settle.
    pub(crate) remaining: usize,
    pub(crate) counts: Counts,
    pub(crate) memory: usize,
    pub(crate) work: u64,
    /// `None` when positions are not saved.
    pub(crate) mark: Option<Mark>,
    pub(crate) rejections: Vec<Rejection>,
    pub(crate) on_delivered: Option<OnDelivered>,
    /// Set by the ledger.
    pub(crate) ends_at_cut: bool,
}

/// Where a batch leaves its partition.
pub(crate) struct Mark {
    pub(crate) partition: String,
    pub(crate) read: u64,
    pub(crate) position: Option<Position>,
}

/// What a run of finished batches adds to the job.
#[derive(Default)]
pub(crate) struct Stretch {
    pub(crate) batches: usize,
    pub(crate) counts: Counts,
    pub(crate) work: u64,
    pub(crate) partitions: BTreeMap<String, Partition>,
    pub(crate) rejections: Vec<Rejection>,
    pub(crate) notifications: Vec<(OnDelivered, Vec<Rejection>)>,
}

impl Stretch {
    fn append(&mut self, later: Self) {
        self.batches += later.batches;
        self.counts += later.counts;
        self.work += later.work;
        self.partitions.extend(later.partitions);
        self.rejections.extend(later.rejections);
        self.notifications.extend(later.notifications);
    }
}

/// What has left the ledger since it was last asked.
pub(crate) struct Settled {
    /// Everything up to the latest cut.
    pub(crate) cut: Stretch,
    /// The first sequence after that cut.
    pub(crate) sequence: u64,
    /// Rejections after the cut, which must not wait for the next one in memory.
    pub(crate) later_rejections: Vec<Rejection>,
    /// Memory that is free once the rejections are written.
    pub(crate) memory: usize,
}

#[derive(Default)]
pub(crate) struct Ledger {
    entries: VecDeque<Entry>,
    /// The first sequence of the oldest entry.
    start: u64,
    cut_sequence: u64,
    up_to_cut: Stretch,
    after_cut: Stretch,
    /// Partitions whose latest batch has no position.
    adrift: HashSet<String>,
    /// Everything since the ledger was made, in or out of order.
    totals: Counts,
    work: u64,
    memory: usize,
    rejections_memory: usize,
}

impl Ledger {
    pub(crate) fn begin(&mut self, mut entry: Entry) {
        match &entry.mark {
            Some(Mark { partition, position: Some(_), .. }) => drop(self.adrift.remove(partition)),
            Some(mark) if entry.counts.read > 0 => drop(self.adrift.insert(mark.partition.clone())),
            _ => {}
        }
        entry.ends_at_cut = self.adrift.is_empty();
        self.totals += entry.counts;
        self.memory += entry.memory;
        self.entries.push_back(entry);
    }

    /// Settles the record with this sequence, which adds `counts`.
    pub(crate) fn finish(&mut self, sequence: u64, counts: Counts, rejection: Option<Rejection>) {
        let index = self.entries.partition_point(|entry| entry.end <= sequence);
        if let Some(entry) = self.entries.get_mut(index) {
            entry.remaining -= 1;
            entry.counts += counts;
            entry.rejections.extend(rejection);
            self.totals += counts;
        }
    }

    /// Lets the finished prefix leave, showing `announce` its rejections in input order.
    pub(crate) fn advance(&mut self, mut announce: impl FnMut(&Rejection)) {
        while let Some(mut entry) = self.entries.pop_front_if(|entry| entry.remaining == 0) {
            entry.rejections.sort_by_key(|rejection| rejection.location().line());
            entry.rejections.iter().for_each(&mut announce);
            self.leave(entry);
        }
    }

    fn leave(&mut self, entry: Entry) {
        self.start = entry.end;
        self.work += entry.work;
        // A rejection is a slice of its batch's buffer, and keeps all of it alive.
        if entry.rejections.is_empty() {
            self.memory -= entry.memory;
        } else {
            self.rejections_memory += entry.memory;
        }

        let stretch = &mut self.after_cut;
        stretch.batches += 1;
        stretch.counts += entry.counts;
        stretch.work += entry.work;
        if let Some(notify) = entry.on_delivered {
            stretch.notifications.push((notify, entry.rejections.clone()));
        }
        stretch.rejections.extend(entry.rejections);
        if let Some(Mark { partition, read, position: Some(position) }) = entry.mark {
            let Position { value, provisional } = position;
            let position = saved_position(&value);
            stretch.partitions.insert(partition, Partition { position, read, provisional });
        }
        if entry.ends_at_cut {
            self.up_to_cut.append(mem::take(&mut self.after_cut));
            self.cut_sequence = entry.end;
        }
    }

    pub(crate) fn take_settled(&mut self) -> Settled {
        Settled {
            cut: mem::take(&mut self.up_to_cut),
            sequence: self.cut_sequence,
            later_rejections: mem::take(&mut self.after_cut.rejections),
            memory: mem::take(&mut self.rejections_memory),
        }
    }

    /// Takes the rejections of batches that will never finish, when a run ends early.
    pub(crate) fn take_stranded_rejections(&mut self) -> Vec<Rejection> {
        self.entries.iter_mut().flat_map(|entry| mem::take(&mut entry.rejections)).collect()
    }

    pub(crate) fn free(&mut self, memory: usize) {
        self.memory -= memory;
    }

    /// The memory held by batches in the ledger, and by rejections not yet written.
    pub(crate) fn memory(&self) -> usize {
        self.memory
    }

    pub(crate) fn totals(&self) -> Counts {
        self.totals
    }

    pub(crate) fn work_done(&self) -> u64 {
        self.work
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The latest sequence in `range` at which an unfinished batch ends in a cut.
    pub(crate) fn last_cut_in(&self, range: RangeInclusive<u64>) -> Option<u64> {
        let reached = self.entries.iter().take_while(|entry| entry.end <= *range.end());
        let cuts = reached.filter(|entry| entry.ends_at_cut).map(|entry| entry.end);
        cuts.last().filter(|cut| range.contains(cut))
    }

    pub(crate) fn cut_sequence(&self) -> u64 {
        self.cut_sequence
    }

    pub(crate) fn has_new_cut(&self) -> bool {
        self.up_to_cut.batches > 0
    }

    pub(crate) fn has_notifications(&self) -> bool {
        !self.up_to_cut.notifications.is_empty()
    }

    pub(crate) fn has_rejections(&self) -> bool {
        self.rejections_memory > 0
    }

    /// The end of the oldest unfinished batch.
    pub(crate) fn oldest_end(&self) -> Option<u64> {
        self.entries.front().map(|entry| entry.end)
    }

    /// How many records had been read by the end of the last batch with a sequence below `sequence`.
    pub(crate) fn read_before(&self, sequence: u64) -> u64 {
        let mut start = self.start;
        let later =
            self.entries.iter().filter(|entry| mem::replace(&mut start, entry.end) >= sequence);
        self.totals.read - later.map(|entry| entry.counts.read).sum::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    const WRITTEN: Counts = Counts { written: 1, ..Counts::NONE };

    /// Batch `number` holds one record, whose sequence is `number`.
    fn begin(ledger: &mut Ledger, number: u64, partition: &str, positioned: bool) {
        let position = positioned.then(|| Position { value: number.into(), provisional: false });
        ledger.begin(Entry {
            end: number + 1,
            remaining: 1,
            counts: Counts { read: 1, ..Counts::NONE },
            memory: 10,
            mark: Some(Mark { partition: partition.into(), read: number, position }),
            ..Entry::default()
        });
    }

    fn finish(ledger: &mut Ledger, number: u64) -> Stretch {
        ledger.finish(number, WRITTEN, None);
        ledger.advance(|_| {});
        ledger.take_settled().cut
    }

    #[test]
    fn position_waits_for_the_earliest_unfinished_batch() {
        let mut ledger = Ledger::default();
        begin(&mut ledger, 0, "a", true);
        begin(&mut ledger, 1, "a", true);

        assert!(finish(&mut ledger, 1).partitions.is_empty());
        assert_eq!(ledger.memory(), 20, "work runs only so far past the oldest batch");
        assert_eq!(finish(&mut ledger, 0).partitions["a"].position.get(), "1");
        assert_eq!(ledger.memory(), 0);
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn what_is_saved_is_the_longest_finished_prefix_with_every_partition_at_a_position(
            (batches, order) in prop::collection::vec((0..3usize, prop::bool::weighted(0.7)), 1..30)
                .prop_flat_map(|batches| {
                    let order = Just((0..batches.len()).collect::<Vec<_>>()).prop_shuffle();
                    (Just(batches), order)
                }),
        ) {
            let names = ["a", "b", "c"];
            let mut ledger = Ledger::default();
            for (number, &(partition, positioned)) in batches.iter().enumerate() {
                begin(&mut ledger, number as u64, names[partition], positioned);
            }
            let last_in = |prefix: usize, partition| batches[..prefix].iter().rposition(|b| b.0 == partition);
            let mut finished = vec![false; batches.len()];
            let mut saved = Stretch::default();
            for number in order {
                finished[number] = true;
                saved.append(finish(&mut ledger, number as u64));

                let prefix = finished.iter().take_while(|&&done| done).count();
                let is_cut = |&end: &usize| (0..3).filter_map(|p| last_in(end, p)).all(|last| batches[last].1);
                let cut = (0..=prefix).rev().find(is_cut).unwrap();
                prop_assert_eq!((saved.counts.read, saved.counts.written), (cut as u64, cut as u64));
                for (partition, name) in names.iter().enumerate() {
                    let position = saved.partitions.get(*name).and_then(|saved| saved.position.get().parse().ok());
                    prop_assert_eq!(position, last_in(cut, partition).map(|last| last as u64));
                }
            }
        }
    }
}
