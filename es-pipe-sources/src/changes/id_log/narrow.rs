//! Finds where documents have left a shard, by counting ranges of sequence numbers. No I/O.
//!
//! A new write always takes a higher one, so the count of a range can only fall. Where it has not,
//! nothing in the range was updated or deleted.

use std::ops::Range;

/// The most ranges in one search. Older servers allow 10,000 buckets.
const RANGES_AT_ONCE: usize = 8000;

/// Some sequence numbers, and how many documents had one of them when last seen.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::changes) struct RangeCount {
    pub(in crate::changes) seq_nos: Range<u64>,
    pub(in crate::changes) documents: u64,
}

/// A range holds more documents than it did, so what was known of the shard is wrong.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::changes) struct UnknownDocuments;

/// A search for the ranges that have lost a document. It counts many neighbouring ranges together,
/// as one run, and splits only the runs whose count has fallen.
pub(in crate::changes) struct Narrowing<'a> {
    known: &'a [RangeCount],
    branches: usize,
    /// Runs of `known` that are yet to be counted, in ascending order.
    uncounted: Vec<Range<usize>>,
    shrunk: Vec<usize>,
}

impl<'a> Narrowing<'a> {
    /// Starts by counting `runs`, and splits each that has shrunk into so many `branches`.
    pub(in crate::changes) fn new(
        known: &'a [RangeCount],
        runs: Vec<Range<usize>>,
        branches: usize,
    ) -> Self {
        Self { known, branches, uncounted: runs, shrunk: Vec::new() }
    }

    /// The ranges to count next. There are none at the end.
    pub(in crate::changes) fn next_ranges(&self) -> Vec<Range<u64>> {
        let seq_nos = |run: &Range<usize>| {
            self.known[run.start].seq_nos.start..self.known[run.end - 1].seq_nos.end
        };
        self.uncounted.iter().take(RANGES_AT_ONCE).map(seq_nos).collect()
    }

    pub(in crate::changes) fn take_counts(
        &mut self,
        counts: &[u64],
    ) -> Result<(), UnknownDocuments> {
        let later = self.uncounted.split_off(counts.len());
        for (run, &count) in std::mem::take(&mut self.uncounted).into_iter().zip(counts) {
            let before: u64 = self.known[run.clone()].iter().map(|each| each.documents).sum();
            match count {
                _ if count > before => return Err(UnknownDocuments),
                _ if count == before => {}
                0 => self.shrunk.extend(run.filter(|&nth| self.known[nth].documents > 0)),
                _ if run.len() == 1 => self.shrunk.push(run.start),
                _ => self.uncounted.extend(split(run, self.branches)),
            }
        }
        self.uncounted.extend(later);
        Ok(())
    }

    /// The places in `known` of the ranges that have shrunk, in ascending order.
    pub(in crate::changes) fn finish(mut self) -> Vec<usize> {
        self.shrunk.sort_unstable();
        self.shrunk
    }
}

/// `run` in at most so many `parts`, none of them empty.
pub(in crate::changes) fn split(
    run: Range<usize>,
    parts: usize,
) -> impl Iterator<Item = Range<usize>> {
    let length = run.len().div_ceil(parts).max(1);
    let end = run.end;
    run.step_by(length).map(move |start| start..end.min(start + length))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn singles(seq_nos: impl IntoIterator<Item = u64>) -> Vec<RangeCount> {
        seq_nos.into_iter().map(|n| RangeCount { seq_nos: n..n + 1, documents: 1 }).collect()
    }

    /// What has shrunk, and how many ranges were counted to find it.
    fn narrow(
        known: &[RangeCount],
        live: &BTreeSet<u64>,
    ) -> Result<(Vec<usize>, usize), UnknownDocuments> {
        let mut narrowing = Narrowing::new(known, split(0..known.len(), 1).collect(), 8);
        let mut counted = 0;
        while let ranges @ [_, ..] = &narrowing.next_ranges()[..] {
            assert!(ranges.len() <= RANGES_AT_ONCE && ranges.is_sorted_by(|a, b| a.end <= b.start));
            counted += ranges.len();
            let counts = ranges.iter().map(|range| live.range(range.clone()).count() as u64);
            narrowing.take_counts(&counts.collect::<Vec<_>>())?;
        }
        Ok((narrowing.finish(), counted))
    }

    #[test]
    fn one_lost_document_takes_a_few_counts_and_many_take_several_searches() {
        let known = singles(0..32_768);
        let all_but_one = (0..32_768).filter(|&n| n != 777).collect();
        assert_eq!(narrow(&known, &all_but_one), Ok((vec![777], 41)));
        let (shrunk, _) = narrow(&known, &(0..32_768).step_by(2).collect()).unwrap();
        assert!(shrunk.into_iter().eq((1..32_768).step_by(2)));
    }

    #[test]
    fn a_document_that_was_not_known_is_an_error() {
        assert_eq!(narrow(&singles([1, 5]), &[1, 3, 5].into()), Err(UnknownDocuments));
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(200))]

        #[test]
        fn exactly_the_lost_are_found(
            is_live in prop::collection::btree_map(0..5000u64, prop::bool::weighted(0.8), 0..300),
        ) {
            let live = is_live.iter().filter(|(_, live)| **live).map(|(n, _)| *n).collect();
            let lost = is_live.values().enumerate().filter(|(_, live)| !**live).map(|(nth, _)| nth);
            let (shrunk, _) = narrow(&singles(is_live.keys().copied()), &live).unwrap();
            prop_assert_eq!(shrunk, lost.collect::<Vec<_>>());
        }
    }
}
