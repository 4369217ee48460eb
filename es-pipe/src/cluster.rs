//! Requests to a cluster: sent again after a passing fault, and dropped at a stop.

use std::ops::Deref;

use es_pipe_client::{Client, Reply, Request};
use es_pipe_core::{Error, ErrorKind, Result, RetryPolicy};
use futures::FutureExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::reading::{Stop, unless_stopped};

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) retry: RetryPolicy,
    pub(crate) stop: Stop,
}

/// A reply's account of the shards that it asked.
#[derive(Debug, Deserialize)]
pub(crate) struct ShardTally {
    pub(crate) total: u32,
    pub(crate) successful: u32,
    pub(crate) failed: u32,
}

impl Cluster {
    /// For a caller whose future is dropped at a stop.
    pub(crate) fn new(client: Client, retry: RetryPolicy) -> Self {
        Self { client, retry, stop: std::future::pending().boxed().shared() }
    }

    /// The same cluster, for work that must be done even after a stop.
    pub(crate) fn unstoppable(&self) -> Self {
        Self::new(self.client.clone(), self.retry.clone())
    }

    pub(crate) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        unless_stopped(&self.stop, work).await
    }

    /// Repeats `attempt` while its error is one that may pass.
    pub(crate) async fn patiently<T, F: Future<Output = Result<T>>>(
        &self,
        attempt: impl FnMut() -> F,
    ) -> Result<T> {
        self.unless_stopped(self.client.first_contact(&self.retry, attempt)).await
    }

    /// The first reply that waiting would not change, whatever its status.
    pub(crate) async fn send(&self, request: Request) -> Result<Reply> {
        self.patiently(|| send_once(&request)).await
    }

    /// The body of a successful reply, or `None` for a 404.
    pub(crate) async fn found<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>> {
        let reply = self.send(request).await?.success_or(&[404])?;
        reply.is_success().then(|| reply.json()).transpose()
    }

    /// Makes a change of definitions, which the cluster must confirm.
    pub(crate) async fn change(&self, request: Request) -> Result<()> {
        self.patiently(|| async { acknowledged(&send_once(&request).await?.success()?) }).await
    }

    /// Makes every write so far searchable.
    pub(crate) async fn refresh(&self, index: &str) -> Result<()> {
        #[derive(Deserialize)]
        struct Refreshed {
            _shards: ShardTally,
        }
        let request = self.post([index, "_refresh"]);
        self.patiently(|| async {
            let shards = send_once(&request).await?.success()?.json::<Refreshed>()?._shards;
            match shards.failed == 0 && shards.successful > 0 {
                true => Ok(()),
                false => Err(unavailable(format!("not every shard of {index} could refresh"))),
            }
        })
        .await
    }
}

impl Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// One attempt, whose reply is an error if it says to try again.
pub(crate) async fn send_once(request: &Request) -> Result<Reply> {
    let reply = request.send().await?;
    if reply.is_transient() { Err(reply.to_error()) } else { Ok(reply) }
}

pub(crate) fn acknowledged(reply: &Reply) -> Result<()> {
    match reply.json::<Value>()?["acknowledged"] == true {
        true => Ok(()),
        false => Err(reply.unexpected("not acknowledged").with_kind(ErrorKind::OutcomeUnknown)),
    }
}

/// Whether the server lacks the API, or keeps it from this login. Amazon's says 401 for the first.
pub(crate) fn is_withheld(reply: &Reply) -> bool {
    matches!(reply.status(), 400 | 401 | 403 | 405 | 410 | 501)
}

pub(crate) fn unavailable(message: String) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}
