//! The loop at the centre of a pass. It waits for one thing to happen, enters it, and starts what
//! may start.

use std::time::Duration;

use futures::future::{BoxFuture, FusedFuture, OptionFuture};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::commit::Committer;
use super::ending::Ending;
use super::intake::Prepared;
use super::linger::Linger;
use super::saving::Saving;
use super::tally::Tally;
use super::traffic::Traffic;
use super::{Observers, Settings, Stop};
use crate::ledger::Ledger;
use crate::{Error, ErrorKind, Event, Record, Result};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Driver<'a> {
    ledger: Ledger,
    traffic: Traffic,
    linger: Linger,
    saving: Saving,
    ending: Ending,
    /// A batch that waits for everything before it to be saved.
    after_save: Option<Prepared>,
    /// Records that wait for a save to extend the reach.
    beyond_reach: Option<Vec<Record>>,
    /// The committer is here while it is idle, and inside `running` while it works.
    committer: Option<Committer<'a>>,
    running: Option<Running<'a>>,
    next_progress: Instant,
    tally: &'a mut Tally,
    observers: &'a Observers,
    settings: &'a Settings,
}

struct Running<'a> {
    commit: BoxFuture<'a, (Committer<'a>, Result<()>)>,
    holds_back_writes: bool,
    frees_memory: usize,
}

impl<'a> Driver<'a> {
    pub(super) fn new(
        traffic: Traffic,
        committer: Committer<'a>,
        inherited_reach: Option<u64>,
        tally: &'a mut Tally,
        observers: &'a Observers,
        settings: &'a Settings,
    ) -> Self {
        Self {
            ledger: Ledger::default(),
            traffic,
            linger: Linger::new(settings.linger),
            saving: Saving::new(inherited_reach, tally.base().read),
            ending: Ending::new(),
            after_save: None,
            beyond_reach: None,
            committer: Some(committer),
            running: None,
            next_progress: Instant::now(),
            tally,
            observers,
            settings,
        }
    }

    pub(super) async fn run(
        mut self,
        mut batches: BoxStream<'_, Result<Prepared>>,
        mut save_requests: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
        stop: &mut Stop,
    ) -> Result<()> {
        loop {
            let now = Instant::now();
            self.start_work(now);
            if self.is_over(now) {
                break;
            }
            let (has_room, wake_at) = (self.has_room(), self.wake_at(now));
            let commit = OptionFuture::from(self.running.as_mut().map(|run| &mut run.commit));
            tokio::select! {
                biased;
                () = &mut *stop, if !stop.is_terminated() => self.ending.stop(),
                Some((committer, result)) = commit => self.end_commit(committer, result),
                Some(waiter) = save_requests.recv() => self.saving.add_waiter(waiter),
                Some(attempt) = self.traffic.next_attempt() => {
                    let landed = attempt
                        .and_then(|attempt| self.traffic.land(attempt, &mut self.ledger, self.observers));
                    landed.unwrap_or_else(|error| self.ending.fail(error));
                }
                batch = batches.next(), if has_room => match batch {
                    Some(Ok(prepared)) if prepared.needs_save_before => self.after_save = Some(prepared),
                    Some(Ok(prepared)) => self.admit(prepared),
                    end => self.ending.end_input(end.transpose().map(drop)),
                },
                () = tokio::time::sleep_until(wake_at) => {}
            }
            self.advance();
        }
        drop(batches);
        self.conclude().await
    }

    fn is_memory_full(&self) -> bool {
        self.ledger.memory() > self.settings.ledger_memory()
    }

    fn has_room(&self) -> bool {
        self.ending.is_reading()
            && self.after_save.is_none()
            && self.beyond_reach.is_none()
            && !self.is_memory_full()
            && !self.traffic.queue.is_stocked()
    }

    fn admit(&mut self, Prepared { entry, records, unreadable, .. }: Prepared) {
        for (input, reason, remedies) in &unreadable {
            self.observers.tell(Event::InputRejected { input, reason, remedies });
        }
        if !records.is_empty() {
            self.linger.arrived(entry.end, Instant::now());
            self.beyond_reach = Some(records);
        }
        self.ledger.begin(entry);
    }

    fn advance(&mut self) {
        self.ledger.advance(|rejection| self.observers.tell(Event::Rejected(rejection)));
        let limit = self.settings.max_rejects;
        if self.tally.base().rejected + self.ledger.totals().rejected > limit {
            let message =
                format!("more than {limit} records were rejected, so the run ended early");
            self.ending.fail(Error::new(ErrorKind::TooManyRejects, message));
        }
    }

    fn start_work(&mut self, now: Instant) {
        if self.after_save.is_some() && self.ledger.is_empty() && self.running.is_none() {
            let is_saved = !self.saving.has_unsaved(&self.ledger) && self.ending.is_reading();
            match self.after_save.take_if(|_| is_saved) {
                Some(prepared) => {
                    self.admit(prepared);
                    self.advance();
                }
                None => self.saving.next_save = now,
            }
        }
        if self.saving.allows(self.tally.base().read + self.ledger.totals().read)
            && let Some(records) = self.beyond_reach.take()
        {
            self.traffic.queue.extend(records);
        }
        self.start_commit();

        let is_held = self.running.as_ref().is_some_and(|running| running.holds_back_writes);
        let mut due = self.linger.due(now, self.has_room());
        if !self.ending.is_reading() || self.after_save.is_some() {
            due = u64::MAX;
        } else if self.is_memory_full() {
            due = due.max(self.ledger.oldest_end().unwrap_or_default());
        }
        if !is_held && now < self.ending.send_until {
            self.traffic.launch(due, &self.ledger);
        }

        if self.next_progress <= now {
            self.next_progress = now + PROGRESS_INTERVAL;
            self.tally.update(&self.ledger);
            self.observers.tell(Event::Progress(&self.tally.report()));
        }
    }

    fn start_commit(&mut self) {
        let Some(mut committer) = self.committer.take() else { return };
        let aligned = self.traffic.is_aligned_with(&self.ledger);
        // What is left at the end goes into the last commit.
        let is_needed = self.ending.is_reading() || !self.ledger.is_empty();
        match is_needed.then(|| self.saving.plan(&mut self.ledger, self.tally, aligned)).flatten() {
            None => self.committer = Some(committer),
            Some(commit) => {
                self.running = Some(Running {
                    holds_back_writes: commit.flush && self.traffic.is_total(),
                    frees_memory: commit.settled.memory,
                    commit: async move {
                        let result = committer.commit(commit).await;
                        (committer, result)
                    }
                    .boxed(),
                });
            }
        }
    }

    fn end_commit(&mut self, committer: Committer<'a>, result: Result<()>) {
        self.committer = Some(committer);
        self.ledger.free(self.running.take().map_or(0, |running| running.frees_memory));
        self.saving.committed();
        result.unwrap_or_else(|error| self.ending.fail(error));
    }

    fn is_over(&self, now: Instant) -> bool {
        let nothing_to_send = self.ledger.is_empty() || self.ending.send_until <= now;
        !self.ending.is_reading()
            && ((self.traffic.is_idle() && nothing_to_send) || self.ending.wait_until <= now)
    }

    fn wake_at(&self, now: Instant) -> Instant {
        let deadlines = [
            self.linger.deadline(self.has_room()),
            Some(self.traffic.held_until()),
            Some(self.saving.next_save),
            Some(self.ending.send_until),
            Some(self.ending.wait_until),
        ];
        deadlines
            .into_iter()
            .flatten()
            .filter(|&at| at > now)
            .fold(self.next_progress, Instant::min)
    }

    async fn conclude(mut self) -> Result<()> {
        let maybe_duplicated = self.traffic.shut_down().await;
        if let Some(running) = &mut self.running {
            let (committer, result) = (&mut running.commit).await;
            self.end_commit(committer, result);
        }
        self.tally.update(&self.ledger);
        self.tally.add_maybe_duplicated(maybe_duplicated);

        let (aligned, sent) = (self.traffic.is_aligned_with(&self.ledger), self.traffic.sent());
        let mut last = self.saving.plan_last(&mut self.ledger, self.tally, aligned, sent);
        for rejection in self.ledger.take_stranded_rejections() {
            self.observers.tell(Event::Rejected(&rejection));
            last.settled.later_rejections.push(rejection);
        }
        let Some(mut committer) = self.committer else { return self.ending.into_result(false) };
        let result = self.ending.into_result(self.ledger.is_empty());
        let committed = committer.commit(last).await;
        let Err(error) = result else {
            committed?;
            return committer.finish().await;
        };
        match (committed.and(committer.abandon().await), error.kind()) {
            // These kinds promise that the progress is saved.
            (Err(unsaved), ErrorKind::Stopped | ErrorKind::SnapshotLost) => Err(unsaved),
            _ => Err(error),
        }
    }
}
