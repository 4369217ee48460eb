//! Lists the targets' keys under their own sequence numbers, so that the way back can name deletes.
//!
//! Nearly all of that is done before the block. Under it, the indices share a few requests.

use std::collections::BTreeMap;
use std::path::PathBuf;

use es_pipe_client::cluster::shards::Shard;
use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::Result;
use es_pipe_sources::changes::{Reached, SourceIndex, Tracker, discard, survey};

use super::names::Renaming;
use super::{Departure, Returning};
use crate::mirror::engine::Engine;
use crate::mirror::pair::{Pair, Writes};
use crate::mirror::state::PairState;
use crate::mirror::together::{QUESTIONS_AT_ONCE, in_waves};

/// Before the block, each index may have full pages to give.
const LONG_LISTS_AT_ONCE: usize = 16;
const MOST_IN_A_SHORT_LIST: u64 = 1000;

pub(in crate::mirror) struct Listing {
    /// By the name of the target. It is `None` if there is to be no way back.
    trackers: Option<BTreeMap<String, Tracker>>,
}

impl Listing {
    pub(in crate::mirror) fn begin(engine: &Engine, is_wanted: bool) -> Self {
        discard(&engine.journal.ledger_back());
        Self { trackers: is_wanted.then(BTreeMap::new) }
    }

    /// Lists what the targets have taken since the last call.
    pub(in crate::mirror) async fn catch_up(
        &mut self,
        engine: &Engine,
        writes: Writes,
    ) -> Result<()> {
        let Some(trackers) = &mut self.trackers else { return Ok(()) };
        let to = &engine.config.to;
        let mut short = Vec::new();
        let mut long = Vec::new();
        for list in expression::lists(engine.pairs.values().map(|pair| &pair.target.name)) {
            let found = survey::survey(to, &list).await?;
            if found.refusal.is_some() {
                let warning = "a way back would compare both sides in full, since this login may not \
                               read the targets' statistics or the state of their cluster";
                engine.config.warn_once(warning.into());
            }
            for index in found.source_indices {
                let tracker = trackers.remove(&index.name);
                let ledger = engine.journal.ledger_back();
                let ids: u64 = index.shards.iter().map(|shard| shard.end()).sum();
                let is_long = tracker.is_none() && ids > MOST_IN_A_SHORT_LIST;
                let work = if is_long { &mut long } else { &mut short };
                work.push(Box::pin(list_one(to, index, tracker, ledger, writes)));
            }
        }
        let _gathering = engine.config.gather(short.len() + long.len());
        let short = in_waves(QUESTIONS_AT_ONCE, short).await?;
        let listed = short.into_iter().chain(in_waves(LONG_LISTS_AT_ONCE, long).await?);
        *trackers = listed.map(|tracker| (tracker.index.name.clone(), tracker)).collect();
        Ok(())
    }

    /// `sources` are the old indices as they were proved, of which the cut-over has `blocked` some.
    pub(in crate::mirror) fn into_departure(
        self,
        engine: &Engine,
        sources: &[SourceIndex],
        blocked: &[String],
    ) -> Option<Box<Departure>> {
        let config = &engine.config;
        let trackers = self.trackers?;
        let mut pairs = BTreeMap::new();
        let mut old_names = BTreeMap::new();
        let mut targets = BTreeMap::new();
        for source in sources {
            let target = &engine.pairs.get(&source.name)?.target;
            let is_created = target.mark.as_ref().is_some_and(|mark| mark.is_created);
            let pair = pair_back(trackers.get(&target.name)?, source, is_created);
            pairs.insert(target.name.clone(), pair);
            let own_name = source.indices.keys().next().filter(|_| source.has_former_name());
            old_names.insert(target.name.clone(), own_name.unwrap_or(&source.name).clone());
            targets.insert(&target.name, target.aliases.keys().collect());
        }
        let there = match &config.course.returning {
            Some(returning) => returning.renaming.clone(),
            None => Renaming::of(&config.names),
        };
        let earlier = config.course.returning.as_ref().map(|returning| returning.given.clone());
        let given = earlier.unwrap_or_default().with(&config.field_changes.overrides);
        let marks = engine.pairs.values().filter_map(|pair| pair.target.mark.as_ref());
        let aliases = marks.flat_map(|mark| mark.aliases.iter().cloned()).collect();
        let indices = there.expression(&config.indices, &targets);
        Some(Box::new(Departure {
            new_cluster: config.to.to_string(),
            old_cluster: config.from.to_string(),
            only_name: old_names.get(&indices).cloned(),
            indices,
            keeps_versions: config.course.keeps_versions
                && engine.pairs.values().all(has_same_versions),
            returning: Returning {
                renaming: there.reversed(old_names),
                blocked: blocked.into(),
                given,
                aliases,
            },
            pairs,
        }))
    }
}

async fn list_one(
    to: &Cluster,
    index: SourceIndex,
    tracker: Option<Tracker>,
    ledger: PathBuf,
    writes: Writes,
) -> Result<Tracker> {
    let mut tracker = match tracker {
        Some(tracker) => tracker,
        None => Tracker::new(to, index.clone(), None, ledger).await?,
    };
    let is_void = tracker.reached().check_history(&index).is_err()
        || tracker.reached().reason_to_read_again(&index).is_some();
    tracker.update(index);
    if is_void {
        tracker.discard();
        tracker.start_anew();
    }
    // To list a whole index takes too long under the block, so its way back compares in full.
    match is_void && writes == Writes::Blocked {
        true => tracker.index.shards.clear(),
        false => tracker.pass_over().await?,
    }
    Ok(tracker)
}

/// Whether the target has the source's versions, or neither takes any.
fn has_same_versions(Pair { source, target, .. }: &Pair) -> bool {
    (source.with_versions && !source.index.shards.is_empty())
        || (source.index.is_stream && target.is_stream)
}

/// The state of a pair that has just caught the `old` index up with the `new` one.
fn pair_back(new: &Tracker, old: &SourceIndex, follows_definitions: bool) -> PairState {
    let is_listed = !new.index.shards.is_empty() && !new.was_cut_short();
    PairState {
        reached: if is_listed { new.reached().clone() } else { Reached::unread(&new.index) },
        target: old.identities().into_iter().next().unwrap_or_default(),
        target_writes: (!old.shards.is_empty()).then(|| old.shards.iter().map(Shard::end).sum()),
        is_comparing: !is_listed,
        unmarked: Some(follows_definitions),
        ..PairState::default()
    }
}
