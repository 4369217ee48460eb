//! Which records have waited long enough for a request to fill. No I/O.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

const DEFAULT_LONGEST: Duration = Duration::from_millis(750);
/// Long enough for the rest of a burst to arrive.
const WHILE_AWAITED: Duration = Duration::from_millis(1);

/// Who has nothing to do, which makes waiting for more records pointless.
#[derive(Clone, Copy)]
pub(super) enum Idle {
    Neither,
    Input,
    InputAndSink,
}

pub(super) struct Linger {
    /// As the user set it.
    longest: Option<Duration>,
    /// Where the latest batch that someone waits for ends.
    awaited_end: u64,
    /// When each recent batch came, and the sequence at which it ends.
    arrivals: VecDeque<(Instant, u64)>,
    due: u64,
}

impl Linger {
    pub(super) fn new(longest: Option<Duration>) -> Self {
        Self { longest, awaited_end: 0, arrivals: VecDeque::new(), due: 0 }
    }

    pub(super) fn arrived(&mut self, end: u64, is_awaited: bool, now: Instant) {
        if is_awaited && self.longest.is_none() {
            self.awaited_end = end;
        }
        match self.arrivals.back_mut() {
            // Batches within a millisecond share an entry, which bounds the list.
            Some((at, last_end)) if now - *at < Duration::from_millis(1) => *last_end = end,
            _ => self.arrivals.push_back((now, end)),
        }
    }

    /// Records with a sequence below this leave now. If the runner is waiting for the source and
    /// nothing has come for a while, that is all of them.
    pub(super) fn due(&mut self, now: Instant, idle: Idle) -> u64 {
        while self.deadline(idle).is_some_and(|deadline| deadline <= now) {
            self.due = self.arrivals.pop_front().map_or(self.due, |(_, end)| end);
        }
        self.due
    }

    /// When [`due`](Self::due) next rises.
    pub(super) fn deadline(&self, idle: Idle) -> Option<Instant> {
        let longest = self.longest.unwrap_or(DEFAULT_LONGEST);
        let after_latest = match idle {
            Idle::InputAndSink if self.due < self.awaited_end => WHILE_AWAITED,
            Idle::InputAndSink | Idle::Input => longest / 5,
            Idle::Neither => longest,
        };
        Some((self.arrivals.front()?.0 + longest).min(self.arrivals.back()?.0 + after_latest))
    }
}
