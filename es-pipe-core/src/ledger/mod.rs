//! Which batches are finished, and how far the checkpoint may move. No I/O.
//!
//! Batches enter in input order and finish in any order. Only the finished prefix leaves. A *cut*
//! is a point in that prefix at which every partition is at a position; only cuts are saved, so a
//! save's positions, counts and rejects always describe the same records.

use std::collections::{HashSet, VecDeque};
use std::mem;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::batch::OnDelivered;
use crate::checkpoint::state::{Partition, PartitionMoves};
use crate::{Counts, Rejection};

/// A batch that has been read and prepared.
#[derive(Default)]
pub(crate) struct OpenBatch {
    /// One more than the sequence of its last record.
    pub(crate) end: u64,
    /// Its records that the sink has yet to settle.
    pub(crate) remaining: usize,
    pub(crate) counts: Counts,
    pub(crate) memory: usize,
    pub(crate) work: u64,
    /// `None` when positions are not saved, or the batch leaves its partition as it was.
    pub(crate) mark: Option<PartitionMark>,
    pub(crate) rejections: Vec<Rejection>,
    pub(crate) on_delivered: Option<OnDelivered>,
    /// Set by the ledger.
    pub(crate) ends_at_cut: bool,
}

/// Where a batch leaves its partition.
pub(crate) enum PartitionMark {
    At(Arc<str>, Partition),
    /// Past its last position, so nothing can be saved until it has another.
    Unpositioned(Arc<str>),
    Retired(Arc<str>),
}

/// What a run of finished batches adds to the job.
#[derive(Default)]
pub(crate) struct Finished {
    pub(crate) batches: usize,
    pub(crate) counts: Counts,
    pub(crate) work: u64,
    pub(crate) partitions: PartitionMoves,
    pub(crate) rejections: Vec<Rejection>,
    pub(crate) notifications: Vec<(OnDelivered, Vec<Rejection>)>,
}

impl Finished {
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
    pub(crate) cut: Finished,
    /// The first sequence after that cut.
    pub(crate) sequence: u64,
    /// Rejections after the cut, which must not wait for the next one in memory.
    pub(crate) later_rejections: Vec<Rejection>,
    /// Memory that is free once the rejections are written.
    pub(crate) memory: usize,
}

#[derive(Default)]
pub(crate) struct Ledger {
    batches: VecDeque<OpenBatch>,
    /// The first sequence of the oldest batch.
    start: u64,
    cut_sequence: u64,
    up_to_cut: Finished,
    after_cut: Finished,
    /// Partitions whose latest batch has no position.
    unpositioned: HashSet<Arc<str>>,
    /// Everything since the ledger was made, in or out of order.
    totals: Counts,
    work: u64,
    memory: usize,
    rejections_memory: usize,
}

impl Ledger {
    pub(crate) fn begin(&mut self, mut batch: OpenBatch) {
        match &batch.mark {
            Some(PartitionMark::At(name, _) | PartitionMark::Retired(name)) => {
                self.unpositioned.remove(name);
            }
            Some(PartitionMark::Unpositioned(name)) => {
                self.unpositioned.insert(Arc::clone(name));
            }
            None => {}
        }
        batch.ends_at_cut = self.unpositioned.is_empty();
        self.totals += batch.counts;
        self.memory += batch.memory;
        self.batches.push_back(batch);
    }

    /// Settles the record with this sequence, which adds `counts`.
    pub(crate) fn finish(&mut self, sequence: u64, counts: Counts, rejection: Option<Rejection>) {
        let index = self.batches.partition_point(|batch| batch.end <= sequence);
        if let Some(batch) = self.batches.get_mut(index) {
            batch.remaining -= 1;
            batch.counts += counts;
            batch.rejections.extend(rejection);
            self.totals += counts;
        }
    }

    /// Lets the finished prefix leave, showing `announce` its rejections in input order.
    pub(crate) fn advance(&mut self, mut announce: impl FnMut(&Rejection)) {
        while let Some(mut batch) = self.batches.pop_front_if(|batch| batch.remaining == 0) {
            batch.rejections.sort_by_key(|rejection| rejection.location().line());
            batch.rejections.iter().for_each(&mut announce);
            self.leave(batch);
        }
    }

    fn leave(&mut self, batch: OpenBatch) {
        self.start = batch.end;
        self.work += batch.work;
        // A rejection is a slice of its batch's buffer, and keeps all of it alive.
        if batch.rejections.is_empty() {
            self.memory -= batch.memory;
        } else {
            self.rejections_memory += batch.memory;
        }

        if batch.ends_at_cut {
            self.up_to_cut.append(mem::take(&mut self.after_cut));
            self.cut_sequence = batch.end;
        }
        let finished = if batch.ends_at_cut { &mut self.up_to_cut } else { &mut self.after_cut };
        finished.batches += 1;
        finished.counts += batch.counts;
        finished.work += batch.work;
        if let Some(notify) = batch.on_delivered {
            finished.notifications.push((notify, batch.rejections.clone()));
        }
        finished.rejections.extend(batch.rejections);
        match batch.mark {
            Some(PartitionMark::At(name, at)) => drop(finished.partitions.insert(name, Some(at))),
            Some(PartitionMark::Retired(name)) => drop(finished.partitions.insert(name, None)),
            Some(PartitionMark::Unpositioned(_)) | None => {}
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
        self.batches.iter_mut().flat_map(|batch| mem::take(&mut batch.rejections)).collect()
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
        self.batches.is_empty()
    }

    /// The latest sequence in `range` at which an unfinished batch ends in a cut.
    pub(crate) fn last_cut_in(&self, range: RangeInclusive<u64>) -> Option<u64> {
        let reached = self.batches.iter().take_while(|batch| batch.end <= *range.end());
        let cuts = reached.filter(|batch| batch.ends_at_cut).map(|batch| batch.end);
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
        self.batches.front().map(|batch| batch.end)
    }

    /// How many records had been read by the end of the last batch with a sequence below `sequence`.
    pub(crate) fn read_before(&self, sequence: u64) -> u64 {
        let mut start = self.start;
        let later =
            self.batches.iter().filter(|batch| mem::replace(&mut start, batch.end) >= sequence);
        self.totals.read - later.map(|batch| batch.counts.read).sum::<u64>()
    }
}

#[cfg(test)]
mod tests;
