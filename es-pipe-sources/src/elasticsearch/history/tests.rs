//! The rules of history, coverage and filtering together, on an index that is only a list.

use std::sync::Arc;

use proptest::prelude::*;

use super::*;
use crate::SortKey;
use crate::elasticsearch::cursor::PartKind;
use crate::elasticsearch::hit::{Hit, LastWrite};
use crate::elasticsearch::sort::SortValue;
use crate::elasticsearch::unread::{ReadStatus, UnreadFilter};

fn by_number() -> Arc<Order> {
    Arc::new(Order::new(&[SortKey::ascending("n")], |_| ["long".to_owned()].into()))
}

fn present(name: &str, uuid: &str, origins: &[&str], seq_nos: &[i64]) -> CurrentIndices {
    let origins = origins.iter().map(|&origin| origin.to_owned()).collect();
    let index = CurrentIndex {
        uuid: Some(uuid.into()),
        origins,
        seq_nos: Some(seq_nos.into()),
        ..CurrentIndex::default()
    };
    CurrentIndices { indices: [(name.into(), index)].into(), is_settled: true }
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
    let loss = |taken, absence| job_that_took(taken).note_absence("a", absence);
    assert_eq!(loss(5, Absence::Deleted), None);
    assert_eq!(loss(5, Absence::OutOfReach(Some(vec![4]))), None);
    assert!(loss(2, Absence::Deleted).unwrap().contains("up to 3 documents"));
    assert!(loss(2, Absence::Unknown).is_some());
    assert!(loss(5, Absence::OutOfReach(Some(vec![5]))).is_some());
    assert!(loss(5, Absence::OutOfReach(None)).is_some());
}

#[test]
fn a_new_uuid_starts_anew_but_an_heir_goes_on_and_going_back_is_a_loss() {
    let next = |taken, present: CurrentIndices| {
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
fn a_restore_is_a_loss_although_the_sequence_numbers_have_caught_up() {
    let losses = |before: (Option<&str>, &[&str]), after: (Option<&str>, &[&str])| {
        let mut history = History::default();
        let mut begin = |(restore_uuid, history_uuids): (Option<&str>, &[&str]), seq_no| {
            let mut current = present("a", "u", &[], &[seq_no]);
            let index = current.indices.get_mut("a").unwrap();
            index.restore_uuid = restore_uuid.map(Into::into);
            index.history_uuids = history_uuids.iter().map(|&uuid| uuid.into()).collect();
            history.begin_round(&current, None).len()
        };
        begin(before, 4) + begin(after, 9)
    };
    assert_eq!(losses((Some(""), &["h"]), (Some(""), &["h"])), 0);
    assert_eq!(losses((None, &[]), (Some("r"), &["h"])), 0, "a history of version 1");
    assert_eq!(losses((Some(""), &["h"]), (Some(""), &["new"])), 1);
    assert_eq!(losses((Some(""), &[]), (Some("r"), &[])), 1);
}

#[test]
fn the_stored_forms_are_kept() {
    for text in [include_str!("v1.json"), include_str!("v2.json")] {
        let stored: serde_json::Value = serde_json::from_str(text).unwrap();
        let history = History::deserialize(&stored).unwrap();
        assert_eq!(serde_json::to_value(history).unwrap(), stored);
    }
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
        let order = by_number();
        let mut history = History::default();
        let mut bookmarks = Bookmarks::new();
        let mut documents = Vec::new();
        let mut seq_nos = [-1; 2];
        let mut taken = Vec::new();
        let ends = (0..runs.len() as i64).chain([9]);
        for ((writes, is_late, killed_at), until) in runs.into_iter().chain([(vec![], false, None)]).zip(ends) {
            let mut at_start = seq_nos;
            for (nth, &(shard, value, time)) in writes.iter().enumerate() {
                seq_nos[shard as usize] += 1;
                let shard_and_seq_no = Some((shard, seq_nos[shard as usize]));
                documents.push((value, LastWrite { shard_and_seq_no, is_first: true, millis: Some(time) }));
                if !is_late || nth + 1 < writes.len() {
                    at_start = seq_nos;
                }
            }
            history.end_round(&bookmarks, &order, is_steady).unwrap();
            history.begin_round(&present("a", "u", &[], &at_start), Some(until));
            history.indices.entry("a".into()).or_default().due = 1;
            let filter = UnreadFilter::new(&history, &order, "t").unwrap();

            let mut last = None;
            for (id, &(value, write)) in documents.iter().enumerate() {
                let is_reached = killed_at.is_none_or(|end| value.is_some_and(|value| value < end));
                let kind = if value.is_some() { PartKind::ByValue } else { PartKind::WithoutValue };
                let sort = value.map(SortValue::Integer).into_iter().collect();
                let hit = Hit { index: "a".into(), sort, write: Some(write), ..Hit::default() };
                let is_in_time = write.millis < Some(until);
                if is_reached && is_in_time && filter.status_of(&hit, kind).unwrap() == ReadStatus::Due {
                    taken.push(id);
                    last = last.max(value);
                }
            }
            let after = last.and_then(|last| order.saved(&SortValue::Integer(last)));
            let round = history.round;
            let done = killed_at.is_none();
            bookmarks.insert(BY_VALUE.into(), Bookmark { round, after, done, ..Bookmark::default() });
        }
        taken.sort();
        prop_assert_eq!(taken, (0..documents.len()).collect::<Vec<_>>());
        history.end_round(&bookmarks, &order, is_steady).unwrap();
        prop_assert_eq!(history.indices["a"].read.len(), 1, "a finished round needs no other");
    }
}
