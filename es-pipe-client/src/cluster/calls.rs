//! Requests to a cluster: sent again after a passing fault, and dropped at a stop.

use std::ops::Deref;

use es_pipe_core::{Error, ErrorKind, Result, RetryPolicy};
use futures::FutureExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Stop;
use super::gather::for_each_of;
use crate::{Client, ClusterInfo, Reply, Request};

pub const ALREADY_EXISTS: &str = "resource_already_exists_exception";

/// A client, with a job's retry policy and stop signal.
#[derive(Debug, Clone)]
pub struct Cluster {
    pub client: Client,
    pub retry: RetryPolicy,
    pub stop: Stop,
}

/// The `_shards` of a reply.
#[derive(Debug, Default, Deserialize)]
pub struct ShardCounts {
    pub total: u32,
    pub successful: u32,
    pub failed: u32,
    #[serde(default)]
    pub failures: Vec<Value>,
}

impl ShardCounts {
    pub fn all_answered(&self) -> bool {
        self.flaw().is_none()
    }

    /// How many shards did not answer and why, if any did not.
    pub fn flaw(&self) -> Option<String> {
        let missing = self.failed.max(self.total.saturating_sub(self.successful));
        (missing > 0).then(|| format!("{missing} of {} shards failed{}", self.total, self.reason()))
    }

    /// Whether a shard failed with an error of this type.
    pub fn has_failure(&self, error_type: &str) -> bool {
        self.failures.iter().any(|failure| failure["reason"]["type"] == error_type)
    }

    /// The first failure's reason in brackets, or nothing.
    pub(super) fn reason(&self) -> String {
        let reason = self.failures.first().and_then(|first| first["reason"]["reason"].as_str());
        reason.map(|reason| format!(" ({reason:?})")).unwrap_or_default()
    }
}

impl Cluster {
    /// A cluster with no stop signal, for a caller whose future is dropped at a stop.
    pub fn new(client: Client, retry: RetryPolicy) -> Self {
        Self { client, retry, stop: Stop::default() }
    }

    /// The same cluster, for work that must be done even after a stop.
    pub fn unstoppable(&self) -> Self {
        Self::new(self.client.clone(), self.retry.clone())
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.stop.unless_stopped(work).await
    }

    /// Repeats `attempt` while its error is one that may pass.
    ///
    /// The future is boxed, since it would otherwise be copied into that of every caller.
    pub fn with_retries<'a, T: Send + 'a, F: Future<Output = Result<T>> + Send + 'a>(
        &'a self,
        attempt: impl FnMut() -> F + Send + 'a,
    ) -> futures::future::BoxFuture<'a, Result<T>> {
        self.unless_stopped(self.client.first_contact(&self.retry, attempt)).boxed()
    }

    /// The cluster's product, version and id.
    pub async fn about(&self) -> Result<&ClusterInfo> {
        self.with_retries(|| self.client.info()).await
    }

    /// The first reply that waiting would not change, whatever its status.
    pub async fn send(&self, request: Request) -> Result<Reply> {
        Ok(self.send_counting(request).await?.0)
    }

    /// Also says whether the request was sent more than once, in which case the reply may
    /// describe what an earlier attempt did.
    pub async fn send_counting(&self, request: Request) -> Result<(Reply, bool)> {
        let mut attempts = 0;
        let attempt = || {
            attempts += 1;
            send_once(&request)
        };
        let reply = self.with_retries(attempt).await?;
        Ok((reply, attempts > 1))
    }

    /// The body of a successful reply.
    pub async fn json(&self, request: Request) -> Result<Value> {
        self.send(request).await?.success()?.json()
    }

    /// The body of a successful reply, or `None` for a 404.
    pub async fn found<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>> {
        let reply = self.send(request).await?.success_or(&[404])?;
        reply.is_success().then(|| reply.json()).transpose()
    }

    /// Makes a change of definitions, which the cluster must acknowledge.
    pub async fn change(&self, request: Request) -> Result<()> {
        self.change_unless(request, &[]).await
    }

    /// The same for a change that is needless if what it changes is not there.
    pub async fn change_if_found(&self, request: Request) -> Result<()> {
        self.change_unless(request, &[404]).await
    }

    async fn change_unless(&self, request: Request, statuses: &[u16]) -> Result<()> {
        self.with_retries(|| async {
            let reply = send_once(&request).await?.success_or(statuses)?;
            if reply.is_success() { acknowledged(&reply) } else { Ok(()) }
        })
        .await
    }

    /// The reply to a question that a job can do without, or `None` if it is refused.
    pub async fn if_allowed(&self, request: Request) -> Result<Option<Reply>> {
        Ok(Some(self.send(request).await?).filter(Reply::is_success))
    }

    /// Makes every write so far searchable. The error is of kind `Denied` if the login may not.
    pub async fn refresh(&self, index: &str) -> Result<()> {
        let of_all = |list: String| async move {
            self.refresh_alone(&list).await.ok().map(|()| for_each_of(&list, ()))
        };
        match self.together_by_name(index, of_all).await {
            Some(()) => Ok(()),
            None => self.refresh_alone(index).await,
        }
    }

    async fn refresh_alone(&self, index: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Refreshed {
            _shards: ShardCounts,
        }
        let request = self.post([index, "_refresh"]);
        self.with_retries(|| async {
            let reply = send_once(&request).await?;
            if is_withheld(&reply) {
                return Err(reply.to_error().with_kind(ErrorKind::Denied));
            }
            // The total counts replicas that are not assigned, which no search reads either.
            let shards = reply.success()?.json::<Refreshed>()?._shards;
            if shards.failed == 0 && shards.successful > 0 {
                return Ok(());
            }
            let is_refused = shards.has_failure("security_exception")
                || shards.has_failure("cluster_block_exception");
            let kind = if is_refused { ErrorKind::Denied } else { ErrorKind::Unavailable };
            let message = format!("not every shard of {index} could refresh{}", shards.reason());
            Err(Error::new(kind, message))
        })
        .await
    }

    /// Refreshes `index` if the login may, and says whether it did.
    pub async fn refresh_if_allowed(&self, index: &str) -> Result<bool> {
        match self.refresh(index).await {
            Err(error) if error.kind() == ErrorKind::Denied => Ok(false),
            refreshed => refreshed.map(|()| true),
        }
    }
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// One attempt, whose reply is an error if it says to try again.
pub async fn send_once(request: &Request) -> Result<Reply> {
    let reply = request.send().await?;
    if reply.is_transient() { Err(reply.to_error()) } else { Ok(reply) }
}

pub(super) fn acknowledged(reply: &Reply) -> Result<()> {
    match reply.json::<Value>()?["acknowledged"] == true {
        true => Ok(()),
        false => {
            let error = reply.unexpected("the change is not acknowledged");
            Err(error.with_kind(ErrorKind::OutcomeUnknown))
        }
    }
}

/// Whether the server lacks the API, or keeps it from this login. Amazon's says 401 for the first.
pub fn is_withheld(reply: &Reply) -> bool {
    matches!(reply.status(), 400 | 401 | 403 | 405 | 410 | 501)
}

pub fn unavailable(message: String) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}
