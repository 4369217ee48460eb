//! When to commit, and how far ahead of the last save records may be sent. No I/O.
//!
//! The *reach* is a saved promise that no record past it has been sent. It lets the next run tell
//! which records may be replays. It is saved well ahead of need, so sending seldom waits for it.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::commit::Commit;
use super::tally::Tally;
use crate::ledger::Ledger;

const SAVE_INTERVAL: Duration = Duration::from_millis(500);
const LEAST_HEADROOM: u64 = 10_000;

pub(super) struct Saving {
    /// `None` without a checkpoint.
    reach: Option<Reach>,
    pub(super) next_save: Instant,
    waiters: Vec<oneshot::Sender<()>>,
    /// The committer holds a cut, or notifications, that no flush has covered.
    has_unsaved_cut: bool,
    has_unsent_notifications: bool,
    work_at_cut: u64,
}

struct Reach {
    /// What earlier runs may have sent, below which the reach never falls.
    inherited: u64,
    saved: u64,
    being_saved: u64,
    headroom: u64,
    read_at_last_save: u64,
}

impl Saving {
    pub(super) fn new(inherited_reach: Option<u64>, read: u64) -> Self {
        Self {
            reach: inherited_reach.map(|inherited| Reach {
                inherited,
                saved: 0,
                being_saved: 0,
                headroom: LEAST_HEADROOM,
                read_at_last_save: read,
            }),
            next_save: Instant::now(),
            waiters: Vec::new(),
            has_unsaved_cut: inherited_reach.is_some(),
            has_unsent_notifications: false,
            work_at_cut: 0,
        }
    }

    pub(super) fn add_waiter(&mut self, waiter: oneshot::Sender<()>) {
        self.waiters.push(waiter);
    }

    /// Whether all of the job's first `read` records may be sent.
    pub(super) fn allows(&self, read: u64) -> bool {
        self.reach.as_ref().is_none_or(|reach| read <= reach.saved)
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
        let save_is_due = self.reach.is_some() && self.has_unsaved(ledger) && self.next_save <= now;
        let someone_waits =
            !self.waiters.is_empty() || self.has_unsent_notifications || ledger.has_notifications();
        let flush = aligned && (save_is_due || someone_waits);
        let reach = self.reach.as_mut().and_then(|reach| {
            (flush || read + reach.headroom / 2 > reach.saved).then(|| reach.extend(read))
        });
        (flush || reach.is_some() || ledger.has_rejections())
            .then(|| self.commit(ledger, tally, flush, reach))
    }

    /// The last commit of a pass, whose reach is exactly what was sent.
    pub(super) fn plan_last(
        &mut self,
        ledger: &mut Ledger,
        tally: &Tally,
        aligned: bool,
        sent: u64,
    ) -> Commit {
        let reach = self.reach.as_ref();
        let reach =
            reach.map(|reach| reach.inherited.max(tally.base().read + ledger.read_before(sent)));
        self.commit(ledger, tally, aligned, reach)
    }

    fn commit(
        &mut self,
        ledger: &mut Ledger,
        tally: &Tally,
        flush: bool,
        reach: Option<u64>,
    ) -> Commit {
        let settled = ledger.take_settled();
        self.work_at_cut += settled.cut.work;
        self.has_unsaved_cut = !flush && (self.has_unsaved_cut || settled.cut.batches > 0);
        self.has_unsent_notifications =
            !flush && (self.has_unsent_notifications || !settled.cut.notifications.is_empty());
        let mut waiters = Vec::new();
        if flush {
            self.next_save = Instant::now() + SAVE_INTERVAL;
            waiters = std::mem::take(&mut self.waiters);
        }
        Commit { settled, flush, reach, fraction: tally.fraction(self.work_at_cut), waiters }
    }

    pub(super) fn committed(&mut self) {
        if let Some(reach) = &mut self.reach {
            reach.saved = reach.being_saved;
        }
    }
}

impl Reach {
    fn extend(&mut self, read: u64) -> u64 {
        let lately = read - std::mem::replace(&mut self.read_at_last_save, read);
        self.headroom = (4 * lately).max(self.headroom / 2).max(LEAST_HEADROOM);
        self.being_saved = (read + self.headroom).max(self.inherited).max(self.saved);
        self.being_saved
    }
}
