//! The ways to run a mirror, which `es_pipe::Mirror` describes.

use std::convert::Infallible;

use es_pipe_core::Result;

use super::config::MirrorConfig;
use super::engine::{self, Engine};
use super::pair::Writes;
use super::plan::MirrorPlan;
use super::report::MirrorReport;
use super::{cut_over, follow, journal};

impl MirrorConfig {
    pub async fn plan(self) -> Result<MirrorPlan> {
        engine::dry_run(&self, &journal::load(&self).await?.1).await
    }

    pub async fn run(self, verifies: bool) -> Result<MirrorReport> {
        let mut engine = Engine::open(self).await?;
        let result = catch_up(&mut engine, verifies).await;
        engine.close(result).await
    }

    pub async fn follow(self) -> Result<Infallible> {
        let mut engine = Engine::open(self).await?;
        let error = match cut_over::recover(&mut engine).await {
            Ok(()) => follow::follow(&mut engine).await,
            Err(error) => error,
        };
        engine.close(Err(error)).await
    }

    pub async fn cut_over(self) -> Result<MirrorReport> {
        let mut engine = Engine::open(self).await?;
        let result = async {
            cut_over::recover(&mut engine).await?;
            let block = cut_over::cut_over(&mut engine).await?;
            Ok(engine.config.progress.update(|report| report.block = Some(block)))
        };
        let result = result.await;
        engine.close(result).await
    }
}

async fn catch_up(engine: &mut Engine, verifies: bool) -> Result<MirrorReport> {
    cut_over::recover(engine).await?;
    engine.catch_up(false).await?;
    if verifies {
        engine.prove(Writes::Allowed, |_| true).await?;
        let answers = engine.compare_answers().await?.report()?;
        engine.config.progress.update(|report| report.answers = Some(answers));
    }
    engine.journal.finish().await?;
    Ok(engine.config.progress.update(|_| {}))
}
