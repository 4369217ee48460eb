//! The search contexts that one pass holds on the server, and freeing them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use es_pipe_client::{Client, ClusterInfo, Flavor, Reply, Version};
use es_pipe_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::RwLock;

use super::lock;
use super::page::Shards;

/// A context that is not freed in this time is left to expire.
const CLOSING: Duration = Duration::from_secs(5);

/// Whose API for a point in time a server has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PitApi {
    Elasticsearch,
    OpenSearch,
}

impl PitApi {
    /// Paging needs the tie-breaker `_shard_doc`, which came later than the API itself.
    pub(super) fn of(info: &ClusterInfo) -> Option<Self> {
        match (info.flavor(), info.version()) {
            (Flavor::OpenSearch, version) => {
                (version >= Some(Version::new(3, 3))).then_some(Self::OpenSearch)
            }
            (_, Some(version)) if version < Version::new(7, 12) => None,
            _ => Some(Self::Elasticsearch),
        }
    }
}

/// A point in time, or some scrolls.
#[derive(Debug)]
pub(super) struct Snapshot {
    client: Client,
    pit: Mutex<Option<(PitApi, String)>>,
    scrolls: Mutex<BTreeSet<String>>,
    /// Held for reading by each request that may open a context.
    opening: Arc<RwLock<()>>,
}

impl Snapshot {
    pub(super) fn new(client: Client) -> Arc<Self> {
        let (pit, scrolls, opening) = Default::default();
        Arc::new(Self { client, pit, scrolls, opening })
    }

    /// Runs a request to its end even if the caller is dropped, so that `close` learns of the
    /// context that it opens.
    pub(super) async fn opening<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let guard = Arc::clone(&self.opening).read_owned().await;
        let guarded = async move {
            let _guard = guard;
            request.await
        };
        tokio::spawn(guarded).await?
    }

    /// One attempt to open a point in time. There is still none if this user may have none.
    pub(super) async fn open_pit(
        self: &Arc<Self>,
        api: PitApi,
        indices: &str,
        keep_alive: Duration,
    ) -> Result<()> {
        #[derive(Deserialize)]
        struct Opened {
            #[serde(alias = "pit_id")]
            id: String,
            _shards: Option<Shards>,
        }
        let request = match api {
            PitApi::Elasticsearch => self.client.post([indices, "_pit"]),
            PitApi::OpenSearch => {
                let request = self.client.post([indices, "_search", "point_in_time"]);
                request.query("allow_partial_pit_creation", false)
            }
        };
        let (request, this) =
            (request.query("keep_alive", time_value(keep_alive)), Arc::clone(self));
        self.opening(async move {
            let reply = request.send().await?;
            if matches!(reply.status(), 400 | 403..=405 | 410 | 501) {
                tracing::debug!("reading by scroll, since {}", reply.to_error());
                return Ok(());
            }
            let opened: Opened = searched(reply)?.json()?;
            this.use_pit(api, opened.id);
            let Some(flaw) = opened._shards.and_then(|shards| shards.flaw()) else { return Ok(()) };
            this.free().await;
            Err(Error::new(ErrorKind::Unavailable, format!("cannot open a point in time: {flaw}")))
        })
        .await
    }

    pub(super) fn use_pit(&self, api: PitApi, id: String) {
        *lock(&self.pit) = Some((api, id));
    }

    pub(super) fn pit(&self) -> Option<(PitApi, String)> {
        lock(&self.pit).clone()
    }

    pub(super) fn use_scroll(&self, replaced: Option<&str>, id: &str) {
        let mut scrolls = lock(&self.scrolls);
        scrolls.retain(|known| Some(known.as_str()) != replaced);
        scrolls.insert(id.to_owned());
    }

    pub(super) async fn close(&self) {
        let _ = tokio::time::timeout(CLOSING, self.opening.write()).await;
        self.free().await;
    }

    /// An id is forgotten only afterwards, so a call that is dropped can be made again.
    async fn free(&self) {
        let scrolls = lock(&self.scrolls).clone();
        let request = match self.pit() {
            Some((PitApi::Elasticsearch, id)) => {
                self.client.delete(["_pit"]).json(&json!({"id": id}))
            }
            Some((PitApi::OpenSearch, id)) => {
                self.client.delete(["_search", "point_in_time"]).json(&json!({"pit_id": [id]}))
            }
            None if scrolls.is_empty() => return,
            None => self.client.delete(["_search", "scroll"]).json(&json!({"scroll_id": scrolls})),
        };
        let reply = request.timeout(CLOSING).send().await;
        if let Err(error) = reply.and_then(|reply| reply.success_or(&[404])) {
            tracing::debug!("a search context is left to expire: {error:#}");
        }
        *lock(&self.pit) = None;
        lock(&self.scrolls).clear();
    }
}

/// A duration as the server spells it.
pub(super) fn time_value(duration: Duration) -> String {
    format!("{}s", duration.as_secs())
}

/// A search's reply, if it succeeded. A failed shard can give any 5xx, and may soon be back.
pub(super) fn searched(reply: Reply) -> Result<Reply> {
    if reply.is_success() {
        return Ok(reply);
    }
    let error = reply.to_error();
    Err(match error.kind() {
        _ if reply.is_error("search_context_missing_exception") => {
            error.with_kind(ErrorKind::SnapshotLost)
        }
        ErrorKind::Other if reply.status() >= 500 => error.with_kind(ErrorKind::Unavailable),
        // Here it is the request that is too large, which no smaller page mends.
        ErrorKind::Other | ErrorKind::TooLarge => error.with_kind(ErrorKind::Input),
        _ => error,
    })
}
