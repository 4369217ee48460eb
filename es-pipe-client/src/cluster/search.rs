//! Searches whose answers are whole, or else errors: what a mirror does not find, it deletes.

use std::ops::Range;

use es_pipe_core::{Bytes, Error, ErrorKind, Record, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Cluster, ShardCounts, send_once, unavailable};
use crate::{Flavor, Reply, Request};

/// The most ids in one search.
pub const IDS_AT_ONCE: usize = 1000;

/// What tells a document from the others of its index.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub id: String,
    pub routing: Option<String>,
}

impl Key {
    pub fn of(record: &Record) -> Self {
        Self {
            id: record.id().unwrap_or_default().into(),
            routing: record.routing().map(Into::into),
        }
    }
}

#[derive(Debug)]
pub struct Hit {
    pub index: String,
    pub key: Key,
    pub number: Option<u64>,
    pub version: Option<u64>,
    pub source: Option<Bytes>,
}

pub struct Answer {
    pub hits: Vec<Hit>,
    pub total: u64,
    pub bytes: usize,
    range_counts: Vec<u64>,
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

impl Scope {
    fn request(&self, mut body: Value) -> Request {
        body["track_total_hits"] = true.into();
        let request = self.cluster.post([&self.index, "_search"]).json(&body);
        let request =
            request.query("allow_partial_search_results", false).query("request_cache", false);
        self.preference.iter().fold(request, |request, chosen| request.query("preference", chosen))
    }

    /// The first `size` matches. A reply of more than `max_bytes` is an error of kind `TooLarge`.
    pub async fn hits(&self, mut body: Value, size: usize, max_bytes: usize) -> Result<Answer> {
        body["size"] = size.into();
        self.ask(self.request(body).max_reply_bytes(max_bytes), size).await
    }

    async fn ask(&self, request: Request, size: usize) -> Result<Answer> {
        let attempt = || async {
            let reply = send_once(&request).await?;
            // A shard that is failing over can give any of these.
            if reply.status() >= 500 {
                return Err(reply.to_error().with_kind(ErrorKind::Unavailable));
            }
            if reply.is_error("index_not_found_exception") {
                return Err(reply.to_error().with_kind(ErrorKind::SnapshotLost));
            }
            let (reply, index) = (reply.success()?, self.index.clone());
            tokio::task::spawn_blocking(move || Answer::read(&reply, &index, size)).await?
        };
        self.cluster.with_retries(attempt).await
    }

    pub async fn count(&self) -> Result<u64> {
        Ok(self.ask(self.request(json!({ "size": 0 })), 0).await?.total)
    }

    /// Whether each document has a sequence number. Very old indices and some new kinds keep none.
    pub async fn is_numbered(&self) -> Result<bool> {
        let unnumbered = json!({ "bool": { "must_not": numbered(0, None) } });
        let request = self.request(json!({ "size": 0, "query": unnumbered }));
        if self.cluster.send(request.clone()).await?.status() == 400 {
            return Ok(false);
        }
        Ok(self.ask(request, 0).await?.total == 0)
    }

    /// How many documents have a sequence number in each of `ranges`, which ascend.
    pub async fn count_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<u64>> {
        let (Some(first), Some(last)) = (ranges.first(), ranges.last()) else { return Ok(vec![]) };
        let mut body = json!({ "size": 0, "query": numbered(first.start, Some(last.end)) });
        if ranges.len() == 1 {
            return Ok(vec![self.ask(self.request(body), 0).await?.total]);
        }
        let bounds = ranges.iter().map(|range| json!({ "from": range.start, "to": range.end }));
        let by_range = json!({ "field": "_seq_no", "ranges": Value::from_iter(bounds) });
        body["aggs"] = json!({ "ranges": { "range": by_range } });
        let wanted = "timed_out,_shards,hits.total,aggregations.ranges.buckets.doc_count";
        let counts =
            self.ask(self.request(body).query("filter_path", wanted), 0).await?.range_counts;
        if counts.len() != ranges.len() {
            let message = format!("{} did not count every range that it was asked to", self.index);
            return Err(Error::new(ErrorKind::Input, message));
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
            body["size"] = size.into();
            let answer = self.ask(self.request(body), size).await?;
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

    /// The value of `_source` that gets whole documents. Newer servers leave vectors out unasked.
    pub async fn whole_source(&self) -> Result<Value> {
        if self.cluster.with_retries(|| self.cluster.flavor()).await? == Flavor::OpenSearch {
            return Ok(true.into());
        }
        let with_vectors = json!({ "exclude_vectors": false });
        let trial = json!({ "size": 0, "query": { "match_none": {} }, "_source": with_vectors });
        let is_known = self.cluster.send(self.request(trial)).await?.status() != 400;
        Ok(if is_known { with_vectors } else { true.into() })
    }
}

/// The query for the sequence numbers from `start` up to, but without, `end`.
pub fn numbered(start: u64, end: Option<u64>) -> Value {
    let mut bounds = json!({ "gte": start });
    if let Some(end) = end {
        bounds["lt"] = end.into();
    }
    json!({ "range": { "_seq_no": bounds } })
}

#[derive(Deserialize)]
struct Body<'a> {
    timed_out: bool,
    _shards: ShardCounts,
    #[serde(borrow)]
    hits: BodyHits<'a>,
    aggregations: Option<Aggregations>,
}

#[derive(Deserialize)]
struct BodyHits<'a> {
    total: Total,
    #[serde(borrow, default)]
    hits: Vec<BodyHit<'a>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Total {
    Bare(u64),
    Qualified { value: u64, relation: String },
}

#[derive(Deserialize)]
struct BodyHit<'a> {
    _index: String,
    _id: String,
    _routing: Option<String>,
    _seq_no: Option<u64>,
    _version: Option<u64>,
    #[serde(borrow)]
    _source: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Aggregations {
    ranges: Buckets,
}

#[derive(Deserialize)]
struct Buckets {
    buckets: Vec<Bucket>,
}

#[derive(Deserialize)]
struct Bucket {
    doc_count: u64,
}

impl Answer {
    fn read(reply: &Reply, index: &str, size: usize) -> Result<Self> {
        let Body { timed_out, _shards: shards, hits, aggregations } = reply.json()?;
        if timed_out || shards.failed > 0 || shards.successful < shards.total {
            return Err(unavailable(format!("not every shard of {index} answered a search")));
        }
        let total = match hits.total {
            _ if shards.total == 0 => return Err(reply.unexpected("no shard was searched")),
            Total::Bare(total) => total,
            Total::Qualified { value, relation } if relation == "eq" => value,
            Total::Qualified { .. } => return Err(reply.unexpected("the total is not exact")),
        };
        if hits.hits.len() as u64 != total.min(size as u64) {
            return Err(reply.unexpected(format!("{} hits of {total}", hits.hits.len())));
        }
        let hit = |hit: BodyHit<'_>| Hit {
            index: hit._index,
            key: Key { id: hit._id, routing: hit._routing },
            number: hit._seq_no,
            version: hit._version,
            source: hit._source.map(|text| reply.body().slice_ref(text.get().as_bytes())),
        };
        let buckets = aggregations.into_iter().flat_map(|found| found.ranges.buckets);
        Ok(Self {
            hits: hits.hits.into_iter().map(hit).collect(),
            total,
            bytes: reply.body().len(),
            range_counts: buckets.map(|bucket| bucket.doc_count).collect(),
        })
    }
}
