//! Waiting for a cluster to finish something.

use std::time::Duration;

use tokio::time::Instant;

/// Paces the polling of something that may take a moment or hours.
pub(crate) struct Polling {
    started: Instant,
    limit: Duration,
}

impl Polling {
    pub(crate) fn for_up_to(limit: Duration) -> Self {
        Self { started: Instant::now(), limit }
    }

    /// Waits before the next look. False once the time is up.
    pub(crate) async fn again(&self) -> bool {
        let elapsed = self.started.elapsed();
        let wait = (elapsed / 4).clamp(Duration::from_millis(50), Duration::from_secs(5));
        tokio::time::sleep(wait.min(self.limit.saturating_sub(elapsed))).await;
        elapsed < self.limit
    }
}
