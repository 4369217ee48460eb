//! Which records have waited long enough for a request to fill. No I/O.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

pub(super) struct Linger {
    longest: Duration,
    /// When each recent batch came, and the sequence at which it ends.
    arrivals: VecDeque<(Instant, u64)>,
    due: u64,
}

impl Linger {
    pub(super) fn new(longest: Duration) -> Self {
        Self { longest, arrivals: VecDeque::new(), due: 0 }
    }

    pub(super) fn arrived(&mut self, end: u64, now: Instant) {
        match self.arrivals.back_mut() {
            // Batches within a millisecond share an entry, which bounds the list.
            Some((at, last_end)) if now - *at < Duration::from_millis(1) => *last_end = end,
            _ => self.arrivals.push_back((now, end)),
        }
    }

    /// Records with a sequence below this leave now. If the runner is waiting for the source and
    /// nothing has come for a while, that is all of them.
    pub(super) fn due(&mut self, now: Instant, is_reading: bool) -> u64 {
        while self.deadline(is_reading).is_some_and(|deadline| deadline <= now) {
            self.due = self.arrivals.pop_front().map_or(self.due, |(_, end)| end);
        }
        self.due
    }

    /// When [`due`](Self::due) next rises.
    pub(super) fn deadline(&self, is_reading: bool) -> Option<Instant> {
        let oldest = self.arrivals.front()?.0 + self.longest;
        let idle = self.arrivals.back()?.0 + self.longest / 5;
        Some(if is_reading { oldest.min(idle) } else { oldest })
    }
}
