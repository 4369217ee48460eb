//! The runner's cost for each record, between a source and a sink that do nothing.

use std::sync::Arc;

use criterion::{Criterion, Throughput};
use es_pipe_core::{
    Batch, MemoryCheckpoint, Order, Outcome, Pipeline, Record, Resend, Result, Sink, SinkInfo,
    Source, SourceInfo, async_trait,
};
use tokio::runtime::Runtime;

use crate::records;

/// Enough that starting and ending a run hardly count.
const RECORDS: usize = 200_000;
/// About what a file's source reads at once.
const BATCH: usize = 2000;

pub(crate) fn idle_adapters(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    let plain: Arc<[Record]> = records().into();
    let with_id = |(number, record): (usize, Record)| record.with_id(format!("log-{number}"));
    let with_ids: Arc<[Record]> = records().into_iter().enumerate().map(with_id).collect();
    let pipeline = |records: &Arc<[Record]>, order| {
        Pipeline::new(Repeat { records: Arc::clone(records), read: 0 }, Discard(order))
    };
    let cases: [(&str, &dyn Fn() -> Pipeline); 5] = [
        ("any order", &|| pipeline(&plain, Order::Any)),
        ("total order", &|| pipeline(&plain, Order::Total)),
        ("order by id", &|| pipeline(&with_ids, Order::PerKey)),
        ("a transform", &|| pipeline(&plain, Order::Any).map(Ok)),
        ("a checkpoint and derived ids", &|| {
            pipeline(&plain, Order::PerKey).checkpoint(MemoryCheckpoint::new())
        }),
    ];

    let mut group = criterion.benchmark_group("runner");
    group.throughput(Throughput::Elements(RECORDS as u64)).sample_size(20);
    for (name, pipeline) in cases {
        group.bench_function(name, |b| {
            b.iter(|| {
                let report = runtime.block_on(pipeline().run()).unwrap();
                assert_eq!(report.written(), RECORDS as u64);
            });
        });
    }
}

/// Yields the same records over and over.
struct Repeat {
    records: Arc<[Record]>,
    read: usize,
}

#[async_trait]
impl Source for Repeat {
    async fn read(&mut self) -> Result<Option<Batch>> {
        if self.read == RECORDS {
            return Ok(None);
        }
        let places = self.read..self.read + BATCH;
        self.read = places.end;
        let records = places.map(|place| self.records[place % self.records.len()].clone());
        Ok(Some(records.collect::<Batch>().at(self.read)))
    }

    fn info(&self) -> SourceInfo {
        SourceInfo::new("repeat").resumable(true)
    }
}

struct Discard(Order);

#[async_trait]
impl Sink for Discard {
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        Ok(vec![Outcome::Stored; records.len()])
    }

    fn info(&self) -> SinkInfo {
        SinkInfo::new("discard").with_order(self.0).with_resend(Resend::SafeWithId)
    }
}
