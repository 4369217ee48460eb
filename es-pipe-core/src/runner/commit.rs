//! Makes finished work permanent, in the order that a crash allows: the rejects, the sink, the
//! checkpoint, and only then word to whoever waits.

use std::sync::atomic::Ordering;

use tokio::sync::oneshot;

use super::Settings;
use super::job::Job;
use super::rejects::Rejects;
use crate::batch::OnDelivered;
use crate::checkpoint::state::Progress;
use crate::ledger::Settled;
use crate::sink::SinkLink;
use crate::{Rejection, Result, Sink};

/// One round of work for the [`Committer`].
pub(super) struct Commit {
    pub(super) settled: Settled,
    /// Whether to flush the sink and save the progress. If not, the progress waits for a later one.
    pub(super) flush: bool,
    /// A new reach to save.
    pub(super) reach: Option<u64>,
    /// How much of the pass is done at the cut.
    pub(super) fraction: Option<f64>,
    pub(super) waiters: Vec<oneshot::Sender<()>>,
}

pub(super) struct Committer<'a> {
    sink: &'a dyn Sink,
    link: &'a SinkLink,
    rejects: Option<Rejects<'a>>,
    job: Option<&'a mut Job>,
    settings: &'a Settings,
    /// The job at the latest cut, which may be ahead of its last save.
    progress: Progress,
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
        job: Option<&'a mut Job>,
        settings: &'a Settings,
    ) -> Self {
        let progress = job.as_ref().map(|job| job.progress().clone()).unwrap_or_default();
        Self {
            sink,
            link,
            rejects: rejects.map(|sink| Rejects::new(sink, settings)),
            job,
            settings,
            head_start: progress.fraction.unwrap_or_default(),
            progress,
            notifications: Vec::new(),
            has_failed: false,
        }
    }

    pub(super) async fn commit(&mut self, mut commit: Commit) -> Result<()> {
        if self.has_failed {
            (commit.flush, commit.reach) = (false, None);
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
        if let Some(job) = self.job.as_mut().filter(|_| commit.flush || commit.reach.is_some()) {
            let reach = commit.reach.unwrap_or(job.reach());
            job.advance(commit.flush.then(|| self.progress.clone()), reach).await?;
        }
        if commit.flush {
            self.notifications.drain(..).for_each(|(notify, rejections)| notify(&rejections));
            commit.waiters.into_iter().for_each(|waiter| _ = waiter.send(()));
        }
        Ok(())
    }

    /// Completes the outputs and the job, after the last commit of a whole input.
    pub(super) async fn finish(self) -> Result<()> {
        if let Some(rejects) = &self.rejects {
            rejects.close(true).await?;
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
