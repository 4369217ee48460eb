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
        let mut engine = self.start().await?;
        engine.catch_up(false).await?;
        if verifies {
            for pair in engine.pairs.values_mut() {
                pair.prove(&mut engine.journal, Writes::Allowed).await?;
            }
        }
        engine.journal.finish().await?;
        Ok(engine.config.progress.update(|_| {}))
    }

    pub async fn follow(self) -> Result<Infallible> {
        Err(follow::follow(&mut self.start().await?).await)
    }

    pub async fn cut_over(self) -> Result<MirrorReport> {
        let mut engine = self.start().await?;
        let block = cut_over::cut_over(&mut engine).await?;
        Ok(engine.config.progress.update(|report| report.block = Some(block)))
    }

    async fn start(self) -> Result<Engine> {
        let mut engine = Engine::open(self).await?;
        cut_over::undo(&mut engine).await?;
        Ok(engine)
    }
}
