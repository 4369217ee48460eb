//! How long and how often a passing fault is retried.

use std::time::Duration;

use tokio::time::Instant;

use crate::{Error, ErrorKind, Result};

/// Exponential back-off with jitter, bounded in time and optionally in attempts.
///
/// The default waits 100 ms at first and 5 s at most, and gives up after a minute without progress.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RetryPolicy {
    first_wait: Duration,
    longest_wait: Duration,
    patience: Duration,
    max_attempts: u32,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            first_wait: Duration::from_millis(100),
            longest_wait: Duration::from_secs(5),
            patience: Duration::from_secs(60),
            max_attempts: u32::MAX,
        }
    }
}

impl RetryPolicy {
    /// Waits out an outage for as long as it lasts, as a service needs. A fault that waiting cannot
    /// mend, such as a refused login, still ends the run.
    ///
    /// ```
    /// # use es_pipe_core::{MemorySink, Pipeline, RetryPolicy, channel};
    /// let (sender, source) = channel(1024);
    /// let service = Pipeline::new(source, MemorySink::new()).retry(RetryPolicy::forever());
    /// ```
    pub fn forever() -> Self {
        Self::default().with_patience(Duration::MAX)
    }

    /// Waits about `first` after a failure, doubling up to `longest`.
    #[must_use]
    pub fn with_backoff(mut self, first: Duration, longest: Duration) -> Self {
        self.first_wait = first;
        self.longest_wait = longest.max(first);
        self
    }

    /// Gives up once nothing has succeeded for this long since the first failure.
    #[must_use]
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Gives up on a request after this many attempts in a row that stored nothing.
    #[must_use]
    pub fn with_max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts.max(1);
        self
    }

    /// How long faults are retried without progress.
    pub fn patience(&self) -> Duration {
        self.patience
    }

    /// Calls `attempt` until it succeeds, fails with an error that is not
    /// [transient](ErrorKind::is_transient), or the policy is spent.
    ///
    /// This is for requests that the runner does not see, such as a source's. Use it only where
    /// repeating the request is harmless.
    ///
    /// # Errors
    /// The attempt's own, or one of kind [`RetriesSpent`](ErrorKind::RetriesSpent).
    pub async fn run<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut failing_since = None;
        let mut failures = 0_u32;
        loop {
            let error = match attempt().await {
                Err(error) if error.kind().is_transient() => error,
                result => return result,
            };
            failures = failures.saturating_add(1);
            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            let wait = self.wait(failures, failing_for, error.retry_after());
            tracing::debug!("attempt {failures} failed: {error:#}");
            self.check(failures, failing_for, error)?;
            tokio::time::sleep(wait).await;
        }
    }

    /// The wait after so many failures in a row. The last one ends as the patience does.
    pub(crate) fn wait(
        &self,
        failures: u32,
        failing_for: Duration,
        asked: Option<Duration>,
    ) -> Duration {
        let doubled =
            self.first_wait.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        let jittered = doubled.min(self.longest_wait).mul_f64(1.0 - fastrand::f64() / 2.0);
        jittered.max(asked.unwrap_or_default()).min(self.patience.saturating_sub(failing_for))
    }

    /// Turns `last` into the final error once the policy is spent.
    pub(crate) fn check(&self, failures: u32, failing_for: Duration, last: Error) -> Result<()> {
        if failures < self.max_attempts && failing_for < self.patience {
            return Ok(());
        }
        let message = format!("gave up after {failures} attempts in {failing_for:.1?}");
        Err(Error::new(ErrorKind::RetriesSpent, message).with_source(last))
    }
}
