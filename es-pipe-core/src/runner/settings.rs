//! The settings of one run, and who watches it.

use std::sync::Arc;
use std::time::Duration;

use crate::{Error, ErrorKind, Event, Result, RetryPolicy, Shard};

/// A wait that no service outlives, yet can be added to an `Instant`.
pub(crate) const FOREVER: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

#[derive(Debug, Clone)]
pub(crate) struct RunSettings {
    pub(crate) job: String,
    pub(crate) start_over: bool,
    pub(crate) derives_ids: bool,
    pub(crate) overwrite: bool,
    pub(crate) shard: Shard,
    pub(crate) batch_size: usize,
    pub(crate) batch_bytes: usize,
    /// `None` leaves it to the runner.
    pub(crate) linger: Option<Duration>,
    pub(crate) save_interval: Duration,
    pub(crate) max_requests: usize,
    pub(crate) fixed_concurrency: bool,
    pub(crate) memory: usize,
    pub(crate) rate: Option<f64>,
    pub(crate) max_rejects: u64,
    pub(crate) retry: RetryPolicy,
    pub(crate) write_deadline: Duration,
}

impl Default for RunSettings {
    fn default() -> Self {
        Self {
            job: "default".into(),
            start_over: false,
            derives_ids: true,
            overwrite: false,
            shard: Shard::default(),
            batch_size: 5000,
            batch_bytes: 5 << 20,
            linger: None,
            save_interval: Duration::from_millis(500),
            max_requests: 16,
            fixed_concurrency: false,
            memory: 32 << 20,
            rate: None,
            max_rejects: u64::MAX,
            retry: RetryPolicy::default(),
            write_deadline: Duration::from_secs(600),
        }
    }
}

impl RunSettings {
    pub(super) fn source_memory(&self) -> usize {
        self.memory / 4
    }

    /// What this and the source's part leave is for the requests that the sink encodes.
    pub(super) fn ledger_memory(&self) -> usize {
        self.memory / 8 * 5
    }

    /// Under a rate limit, a tenth of a second's worth, so that the flow is even.
    pub(super) fn request_records(&self) -> usize {
        self.rate.map_or(self.batch_size, |rate| self.batch_size.min((rate / 10.0) as usize).max(1))
    }

    /// Fails with an unknown outcome if `call` outlasts the write deadline.
    pub(super) async fn in_time<T>(
        &self,
        callee: &str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let deadline = self.write_deadline.min(FOREVER);
        tokio::time::timeout(deadline, call).await.unwrap_or_else(|_| {
            let message = format!("{callee} did not answer within {deadline:?}");
            Err(Error::new(ErrorKind::OutcomeUnknown, message))
        })
    }
}

type Observer = dyn Fn(&Event<'_>) + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Observers(Vec<Arc<Observer>>);

impl Observers {
    pub(crate) fn push(&mut self, observer: impl Fn(&Event<'_>) + Send + Sync + 'static) {
        self.0.push(Arc::new(observer));
    }

    pub(super) fn tell(&self, event: Event<'_>) {
        self.0.iter().for_each(|observer| observer(&event));
    }
}
