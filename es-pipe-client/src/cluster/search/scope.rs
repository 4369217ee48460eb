//! Counts and lookups. An answer is complete or an error, as a mirror deletes what it cannot find.

use std::ops::Range;

use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::{Hit, Key, MAX_PAGE, Page};
use crate::Request;
use crate::cluster::Cluster;

/// The most ids in one search.
pub const IDS_AT_ONCE: usize = 1000;

/// The first matches of a search, and the exact number of all.
pub struct Answer {
    pub hits: Vec<Hit>,
    pub total: u64,
    /// The length of the reply.
    pub bytes: usize,
    aggregations: Value,
}

/// An index or a data stream, or one shard of an index, to search.
#[derive(Clone)]
pub struct Scope {
    pub cluster: Cluster,
    pub index: String,
    pub preference: Option<String>,
    /// The most hits that one search may ask for.
    pub window: usize,
}

impl Cluster {
    /// The documents that a search of `indices` shows.
    pub async fn count(&self, indices: &str) -> Result<u64> {
        Scope::new(self, indices).count().await
    }
}

impl Scope {
    /// All shards of `index`, with the stock limit on a page.
    pub fn new(cluster: &Cluster, index: &str) -> Self {
        Self { cluster: cluster.clone(), index: index.into(), preference: None, window: MAX_PAGE }
    }

    async fn request(&self, body: &Value) -> Result<Request> {
        let searches = self.cluster.searches(&self.index).await?;
        let request = searches.search(&self.index, self.preference.as_deref());
        Ok(request.query("request_cache", false).json(body))
    }

    /// The first `size` matches. A reply of more than `max_bytes` is an error of kind `TooLarge`.
    pub async fn hits(&self, body: Value, size: usize, max_bytes: usize) -> Result<Answer> {
        self.ask(body, size, |request| request.max_reply_bytes(max_bytes)).await
    }

    async fn search(&self, body: Value, size: usize) -> Result<Answer> {
        self.ask(body, size, |request| request).await
    }

    /// `alone` changes the request, unless the search goes together with others.
    async fn ask(
        &self,
        body: Value,
        size: usize,
        alone: impl FnOnce(Request) -> Request,
    ) -> Result<Answer> {
        let body = sized(body, size);
        let page = match self.search_together(&body).await {
            Some(page) => page,
            None => self.send(alone(self.request(&body).await?)).await?,
        };
        self.answer(page, size)
    }

    async fn send(&self, request: Request) -> Result<Page> {
        let attempt = || async {
            let reply = request.send().await?;
            if reply.status() == 404 && reply.is_error("index_not_found_exception") {
                return Err(reply.to_error().with_kind(ErrorKind::SnapshotLost));
            }
            Page::read(reply).await?.complete()
        };
        self.cluster.with_retries(attempt).await
    }

    fn answer(&self, page: Page, size: usize) -> Result<Answer> {
        let found = page.hits.len() as u64;
        match page.total {
            _ if page.shards.total == 0 => Err(self.unusable("looked at no shard")),
            None => Err(self.unusable("gave no exact total")),
            Some(total) if found != total.min(size as u64) => {
                Err(self.unusable(&format!("gave {found} hits of {total}")))
            }
            Some(total) => Ok(Answer {
                hits: page.hits,
                total,
                bytes: page.bytes,
                aggregations: page.aggregations,
            }),
        }
    }

    fn unusable(&self, what: &str) -> Error {
        let message = format!("a search of {} {what}; check any proxy on the way", self.index);
        Error::new(ErrorKind::Input, message)
    }

    pub async fn count(&self) -> Result<u64> {
        Ok(self.search(json!({}), 0).await?.total)
    }

    /// Whether each document has a sequence number. Those from before Elasticsearch 6 have none,
    /// and a time-series index may drop them.
    pub async fn has_seq_nos(&self) -> Result<bool> {
        let without = json!({ "query": { "bool": { "must_not": seq_no_range(0, None) } } });
        let without = sized(without, 0);
        let page = match self.search_together(&without).await {
            Some(page) => page,
            None => {
                let request = self.request(&without).await?;
                if self.cluster.send(request.clone()).await?.status() == 400 {
                    return Ok(false);
                }
                self.send(request).await?
            }
        };
        Ok(self.answer(page, 0)?.total == 0)
    }

    /// How many documents have a sequence number in each of `ranges`, which ascend.
    pub async fn count_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<u64>> {
        let (Some(first), Some(last)) = (ranges.first(), ranges.last()) else { return Ok(vec![]) };
        let mut body = json!({ "query": seq_no_range(first.start, Some(last.end)) });
        if ranges.len() == 1 {
            return Ok(vec![self.search(body, 0).await?.total]);
        }
        let bounds = ranges.iter().map(|range| json!({ "from": range.start, "to": range.end }));
        let by_range = json!({ "field": "_seq_no", "ranges": Value::from_iter(bounds) });
        body["aggs"] = json!({ "ranges": { "range": by_range } });
        let wanted = "timed_out,_shards,hits.total,aggregations.ranges.buckets.doc_count";
        let answer = self.ask(body, 0, |request| request.query("filter_path", wanted)).await?;
        let buckets = answer.aggregations["ranges"]["buckets"].as_array().into_iter().flatten();
        let counts: Vec<_> = buckets.filter_map(|bucket| bucket["doc_count"].as_u64()).collect();
        if counts.len() != ranges.len() {
            return Err(self.unusable("did not count every range"));
        }
        Ok(counts)
    }

    /// Every document with the id of one of `keys`, under any routing. `parts` are the members of
    /// a search's body that say what a hit holds.
    pub async fn find(&self, keys: &[Key], parts: &Value) -> Result<Vec<Hit>> {
        let mut ids: Vec<&str> = keys.iter().map(|key| key.id.as_str()).collect();
        ids.sort_unstable();
        ids.dedup();
        let mut asking: Vec<_> = ids.chunks(IDS_AT_ONCE.min(self.window)).collect();
        let mut hits = Vec::new();
        while let Some(ids) = asking.pop() {
            let mut body = parts.clone();
            body["query"] = json!({ "ids": { "values": ids } });
            let size = if ids.len() == 1 { self.window } else { self.window.min(2 * ids.len()) };
            let answer = self.search(body, size).await?;
            match ids {
                _ if answer.total <= size as u64 => hits.extend(answer.hits),
                [id] => {
                    let index = &self.index;
                    return Err(Error::other(format!(
                        "{index} holds the id {id:?} more often than a search may return; raise \
                         its max_result_window"
                    )));
                }
                _ => asking.extend(ids.chunks(ids.len().div_ceil(2))),
            }
        }
        Ok(hits)
    }

    /// Whether the search asked for more hits than the index's `max_result_window` allows.
    pub fn is_window_too_large(error: &Error) -> bool {
        error.to_string().contains("window is too large")
    }

    /// See [`Cluster::whole_source`].
    pub async fn whole_source(&self) -> Result<Value> {
        self.cluster.whole_source(&self.index).await
    }
}

fn sized(mut body: Value, size: usize) -> Value {
    body["size"] = size.into();
    body["track_total_hits"] = true.into();
    body
}

/// The query for the sequence numbers from `start` up to, but without, `end`.
pub fn seq_no_range(start: u64, end: Option<u64>) -> Value {
    let mut bounds = json!({ "gte": start });
    if let Some(end) = end {
        bounds["lt"] = end.into();
    }
    json!({ "range": { "_seq_no": bounds } })
}
