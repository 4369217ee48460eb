//! Ends a mirror: blocks the source's writes, proves both sides equal, and hands the targets over.
//!
//! The cut-over counts as done once its last save is made. Before that, a failure lifts the block,
//! and after a kill the next run does.

use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::cluster::write_block;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use jiff::Timestamp;
use tokio::time::Instant;

use super::engine::Engine;
use super::pair::Writes;
use super::report::WriteBlock;
use super::state::CutOver;
use super::survey::{self, SourceIndex};

/// Writes are blocked once a pass has compared no more than this, so that the block is short.
const FEW_DOCUMENTS: u64 = 5000;
const MOST_PASSES: u32 = 8;

pub(super) async fn cut_over(engine: &mut Engine) -> Result<WriteBlock> {
    if let Some(CutOver { millis: Some(millis), .. }) = engine.journal.state.cut_over {
        return confirm(engine).await.map(|()| block_report(engine, millis));
    }
    engine.allows_gaps = engine.config.allow_missing;
    prove_ahead(engine).await?;

    let indices = engine.pairs.values().flat_map(|pair| &pair.source_index.indices);
    let names: Vec<_> = indices.map(|(name, _)| name.clone()).collect();
    let listed = survey::list(&engine.config.from, &engine.config.indices).await?.source_indices;
    let blocked: Vec<_> =
        unblocked(&listed).filter(|&index| names.contains(index)).cloned().collect();
    let began = engine.journal.state.unfinished_cut_over().unwrap_or_else(Timestamp::now);
    engine.journal.state.cut_over = Some(CutOver { began, blocked: blocked.clone(), millis: None });
    engine.journal.save().await?;

    tracing::info!("Blocking writes to the source");
    match under_the_block(engine, &blocked, began).await {
        Ok(millis) => {
            engine.journal.discard_id_logs();
            Ok(block_report(engine, millis))
        }
        Err(error) => {
            engine.journal.state.cut_over = Some(CutOver { began, blocked, millis: None });
            Err(match undo(engine).await {
                Ok(()) => error.context("the cut-over failed, and the source takes writes again"),
                Err(stuck) => error.context(format!("{stuck:#}. The cut-over had failed")),
            })
        }
    }
}

/// Lifts a block that an unfinished cut-over may have left.
pub(super) async fn undo(engine: &mut Engine) -> Result<()> {
    let unfinished = engine.journal.state.cut_over.as_mut();
    let Some(cut) = unfinished.filter(|cut| cut.millis.is_none() && !cut.blocked.is_empty()) else {
        return Ok(());
    };
    let from = engine.config.from.unstoppable();
    write_block::lift(&from, &cut.blocked).await.map_err(|error| {
        let command =
            write_block::lift_command(&from.to_string(), &cut.blocked).unwrap_or_default();
        error.context(format!(
            "writes to the source may still be blocked; run again, or run `{command}`"
        ))
    })?;
    tracing::warn!("lifted the block of an unfinished cut-over from {}", cut.blocked.join(", "));
    cut.blocked.clear();
    // The block is gone whether or not that can be saved, and lifting it again does no harm.
    if let Err(error) = engine.journal.save().await {
        tracing::warn!("{error:#}");
    }
    Ok(())
}

/// The long part of the proof, while the source still takes writes.
async fn prove_ahead(engine: &mut Engine) -> Result<()> {
    for _ in 0..MOST_PASSES {
        engine.catch_up(false).await?;
        let mut compared = 0;
        for (name, pair) in &mut engine.pairs {
            if !pair.can_refresh {
                let message = format!(
                    "a cut-over must refresh {name} to prove anything, and this login may not"
                );
                return Err(Error::new(ErrorKind::Denied, message));
            } else if pair.source_index.shards.is_empty() {
                engine
                    .config
                    .warn_once(format!("all of {name} must be compared while writes are blocked"));
            } else {
                compared += pair.prove(&mut engine.journal, Writes::Allowed).await?;
            }
        }
        if compared <= FEW_DOCUMENTS {
            break;
        }
    }
    Ok(())
}

/// Blocks writes, finishes the proof and hands the targets over. Returns the milliseconds it took.
async fn under_the_block(engine: &mut Engine, indices: &[String], began: Timestamp) -> Result<u64> {
    let config = Arc::clone(&engine.config);
    let clock = Instant::now();
    // Not stoppable: a request that is dropped could still put the block on after we have lifted it.
    write_block::put(&config.from.unstoppable(), indices).await?;
    engine.catch_up(true).await?;
    for pair in engine.pairs.values_mut() {
        pair.prove(&mut engine.journal, Writes::Blocked).await?;
    }
    let now = survey::survey(&config.from, &config.indices).await?.source_indices;
    let is_as_proved = |source_index: &SourceIndex| {
        engine.pairs.get(&source_index.name).is_some_and(|pair| {
            pair.source_index.shards.is_empty()
                || source_index.is_unchanged_since(&pair.source_index)
        })
    };
    if let Some(name) = first_changed(&now, is_as_proved) {
        return Err(Error::new(
            ErrorKind::Input,
            format!("{name} has changed in spite of the block"),
        ));
    }
    for pair in engine.pairs.values_mut() {
        pair.target.hand_over(&config.to, began).await?;
    }
    let millis = u64::try_from(clock.elapsed().as_millis()).unwrap_or(u64::MAX);
    engine.journal.state.cut_over =
        Some(CutOver { began, blocked: indices.into(), millis: Some(millis) });
    engine.journal.finish().await.map(|()| millis)
}

/// Checks that the source has not changed since a finished cut-over.
async fn confirm(engine: &Engine) -> Result<()> {
    let now = survey::survey(&engine.config.from, &engine.config.indices).await?.source_indices;
    let is_as_saved = |source_index: &SourceIndex| {
        engine.journal.state.pairs.get(&source_index.name).is_some_and(|saved| {
            let end_of = |name| saved.shards.get(&name).map(|known| known.end);
            saved.sources == source_index.identities()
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

fn block_report(engine: &Engine, millis: u64) -> WriteBlock {
    let blocked = engine.journal.state.cut_over.as_ref().map_or(&[][..], |cut| &cut.blocked);
    let lift_command = write_block::lift_command(&engine.config.from.to_string(), blocked);
    WriteBlock { took: Duration::from_millis(millis), lift_command }
}
