//! What a long-lived pipeline needs.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::adapters::{Answers, Numbers, Slow};
use crate::{Checkpoint, Error, ErrorKind, JobKey, MemoryCheckpoint, MemorySink, Outcome};
use crate::{Pipeline, Record, RetryPolicy, channel};

const DAY: Duration = Duration::from_secs(24 * 3600);

#[tokio::test(start_paused = true)]
async fn an_outage_can_be_waited_out() {
    let back_at = Instant::now() + Duration::from_secs(900);
    let sink = Answers(move |records: &[Record]| match Instant::now() < back_at {
        true => Err(Error::new(ErrorKind::Unavailable, "down")),
        false => Ok(vec![Outcome::Stored; records.len()]),
    });
    let pipeline = Pipeline::new(Numbers::up_to(5), sink).retry(RetryPolicy::forever());
    assert_eq!(pipeline.run().await.unwrap().written(), 5);
}

#[tokio::test(start_paused = true)]
async fn an_awaited_value_leaves_at_once_even_after_a_year_unless_it_is_told_to_linger() {
    for (linger, expected) in [(None, 0..10), (Some(Duration::from_secs(5)), 1000..1010)] {
        let (sender, source) = channel(8);
        let mut pipeline = Pipeline::new(source, MemorySink::new());
        if let Some(linger) = linger {
            pipeline = pipeline.linger(linger);
        }
        tokio::spawn(pipeline.run());
        for _ in 0..2 {
            let start = Instant::now();
            sender.send(&json!({})).await.unwrap().await.unwrap();
            assert!(expected.contains(&start.elapsed().as_millis()), "{:?}", start.elapsed());
            tokio::time::advance(400 * DAY).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn saves_keep_to_their_interval() {
    let saves = MemoryCheckpoint::new();
    let pipeline = Pipeline::new(Numbers::up_to(5000), Slow(MemorySink::new())).batch_size(10);
    tokio::spawn(pipeline.checkpoint(saves.clone()).save_interval(Duration::from_secs(4)).run());
    sleep(Duration::from_secs(10)).await;
    assert_eq!(saves.load(&JobKey::new("default", 0)).await.unwrap().unwrap().generation(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_unconfirmed_record_goes_again_and_counts_as_a_possible_duplicate() {
    let answer = |record: &Record| match (record.sequence(), record.is_replayed()) {
        (1, false) => Outcome::Unconfirmed("a node left".into()),
        _ => Outcome::Stored,
    };
    let sink = Answers(move |records: &[Record]| Ok(records.iter().map(answer).collect()));
    let report = Pipeline::new(Numbers::up_to(3), sink).run().await.unwrap();
    assert_eq!(report.to_string(), "3 read, 3 written, 1 maybe stored twice");
}
