//! Why a pass ends, and how long it goes on after that. No I/O.

use std::time::Duration;

use tokio::time::Instant;

use super::FOREVER;
use crate::{Error, ErrorKind, Result};

const SENDING_AFTER_STOP: Duration = Duration::from_secs(2);
/// Shorter than the 30 s that Kubernetes allows by default, which leaves time to save.
const WAITING_AFTER_STOP: Duration = Duration::from_secs(20);
const WAITING_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub(super) fn stopped() -> Error {
    Error::new(ErrorKind::Stopped, "the run was stopped before its end")
}

pub(super) struct Ending {
    /// How reading ended, once it has.
    input: Option<Result<()>>,
    is_stopped: bool,
    failure: Option<Error>,
    pub(super) send_until: Instant,
    pub(super) wait_until: Instant,
}

impl Ending {
    pub(super) fn new() -> Self {
        let never = Instant::now() + FOREVER;
        Self { input: None, is_stopped: false, failure: None, send_until: never, wait_until: never }
    }

    pub(super) fn is_reading(&self) -> bool {
        self.input.is_none() && !self.is_stopped && self.failure.is_none()
    }

    /// What was read before is still delivered.
    pub(super) fn end_input(&mut self, result: Result<()>) {
        self.input = Some(result);
    }

    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
        self.shorten(SENDING_AFTER_STOP, WAITING_AFTER_STOP);
    }

    /// Only the first failure is kept, since later ones tend to follow from it.
    pub(super) fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.shorten(Duration::ZERO, WAITING_AFTER_FAILURE);
    }

    fn shorten(&mut self, sending: Duration, waiting: Duration) {
        let now = Instant::now();
        self.send_until = self.send_until.min(now + sending);
        self.wait_until = self.wait_until.min(now + waiting);
    }

    pub(super) fn into_result(self, all_settled: bool) -> Result<()> {
        match (self.failure, self.input) {
            (Some(failure), _) => Err(failure),
            (_, Some(Ok(()))) if all_settled => Ok(()),
            (_, Some(Err(error))) if !self.is_stopped => Err(error),
            _ => Err(stopped()),
        }
    }
}
