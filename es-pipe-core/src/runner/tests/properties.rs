//! Any order of completions, faults, stops and kills keeps the guarantees.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;
use tokio::time::{sleep, timeout};

use super::adapters::{Numbers, Slow, Store, number};
use crate::{ErrorKind, Event, MemoryCheckpoint, MemorySink, Order, Pipeline, Report, RunError};
use crate::{Record, lock, seeded};

const ORDERS: [Order; 3] = [Order::PerKey, Order::PerKeyDistinct, Order::OneKeyPerRequest];

pub(super) fn paused<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(test)
}

fn report(result: Result<Report, RunError>) -> Report {
    result.unwrap_or_else(|error| error.into_parts().1)
}

/// Runs a job to its end. Each earlier run is stopped, or else killed, after so many milliseconds.
pub(super) async fn interrupted(
    pipeline: impl Fn() -> Pipeline,
    endings: &[(u64, bool)],
) -> Report {
    for &(after, is_kill) in endings {
        let after = Duration::from_millis(after);
        let result = match is_kill {
            true => timeout(after, pipeline().run()).await.ok(),
            false => Some(pipeline().stop_when(sleep(after)).run().await),
        };
        match result {
            Some(Err(error)) if error.kind() == ErrorKind::Stopped => {}
            Some(finished) => return report(finished),
            None => tokio::task::yield_now().await,
        }
    }
    report(pipeline().run().await)
}

fn rejected_lines(rejects: &MemorySink) -> Vec<u64> {
    let line = |entry: &Record| entry.location().line().unwrap() - 1;
    rejects.records().iter().map(line).collect()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_last_record_of_each_id_wins(
        seed: u64, order in 0..3usize, ids in 1..40u64, batch_size in 1..30usize,
    ) {
        let store = Store::new(ORDERS[order], 0.3, seed);
        let pipeline = Pipeline::new(Numbers { ids, ..Numbers::up_to(200) }, store.clone());
        let report = paused(pipeline.batch_size(batch_size).run()).unwrap();
        prop_assert_eq!(report.written(), 200);
        prop_assert_eq!(store.numbers(), (200 - ids..200).collect::<Vec<_>>());
        for request in &lock(&store.state).requests {
            let distinct = request.iter().map(Record::id).collect::<BTreeSet<_>>().len();
            prop_assert!(request.len() <= batch_size);
            prop_assert!(order != 1 || distinct == request.len());
            prop_assert!(order != 2 || distinct == 1);
        }
    }

    #[test]
    fn a_stopped_run_accounts_for_every_record(seed: u64, stop_after in 0..9000u64) {
        let store = Store::new(Order::PerKey, 0.3, seed);
        let rejects = MemorySink::new();
        let source = Numbers { has_bad_lines: true, ..Numbers::up_to(400) };
        let pipeline = Pipeline::new(source, store.clone())
            .filter(|record| !number(record).is_multiple_of(5))
            .rejects(rejects.clone())
            .batch_size(7)
            .stop_when(async move { sleep(Duration::from_millis(stop_after)).await });
        let error = paused(pipeline.run()).unwrap_err();
        let report = error.report();
        let stored = store.numbers();
        let distinct = stored.iter().collect::<BTreeSet<_>>().len() as u64;

        prop_assert!(report.written() + report.filtered() + report.rejected() <= report.read());
        prop_assert!((report.written()..=report.written() + report.unfinished()).contains(&distinct));
        prop_assert_eq!(rejects.records().len() as u64, report.rejected());
        let is_complete = report.read() == 400 && report.unfinished() == 0;
        prop_assert!(is_complete || error.kind() == ErrorKind::Stopped);
        let repeated = stored.chunk_by(|a, b| a == b).filter(|run| run.len() > 1).count();
        prop_assert!(!is_complete || repeated as u64 <= report.counts().maybe_duplicated());
    }

    #[test]
    fn what_is_read_and_not_settled_stays_within_the_budget(
        seed: u64, order in 0..3usize, memory in 1..40_000usize,
    ) {
        let source = Numbers { ids: 50, ..Numbers::up_to(600) };
        let read = source.next.clone();
        let store = Store::new(ORDERS[order], 0.2, seed);
        // Each record holds at least two copies of its struct, and one batch may pass alone.
        let most = (memory / (2 * size_of::<Record>()) + 10) as u64;
        let pipeline = Pipeline::new(source, store).memory(memory).observe(move |event| {
            if let Event::Progress(report) = event {
                assert!(*lock(&read) - report.written() <= most + 10, "{report}");
            }
        });
        prop_assert_eq!(paused(pipeline.run()).unwrap().written(), 600);
    }

    #[test]
    fn a_job_stores_each_record_once_however_it_is_interrupted(
        seed: u64, endings in prop::collection::vec((0..2500u64, any::<bool>()), 0..8),
    ) {
        let source = Numbers { has_bad_lines: true, ..Numbers::up_to(300) };
        let (bad, good): (Vec<_>, Vec<_>) = (0..300).partition(|&n| source.is_bad(n));
        let job = |sink: Box<dyn crate::Sink>, rejects: &MemorySink, saves: &MemoryCheckpoint| {
            let pipeline = Pipeline::new(source.clone(), sink).batch_size(7);
            pipeline.rejects(Slow(rejects.clone())).checkpoint(saves.clone())
        };

        let index = Store::new(Order::PerKey, 0.2, seed);
        let rejects = MemorySink::new();
        let saves = MemoryCheckpoint::new();
        let report = paused(interrupted(|| job(Box::new(index.clone()), &rejects, &saves), &endings));
        prop_assert_eq!((&index.numbers(), &rejected_lines(&rejects)), (&good, &bad));
        prop_assert_eq!((report.read(), report.written()), (300, good.len() as u64));

        let file = MemorySink::new();
        let rejects = MemorySink::new();
        let saves = MemoryCheckpoint::new();
        let report = paused(interrupted(|| job(Box::new(Slow(file.clone())), &rejects, &saves), &endings));
        let written: Vec<_> = file.records().iter().map(number).collect();
        prop_assert_eq!((&written, &rejected_lines(&rejects)), (&good, &bad));
        prop_assert_eq!((report.read(), report.rejected()), (300, bad.len() as u64));
    }
}
