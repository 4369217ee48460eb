//! The search contexts that one pass holds on the server, and freeing them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use es_pipe_client::cluster::ShardCounts;
use es_pipe_client::cluster::search::search_success;
use es_pipe_client::{Client, ClusterInfo, Flavor, Request, Version};
use es_pipe_core::{Error, ErrorKind, Result};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::RwLock;

use super::bookmark::{LaneProgress, PitBookmark};
use super::survey::ShardSearches;
use crate::lock;

/// A context that is not freed in this time is left to expire.
const CLOSING: Duration = Duration::from_secs(5);
const CLOSED_AT_ONCE: usize = 16;

/// Whose API for a point in time a server has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PitApi {
    Elasticsearch,
    OpenSearch,
    /// OpenSearch's without `_shard_doc`, in Amazon's serverless collections, which have no scroll.
    Collection,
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

/// Points in time, or scrolls.
#[derive(Debug)]
pub(super) struct Snapshot {
    client: Client,
    /// By shard number, or under `None` if one covers all shards.
    pits: Mutex<BTreeMap<Option<u32>, (PitApi, String)>>,
    scrolls: Mutex<BTreeSet<String>>,
    /// Held for reading by each request that may open a context.
    opening: Arc<RwLock<()>>,
}

impl Snapshot {
    pub(super) fn new(client: Client) -> Arc<Self> {
        Arc::new(Self {
            client,
            pits: Mutex::default(),
            scrolls: Mutex::default(),
            opening: Arc::default(),
        })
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
        es_pipe_core::plumbing::spawn(guarded).await?
    }

    /// One attempt to open a point in time. False if this user may have none.
    pub(super) async fn open_pit(
        self: &Arc<Self>,
        api: PitApi,
        indices: &str,
        searches: &ShardSearches,
        shard: Option<u32>,
        keep_alive: Duration,
    ) -> Result<bool> {
        #[derive(Deserialize)]
        struct Opened {
            #[serde(alias = "pit_id")]
            id: String,
            _shards: Option<ShardCounts>,
        }
        let request = match api {
            PitApi::Elasticsearch => self.client.post([indices, "_pit"]),
            PitApi::OpenSearch | PitApi::Collection => {
                let request = self.client.post([indices, "_search", "point_in_time"]);
                request.query("allow_partial_pit_creation", false)
            }
        };
        let request =
            searches.choose_shards(request, shard).query("keep_alive", time_value(keep_alive));
        let this = Arc::clone(self);
        self.opening(async move {
            let reply = request.send().await?;
            if matches!(reply.status(), 400 | 403..=405 | 410 | 501) || reply.is_not_offered() {
                tracing::debug!("reading by scroll, since {}", reply.to_error());
                return Ok(false);
            }
            let opened: Opened = search_success(reply)?.json()?;
            let Some(flaw) = opened._shards.and_then(|shards| shards.flaw()) else {
                this.use_pit(api, shard, opened.id);
                return Ok(true);
            };
            free(this.request_to_free(api, &opened.id)).await;
            Err(Error::new(ErrorKind::Unavailable, format!("cannot open a point in time: {flaw}")))
        })
        .await
    }

    pub(super) fn use_pit(&self, api: PitApi, shard: Option<u32>, id: String) {
        lock(&self.pits).insert(shard, (api, id));
    }

    pub(super) fn pit(&self, shard: Option<u32>) -> Option<(PitApi, String)> {
        lock(&self.pits).get(&shard).cloned()
    }

    /// Where `lanes` are, if a later run can go on from there.
    pub(super) fn bookmark(&self, lanes: Vec<LaneProgress>) -> Option<PitBookmark> {
        let pits = lock(&self.pits);
        let shards = pits.iter().filter_map(|(&shard, (_, id))| Some((shard?, id.clone())));
        let pit = pits.get(&None).map(|(_, id)| id.clone());
        (!pits.is_empty()).then(|| PitBookmark { pit, shards: shards.collect(), lanes })
    }

    /// Uses the points in time of an earlier run, and gives their shard numbers.
    pub(super) fn resume(&self, api: PitApi, saved: &PitBookmark) -> Vec<Option<u32>> {
        if let Some(id) = &saved.pit {
            self.use_pit(api, None, id.clone());
        }
        for (&shard, id) in &saved.shards {
            self.use_pit(api, Some(shard), id.clone());
        }
        lock(&self.pits).keys().copied().collect()
    }

    pub(super) fn use_scroll(&self, replaced: Option<&str>, id: &str) {
        let mut scrolls = lock(&self.scrolls);
        scrolls.retain(|known| Some(known.as_str()) != replaced);
        scrolls.insert(id.to_owned());
    }

    /// Frees the contexts. Their ids are forgotten last, so a call that is dropped can be repeated.
    pub(super) async fn close(&self) {
        let _ = tokio::time::timeout(CLOSING, self.opening.write()).await;
        let mut requests: Vec<_> =
            lock(&self.pits).values().map(|(api, id)| self.request_to_free(*api, id)).collect();
        let scrolls = lock(&self.scrolls).clone();
        if !scrolls.is_empty() {
            let body = json!({"scroll_id": scrolls});
            requests.push(self.client.delete(["_search", "scroll"]).json(&body));
        }
        stream::iter(requests).for_each_concurrent(CLOSED_AT_ONCE, free).await;
        lock(&self.pits).clear();
        lock(&self.scrolls).clear();
    }

    fn request_to_free(&self, api: PitApi, id: &str) -> Request {
        match api {
            PitApi::Elasticsearch => self.client.delete(["_pit"]).json(&json!({"id": id})),
            PitApi::OpenSearch | PitApi::Collection => {
                self.client.delete(["_search", "point_in_time"]).json(&json!({"pit_id": [id]}))
            }
        }
    }
}

async fn free(request: Request) {
    let reply = request.timeout(CLOSING).send().await;
    if let Err(error) = reply.and_then(|reply| reply.success_or(&[404])) {
        tracing::warn!("a snapshot could not be freed, and stays until it expires: {error:#}");
    }
}

/// A duration as the server spells it.
pub(super) fn time_value(duration: Duration) -> String {
    format!("{}s", duration.as_secs())
}
