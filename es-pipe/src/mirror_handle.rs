//! A mirror that runs beside a program's other work.

use es_pipe_client::cluster::Stop;
use es_pipe_core::{Error, ErrorKind, Result, plumbing};
use es_pipe_lifecycle::mirror::{CutOverRequest, MirrorPhase, MirrorReport, Progress};
use futures::FutureExt;
use futures::future::select;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::job::Mode;
use crate::mirror::{Mirror, refused};

/// Watches and steers a [`Mirror`] that was [started](Mirror::start).
///
/// Dropping it stops the mirror, which then saves its checkpoint and lifts the block of any cut-over
/// that is under way.
#[must_use = "dropping the handle stops the mirror"]
pub struct MirrorHandle {
    progress: Progress,
    requests: mpsc::UnboundedSender<CutOverRequest>,
    can_cut_over: bool,
    /// The mirror stops when this is dropped.
    running: oneshot::Sender<()>,
    task: JoinHandle<Result<MirrorReport>>,
}

impl Mirror {
    /// [Follows](Self::follow) in a task of its own, until the handle cuts it over or stops it.
    ///
    /// A job that was cut over before goes straight to [`MirrorPhase::CutOver`].
    ///
    /// # Errors
    /// If the job's addresses or options are wrong. Later failures come from [`MirrorHandle::stop`].
    pub async fn start(mut self) -> Result<MirrorHandle> {
        if self.job.mode == Mode::MoveAndVerify {
            return Err(refused("a mirror that follows has no end at which to verify", "verify"));
        }
        let (running, dropped) = oneshot::channel();
        self.job.stop = Stop::when(select(Box::pin(self.job.stop.signal()), dropped));
        let progress = self.progress.clone();
        let (requests, mut received) = mpsc::unbounded_channel();
        let mirror = Box::pin(self.resolved()).await?;
        let can_cut_over = mirror.compared_input().is_none();
        let config = match can_cut_over && mirror.interval.is_none() {
            true => Ok(Box::pin(mirror.checked_config(true)).await?),
            false => Err(Box::new(mirror)),
        };
        let ending = progress.clone();
        let work = async move {
            let result = match config {
                Ok(config) => config.serve(&mut received).boxed().await,
                Err(mirror) => mirror.follow().boxed().await.map(|never| match never {}),
            };
            ending.end();
            match result {
                Err(error) if error.kind() == ErrorKind::Stopped => Ok(ending.report()),
                result => result,
            }
        };
        Ok(MirrorHandle { progress, requests, can_cut_over, running, task: plumbing::spawn(work) })
    }
}

impl MirrorHandle {
    /// What the mirror is doing.
    pub fn phase(&self) -> MirrorPhase {
        self.report().phase()
    }

    /// Its totals and its lag so far.
    pub fn report(&self) -> MirrorReport {
        self.progress.report()
    }

    /// [Cuts over](Mirror::cut_over) once the present round is done. That ends the mirror, and a
    /// second call gives the same report.
    ///
    /// # Errors
    /// If the cut-over fails, after which the block is lifted and the mirror follows on. Also if the
    /// mirror has ended, for a reason that [`stop`](Self::stop) gives.
    ///
    /// # Cancellation
    /// Dropping the future does not stop the cut-over.
    pub async fn cut_over(&self) -> Result<MirrorReport> {
        if !self.can_cut_over {
            return Err(Error::usage("only an index can be cut over from"));
        }
        let (request, answer) = oneshot::channel();
        // A mirror that has ended drops the request.
        drop(self.requests.send(request));
        answer.await.unwrap_or_else(|_| {
            Some(self.report()).filter(|report| report.block().is_some()).ok_or_else(|| {
                Error::new(ErrorKind::Stopped, "the mirror ended before its cut-over")
            })
        })
    }

    /// [Lifts](es_pipe_lifecycle::WriteBlock::lift) the block that the cut-over has left on the source.
    ///
    /// # Errors
    /// If no cut-over is done, or the source cannot be reached or refuses.
    pub async fn lift_block(&self) -> Result<()> {
        match self.report().block() {
            Some(block) => block.lift().await,
            None => Err(Error::usage("no cut-over is done, so there is no block to lift")),
        }
    }

    /// Completes once the mirror has ended: by a cut-over, a failure, or the job's own stop signal.
    pub async fn ended(&self) {
        self.requests.closed().await;
    }

    /// Stops the mirror if it still runs, and waits until it has saved its checkpoint.
    ///
    /// # Errors
    /// The failure that ended it, if one did.
    pub async fn stop(self) -> Result<MirrorReport> {
        drop(self.running);
        self.task.await?
    }
}

impl std::fmt::Debug for MirrorHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MirrorHandle").field("report", &self.report()).finish_non_exhaustive()
    }
}
