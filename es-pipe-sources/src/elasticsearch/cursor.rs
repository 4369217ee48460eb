//! Which of a part's hits to yield now, and the position after them. No I/O.

use std::mem;
use std::sync::Arc;

use es_pipe_core::Result;

use super::bookmark::{Bookmark, PitBookmark};
use super::hit::Hit;
use super::order::{Order, SortValues};
use super::sort::SortValue;

/// What a part's positions go by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PartKind {
    /// The first sort value.
    ByValue,
    /// The snapshot, for the documents that lack the first sort field.
    WithoutValue,
    /// The snapshot.
    Whole,
}

#[derive(Debug)]
pub(super) struct Cursor {
    kind: PartKind,
    order: Arc<Order>,
    /// The user's `search_after`.
    start: SortValues,
    /// Every hit up to this first value is yielded.
    after: Option<SortValue>,
    position: Bookmark,
    /// Hits with the latest value, kept back while more with it may follow. A new snapshot can
    /// then take over without undoing anything.
    ties: Vec<Hit>,
    tie_bytes: usize,
    /// The value of ties that were too many to keep back, while more with it may follow.
    open_value: Option<SortValue>,
    /// Hits were yielded that only this snapshot can tell from the rest.
    needs_this_snapshot: bool,
}

/// Hits to yield, and the position after them if there is one.
#[derive(Debug)]
pub(super) struct Step {
    pub(super) hits: Vec<Hit>,
    pub(super) position: Option<Bookmark>,
}

impl Cursor {
    pub(super) fn new(
        kind: PartKind,
        order: Arc<Order>,
        start: SortValues,
        position: Bookmark,
        tie_bytes: usize,
    ) -> Result<Self> {
        let mark = position.after.as_ref().filter(|_| kind == PartKind::ByValue);
        let after = mark.map(|mark| order.value_of(mark)).transpose()?;
        // Documents without the field come after any starting place.
        let start = if kind == PartKind::WithoutValue { Vec::new() } else { start };
        let needs_this_snapshot = position.within.is_some();
        Ok(Self {
            kind,
            order,
            start,
            after,
            position,
            ties: Vec::new(),
            tie_bytes,
            open_value: None,
            needs_this_snapshot,
        })
    }

    pub(super) fn position(&self) -> &Bookmark {
        &self.position
    }

    /// The first sort value that a new snapshot needs to give.
    pub(super) fn first_value(&self) -> Option<&SortValue> {
        self.after.as_ref().or(self.start.first()).filter(|_| self.kind == PartKind::ByValue)
    }

    /// Gets ready for a new snapshot. False if that would yield some hits a second time.
    pub(super) fn rewind(&mut self) -> bool {
        self.ties.clear();
        !self.needs_this_snapshot
    }

    /// Takes the next hits of the snapshot. `place` is where that has come to, if it can say, and
    /// at most `room` hits may ever be yielded from here on.
    pub(super) fn take(&mut self, mut hits: Vec<Hit>, place: SnapshotProgress, room: u64) -> Step {
        hits.retain(|hit| self.is_new(hit));
        if !self.ties.is_empty() {
            self.ties.append(&mut hits);
            hits = mem::take(&mut self.ties);
        }
        let is_full = hits.len() as u64 >= room;
        hits.truncate(usize::try_from(room).unwrap_or(usize::MAX));
        let is_last = is_full || matches!(place, SnapshotProgress::End);

        let has_position = match self.kind {
            PartKind::ByValue => self.cut_at_a_change_of_value(&mut hits, is_last),
            PartKind::WithoutValue | PartKind::Whole => {
                self.position.done = is_last;
                self.position.within = match place {
                    SnapshotProgress::InPit(within) if !is_last => Some(within),
                    _ => None,
                };
                self.needs_this_snapshot |= !hits.is_empty() || self.position.within.is_some();
                is_last || self.position.within.is_some()
            }
        };
        self.position.taken += hits.len() as u64;
        if self.position.round > 0 {
            for run in hits.chunk_by(|a, b| a.index == b.index) {
                *self.position.by_index.entry(run[0].index.clone()).or_default() +=
                    run.len() as u64;
            }
        }
        Step { hits, position: has_position.then(|| self.position.clone()) }
    }

    fn is_new(&self, hit: &Hit) -> bool {
        let is_past = |values: &[SortValue]| {
            values.is_empty() || self.order.compare(&hit.sort, values).is_gt()
        };
        is_past(self.after.as_slice()) && is_past(&self.start)
    }

    /// Moves the last ties out of `hits`, and gives whether the rest end where the value changes.
    fn cut_at_a_change_of_value(&mut self, hits: &mut Vec<Hit>, is_last: bool) -> bool {
        let latest = hits.last().map(|hit| hit.sort[0].clone());
        if !is_last {
            let Some(latest) = latest else { return false };
            let first_tie = hits.iter().rposition(|hit| hit.sort[0] != latest).map_or(0, |n| n + 1);
            let too_many = || hits.iter().map(Hit::bytes).sum::<usize>() > self.tie_bytes;
            let is_open = self.open_value.as_ref() == Some(&latest);
            if first_tie == 0 && (is_open || (self.open_value.is_none() && too_many())) {
                self.open_value = Some(latest);
                self.needs_this_snapshot = true;
                return false;
            }
            self.ties = hits.split_off(first_tie);
        }
        let open_value = self.open_value.take();
        let Some(finished) = hits.last().map(|hit| hit.sort[0].clone()).or(open_value) else {
            return false;
        };
        self.position.after = self.order.saved(&finished);
        self.after = Some(finished);
        self.needs_this_snapshot = false;
        true
    }
}

/// How far a snapshot has been read.
#[derive(Debug)]
pub(super) enum SnapshotProgress {
    InPit(PitBookmark),
    /// Somewhere that cannot be found again, as in a scroll.
    Unknown,
    End,
}

#[cfg(test)]
mod tests {
    use es_pipe_client::cluster::search::Key;
    use proptest::prelude::*;

    use super::*;
    use crate::SortKey;

    fn cursor(position: Bookmark, ties: usize) -> Cursor {
        let order = Order::new(&[SortKey::ascending("n")], |_| ["long".to_owned()].into());
        let tie_bytes = ties * hit(0, 0).bytes();
        Cursor::new(PartKind::ByValue, Arc::new(order), Vec::new(), position, tie_bytes).unwrap()
    }

    fn hit(id: usize, value: i128) -> Hit {
        let key = Key { id: format!("{id:03}"), routing: None };
        Hit { key, sort: vec![SortValue::Integer(value)], ..Hit::default() }
    }

    #[test]
    fn a_limit_ends_the_part_even_among_ties() {
        let step = cursor(Bookmark::default(), 9).take(
            vec![hit(0, 1), hit(1, 1)],
            SnapshotProgress::Unknown,
            1,
        );
        assert_eq!((step.hits.len(), step.position.unwrap().taken), (1, 1));
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(500))]

        /// Each snapshot gives ties in another order, and is lost after some pages.
        #[test]
        fn each_hit_is_kept_once_however_often_the_snapshot_is_lost(
            values in prop::collection::vec(0..8i128, 0..40),
            page in 1..7usize,
            ties in 0..6usize,
            losses in prop::collection::vec(0..8usize, 0..5),
        ) {
            let mut kept = Vec::new();
            let mut saved = Bookmark::default();
            let mut cursor = cursor(saved.clone(), ties);
            for (round, pages) in losses.into_iter().chain([usize::MAX]).enumerate() {
                let mut snapshot: Vec<_> = values.iter().copied().enumerate().collect();
                snapshot.sort_by_key(|&(id, value)| (value, (id * 7 + round * 3) % 5));
                let count = snapshot.len().div_ceil(page);
                for (number, hits) in snapshot.chunks(page).enumerate().take(pages) {
                    let hits = hits.iter().map(|&(id, value)| hit(id, value)).collect();
                    let place = if number + 1 == count { SnapshotProgress::End } else { SnapshotProgress::Unknown };
                    let step = cursor.take(hits, place, u64::MAX);
                    kept.extend(step.hits.into_iter().map(|hit| hit.key.id));
                    saved = step.position.unwrap_or(saved);
                }
                if pages != usize::MAX && !cursor.rewind() {
                    kept.truncate(saved.taken as usize);
                    cursor = self::cursor(saved.clone(), ties);
                }
            }
            prop_assert_eq!(saved.taken as usize, values.len());
            kept.sort();
            prop_assert_eq!(kept, (0..values.len()).map(|id| hit(id, 0).key.id).collect::<Vec<_>>());
        }
    }
}
