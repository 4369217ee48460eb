//! Why a pass ends, and how long it goes on after that. No I/O.

use std::time::Duration;

use futures::future::{BoxFuture, Fuse};
use tokio::time::Instant;

use super::settings::FOREVER;
use crate::plumbing::stopped;
use crate::{Error, Result};

const SENDING_AFTER_STOP: Duration = Duration::from_secs(2);
/// Shorter than the 30 s that Kubernetes allows by default, which leaves time to save.
const WAITING_AFTER_STOP: Duration = Duration::from_secs(20);
const WAITING_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub(super) type StopSignal = Fuse<BoxFuture<'static, ()>>;

enum Phase {
    Reading,
    /// The input was read to its end. This alone can become a success.
    InputComplete,
    /// The input broke off. What was read before is still delivered.
    InputBroken(Error),
    Stopping,
    Failed(Error),
}

pub(super) struct Ending {
    phase: Phase,
    pub(super) send_until: Instant,
    pub(super) wait_until: Instant,
}

impl Ending {
    pub(super) fn new() -> Self {
        let never = Instant::now() + FOREVER;
        Self { phase: Phase::Reading, send_until: never, wait_until: never }
    }

    pub(super) fn is_reading(&self) -> bool {
        matches!(self.phase, Phase::Reading)
    }

    pub(super) fn end_input(&mut self, result: Result<()>) {
        if self.is_reading() {
            self.phase = result.map_or_else(Phase::InputBroken, |()| Phase::InputComplete);
        }
    }

    pub(super) fn stop(&mut self) {
        if matches!(self.phase, Phase::Reading | Phase::InputBroken(_)) {
            self.phase = Phase::Stopping;
        }
        self.shorten(SENDING_AFTER_STOP, WAITING_AFTER_STOP);
    }

    /// Only the first failure is kept, since later ones tend to follow from it.
    pub(super) fn fail(&mut self, error: Error) {
        if !matches!(self.phase, Phase::Failed(_)) {
            self.phase = Phase::Failed(error);
        }
        self.shorten(Duration::ZERO, WAITING_AFTER_FAILURE);
    }

    fn shorten(&mut self, sending: Duration, waiting: Duration) {
        let now = Instant::now();
        self.send_until = self.send_until.min(now + sending);
        self.wait_until = self.wait_until.min(now + waiting);
    }

    pub(super) fn into_result(self, all_settled: bool) -> Result<()> {
        match self.phase {
            Phase::InputComplete if all_settled => Ok(()),
            Phase::InputBroken(error) | Phase::Failed(error) => Err(error),
            Phase::Reading | Phase::InputComplete | Phase::Stopping => Err(stopped()),
        }
    }
}
