//! The loop at the centre of a pass. It waits for one thing to happen, enters it, and starts what
//! may start.

use std::time::Duration;

use futures::StreamExt;
use futures::future::FusedFuture;
use futures::stream::BoxStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::commit::Committer;
use super::commit_slot::{CommitSlot, Committed};
use super::ending::{Ending, StopSignal};
use super::intake::Prepared;
use super::linger::{Idle, Linger};
use super::saving::Saving;
use super::settings::{Observers, RunSettings};
use super::tally::Tally;
use super::traffic::Traffic;
use crate::ledger::Ledger;
use crate::{Error, ErrorKind, Event, Record, Result};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Driver<'a> {
    ledger: Ledger,
    traffic: Traffic,
    linger: Linger,
    saving: Saving,
    ending: Ending,
    inflow: Inflow,
    commits: CommitSlot<'a>,
    next_progress: Instant,
    tally: &'a mut Tally,
    observers: &'a Observers,
    settings: &'a RunSettings,
}

/// Whether the next batch may come in.
#[derive(Default)]
enum Inflow {
    #[default]
    Open,
    /// This batch waits for everything before it to be saved.
    AwaitingSave(Box<Prepared>),
    /// These records are in the ledger, and wait for a save to raise the send limit.
    AwaitingSendLimit(Vec<Record>),
}

impl<'a> Driver<'a> {
    pub(super) fn new(
        traffic: Traffic,
        committer: Committer<'a>,
        inherited_send_limit: Option<u64>,
        tally: &'a mut Tally,
        observers: &'a Observers,
        settings: &'a RunSettings,
    ) -> Self {
        Self {
            ledger: Ledger::default(),
            traffic,
            linger: Linger::new(settings.linger),
            saving: Saving::new(inherited_send_limit, tally.base().read, settings.save_interval),
            ending: Ending::new(),
            inflow: Inflow::Open,
            commits: CommitSlot::Idle(Box::new(committer)),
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
        stop: &mut StopSignal,
    ) -> Result<()> {
        loop {
            let now = Instant::now();
            self.start_work(now);
            if self.is_over(now) {
                break;
            }
            let has_room = self.has_room();
            let wake_at = self.wake_at(now);
            tokio::select! {
                biased;
                () = &mut *stop, if !stop.is_terminated() => self.ending.stop(),
                Some(committed) = self.commits.ended() => self.end_commit(committed),
                Some(waiter) = save_requests.recv() => self.saving.add_waiter(waiter),
                Some(attempt) = self.traffic.next_attempt() => {
                    let landed = attempt
                        .and_then(|attempt| self.traffic.land(attempt, &mut self.ledger, self.observers));
                    landed.unwrap_or_else(|error| self.ending.fail(error));
                }
                batch = batches.next(), if has_room => match batch {
                    Some(Ok(prepared)) if prepared.needs_save_before => {
                        self.inflow = Inflow::AwaitingSave(Box::new(prepared));
                    }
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
            && matches!(self.inflow, Inflow::Open)
            && !self.is_memory_full()
            && !self.traffic.queue.is_stocked()
    }

    fn idle(&self) -> Idle {
        match (self.has_room(), self.traffic.is_idle()) {
            (true, true) => Idle::InputAndSink,
            (true, false) => Idle::Input,
            (false, _) => Idle::Neither,
        }
    }

    fn admit(&mut self, Prepared { batch, records, unreadable, is_awaited, .. }: Prepared) {
        for (input, reason, remedies) in &unreadable {
            self.tally.first_rejected.get_or_insert_with(|| format!("{input}: {reason}"));
            self.observers.tell(Event::InputRejected { input, reason, remedies });
        }
        if !records.is_empty() {
            self.linger.arrived(batch.end, is_awaited, Instant::now());
            self.inflow = Inflow::AwaitingSendLimit(records);
        }
        self.ledger.begin(batch);
    }

    fn advance(&mut self) {
        self.ledger.advance(|rejection| {
            self.tally.first_rejected.get_or_insert_with(|| rejection.in_full());
            self.observers.tell(Event::Rejected(rejection));
        });
        let limit = self.settings.max_rejects;
        if self.tally.base().rejected + self.ledger.totals().rejected > limit {
            let message =
                format!("more than {limit} records were rejected, so the run ended early");
            self.ending.fail(Error::new(ErrorKind::TooManyRejects, message));
        }
    }

    fn start_work(&mut self, now: Instant) {
        self.reopen_inflow(now);
        // What is left at the end goes into the last commit.
        if self.ending.is_reading() || !self.ledger.is_empty() {
            let aligned = self.traffic.is_aligned_with(&self.ledger);
            self.commits.start(|| self.saving.plan(&mut self.ledger, self.tally, aligned));
        }

        let mut due = self.linger.due(now, self.idle());
        if !self.ending.is_reading() || matches!(self.inflow, Inflow::AwaitingSave(_)) {
            due = u64::MAX;
        } else if self.is_memory_full() {
            due = due.max(self.ledger.oldest_end().unwrap_or_default());
        }
        let is_held = self.commits.is_flushing() && self.traffic.is_total();
        if !is_held && now < self.ending.send_until {
            self.traffic.launch(due, &self.ledger);
        }

        if self.next_progress <= now {
            self.next_progress = now + PROGRESS_INTERVAL;
            self.tally.update(&self.ledger);
            self.observers.tell(Event::Progress(&self.tally.report()));
        }
    }

    /// Lets in what waits, as far as the saves so far allow.
    fn reopen_inflow(&mut self, now: Instant) {
        let is_quiet = self.ledger.is_empty() && self.commits.is_idle();
        let is_saved = !self.saving.has_unsaved(&self.ledger) && self.ending.is_reading();
        match std::mem::take(&mut self.inflow) {
            Inflow::AwaitingSave(prepared) if is_quiet && is_saved => {
                self.admit(*prepared);
                self.advance();
            }
            waiting @ Inflow::AwaitingSave(_) if is_quiet => {
                self.saving.next_save = now;
                self.inflow = waiting;
            }
            unchanged => self.inflow = unchanged,
        }
        let read = self.tally.base().read + self.ledger.totals().read;
        match std::mem::take(&mut self.inflow) {
            Inflow::AwaitingSendLimit(records) if self.saving.allows(read) => {
                self.traffic.queue.extend(records);
            }
            unchanged => self.inflow = unchanged,
        }
    }

    fn end_commit(&mut self, Committed { result, freed_memory, state_bytes }: Committed) {
        self.ledger.free(freed_memory);
        self.saving.committed(state_bytes);
        result.unwrap_or_else(|error| self.ending.fail(error));
    }

    fn is_over(&self, now: Instant) -> bool {
        let nothing_to_send = self.ledger.is_empty() || self.ending.send_until <= now;
        !self.ending.is_reading()
            && ((self.traffic.is_idle() && nothing_to_send) || self.ending.wait_until <= now)
    }

    fn wake_at(&self, now: Instant) -> Instant {
        let deadlines = [
            self.linger.deadline(self.idle()),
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
        if let Some(committed) = self.commits.ended().await {
            self.end_commit(committed);
        }
        self.tally.update(&self.ledger);
        self.tally.add_maybe_duplicated(maybe_duplicated);

        let aligned = self.traffic.is_aligned_with(&self.ledger);
        let sent = self.traffic.sent();
        let mut last = self.saving.plan_last(&mut self.ledger, self.tally, aligned, sent);
        for rejection in self.ledger.take_stranded_rejections() {
            self.tally.first_rejected.get_or_insert_with(|| rejection.in_full());
            self.observers.tell(Event::Rejected(&rejection));
            last.settled.later_rejections.push(rejection);
        }
        let CommitSlot::Idle(mut committer) = self.commits else {
            return self.ending.into_result(false);
        };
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
