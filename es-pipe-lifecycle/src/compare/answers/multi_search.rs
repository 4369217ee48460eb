//! Many searches in few requests, each with its own answer or error.

use std::time::Duration;

use es_pipe_client::ServerError;
use es_pipe_client::cluster::{Cluster, ShardCounts, is_withheld, send_once, unavailable};
use es_pipe_core::{ErrorKind, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Sides;
use super::definitions::Side;

const SEARCHES_AT_ONCE: usize = 25;
/// A reply to several searches that is larger is given up, and they go in smaller requests.
const MOST_BYTES: usize = 32 << 20;
/// An aggregation may read all of a large index.
const TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, Clone)]
pub(super) struct Search {
    /// The first of its two lines in an `_msearch`. It has an `index`.
    pub(super) header: Value,
    pub(super) body: Value,
    /// It goes through the index's search pipeline, as an application's does.
    pub(super) is_as_given: bool,
}

/// A whole reply, or why there is none.
pub(super) type Reply = Result<Value, String>;

impl Search {
    /// A search of our own, which sees what the index holds.
    pub(super) fn of(side: &Side, body: Value) -> Self {
        let mut header = json!({ "index": side.expression, "request_cache": false });
        if side.settings.has_lagging_replicas() {
            header["preference"] = "_primary".into();
        }
        Self { header, body, is_as_given: false }
    }

    pub(super) fn index(&self) -> &str {
        self.header["index"].as_str().unwrap_or_default()
    }
}

/// Sends the first of each two to the source and the second to the target, at the same time.
pub(super) async fn on_both(
    sides: Sides<'_>,
    searches: Vec<[Search; 2]>,
) -> Result<Vec<[Reply; 2]>> {
    let (ours, theirs): (Vec<_>, Vec<_>) = searches.into_iter().map(<(_, _)>::from).unzip();
    let (ours, theirs) = tokio::try_join!(send(sides[0], &ours), send(sides[1], &theirs))?;
    Ok(ours.into_iter().zip(theirs).map(<[_; 2]>::from).collect())
}

/// A reply for each search, in order.
pub(super) async fn send(cluster: &Cluster, searches: &[Search]) -> Result<Vec<Reply>> {
    let mut replies = Vec::new();
    let mut waiting: Vec<_> = searches.chunks(SEARCHES_AT_ONCE).rev().collect();
    while let Some(batch) = waiting.pop() {
        match cluster.with_retries(|| together(cluster, batch)).await {
            Ok(Some(batch_replies)) => replies.extend(batch_replies),
            Ok(None) => {
                for search in batch {
                    replies.push(alone(cluster, search).await?);
                }
            }
            Err(error) if error.kind() == ErrorKind::TooLarge && batch.len() > 1 => {
                waiting.extend(batch.chunks(batch.len().div_ceil(2)).rev());
            }
            Err(error) => return Err(error),
        }
    }
    Ok(replies)
}

/// One attempt. `None` if the login may not send an `_msearch`, or one malformed search spoils it.
async fn together(cluster: &Cluster, batch: &[Search]) -> Result<Option<Vec<Reply>>> {
    #[derive(Deserialize)]
    struct Body {
        responses: Vec<Value>,
    }
    let mut lines = String::new();
    for Search { header, body, is_as_given } in batch {
        let searches = cluster.searches(header["index"].as_str().unwrap_or_default()).await?;
        lines += &match is_as_given {
            true => format!("{header}\n{body}\n"),
            false => searches.msearch_lines(header.clone(), body.clone()),
        };
    }
    let mut request = cluster.msearch().query("typed_keys", true).timeout(TIMEOUT);
    if batch.len() > 1 {
        request = request.max_reply_bytes(MOST_BYTES);
    }
    let request = request.query("max_concurrent_searches", 3).body("application/x-ndjson", lines);
    let reply = send_once(&request).await?;
    if is_withheld(&reply) {
        return Ok(None);
    }
    let reply = reply.success()?;
    let Body { responses } = reply.json()?;
    if responses.len() != batch.len() {
        return Err(reply.unexpected("not every search has its answer"));
    }
    if let Some(busy) = responses.iter().find(|reply| is_passing(reply)) {
        return Err(unavailable(format!("a search failed: {}", busy["error"]["reason"])));
    }
    Ok(Some(responses.into_iter().map(whole).collect()))
}

async fn alone(cluster: &Cluster, search: &Search) -> Result<Reply> {
    let index = search.index();
    let mut request = match search.is_as_given {
        true => cluster.post([index, "_search"]),
        false => cluster.searches(index).await?.search(index, None),
    };
    let options = search.header.as_object().into_iter().flatten();
    for (name, value) in options.filter(|(name, _)| *name != "index") {
        request = request.query(name, value.as_str().map_or_else(|| value.to_string(), Into::into));
    }
    let request = request.query("typed_keys", true).timeout(TIMEOUT).json(&search.body);
    let reply = cluster.send(request).await?;
    Ok(if reply.is_success() { whole(reply.json()?) } else { Err(reply.to_error().to_string()) })
}

/// A search that is too large for the server's memory is a 429 too, but would be so again.
fn is_passing(reply: &Value) -> bool {
    let is_too_large = ServerError::from_json(&reply["error"]).is_some_and(|error| {
        error.has_type("circuit_breaking_exception") || error.has_type("too_many_buckets_exception")
    });
    (reply["status"] == 429 || reply["status"] == 503) && !is_too_large
}

fn whole(reply: Value) -> Reply {
    if let Some(error) = ServerError::from_json(&reply["error"]) {
        return Err(error.to_string());
    }
    let shards = ShardCounts::deserialize(&reply["_shards"]).map_err(|_| "it names no shards")?;
    match shards.flaw() {
        Some(flaw) => Err(flaw),
        None if reply["timed_out"] == true => Err("it timed out".into()),
        None if total(&reply).is_none() => Err("it gives no total".into()),
        None => Ok(reply),
    }
}

/// Elasticsearch 6.8 gives a bare number.
pub(super) fn total(reply: &Value) -> Option<u64> {
    let total = &reply["hits"]["total"];
    total.as_u64().or(total["value"].as_u64())
}

pub(super) fn hits(reply: &Value) -> &[Value] {
    reply["hits"]["hits"].as_array().map_or(&[], Vec::as_slice)
}

/// The ids of the hits, in their order.
pub(super) fn ids(reply: &Value) -> Vec<&str> {
    hits(reply).iter().filter_map(|hit| hit["_id"].as_str()).collect()
}
