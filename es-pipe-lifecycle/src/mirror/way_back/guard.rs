//! Keeps the way back from costing a forgotten writer of the old indices anything.
//!
//! A block stops the mirror too, so it is lifted from an index while that has changes to take, and
//! put back afterwards. A write that slips in meanwhile stops the mirror, and is not undone.

use std::time::Duration;

use es_pipe_client::cluster::write_block;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};

use crate::mirror::config::MirrorConfig;
use crate::mirror::engine::Engine;
use crate::mirror::state::{PairState, State};
use crate::mirror::target::{Mark, Target};
use crate::mirror::together::{CHANGES_AT_ONCE, QUESTIONS_AT_ONCE, in_waves};

pub(in crate::mirror) fn has_other_writes(name: &str) -> Error {
    let message = format!(
        "something else has changed {name} since the cut-over, and the way back would undo that. Stop \
         that writer, and save what it wrote"
    );
    Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("take_over"))
}

/// The targets that are yet to be marked, each with its source's name. It fails if one has changed
/// since the cut-over.
pub(in crate::mirror) async fn check_unmarked(
    config: &MirrorConfig,
    state: &State,
) -> Result<Vec<(String, Target)>> {
    let mut looks = Vec::new();
    for (source, saved) in state.pairs.iter().filter(|(_, saved)| saved.unmarked.is_some()) {
        looks.push(untouched(config, source, saved));
    }
    let _gathering = config.gather(looks.len());
    Ok(in_waves(QUESTIONS_AT_ONCE, looks).await?.into_iter().flatten().collect())
}

async fn untouched(
    config: &MirrorConfig,
    source: &str,
    saved: &PairState,
) -> Result<Option<(String, Target)>> {
    let Some(target) = Target::look(&config.to, &config.target_of(source)?).await? else {
        return Ok(None);
    };
    let is_untouched = target.identity() == saved.target
        && match target.writes(&config.to).await?.zip(saved.target_writes) {
            Some((now, then)) => now == then,
            None => target.indices.values().all(|it| it.is_on(write_block::SETTING)),
        };
    match is_untouched || config.take_over {
        true => Ok(Some((source.into(), target))),
        false => Err(has_other_writes(&target.name)),
    }
}

/// Makes the old indices the targets of the new ones, at the start of the way back.
pub(in crate::mirror) async fn mark_targets(engine: &mut Engine) -> Result<()> {
    let config = &engine.config;
    let pairs = &engine.journal.state.pairs;
    if pairs.values().all(|saved| saved.unmarked.is_none()) {
        return Ok(());
    }
    let mut marks = Vec::new();
    for (source, mut target) in check_unmarked(config, &engine.journal.state).await? {
        let Some(saved) = pairs.get(&source) else { continue };
        let sources = saved.reached.sources.clone();
        let mut mark = Mark::of(source, sources, &target.name, saved.unmarked == Some(true));
        if let Some(returning) = &config.course.returning {
            let carried = target.aliases.keys().filter(|alias| returning.aliases.contains(*alias));
            mark.aliases = carried.cloned().collect();
        }
        marks.push(async move { target.remark(&config.to, |old| *old = mark).await });
    }
    let _gathering = config.gather(marks.len());
    in_waves(CHANGES_AT_ONCE, marks).await?;
    engine.journal.state.pairs.values_mut().for_each(|saved| saved.unmarked = None);
    engine.journal.save().await
}

/// The indices of `target` that the cut-over has blocked, if this is the way back from one.
pub(in crate::mirror) fn guarded(config: &MirrorConfig, target: &Target) -> Vec<String> {
    let Some(returning) = &config.course.returning else { return Vec::new() };
    target.indices.keys().filter(|index| returning.blocked.contains(index)).cloned().collect()
}

/// Lets the mirror write to `target`. The caller has saved that it is open.
pub(in crate::mirror) async fn unblock(config: &MirrorConfig, target: &Target) -> Result<()> {
    struct Lifted;
    let to = &config.to;
    let mut indices = guarded(config, target);
    indices.retain(|index| target.indices[index].is_on(write_block::SETTING));
    if indices.is_empty() {
        return Ok(());
    }
    let lift_all = |all: Vec<Vec<String>>| async move {
        let is_lifted = write_block::lift(to, &all.concat()).await.is_ok();
        all.iter().map(|_| is_lifted.then_some(Lifted)).collect()
    };
    match Box::pin(to.together(|| indices.clone(), lift_all)).await {
        Some(Lifted) => Ok(()),
        None => Box::pin(write_block::lift(to, &indices)).await,
    }
}

/// Blocks each target that is open, or only those that have been idle for so long.
pub(in crate::mirror) async fn block_again(
    engine: &mut Engine,
    idle_for: Option<Duration>,
) -> Result<()> {
    let config = &engine.config;
    let state = &engine.journal.state;
    let is_due = |source: &String| {
        let pair = idle_for.zip(engine.pairs.get(source));
        pair.is_none_or(|(time, pair)| pair.is_caught_up && pair.busy_at.elapsed() >= time)
    };
    let open = state.pairs.iter().filter(|(source, saved)| saved.is_open && is_due(source));
    let sources: Vec<_> = open.map(|(source, _)| source.clone()).collect();
    if sources.is_empty() || state.is_cut_over() {
        return Ok(());
    }
    let to = &config.to.unstoppable();
    let names =
        sources.iter().map(|source| config.target_of(source)).collect::<Result<Vec<_>>>()?;
    let block = async {
        let _gathering = config.gather(names.len());
        let looks = names.iter().map(|name| Target::look(to, name)).collect();
        let targets = in_waves(QUESTIONS_AT_ONCE, looks).await?;
        // One that was cut over to may have its writers back.
        let unused = targets.iter().flatten().filter(|target| target.cut_over().is_none());
        let indices: Vec<_> = unused.flat_map(|target| guarded(config, target)).collect();
        write_block::put(to, &indices).await
    };
    block.await.map_err(|error| error.context("cannot block writes to the old indices again"))?;
    for source in &sources {
        if let Some(pair) = engine.pairs.get_mut(source) {
            pair.note_blocked();
        }
        if let Some(saved) = engine.journal.state.pairs.get_mut(source) {
            saved.is_open = false;
        }
    }
    engine.journal.save().await
}

/// Notes that [`unblock_for_good`] comes next, so that a failure after it blocks them again.
pub(in crate::mirror) fn note_all_open(engine: &mut Engine) {
    let is_way_back = engine.config.course.returning.is_some();
    engine.journal.state.pairs.values_mut().for_each(|saved| saved.is_open = is_way_back);
}

/// Opens the old indices for their writers, at the cut-over that ends the way back.
pub(in crate::mirror) async fn unblock_for_good(engine: &Engine) -> Result<()> {
    let Some(returning) = &engine.config.course.returning else { return Ok(()) };
    Box::pin(write_block::lift(&engine.config.to, &returning.blocked)).await
}
