use proptest::prelude::*;

use super::*;
use crate::seeded;

const WRITTEN: Counts = Counts { written: 1, ..Counts::NONE };

/// Batch `number` holds one record, whose sequence is `number`.
fn begin(ledger: &mut Ledger, number: u64, partition: &str, positioned: bool) {
    let position = crate::checkpoint::state::saved_position(&number.into());
    let mark = match positioned {
        true => PartitionMark::At(
            partition.into(),
            Partition { position, read: number, provisional: false },
        ),
        false => PartitionMark::Unpositioned(partition.into()),
    };
    ledger.begin(OpenBatch {
        end: number + 1,
        remaining: 1,
        counts: Counts { read: 1, ..Counts::NONE },
        memory: 10,
        mark: Some(mark),
        ..OpenBatch::default()
    });
}

fn finish(ledger: &mut Ledger, number: u64) -> Finished {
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
    assert_eq!(finish(&mut ledger, 0).partitions["a"].as_ref().unwrap().position.get(), "1");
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
        let mut saved = Finished::default();
        for number in order {
            finished[number] = true;
            saved.append(finish(&mut ledger, number as u64));

            let prefix = finished.iter().take_while(|&&done| done).count();
            let is_cut = |&end: &usize| (0..3).filter_map(|p| last_in(end, p)).all(|last| batches[last].1);
            let cut = (0..=prefix).rev().find(is_cut).unwrap();
            prop_assert_eq!((saved.counts.read, saved.counts.written), (cut as u64, cut as u64));
            for (partition, name) in names.iter().enumerate() {
                let position = saved.partitions.get(*name).and_then(|saved| saved.as_ref()?.position.get().parse().ok());
                prop_assert_eq!(position, last_in(cut, partition).map(|last| last as u64));
            }
        }
    }
}
