//! The safety of every plan, over each mix of options and each shape of cluster.

use super::schedule;
use crate::declared::Declared;
use crate::load::generation::Generation;
use crate::load::options::{DataAction, Options};
use crate::load::state::{ClusterState, Index, Kind, Named};
use crate::load::step::{Op, Step};

const OLD: [&str; 3] = ["a-20250101000000", "a-20250102000000", "a-20250103000000"];

fn cluster(kind: Kind, live: &str) -> ClusterState {
    let indices = vec![Index { name: live.into(), ..Index::default() }];
    let generations = OLD.iter().filter(|_| kind == Kind::Alias);
    ClusterState {
        now: "2025-06-01T00:00:00Z".parse().unwrap(),
        named: Named { kind, indices },
        generations: generations.filter_map(|name| Generation::parse("a", name, &[])).collect(),
        ..ClusterState::default()
    }
}

/// Each plan that is not refused, with its options and the index that was live.
fn plans() -> Vec<(Options, &'static str, Vec<Step>)> {
    let mut plans = Vec::new();
    for (kind, live) in [(Kind::Index, "a")].into_iter().chain(OLD.map(|old| (Kind::Alias, old))) {
        for action in [DataAction::Add, DataAction::Flush, DataAction::Delete].map(Some) {
            for bits in 0..32 {
                let [alias, nuke, sync] = [1, 2, 4].map(|bit| bits & bit != 0);
                let index = "a".into();
                let keep_last = bits / 8;
                let options =
                    Options { index, action, alias, nuke, sync, keep_last, ..Options::default() };
                if let Ok(plan) = schedule(&options, &Declared::default(), &cluster(kind, live)) {
                    plans.push((options, live, plan.steps));
                }
            }
        }
    }
    assert!(plans.len() > 200);
    plans
}

#[test]
fn nothing_in_use_is_destroyed_before_its_replacement_is_loaded_and_counted() {
    for (options, live, steps) in plans() {
        let is_proof = |step: &&Step| matches!(step.0, Op::TryData(_) | Op::Count { .. });
        for step in steps.iter().take_while(|step| !is_proof(step)) {
            let is_spare = matches!(&step.0, Op::Prune { generation, .. } if generation != live);
            assert!(is_spare || !step.is_destructive(), "{options:?}: {steps:?}");
        }
    }
}

#[test]
fn the_live_generation_is_pruned_only_after_the_alias_has_left_it() {
    let mut pruned = 0;
    for (options, live, steps) in plans() {
        let prunes =
            |step: &Step| matches!(&step.0, Op::Prune { generation, .. } if generation == live);
        if let Some(at) = steps.iter().position(prunes) {
            let moved = steps[..at].iter().any(|step| matches!(step.0, Op::MoveAlias(_)));
            assert!(moved, "{options:?}: {steps:?}");
            pruned += 1;
        }
    }
    assert!(pruned > 0);
}

#[test]
fn a_default_pipeline_is_never_guessed_from_an_order_that_was_lost() {
    let index = "a".into();
    let action = Some(DataAction::Delete);
    let options = Options { index, action, sync: true, ..Options::default() };
    let pipelines = ["b", "a"].map(|name| (name.to_owned(), serde_json::json!({})));
    let mut declared =
        Declared { pipelines: pipelines.into_iter().collect(), ..Declared::default() };
    let cluster = cluster(Kind::Index, "a");
    assert!(schedule(&options, &declared, &cluster).is_err());
    declared.first_pipeline = Some("b".into());
    assert!(schedule(&options, &declared, &cluster).is_ok());
}
