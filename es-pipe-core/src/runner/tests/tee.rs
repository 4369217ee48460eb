//! Two sinks keep the guarantees, whatever their orders and faults.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;

use super::adapters::{Answers, Numbers, Slow, Store, number};
use super::properties::{interrupted, paused};
use crate::{Error, ErrorKind, MemoryCheckpoint, MemorySink, Order, Outcome, Pipeline, Record};
use crate::{Result, Sink, SinkContext, SinkInfo, Tee, async_trait, lock, seeded};

const ORDERS: [Order; 4] =
    [Order::PerKey, Order::PerKeyDistinct, Order::OneKeyPerRequest, Order::Any];

/// Orders by a key of its own, needs its attachment, and saves before it writes.
#[derive(Default)]
struct Streams {
    context: SinkContext,
    written: MemorySink,
}

#[async_trait]
impl Sink for Streams {
    fn info(&self) -> SinkInfo {
        SinkInfo::new("streams").with_order(Order::OneKeyPerRequest).with_max_records(4)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.context = context.clone();
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        record.set_key(number(record) % 3);
        record.attach(number(record));
        None
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        self.context.save_state().await?;
        assert!(records.len() <= 4 && records.iter().all(|it| it.key() == records[0].key()));
        assert!(records.iter().all(|it| it.attachment() == Some(&number(it))));
        assert!(!records.iter().any(Record::has_derived_id));
        self.written.write(records).await
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn each_sink_keeps_its_own_order_under_faults(
        seed: u64, orders in (0..4usize, 0..4usize), ids in 1..20u64, batch_size in 1..30usize,
    ) {
        let orders = [ORDERS[orders.0], ORDERS[orders.1]];
        let stores = [Store::new(orders[0], 0.2, seed), Store::new(orders[1], 0.2, !seed)];
        let tee = Tee::new(stores[0].clone(), stores[1].clone());
        let pipeline = Pipeline::new(Numbers { ids, ..Numbers::up_to(100) }, tee);
        prop_assert_eq!(paused(pipeline.batch_size(batch_size).run()).unwrap().written(), 100);
        for (store, order) in stores.iter().zip(orders) {
            prop_assert_eq!(store.numbers().len() as u64, ids);
            prop_assert!(order == Order::Any || store.numbers() == Vec::from_iter(100 - ids..100));
            for request in &lock(&store.state).requests {
                let distinct = request.iter().map(Record::id).collect::<BTreeSet<_>>().len();
                prop_assert!(order != Order::PerKeyDistinct || distinct == request.len());
                prop_assert!(order != Order::OneKeyPerRequest || distinct == 1);
            }
        }
    }

    #[test]
    fn an_index_and_a_file_each_get_every_record_once_however_the_job_is_interrupted(
        seed: u64, endings in prop::collection::vec((0..2500u64, any::<bool>()), 0..6),
    ) {
        let index = Store::new(Order::PerKey, 0.2, seed);
        let file = MemorySink::new();
        let saves = MemoryCheckpoint::new();
        let job = || {
            let tee = Tee::new(index.clone(), Slow(file.clone()));
            Pipeline::new(Numbers::up_to(200), tee).batch_size(7).checkpoint(saves.clone())
        };
        let report = paused(interrupted(job, &endings));
        prop_assert_eq!(report.to_string(), "200 read, 200 written");
        prop_assert_eq!(index.numbers(), Vec::from_iter(0..200));
        prop_assert_eq!(Vec::from_iter(file.records().iter().map(number)), Vec::from_iter(0..200));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sink_keeps_its_keys_and_attachments_and_saves_unless_a_total_order_forbids_it() {
    let streams = Streams::default();
    let index = Store::new(Order::PerKey, 0.3, 1);
    let written = streams.written.clone();
    let job = |tee| Pipeline::new(Numbers::up_to(50), tee).checkpoint(MemoryCheckpoint::new());
    job(Tee::new(index.clone(), streams)).run().await.unwrap();
    let mut numbers: Vec<_> = written.records().iter().map(number).collect();
    assert_eq!((numbers.len(), index.numbers().len()), (50, 50));
    numbers.sort_by_key(|n| n % 3);
    assert!(numbers.is_sorted_by_key(|n| (n % 3, *n)));

    let refused = job(Tee::new(MemorySink::new(), Streams::default())).run().await.unwrap_err();
    assert_eq!((refused.kind(), refused.report().written()), (ErrorKind::Usage, 0));
}

#[tokio::test(start_paused = true)]
async fn a_record_is_written_only_when_both_sinks_have_it() {
    let picky = Answers(|records: &[Record]| match records.iter().any(|it| number(it) == 3) {
        true => Err(Error::new(ErrorKind::BadRecord, "three")),
        false => Ok(vec![Outcome::Stored; records.len()]),
    });
    let file = MemorySink::new();
    let error = Pipeline::new(Numbers::up_to(9), Tee::new(file.clone(), picky)).run().await;
    assert_eq!(error.unwrap_err().report().to_string(), "9 read, 8 written, 1 rejected");
    assert_eq!(file.records().len(), 9);

    let down = Answers(|_: &[Record]| Err(Error::new(ErrorKind::OutcomeUnknown, "no reply")));
    let file = MemorySink::new();
    let error = Pipeline::new(Numbers::up_to(9), Tee::new(file.clone(), down)).run().await;
    assert_eq!(error.unwrap_err().report().to_string(), "9 read, 0 written, 9 unfinished");
    assert_eq!(file.records().len(), 9, "the retries went to the other sink alone");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_write_is_not_repeated_to_a_sink_that_counts_its_length() {
    let tee = Tee::new(Slow(MemorySink::new()), Store::new(Order::Any, 0.0, 1));
    let pipeline = Pipeline::new(Numbers::up_to(5), tee).write_deadline(Duration::from_millis(50));
    assert_eq!(pipeline.run().await.unwrap_err().kind(), ErrorKind::Output);
}
