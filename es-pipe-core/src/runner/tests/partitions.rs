//! Partitions that come and go, and batches that a wrapping source changes.

use std::sync::{Arc, Mutex};

use super::adapters::{Store, batch_of, number, scripted};
use crate::{Checkpoint, Error, ErrorKind, JobKey, MemoryCheckpoint, MemorySink, Order, Pipeline};
use crate::{Record, lock};

#[tokio::test(start_paused = true)]
async fn retired_partitions_leave_the_state_and_the_others_stay() {
    let store = Store::new(Order::Any, 0.0, 1);
    let saves = MemoryCheckpoint::new();
    let first = scripted(|_| {
        let short_lived = (0..500).flat_map(|n| {
            let name = format!("gone-{n}");
            [batch_of(2 * n).in_partition(&name), batch_of(2 * n + 1).in_partition(name).retiring()]
        });
        short_lived.chain([batch_of(1000).in_partition("kept").at(1)]).collect()
    });
    Pipeline::new(first, store.clone()).checkpoint(saves.clone()).run().await.unwrap();
    assert_eq!(store.numbers(), (0..=1000).collect::<Vec<_>>());
    assert!(saves.load(&JobKey::new("default", 0)).await.unwrap().unwrap().state().len() < 2000);

    let second = scripted(|context| {
        assert_eq!(context.partitions().collect::<Vec<_>>(), ["kept"]);
        vec![batch_of(2000).in_partition("gone-499").at(1)]
    });
    let error = Pipeline::new(second, store.clone()).checkpoint(saves).run().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input, "a reused name would overwrite a record");
    assert_eq!(store.numbers(), (0..=1000).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_mapped_batch_keeps_its_position_and_everyone_who_asked_is_told() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let saves = MemoryCheckpoint::new();
    let rejects = MemorySink::new();
    for saved in [None, Some(7)] {
        let told = Arc::clone(&told);
        let source = scripted(move |context| {
            assert_eq!(context.position::<u64>("a").unwrap(), saved);
            let tell = |who| {
                let told = Arc::clone(&told);
                move |rejections: &[_]| lock(&told).push((who, rejections.len()))
            };
            let refuse = |record: Record| Err(Error::other(number(&record).to_string()));
            let inner = batch_of(1).in_partition("a").at(7).on_delivered(tell("inner"));
            vec![inner.map(refuse).on_delivered(tell("outer"))]
        });
        let pipeline = Pipeline::new(source, MemorySink::new()).rejects(rejects.clone());
        let run = pipeline.checkpoint(saves.clone()).run();
        assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Rejected);
    }
    assert_eq!(*lock(&told), [("inner", 1), ("outer", 1)].repeat(2));
}
