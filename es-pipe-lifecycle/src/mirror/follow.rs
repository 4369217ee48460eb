//! Keeps a mirror up with its source.

use std::time::Duration;

use es_pipe_core::{Error, Result};
use es_pipe_sources::changes::{ROUND_EVERY, is_outage};
use tokio::time::{Instant, sleep_until};

use super::engine::Engine;

/// The least rest after a round that had to compare both sides in full.
const REST_AFTER_COMPARING: Duration = Duration::from_secs(10);
/// An idle mirror saves this often too, so that its status shows that it is alive.
const SAVE_EVERY: Duration = Duration::from_secs(2);

/// Returns only when it is stopped, or meets a fault that waiting would not mend.
pub(super) async fn follow(engine: &mut Engine) -> Error {
    let mut next_save = Instant::now();
    loop {
        let began = Instant::now();
        match step(engine, &mut next_save).await {
            // A side that has never answered is more likely a wrong address than an outage.
            Err(error) if is_outage(&error) && !engine.pairs.is_empty() => {
                tracing::warn!("waiting for an outage to pass: {error:#}");
            }
            Err(error) => return error,
            Ok(()) => {}
        }
        let next = match engine.pairs.values().any(|pair| pair.source.index.shards.is_empty()) {
            true => Instant::now() + began.elapsed().max(REST_AFTER_COMPARING),
            false => began + ROUND_EVERY,
        };
        let rest = async {
            sleep_until(next).await;
            Ok(())
        };
        if let Err(stopped) = engine.config.from.unless_stopped(rest).await {
            return engine.journal.save().await.err().unwrap_or(stopped);
        }
    }
}

async fn step(engine: &mut Engine, next_save: &mut Instant) -> Result<()> {
    engine.check_idle_targets().await?;
    Box::pin(engine.round(false)).await?;
    if Instant::now() >= *next_save {
        *next_save = Instant::now() + SAVE_EVERY;
        engine.journal.save().await?;
    }
    Ok(())
}
