//! How many requests to keep in flight: enough that the sink is busy, too few for it to queue.
//!
//! As in TCP Vegas, the quickest times yet seen stand for an idle sink, and any more than that is
//! time spent waiting. A sink that pushes back outranks the estimate.

use std::time::Duration;

const START: usize = 3;
/// Estimated requests waiting at the sink, below which the level rises and above which it falls.
const TOO_FEW_WAITING: f64 = 1.0;
const TOO_MANY_WAITING: f64 = 2.5;
/// Rounds to stay below a level at which the sink pushed back. It doubles with each push-back.
const FIRST_HOLD: u32 = 8;
const LONGEST_HOLD: u32 = 256;

#[derive(Debug)]
pub(super) struct Concurrency {
    level: usize,
    ceiling: usize,
    is_fixed: bool,
    is_doubling: bool,
    /// In seconds: the least that any request took, and the least for each byte.
    quickest: f64,
    quickest_byte: f64,
    /// The bytes and seconds of the latest requests at this level.
    round: Vec<(f64, f64)>,
    /// Rises when the level falls, so that requests sent before then are not blamed twice.
    epoch: u64,
    rounds_held: u32,
    next_hold: u32,
}

/// The conditions under which a request was sent.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ticket {
    epoch: u64,
    in_flight: usize,
}

impl Concurrency {
    pub(super) fn new(ceiling: usize, is_fixed: bool) -> Self {
        Self {
            level: if is_fixed { ceiling } else { ceiling.min(START) },
            ceiling,
            is_fixed,
            is_doubling: true,
            quickest: f64::INFINITY,
            quickest_byte: f64::INFINITY,
            round: Vec::new(),
            epoch: 0,
            rounds_held: 0,
            next_hold: FIRST_HOLD,
        }
    }

    pub(super) fn level(&self) -> usize {
        self.level
    }

    /// For a request that makes `in_flight` with those already out.
    pub(super) fn ticket(&self, in_flight: usize) -> Ticket {
        Ticket { epoch: self.epoch, in_flight }
    }

    pub(super) fn succeeded(&mut self, ticket: Ticket, bytes: usize, latency: Duration) {
        let bytes = bytes.max(1) as f64;
        let seconds = latency.as_secs_f64();
        self.quickest = self.quickest.min(seconds);
        self.quickest_byte = self.quickest_byte.min(seconds / bytes);
        if self.is_fixed || ticket.epoch != self.epoch || ticket.in_flight < self.level {
            return;
        }
        self.round.push((bytes, seconds));
        if self.round.len() >= self.level.min(4) {
            self.end_round();
        }
    }

    fn end_round(&mut self) {
        // A small request's time is mostly the round trip, and a large one's follows its size.
        let when_idle = |&(bytes, _): &(f64, f64)| self.quickest.max(bytes * self.quickest_byte);
        let idle: f64 = self.round.iter().map(when_idle).sum();
        let taken: f64 = self.round.iter().map(|(_, seconds)| seconds).sum();
        let waiting = self.level as f64 * (1.0 - idle / taken.max(f64::MIN_POSITIVE));
        self.round.clear();
        self.rounds_held = self.rounds_held.saturating_sub(1);
        if waiting > TOO_MANY_WAITING {
            self.lower_to(self.level - (waiting as usize / 3).max(1));
        } else if waiting >= TOO_FEW_WAITING {
            self.is_doubling = false;
        } else if self.rounds_held == 0 {
            let step = if self.is_doubling { self.level } else { 1 };
            self.level = self.level.saturating_add(step).min(self.ceiling);
        }
    }

    pub(super) fn pushed_back(&mut self, ticket: Ticket) {
        if !self.is_fixed && ticket.epoch == self.epoch {
            self.lower_to(self.level * 2 / 3);
            self.rounds_held = self.next_hold;
            self.next_hold = (self.next_hold * 2).min(LONGEST_HOLD);
        }
    }

    fn lower_to(&mut self, level: usize) {
        self.level = level.max(1);
        self.is_doubling = false;
        self.epoch += 1;
        self.round.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The levels reached against a sink with so many workers, each taking 100 ms a request.
    fn levels(workers: usize, refuses_above: usize) -> Vec<usize> {
        let mut concurrency = Concurrency::new(64, false);
        let step = |_| {
            let level = concurrency.level();
            let ticket = concurrency.ticket(level);
            if level > refuses_above {
                concurrency.pushed_back(ticket);
            } else {
                let latency = Duration::from_millis((100 * level.max(workers) / workers) as u64);
                concurrency.succeeded(ticket, 1000, latency);
            }
            level
        };
        (0..2000).map(step).skip(1000).collect()
    }

    #[test]
    fn the_level_settles_just_above_what_the_sink_can_do_at_once() {
        for workers in [4, 8, 20] {
            let settled = workers..=workers + 3;
            assert!(levels(workers, 64).iter().all(|level| settled.contains(level)), "{workers}");
        }
    }

    #[test]
    fn small_requests_among_large_ones_to_a_distant_sink_are_not_taken_for_a_queue() {
        let mut concurrency = Concurrency::new(16, false);
        let mut random = fastrand::Rng::with_seed(1);
        for sent in 0..2000 {
            let bytes = if sent % 100 == 0 { 200_000 } else { random.usize(500..20_000) };
            let latency = Duration::from_micros(20_000 + bytes as u64 / 100 + random.u64(..500));
            concurrency.succeeded(concurrency.ticket(concurrency.level()), bytes, latency);
        }
        assert_eq!(concurrency.level(), 16);
    }

    #[test]
    fn a_level_that_the_sink_refuses_is_seldom_tried_again() {
        let levels = levels(8, 2);
        assert!(levels.iter().filter(|&&level| level > 2).count() <= 5);
        assert!(levels.iter().all(|&level| level >= 2));
    }
}
