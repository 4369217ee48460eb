//! Takes back the block of a cut-over that has failed, unless another job's cut-over rests on it.
//!
//! Two jobs may cut the same indices over at once, and an index has only one block. The one that fails
//! lifts it and then reads the marks. The one that succeeds writes the marks and then reads the block.
//! So at least one of them sees what the other did, and puts the block back.

use std::collections::BTreeMap;
use std::time::Duration;

use es_pipe_client::cluster::{Cluster, write_block};
use es_pipe_core::Result;
use es_pipe_sources::changes::survey;
use futures::future::join_all;
use jiff::Timestamp;

use super::engine::Engine;
use super::state::CutOver;
use super::target::Target;

/// The source is blocked meanwhile, so a target that is down is not waited for.
const LONGEST_LOOK: Duration = Duration::from_secs(10);

/// When each source's target was cut over to, for those that were and that answer.
pub(super) async fn cut_over_times(engine: &Engine) -> BTreeMap<String, Timestamp> {
    let config = &engine.config;
    let to = &Cluster::new(config.to.client.clone(), config.to.retry.clone().with_max_attempts(1));
    let sources: Vec<_> = engine.journal.state.pairs.keys().cloned().collect();
    let _gathering = config.gather(sources.len());
    let time_of = |source: String| async move {
        let name = config.target_of(&source).ok()?;
        let look = tokio::time::timeout(LONGEST_LOOK, Target::look(to, &name));
        Some((source, look.await.ok()?.ok()??.cut_over()?))
    };
    join_all(sources.into_iter().map(time_of)).await.into_iter().flatten().collect()
}

/// Lifts the block, and returns the indices that keep it for another job.
pub(super) async fn lift(engine: &Engine, cut: &CutOver) -> Result<Vec<String>> {
    let from = &engine.config.from.unstoppable();
    let lift = async {
        let mut kept = needed_by_others(engine, cut.began, &cut.blocked).await?;
        let lifted: Vec<_> = cut.blocked.iter().filter(|it| !kept.contains(it)).cloned().collect();
        write_block::lift(from, &lifted).await?;
        let late = needed_by_others(engine, cut.began, &lifted).await?;
        write_block::put(from, &late).await?;
        kept.extend(late);
        Result::<_>::Ok(kept)
    };
    Box::pin(lift).await.map_err(|error| error.context(may_be_blocked(engine, &cut.blocked)))
}

/// Those of `indices` whose targets were cut over to by another cut-over than the one that `began`.
async fn needed_by_others(
    engine: &Engine,
    began: Timestamp,
    indices: &[String],
) -> Result<Vec<String>> {
    if indices.is_empty() {
        return Ok(Vec::new());
    }
    let mut times = cut_over_times(engine).await;
    times.retain(|_, time| *time != began);
    if times.is_empty() {
        return Ok(Vec::new());
    }
    let config = &engine.config;
    let sources = survey::list(&config.from.unstoppable(), &config.indices).await?.source_indices;
    let moved = sources.into_iter().filter(|source| times.contains_key(&source.name));
    let moved = moved.flat_map(|source| source.indices.into_keys());
    Ok(moved.filter(|index| indices.contains(index)).collect())
}

pub(super) fn may_be_blocked(engine: &Engine, indices: &[String]) -> String {
    let command = write_block::lift_command(&engine.config.from.to_string(), indices);
    let command = command.unwrap_or_default();
    format!("writes to the source may still be blocked; run again, or run `{command}`")
}
