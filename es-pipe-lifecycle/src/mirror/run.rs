//! The ways to run a mirror, which `es_pipe::Mirror` describes.

use std::convert::Infallible;
use std::future::pending;

use es_pipe_core::{ErrorKind, Result};
use tokio::sync::{mpsc, oneshot};

use super::config::MirrorConfig;
use super::engine::{self, Engine};
use super::pair::Writes;
use super::plan::MirrorPlan;
use super::report::{MirrorPhase, MirrorReport};
use super::{cut_over, follow, journal, way_back};

/// Asks a mirror that follows to cut over, and takes the answer.
pub type CutOverRequest = oneshot::Sender<Result<MirrorReport>>;

impl MirrorConfig {
    pub async fn plan(self) -> Result<MirrorPlan> {
        let state = journal::load(&self).await?.1;
        let config = self.continuing(&state);
        way_back::check_unmarked(&config, &state).await?;
        Box::pin(engine::dry_run(&config, &state)).await
    }

    pub async fn run(self, verifies: bool) -> Result<MirrorReport> {
        self.with_engine(async move |engine| catch_up(engine, verifies).await).await
    }

    pub async fn follow(self) -> Result<Infallible> {
        self.with_engine(async |engine| follow::follow(engine, pending()).await).await
    }

    pub async fn cut_over(self) -> Result<MirrorReport> {
        self.with_engine(async |engine| report_cut_over(engine).await).await
    }

    /// Follows until it is stopped, or has cut over at one of the `requests`.
    pub async fn serve(
        self,
        requests: &mut mpsc::UnboundedReceiver<CutOverRequest>,
    ) -> Result<MirrorReport> {
        self.with_engine(async move |engine| serve(engine, requests).await).await
    }

    async fn with_engine<T>(self, work: impl AsyncFnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        let mut engine = Box::pin(Engine::open(self)).await?;
        let result = async {
            Box::pin(cut_over::recover(&mut engine)).await?;
            Box::pin(way_back::mark_targets(&mut engine)).await?;
            Box::pin(work(&mut engine)).await
        };
        let result = result.await;
        let result = match (result, Box::pin(way_back::block_again(&mut engine, None)).await) {
            (Err(error), Err(open)) if error.kind() == ErrorKind::Stopped => Err(open),
            (Err(error), Err(open)) => Err(error.context(format!("{open:#}. The run had failed"))),
            (result, blocked) => result.and_then(|value| blocked.map(|()| value)),
        };
        Box::pin(engine.close(result)).await
    }
}

async fn catch_up(engine: &mut Engine, verifies: bool) -> Result<MirrorReport> {
    engine.catch_up(false).await?;
    if verifies {
        Box::pin(engine.prove(Writes::Allowed, |_| true)).await?;
        let answers = Box::pin(engine.compare_answers()).await?.report()?;
        engine.config.progress.update(|report| report.answers = Some(answers));
    }
    Box::pin(way_back::block_again(engine, None)).await?;
    engine.journal.finish().await?;
    Ok(engine.config.progress.update(|_| {}))
}

async fn report_cut_over(engine: &mut Engine) -> Result<MirrorReport> {
    let block = Box::pin(cut_over::cut_over(engine)).await;
    engine.config.progress.enter(block.is_ok().then_some(MirrorPhase::CutOver));
    let block = block?;
    Ok(engine.config.progress.update(|report| report.block = Some(block)))
}

async fn serve(
    engine: &mut Engine,
    requests: &mut mpsc::UnboundedReceiver<CutOverRequest>,
) -> Result<MirrorReport> {
    while !engine.journal.state.is_cut_over() {
        let request = async {
            match requests.recv().await {
                Some(request) => request,
                None => pending().await,
            }
        };
        let request = Box::pin(follow::follow(engine, request)).await?;
        let result = report_cut_over(engine).await;
        let report = result.as_ref().ok().cloned();
        if let Err(Err(unheard)) = request.send(result) {
            tracing::warn!("{unheard:#}");
        }
        if let Some(report) = report {
            return Ok(report);
        }
        engine.allows_gaps = true;
        Box::pin(cut_over::recover(engine)).await?;
        Box::pin(way_back::block_again(engine, None)).await?;
    }
    report_cut_over(engine).await
}
