//! When to commit, and how far ahead of the last save records may be sent. No I/O.
//!
//! The *send limit* is a saved promise that no record past it has been sent. It lets the next run
//! tell which records may be replays. It is saved well ahead of need, so sending seldom waits.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::commit::Commit;
use super::tally::Tally;
use crate::ledger::Ledger;

/// Each save writes the whole state, so a large one is saved seldom enough to keep to this rate.
const STATE_BYTES_A_SECOND: f64 = 1e6;
const LEAST_HEADROOM: u64 = 10_000;

pub(super) struct Saving {
    /// `None` without a checkpoint.
    limit: Option<SendLimit>,
    interval: Duration,
    pub(super) next_save: Instant,
    last_save: Instant,
    waiters: Vec<oneshot::Sender<()>>,
    /// The committer holds a cut, or notifications, that no flush has covered.
    has_unsaved_cut: bool,
    has_unsent_notifications: bool,
    work_at_cut: u64,
}

struct SendLimit {
    /// What earlier runs may have sent, below which the limit never falls.
    inherited: u64,
    saved: u64,
    being_saved: u64,
    headroom: u64,
    read_at_last_save: u64,
}

impl Saving {
    pub(super) fn new(inherited_limit: Option<u64>, read: u64, interval: Duration) -> Self {
        Self {
            limit: inherited_limit.map(|inherited| SendLimit {
                inherited,
                saved: 0,
                being_saved: 0,
                headroom: LEAST_HEADROOM,
                read_at_last_save: read,
            }),
            interval,
            next_save: Instant::now(),
            last_save: Instant::now(),
            waiters: Vec::new(),
            has_unsaved_cut: inherited_limit.is_some(),
            has_unsent_notifications: false,
            work_at_cut: 0,
        }
    }

    pub(super) fn add_waiter(&mut self, waiter: oneshot::Sender<()>) {
        self.waiters.push(waiter);
    }

    /// Whether all of the job's first `read` records may be sent.
    pub(super) fn allows(&self, read: u64) -> bool {
        self.limit.as_ref().is_none_or(|limit| read <= limit.saved)
    }

    pub(super) fn has_unsaved(&self, ledger: &Ledger) -> bool {
        self.has_unsaved_cut || ledger.has_new_cut()
    }

    /// The commit to start now, if one is called for.
    pub(super) fn plan(
        &mut self,
        ledger: &mut Ledger,
        tally: &Tally,
        aligned: bool,
    ) -> Option<Commit> {
        let now = Instant::now();
        let read = tally.base().read + ledger.totals().read;
        let save_is_due = self.limit.is_some() && self.has_unsaved(ledger) && self.next_save <= now;
        let someone_waits =
            !self.waiters.is_empty() || self.has_unsent_notifications || ledger.has_notifications();
        let flush = aligned && (save_is_due || someone_waits);
        let limit = self.limit.as_mut().and_then(|limit| {
            (flush || read + limit.headroom / 2 > limit.saved).then(|| limit.extend(read))
        });
        (flush || limit.is_some() || ledger.has_rejections())
            .then(|| self.commit(ledger, tally, flush, limit))
    }

    /// The last commit of a pass, whose send limit is exactly what was sent.
    pub(super) fn plan_last(
        &mut self,
        ledger: &mut Ledger,
        tally: &Tally,
        aligned: bool,
        sent: u64,
    ) -> Commit {
        let limit = self.limit.as_ref();
        let limit =
            limit.map(|limit| limit.inherited.max(tally.base().read + ledger.read_before(sent)));
        self.commit(ledger, tally, aligned, limit)
    }

    fn commit(
        &mut self,
        ledger: &mut Ledger,
        tally: &Tally,
        flush: bool,
        limit: Option<u64>,
    ) -> Commit {
        let settled = ledger.take_settled();
        self.work_at_cut += settled.cut.work;
        self.has_unsaved_cut = !flush && (self.has_unsaved_cut || settled.cut.batches > 0);
        self.has_unsent_notifications =
            !flush && (self.has_unsent_notifications || !settled.cut.notifications.is_empty());
        let mut waiters = Vec::new();
        if flush {
            self.last_save = Instant::now();
            self.next_save = self.last_save + self.interval;
            waiters = std::mem::take(&mut self.waiters);
        }
        Commit {
            settled,
            flush,
            send_limit: limit,
            fraction: tally.fraction(self.work_at_cut),
            waiters,
        }
    }

    pub(super) fn committed(&mut self, state_bytes: usize) {
        let pause = Duration::from_secs_f64(state_bytes as f64 / STATE_BYTES_A_SECOND);
        self.next_save = self.next_save.max(self.last_save + pause);
        if let Some(limit) = &mut self.limit {
            limit.saved = limit.being_saved;
        }
    }
}

impl SendLimit {
    fn extend(&mut self, read: u64) -> u64 {
        let lately = read - std::mem::replace(&mut self.read_at_last_save, read);
        self.headroom = (4 * lately).max(self.headroom / 2).max(LEAST_HEADROOM);
        self.being_saved = (read + self.headroom).max(self.inherited).max(self.saved);
        self.being_saved
    }
}
