//! Requests that manage a cluster, sent again after a passing fault.

use std::ops::Deref;
use std::time::Duration;

use es_pipe_client::{Client, Reply, Request};
use es_pipe_core::{Error, ErrorKind, Result, RetryPolicy};
use serde_json::Value;
use tokio::time::Instant;

pub(crate) const ALREADY_EXISTS: &str = "resource_already_exists_exception";

#[derive(Debug, Clone)]
pub(crate) struct Api {
    pub(crate) client: Client,
    pub(crate) retry: RetryPolicy,
}

impl Api {
    /// The first reply that waiting would not change, whatever its status.
    pub(crate) async fn send(&self, request: Request) -> Result<Reply> {
        Ok(self.send_counting(request).await?.0)
    }

    /// Also says whether the request was sent more than once, and so may have met its own effect.
    pub(crate) async fn send_counting(&self, request: Request) -> Result<(Reply, bool)> {
        let (request, mut attempts) = (&request, 0);
        let attempt = || {
            attempts += 1;
            async move {
                let reply = request.send().await?;
                if reply.is_transient() { Err(reply.to_error()) } else { Ok(reply) }
            }
        };
        let reply = self.client.first_contact(&self.retry, attempt).await?;
        Ok((reply, attempts > 1))
    }

    /// The body of a successful reply.
    pub(crate) async fn json(&self, request: Request) -> Result<Value> {
        self.send(request).await?.success()?.json()
    }

    /// The same, or `None` for a 404.
    pub(crate) async fn found(&self, request: Request) -> Result<Option<Value>> {
        let reply = self.send(request).await?.success_or(&[404])?;
        reply.is_success().then(|| reply.json()).transpose()
    }

    /// Makes a change that the cluster must acknowledge, unless it answers with one of `statuses`.
    pub(crate) async fn change(&self, request: Request, statuses: &[u16]) -> Result<()> {
        let reply = self.send(request).await?.success_or(statuses)?;
        if reply.is_success() && reply.json::<Value>()?["acknowledged"] != true {
            return Err(reply.unexpected("the change is not acknowledged"));
        }
        Ok(())
    }
}

impl Deref for Api {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// Whether the reply says that the server has no such API, as against no such resource.
pub(crate) fn lacks_api(reply: &Reply) -> bool {
    let typed = reply.error().is_some_and(|error| error.error_type().is_some());
    match reply.status() {
        400 | 404 | 405 => !typed || reply.is_error("invalid_index_name_exception"),
        _ => reply.is_not_offered(),
    }
}

/// The cluster is not in the state that a step needs, or did not reach the one it asked for.
pub(crate) fn refused<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::Output, message))
}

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
