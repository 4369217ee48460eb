//! The rules of history, coverage and sieve together, on an index that is only a list.

use std::sync::Arc;

use proptest::prelude::*;

use super::*;
use crate::SortKey;
use crate::elasticsearch::cursor::PartKind;
use crate::elasticsearch::page::{Hit, LastWrite};
use crate::elasticsearch::sieve::{Sieve, Standing};
use crate::elasticsearch::sort::SortValue;

fn by_number() -> Arc<Order> {
    Arc::new(Order::new(&[SortKey::ascending("n")], |_| ["long".to_owned()].into()))
}

fn present(name: &str, uuid: &str, origins: &[&str], seq_nos: &[i64]) -> Present {
    let origins = origins.iter().map(|&origin| origin.to_owned()).collect();
    let index = PresentIndex { uuid: Some(uuid.into()), origins, seq_nos: Some(seq_nos.into()) };
    Present { indices: [(name.into(), index)].into(), is_settled: true }
}

/// A job that has taken so many of the 5 documents in `a`.
fn job_that_took(taken: u64) -> History {
    let mut history = History::default();
    history.begin_round(&present("a", "u", &[], &[4]), None);
    history.indices.entry("a".into()).or_default().due = 5;
    let by_index = [("a".into(), taken)].into();
    let bookmark = Bookmark { round: 1, by_index, done: taken == 5, ..Bookmark::default() };
    history.end_round(&[("a".into(), bookmark)].into(), &Order::default(), true).unwrap();
    history
}

#[test]
fn an_absent_index_is_a_loss_only_if_it_has_or_may_have_unread_documents() {
    let loss = |taken, whereabouts| job_that_took(taken).note_absence("a", whereabouts);
    assert_eq!(loss(5, Whereabouts::Deleted), None);
    assert_eq!(loss(5, Whereabouts::OutOfReach(Some(vec![4]))), None);
    assert!(loss(2, Whereabouts::Deleted).unwrap().contains("up to 3 documents"));
    assert!(loss(2, Whereabouts::Unknown).is_some());
    assert!(loss(5, Whereabouts::OutOfReach(Some(vec![5]))).is_some());
    assert!(loss(5, Whereabouts::OutOfReach(None)).is_some());
}

#[test]
fn a_new_uuid_starts_anew_but_an_heir_goes_on_and_going_back_is_a_loss() {
    let next = |taken, present: Present| {
        let mut history = job_that_took(taken);
        let losses = history.begin_round(&present, None).len();
        let index = history.indices.into_values().next_back().unwrap();
        (losses, index.read.len(), index.in_doubt)
    };
    assert_eq!(next(5, present("a", "v", &[], &[9])), (0, 0, false));
    assert_eq!(next(2, present("a", "v", &[], &[9])), (1, 0, false));
    assert_eq!(next(5, present("shrunk-a", "v", &["a"], &[9])), (0, 1, true));
    assert_eq!(next(5, present("a", "u", &[], &[3])), (1, 0, false));
}

#[test]
fn the_stored_form_is_kept() {
    let stored: serde_json::Value = serde_json::from_str(include_str!("v1.json")).unwrap();
    let history = History::deserialize(&stored).unwrap();
    assert_eq!(serde_json::to_value(history).unwrap(), stored);
}

proptest! {
    #![proptest_config(es_pipe_testkit::seeded(500))]

    /// Each run sees some new documents, of which the last may come after it has begun. Its end
    /// time is later than the last run's, and it may be killed after any sort value.
    #[test]
    fn each_document_is_read_once_however_runs_are_cut_short(
        runs in prop::collection::vec(
            (
                prop::collection::vec((0..2u32, prop::option::of(0..6i128), 0..8i64), 0..6),
                any::<bool>(),
                prop::option::of(0..7i128),
            ),
            0..8,
        ),
        is_steady in any::<bool>(),
    ) {
        let (order, mut history, mut bookmarks) = (by_number(), History::default(), Bookmarks::new());
        let (mut documents, mut seq_nos, mut taken) = (Vec::new(), [-1; 2], Vec::new());
        let ends = (0..runs.len() as i64).chain([9]);
        for ((writes, is_late, killed_at), until) in runs.into_iter().chain([(vec![], false, None)]).zip(ends) {
            let mut at_start = seq_nos;
            for (nth, &(shard, value, time)) in writes.iter().enumerate() {
                seq_nos[shard as usize] += 1;
                let number = Some((shard, seq_nos[shard as usize]));
                documents.push((value, LastWrite { number, is_first: true, millis: Some(time) }));
                if !is_late || nth + 1 < writes.len() {
                    at_start = seq_nos;
                }
            }
            history.end_round(&bookmarks, &order, is_steady).unwrap();
            history.begin_round(&present("a", "u", &[], &at_start), Some(until));
            history.indices.entry("a".into()).or_default().due = 1;
            let sieve = Sieve::new(&history, &order, "t").unwrap();

            let mut last = None;
            for (id, &(value, write)) in documents.iter().enumerate() {
                let is_reached = killed_at.is_none_or(|end| value.is_some_and(|value| value < end));
                let kind = if value.is_some() { PartKind::ByValue } else { PartKind::WithoutValue };
                let sort = value.map(SortValue::Integer).into_iter().collect();
                let (index, write) = ("a".into(), Some(write));
                let hit = Hit { index, id: String::new(), routing: None, source: None, sort, write };
                let is_in_time = write.unwrap().millis < Some(until);
                if is_reached && is_in_time && sieve.judge(&hit, kind).unwrap() == Standing::Due {
                    taken.push(id);
                    last = last.max(value);
                }
            }
            let after = last.and_then(|last| order.saved(&SortValue::Integer(last)));
            let (round, done) = (history.round, killed_at.is_none());
            bookmarks.insert(BY_VALUE.into(), Bookmark { round, after, done, ..Bookmark::default() });
        }
        taken.sort();
        prop_assert_eq!(taken, (0..documents.len()).collect::<Vec<_>>());
        history.end_round(&bookmarks, &order, is_steady).unwrap();
        prop_assert_eq!(history.indices["a"].read.len(), 1, "a finished round needs no other");
    }
}
