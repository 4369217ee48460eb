//! Ends a mirror: blocks the source's writes, proves both sides equal, and hands the targets over.
//!
//! The cut-over counts as done once its last save is made. Before that, a failure lifts the block,
//! and after a kill the next run does. But if the kill came after a target was marked, that target
//! may be in use, so the next run finishes the cut-over instead.

use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::cluster::{expression, write_block};
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use es_pipe_sources::changes::survey::{self, SourceIndex};
use jiff::Timestamp;
use tokio::time::Instant;

use super::block::{self, may_be_blocked};
use super::config::MirrorConfig;
use super::engine::{Engine, look, too_busy};
use super::pair::Writes;
use super::report::{MirrorPhase, WriteBlock};
use super::state::CutOver;

use super::target::Target;
use super::together::{CHANGES_AT_ONCE, in_waves};
use super::way_back::{self, Listing};
use crate::compare::answers::Findings;
use crate::replace::check_shrink;

/// Writes are blocked once a pass has compared no more than this, so that the block is short.
const FEW_DOCUMENTS: u64 = 5000;
const MOST_PASSES: u32 = 8;
/// After the last pass, more than this would block them for too long.
const TOO_MANY_DOCUMENTS: u64 = 200_000;

pub(super) async fn cut_over(engine: &mut Engine) -> Result<WriteBlock> {
    if engine.config.store.is_none() {
        let error = Error::usage("a cut-over needs a checkpoint, to lift its block after a crash");
        return Err(error.with_remedy(Remedy::Set("checkpoint")));
    }
    let obstacle = way_back::obstacle(&engine.config).await?;
    if let Some(CutOver { millis: Some(millis), .. }) = engine.journal.state.cut_over {
        confirm_source(engine).await?;
        Box::pin(confirm_targets(engine)).await?;
        let report = block_report(engine, millis, obstacle);
        return Ok(WriteBlock { is_from_earlier_run: true, ..report });
    }
    engine.config.progress.enter(Some(MirrorPhase::Proving));
    // A mirror that has followed so far has let gaps pass, and read the definitions a while ago.
    engine.allows_gaps = engine.config.allow_missing;
    engine.reread_at = Instant::now();
    Box::pin(engine.check_for_gaps(expression::lists(engine.pairs.keys()))).await?;

    let mut listing = Listing::begin(engine, obstacle.is_none());
    Box::pin(prove_ahead(engine, &mut listing)).await?;
    let answers = Box::pin(engine.compare_answers()).await?;
    answers.check()?;
    if answers.has_seen_writes() {
        Box::pin(prove_ahead(engine, &mut listing)).await?;
    }

    let indices = engine.pairs.values().flat_map(|pair| &pair.source.index.indices);
    let names: Vec<_> = indices.map(|(name, _)| name.clone()).collect();
    let listed = survey::list(&engine.config.from, &engine.config.indices).await?.source_indices;
    let blocked: Vec<_> =
        unblocked(&listed).filter(|&index| names.contains(index)).cloned().collect();
    let began = engine.journal.state.unfinished_cut_over().unwrap_or_else(Timestamp::now);
    let mut cut = CutOver { began, blocked, proof_millis: None, millis: None, way_back: None };
    engine.journal.state.cut_over = Some(cut.clone());
    engine.journal.save().await?;

    tracing::info!("Blocking writes to the source");
    engine.config.progress.enter(Some(MirrorPhase::Blocked));
    let clock = Instant::now();
    // Not stoppable: a request that is dropped could still put the block on after we have lifted it.
    match write_block::put_and_tell(&engine.config.from.unstoppable(), &cut.blocked).await {
        // Another job has blocked these since we looked, so they are not ours to lift.
        Ok(of_others) => cut.blocked.retain(|index| !of_others.contains(index)),
        // The state still names the indices, so the next run lifts a block that lands late.
        Err(error) => {
            return Err(match block::lift(engine, &cut).await {
                Ok(_) => error.context(may_be_blocked(engine, &cut.blocked)),
                Err(stuck) => error.context(format!("{stuck:#}. The cut-over had failed")),
            });
        }
    }
    let has_set_every_block = cut.blocked.len() == names.len();
    match Box::pin(under_the_block(engine, cut.clone(), answers, listing, clock)).await {
        Ok(millis) => Ok(block_report(engine, millis, obstacle)),
        Err(error) => Err(match undo(engine, cut).await {
            Ok(Undone::Lifted) if has_set_every_block => {
                error.context("the cut-over failed, and the source takes writes again")
            }
            Ok(Undone::Lifted) => {
                error.context("the cut-over failed; where it did not set it, the block stays")
            }
            Ok(Undone::LeftToAnother) => error.context("this cut-over failed"),
            Err(stuck) => error.context(format!("{stuck:#}. The cut-over had failed")),
        }),
    }
}

/// Deals with a cut-over that an earlier run left unfinished. It is the first thing that a run
/// does, and lifting the block needs only the source.
pub(super) async fn recover(engine: &mut Engine) -> Result<()> {
    let Some(cut) = engine.journal.state.cut_over.clone().filter(|cut| cut.millis.is_none()) else {
        return Ok(());
    };
    if let Some(millis) = cut.proof_millis
        && block::cut_over_times(engine).await.into_values().any(|time| time == cut.began)
    {
        match Box::pin(mark_the_rest(engine, cut.clone(), millis)).await {
            Ok(()) => return Ok(()),
            Err(error) => tracing::warn!("cannot finish the cut-over of an earlier run: {error:#}"),
        }
    }
    undo(engine, cut).await.map(drop)
}

/// Finishes a cut-over that was killed while it marked the targets. It writes no document.
async fn mark_the_rest(engine: &mut Engine, cut: CutOver, millis: u64) -> Result<()> {
    confirm_source(engine).await?;
    let targets = confirm_targets(engine).await?;
    way_back::unblock_for_good(engine).await?;
    for mut target in targets {
        if target.mark.is_some() {
            target.hand_over(&engine.config.to, cut.began).await?;
        }
    }
    finish(engine, cut, millis).await
}

async fn finish(engine: &mut Engine, cut: CutOver, millis: u64) -> Result<()> {
    engine.journal.state.cut_over = Some(CutOver { millis: Some(millis), ..cut });
    engine.journal.finish().await?;
    engine.journal.discard_id_logs();
    Ok(())
}

/// What has become of the block of a cut-over that was given up.
enum Undone {
    Lifted,
    LeftToAnother,
}

/// Gives an unfinished cut-over up.
async fn undo(engine: &mut Engine, cut: CutOver) -> Result<Undone> {
    if cut.blocked.is_empty() && cut.proof_millis.is_none() {
        engine.journal.state.cut_over = Some(cut);
        return Ok(Undone::Lifted);
    }
    let kept = block::lift(engine, &cut).await?;
    let lifted: Vec<_> = cut.blocked.iter().filter(|it| !kept.contains(it)).cloned().collect();
    if !lifted.is_empty() {
        tracing::warn!("lifted the block of an unfinished cut-over from {}", lifted.join(", "));
    }
    if !kept.is_empty() {
        tracing::warn!("another job has cut {} over, so the block stays", kept.join(", "));
    }
    engine.journal.state.cut_over =
        Some(CutOver { blocked: Vec::new(), proof_millis: None, way_back: None, ..cut });
    // The block is gone whether or not that can be saved, and lifting it again does no harm.
    if let Err(error) = engine.journal.save().await {
        tracing::warn!("{error:#}");
    }
    Ok(if kept.is_empty() { Undone::Lifted } else { Undone::LeftToAnother })
}

/// The long part of the proof, while the source still takes writes.
async fn prove_ahead(engine: &mut Engine, listing: &mut Listing) -> Result<()> {
    let mut last = u64::MAX;
    for _ in 0..MOST_PASSES {
        engine.catch_up(false).await?;
        for (name, pair) in &engine.pairs {
            if !pair.source.can_refresh {
                let message = format!(
                    "a cut-over must refresh {name} to prove anything, and this login may not"
                );
                return Err(Error::new(ErrorKind::Denied, message));
            } else if pair.source.index.shards.is_empty() {
                engine
                    .config
                    .warn_once(format!("all of {name} must be compared while writes are blocked"));
            }
        }
        Box::pin(listing.catch_up(engine, Writes::Allowed)).await?;
        let proof = engine.prove(Writes::Allowed, |pair| !pair.source.index.shards.is_empty());
        let compared = Box::pin(proof).await?;
        // A pass that is no shorter than the last shows that the writes allow no shorter one.
        if compared <= FEW_DOCUMENTS || (last..=TOO_MANY_DOCUMENTS).contains(&compared) {
            return Ok(());
        }
        last = compared;
    }
    if last > TOO_MANY_DOCUMENTS { Err(too_busy()) } else { Ok(()) }
}

/// Finishes the proof and hands the targets over. Returns the milliseconds on the `clock` by then.
async fn under_the_block(
    engine: &mut Engine,
    mut cut: CutOver,
    answers: Findings,
    mut listing: Listing,
    clock: Instant,
) -> Result<u64> {
    let config = Arc::clone(&engine.config);
    let elapsed = || u64::try_from(clock.elapsed().as_millis()).unwrap_or(u64::MAX);
    let saved = engine.journal.state.cut_over.replace(cut.clone());
    if saved.is_none_or(|saved| saved.blocked != cut.blocked) {
        engine.journal.save().await?;
    }
    engine.reread_at = Instant::now();
    engine.catch_up(true).await?;
    // Before the proof, which shows that nothing else wrote to the targets meanwhile.
    Box::pin(listing.catch_up(engine, Writes::Blocked)).await?;
    Box::pin(engine.prove(Writes::Blocked, |_| true)).await?;
    Box::pin(engine.finish_answers(answers)).await?;
    let now = look(&config, &engine.journal.state).await?.source_indices;
    check_stood_still(engine, &now)?;
    engine.policies.start(&config.to).await?;
    cut.proof_millis = Some(elapsed());
    cut.way_back = listing.into_departure(engine, &now, &cut.blocked);
    engine.journal.state.cut_over = Some(cut.clone());
    way_back::note_all_open(engine);
    engine.journal.save().await?;
    way_back::unblock_for_good(engine).await?;
    let _gathering = config.gather(engine.pairs.len());
    let marks = engine.pairs.values_mut().map(|pair| pair.target.hand_over(&config.to, cut.began));
    in_waves(CHANGES_AT_ONCE, marks.collect()).await?;
    keep_the_block(engine).await?;
    let millis = elapsed();
    finish(engine, cut, millis).await.map(|()| millis)
}

/// Fails unless the source is `now` blocked, and as it was proved.
fn check_stood_still(engine: &Engine, now: &[SourceIndex]) -> Result<()> {
    let is_as_proved = |source_index: &SourceIndex| {
        engine.pairs.get(&source_index.name).is_some_and(|pair| {
            pair.source.index.shards.is_empty()
                || source_index.is_unchanged_since(&pair.source.index)
        })
    };
    let message = match (unblocked(now).next(), first_changed(now, is_as_proved)) {
        (Some(name), _) => format!("{name} is new, or something else has lifted its block"),
        (_, Some(name)) => format!("{name} has changed or failed over in spite of the block"),
        (None, None) => return Ok(()),
    };
    Err(Error::new(ErrorKind::Input, message))
}

/// Puts the block back if another cut-over has [lifted](block) it just before the marks were there.
async fn keep_the_block(engine: &Engine) -> Result<()> {
    let MirrorConfig { from, indices, .. } = &*engine.config;
    let mut now = look(&engine.config, &engine.journal.state).await?.source_indices;
    // An index that has joined since is not ours to block.
    let is_proved = |source: &SourceIndex| {
        let pair = engine.pairs.get(&source.name);
        pair.is_some_and(|pair| pair.source.index.identities() == source.identities())
    };
    now.retain(is_proved);
    let open: Vec<_> = unblocked(&now).cloned().collect();
    // Without sequence numbers, nothing could tell whether a write came in between.
    if !open.is_empty() && engine.pairs.values().all(|it| !it.source.index.shards.is_empty()) {
        write_block::put(&from.unstoppable(), &open).await?;
        now = survey::survey(from, indices).await?.source_indices;
        now.retain(is_proved);
    }
    check_stood_still(engine, &now)
}

/// The targets of a proof from an earlier run. They may have taken writes since, but each must
/// still be the same index, and must not have lost most of its documents.
async fn confirm_targets(engine: &Engine) -> Result<Vec<Target>> {
    let config = &engine.config;
    let began = engine.journal.state.cut_over.as_ref().map(|cut| cut.began);
    let mut targets = Vec::new();
    for (source, saved) in &engine.journal.state.pairs {
        let name = config.target_of(source)?;
        let is_same =
            |target: &Target| target.identity() == saved.target || target.cut_over() == began;
        let Some(target) = Target::look(&config.to, &name).await?.filter(is_same) else {
            let message = format!("this job was cut over, but {name} has been deleted since");
            return Err(Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver));
        };
        let proved = match config.from.count(source).await {
            Err(error) if error.kind() == ErrorKind::SnapshotLost => 0,
            count => count?,
        };
        config.to.refresh(&name).await?;
        let held = target.scope(&config.to).count().await?;
        check_shrink("the data", proved, held, config.max_shrink).map_err(|error| {
            error.context(format!("this job was cut over, but {name} has lost documents since"))
        })?;
        targets.push(target);
    }
    Ok(targets)
}

/// Checks that the source has not changed since the proof of an earlier run.
async fn confirm_source(engine: &Engine) -> Result<()> {
    let now = look(&engine.config, &engine.journal.state).await?.source_indices;
    let is_as_saved = |source_index: &SourceIndex| {
        engine.journal.state.pairs.get(&source_index.name).is_some_and(|saved| {
            let end_of = |name| saved.reached.shards.get(&name).map(|known| known.end);
            saved.reached.sources == source_index.identities()
                && source_index
                    .shards
                    .iter()
                    .all(|shard| end_of(shard.name()).is_none_or(|end| end == shard.end()))
        })
    };
    match first_changed(&now, is_as_saved) {
        None => Ok(()),
        Some(name) => {
            let message =
                format!("this job was cut over, but {name} has been open to writes since");
            Err(Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver))
        }
    }
}

/// The name of a source that takes writes, or that fails `is_unchanged`.
fn first_changed(
    source_indices: &[SourceIndex],
    is_unchanged: impl Fn(&SourceIndex) -> bool,
) -> Option<&String> {
    let changed = source_indices.iter().find(|each| !is_unchanged(each));
    unblocked(source_indices).next().or(changed.map(|each| &each.name))
}

fn unblocked(source_indices: &[SourceIndex]) -> impl Iterator<Item = &String> {
    let indices = source_indices.iter().flat_map(|source_index| &source_index.indices);
    indices.filter(|(_, settings)| !settings.is_on(write_block::SETTING)).map(|(name, _)| name)
}

/// `obstacle` is why there can be no way back, if there is a reason.
fn block_report(engine: &Engine, millis: u64, obstacle: Option<&'static str>) -> WriteBlock {
    let source = engine.config.from.unstoppable();
    let cut = engine.journal.state.cut_over.as_ref();
    let indices = cut.map(|cut| cut.blocked.clone()).unwrap_or_default();
    let way_back = cut.and_then(|cut| Some(cut.way_back.as_ref()?.addresses()));
    WriteBlock {
        took: Duration::from_millis(millis),
        lift_command: write_block::lift_command(&source.to_string(), &indices),
        is_from_earlier_run: false,
        source,
        indices,
        way_back: way_back.ok_or(obstacle.unwrap_or("an earlier release made the cut-over")),
    }
}
