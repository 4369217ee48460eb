//! Keeps a mirror up with its source.

use std::pin::pin;
use std::time::Duration;

use es_pipe_core::Result;
use es_pipe_sources::changes::{ROUND_EVERY, unless_outage};
use tokio::time::{Instant, sleep_until};

use super::engine::Engine;
use super::way_back;

/// The least rest after a round that had to compare both sides in full.
const REST_AFTER_COMPARING: Duration = Duration::from_secs(10);
/// An idle mirror saves this often too, so that its status shows that it is alive.
const SAVE_EVERY: Duration = Duration::from_secs(2);

/// On the way back, a target gets its block again once its source has been idle for this long.
const BLOCK_AFTER: Duration = Duration::from_secs(5);

/// Goes on until `until` completes, between two rounds. It fails when it is stopped, or meets a fault
/// that waiting would not mend.
pub(super) async fn follow<T>(engine: &mut Engine, until: impl Future<Output = T>) -> Result<T> {
    let mut until = pin!(until);
    let mut next_save = Instant::now();
    loop {
        let began = Instant::now();
        let round = step(engine, &mut next_save).await;
        unless_outage(round, !engine.pairs.is_empty())?;
        let next = match engine.pairs.values().any(|pair| pair.source.index.shards.is_empty()) {
            true => Instant::now() + began.elapsed().max(REST_AFTER_COMPARING),
            false => began + ROUND_EVERY,
        };
        let rest = async {
            tokio::select! {
                biased;
                value = &mut until => Ok(Some(value)),
                () = sleep_until(next) => Ok(None),
            }
        };
        match engine.config.from.unless_stopped(rest).await {
            Ok(None) => {}
            Ok(Some(value)) => return Ok(value),
            Err(stopped) => return engine.journal.save().await.and(Err(stopped)),
        }
    }
}

async fn step(engine: &mut Engine, next_save: &mut Instant) -> Result<()> {
    Box::pin(engine.check_idle_targets()).await?;
    Box::pin(engine.round(false)).await?;
    Box::pin(way_back::block_again(engine, Some(BLOCK_AFTER))).await?;
    if Instant::now() >= *next_save {
        *next_save = Instant::now() + SAVE_EVERY;
        engine.journal.save().await?;
    }
    Ok(())
}
