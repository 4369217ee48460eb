//! How long to hold requests back after a fault, and when to give up.

use tokio::time::Instant;

use super::flight::Verdict;
use super::settings::{FOREVER, RunSettings};
use crate::Result;

/// One back-off for the whole run: while any request waits, none leaves.
pub(super) struct Backoff {
    pub(super) until: Instant,
    failing_since: Option<Instant>,
}

impl Backoff {
    pub(super) fn new() -> Self {
        Self { until: Instant::now(), failing_since: None }
    }

    /// Fails if the verdict is fatal or the retries are spent.
    pub(super) fn after_attempt(
        &mut self,
        verdict: Verdict,
        failures: u32,
        settings: &RunSettings,
    ) -> Result<()> {
        match verdict {
            Verdict::Fatal(error) => return Err(error),
            Verdict::Settled | Verdict::Halved(_) => self.failing_since = None,
            Verdict::Retry { cause, progressed } => {
                tracing::debug!("attempt {failures} failed: {cause:#}");
                let now = Instant::now();
                let since = self.failing_since.filter(|_| !progressed).unwrap_or(now);
                self.failing_since = Some(since);
                let wait = settings.retry.wait(failures, now - since, cause.retry_after());
                self.until = self.until.max(now + wait.min(FOREVER));
                settings.retry.check(failures, now - since, cause)?;
            }
        }
        Ok(())
    }
}
