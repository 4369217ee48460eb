//! Makes finished work permanent, in the order that a crash allows: the rejects, the sink, the
//! checkpoint, and only then word to whoever waits.

use std::sync::atomic::Ordering;

use tokio::sync::oneshot;

use super::job::{ClaimedJob, ProgressStep};
use super::rejects::Rejects;
use super::settings::RunSettings;
use crate::batch::OnDelivered;
use crate::ledger::Settled;
use crate::sink::SinkLink;
use crate::{Error, ErrorKind, Rejection, Remedy, Result, Sink};

/// One round of work for the [`Committer`].
pub(super) struct Commit {
    pub(super) settled: Settled,
    /// Whether to flush the sink and save the progress. If not, the progress waits for a later one.
    pub(super) flush: bool,
    /// A new send limit to save.
    pub(super) send_limit: Option<u64>,
    /// How much of the pass is done at the cut.
    pub(super) fraction: Option<f64>,
    pub(super) waiters: Vec<oneshot::Sender<()>>,
}

pub(super) struct Committer<'a> {
    sink: &'a dyn Sink,
    link: &'a SinkLink,
    rejects: Option<Rejects<'a>>,
    job: Option<&'a mut ClaimedJob>,
    settings: &'a RunSettings,
    /// The job at the latest cut, which may be ahead of its last save.
    progress: ProgressStep,
    /// Whether the latest commit flushed the sink.
    is_flushed: bool,
    /// The share of the job that earlier runs did.
    head_start: f64,
    notifications: Vec<(OnDelivered, Vec<Rejection>)>,
    /// After a failure, the progress may count rejections that were never written.
    has_failed: bool,
}

impl<'a> Committer<'a> {
    pub(super) fn new(
        sink: &'a dyn Sink,
        link: &'a SinkLink,
        rejects: Option<&'a dyn Sink>,
        job: Option<&'a mut ClaimedJob>,
        settings: &'a RunSettings,
    ) -> Self {
        let progress = job.as_ref().map(|job| job.progress()).map(|saved| ProgressStep {
            counts: saved.counts,
            fraction: saved.fraction,
            rejects: saved.rejects.clone(),
            ..ProgressStep::default()
        });
        let progress = progress.unwrap_or_default();
        Self {
            sink,
            link,
            rejects: rejects.map(|sink| Rejects::new(sink, settings)),
            job,
            settings,
            head_start: progress.fraction.unwrap_or_default(),
            progress,
            is_flushed: false,
            notifications: Vec::new(),
            has_failed: false,
        }
    }

    pub(super) async fn commit(&mut self, mut commit: Commit) -> Result<()> {
        if self.has_failed {
            commit.flush = false;
            commit.send_limit = None;
            commit.waiters.clear();
        }
        let result = self.try_commit(commit).await;
        self.has_failed |= result.is_err();
        result
    }

    async fn try_commit(&mut self, commit: Commit) -> Result<()> {
        let Settled { cut, sequence, later_rejections, .. } = commit.settled;
        if let Some(rejects) = &mut self.rejects {
            if cut.batches > 0 {
                rejects.write_up_to_cut(&cut.rejections).await?;
            }
            rejects.write_past_cut(&later_rejections).await?;
        } else if self.job.is_some() && cut.rejections.len() + later_rejections.len() > 0 {
            let message = "the checkpoint cannot move past a rejected record that is kept nowhere";
            let error = Error::new(ErrorKind::TooManyRejects, message);
            return Err(error.with_remedy(Remedy::Set("rejects")));
        }
        self.progress.counts += cut.counts;
        self.progress.partitions.extend(cut.partitions);
        if let Some(fraction) = commit.fraction {
            self.progress.fraction = Some(self.head_start + (1.0 - self.head_start) * fraction);
        }
        self.notifications.extend(cut.notifications);

        if commit.flush {
            if let Some(rejects) = &mut self.rejects {
                self.progress.rejects = rejects.state_at_cut().await?;
            }
            self.link.settled.store(sequence, Ordering::Release);
            self.progress.sink = self.settings.in_time("the output", self.sink.flush()).await?;
        }
        if let Some(job) = self.job.as_mut().filter(|_| commit.flush || commit.send_limit.is_some())
        {
            let send_limit = commit.send_limit.unwrap_or(job.send_limit());
            let step = commit.flush.then(|| ProgressStep {
                partitions: std::mem::take(&mut self.progress.partitions),
                sink: self.progress.sink.take(),
                rejects: self.progress.rejects.clone(),
                ..self.progress
            });
            job.advance(step, send_limit).await?;
        }
        self.is_flushed = commit.flush;
        if commit.flush {
            self.notifications.drain(..).for_each(|(notify, rejections)| notify(&rejections));
            commit.waiters.into_iter().for_each(|waiter| _ = waiter.send(()));
        }
        Ok(())
    }

    /// The size of the last saved state.
    pub(super) fn saved_bytes(&self) -> usize {
        self.job.as_ref().map_or(0, |job| job.saved_bytes())
    }

    /// Completes the outputs and the job, after the last commit of a whole input.
    pub(super) async fn finish(self) -> Result<()> {
        if let Some(rejects) = &self.rejects {
            rejects.close(true).await?;
        }
        // The source ended without a position, so there was no save to flush for.
        if !self.is_flushed {
            self.settings.in_time("the output", self.sink.flush()).await?;
        }
        let mut counts = self.progress.counts;
        counts += self.job.as_ref().and_then(|job| job.earlier()).unwrap_or_default();
        let has_rejections = counts.rejected + counts.rejected_inputs > 0;
        self.link.has_rejections.store(has_rejections, Ordering::Release);
        self.sink.finish().await?;
        match self.job {
            Some(job) => job.finish().await,
            None => Ok(()),
        }
    }

    /// Keeps the rejections of a run that ended early.
    pub(super) async fn abandon(self) -> Result<()> {
        match &self.rejects {
            Some(rejects) => rejects.close(self.job.is_none()).await,
            None => Ok(()),
        }
    }
}
