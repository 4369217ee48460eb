//! Transforms that await, and transforms on all cores.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use tokio::time::sleep;

use super::adapters::{Numbers, number};
use crate::{Error, ErrorKind, JobStatus, MemoryCheckpoint, MemorySink, Pipeline, Record, Result};
use crate::{StreamSource, Transform};

fn numbers(sink: &MemorySink) -> Vec<u64> {
    sink.records().iter().map(number).collect()
}

#[tokio::test(start_paused = true)]
async fn awaiting_calls_overlap_up_to_their_bound_across_batches_and_keep_the_order() {
    let trickle = futures::stream::iter(0..200).then(async |n| {
        sleep(Duration::from_millis(1)).await;
        json!({ "n": n })
    });
    let busy = Arc::new([AtomicU64::new(0), AtomicU64::new(0)]);
    let sink = MemorySink::new();
    let seen = Arc::clone(&busy);
    let mut next = 0;
    let lookup = move |record: Record| {
        let busy = Arc::clone(&busy);
        async move {
            busy[1].fetch_max(busy[0].fetch_add(1, SeqCst) + 1, SeqCst);
            sleep(Duration::from_millis(50 + number(&record) * 7919 % 100)).await;
            busy[0].fetch_sub(1, SeqCst);
            Ok(record)
        }
    };
    let pipeline = Pipeline::new(StreamSource::new(trickle), sink.clone())
        .filter(|record| number(record) < 150)
        .map_async(8, lookup)
        .filter(move |record| {
            next += 1;
            number(record) + 1 == next
        });
    assert_eq!(pipeline.run().await.unwrap().filtered(), 50);
    assert_eq!((numbers(&sink), seen[1].load(SeqCst)), ((0..150).collect(), 8));
}

#[tokio::test(start_paused = true)]
async fn an_awaiting_transforms_outage_is_retried_and_never_a_rejection() {
    let sink = MemorySink::new();
    let saves = MemoryCheckpoint::new();
    let rejects = MemorySink::new();
    let job = |failures: u64| {
        let failures = Arc::new(AtomicU64::new(failures));
        let lookup = move |record: Record| {
            let result = match number(&record) {
                3 => Err(Error::other("three")),
                45 if failures.fetch_sub(1, SeqCst) > 0 => {
                    Err(Error::new(ErrorKind::Throttled, "busy"))
                }
                _ => Ok(record),
            };
            std::future::ready(result)
        };
        let pipeline = Pipeline::new(Numbers::up_to(100), sink.clone()).memory(4000);
        pipeline.map_async(4, lookup).rejects(rejects.clone()).checkpoint(saves.clone())
    };
    assert_eq!(job(u64::MAX).run().await.unwrap_err().kind(), ErrorKind::RetriesSpent);
    assert_eq!(JobStatus::all(&saves).await.unwrap()[0].counts().read(), 40);
    let error = job(2).run().await.unwrap_err();
    assert_eq!(error.report().to_string(), "100 read, 99 written, 1 rejected");
    assert_eq!(numbers(&sink), (0..100).filter(|&n| n != 3).collect::<Vec<_>>());
    assert!(rejects.lines()[0].ends_with(r#""reason":"three","document":{"n":3}}"#));
}

/// Fails on the second copy of every tenth record.
#[derive(Clone)]
struct Forking;

impl Transform for Forking {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        if record.id().is_some() && number(&record).is_multiple_of(10) {
            return Err(Error::other("tenth"));
        }
        out.push(record);
        Ok(())
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }
}

#[tokio::test]
async fn forked_transforms_keep_the_order_and_a_failure_rejects_all_that_its_record_made() {
    let thrice = |record: Record, out: &mut Vec<Record>| {
        out.extend([record.clone(), record.clone().with_id("second"), record]);
        Ok(())
    };
    let source = Numbers::up_to(1001);
    let sink = MemorySink::new();
    let pipeline = Pipeline::new(source, sink.clone()).transform(thrice).transform(Forking);
    let error = pipeline.filter(|record| !number(record).is_multiple_of(10)).run().await;
    assert_eq!(error.unwrap_err().report().to_string(), "1001 read, 2700 written, 101 rejected");
    let expected = (0..1001).filter(|n| n % 10 != 0).flat_map(|n| [n; 3]);
    assert_eq!(numbers(&sink), expected.collect::<Vec<_>>());
}
