//! Finds out how far each shard's writes have come, as surely as the login and the server allow.

use std::collections::BTreeMap;
use std::time::Duration;

use es_pipe_core::{ErrorKind, Result};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::coverage::{NO_WRITE, SeqNos, seq_no_of};
use super::history::{History, Present, PresentIndex, Whereabouts};
use super::query::not;
use super::scope::Scope;
use super::survey::{ORIGINS, SHARDS, UUID};

/// Writes reach every copy at once, or with a lazy translog, within five seconds.
const LONGEST_SETTLING: Duration = Duration::from_secs(15);
/// A stock index refreshes itself each second.
const STOCK_REFRESH: Duration = Duration::from_millis(1500);
/// No index has more.
const MAX_SHARDS: u32 = 1024;

type ByIndex = BTreeMap<String, SeqNos>;

#[derive(Deserialize)]
struct Stats {
    indices: BTreeMap<String, IndexStats>,
}

#[derive(Deserialize)]
struct IndexStats {
    shards: BTreeMap<u32, Vec<CopyStats>>,
}

#[derive(Deserialize)]
struct CopyStats {
    routing: Routing,
    seq_no: ShardNumbers,
}

#[derive(Deserialize)]
struct Routing {
    primary: bool,
}

#[derive(Clone, Copy, Deserialize)]
struct ShardNumbers {
    max_seq_no: i64,
    /// Every write up to this one is on every copy.
    global_checkpoint: i64,
}

pub(super) async fn present(scope: &Scope, history: &History) -> Result<Present> {
    let (mut seq_nos, mut is_settled) = (None, false);
    if scope.survey.can_name_shards && has_seq_nos(scope).await? {
        seq_nos = settled(scope).await?;
        is_settled = seq_nos.is_some();
        if !is_settled {
            seq_nos = searchable(scope, history).await?;
        }
    }
    let index = |name: &String| {
        let setting = |key| Some(scope.survey.settings.get(name)?.get(key)?.to_owned());
        // A search shows nothing of an index that is empty.
        let seq_nos = seq_nos.as_ref().map(|all| all.get(name).cloned().unwrap_or_default());
        let origins = ORIGINS.into_iter().filter_map(setting).collect();
        (name.clone(), PresentIndex { uuid: setting(UUID), origins, seq_nos })
    };
    Ok(Present { indices: scope.survey.indices.iter().map(index).collect(), is_settled })
}

pub(super) async fn whereabouts(scope: &Scope, index: &str) -> Result<Whereabouts> {
    if scope.survey.settings.is_empty() {
        return Ok(Whereabouts::Unknown);
    }
    let request = scope.options.client.get([index, "_settings", SHARDS]);
    let reply = scope.surveyor().ask(request.query("flat_settings", true)).await?;
    if !reply.is_success() {
        let is_deleted = reply.is_error("index_not_found_exception");
        return Ok(if is_deleted { Whereabouts::Deleted } else { Whereabouts::Unknown });
    }
    let settings: serde_json::Value = reply.json()?;
    let shards = settings[index]["settings"][SHARDS].as_str();
    let stats = stats(scope, index, true).await?;
    let primaries = stats.and_then(|stats| stats.primaries(index, shards?));
    Ok(Whereabouts::OutOfReach(primaries.as_deref().map(latest)))
}

/// Documents from before Elasticsearch 6 have none, and a time-series index may drop them.
async fn has_seq_nos(scope: &Scope) -> Result<bool> {
    match scope.count(vec![not(json!({"range": {"_seq_no": {"gte": 0}}}))]).await {
        Err(error) if error.kind() == ErrorKind::Input => Ok(false),
        without => Ok(without? == 0),
    }
}

/// The latest writes, once they are on every copy and a refresh has made them searchable.
async fn settled(scope: &Scope) -> Result<Option<ByIndex>> {
    let Some(mut now) = primaries(scope).await? else { return Ok(None) };
    let wanted: ByIndex = now.iter().map(|(name, shards)| (name.clone(), latest(shards))).collect();
    let started = Instant::now();
    while now
        .values()
        .flatten()
        .zip(wanted.values().flatten())
        .any(|(a, &b)| a.global_checkpoint < b)
    {
        sleep((started.elapsed() / 2).max(Duration::from_millis(50))).await;
        match primaries(scope).await? {
            Some(later) if started.elapsed() < LONGEST_SETTLING => now = later,
            _ => return Ok(None),
        }
    }
    let request = scope.options.client.post([&scope.options.indices, "_refresh"]);
    let reply = scope.surveyor().if_allowed(request).await?;
    let body = reply.and_then(|reply| reply.json::<serde_json::Value>().ok());
    Ok(body.is_some_and(|body| body["_shards"]["failed"] == 0).then_some(wanted))
}

/// The numbers of every primary shard, or `None` if any is lacking.
async fn primaries(scope: &Scope) -> Result<Option<BTreeMap<String, Vec<ShardNumbers>>>> {
    let Some(stats) = stats(scope, &scope.options.indices, false).await? else { return Ok(None) };
    let index = |name: &String| {
        let shards = scope.survey.settings.get(name)?.get(SHARDS)?;
        Some((name.clone(), stats.primaries(name, shards)?))
    };
    Ok(scope.survey.indices.iter().map(index).collect())
}

async fn stats(scope: &Scope, indices: &str, may_be_closed: bool) -> Result<Option<Stats>> {
    let mut request = (scope.options.client.get([indices, "_stats", "docs"]))
        .query("level", "shards")
        .query("filter_path", "indices.*.shards.*.seq_no,indices.*.shards.*.routing.primary");
    if may_be_closed {
        request = request.query("forbid_closed_indices", false);
    }
    Ok(scope.surveyor().if_allowed(request).await?.and_then(|reply| reply.json().ok()))
}

impl Stats {
    fn primaries(&self, index: &str, shards: &str) -> Option<Vec<ShardNumbers>> {
        let found = &self.indices.get(index)?.shards;
        let primary = |shard| Some(found.get(&shard)?.iter().find(|c| c.routing.primary)?.seq_no);
        (0..shards.parse().ok()?).map(primary).collect()
    }
}

fn latest(shards: &[ShardNumbers]) -> SeqNos {
    shards.iter().map(|shard| shard.max_seq_no).collect()
}

/// The latest writes that a search shows, which any reader may ask. An earlier write may still be
/// on its way, so it is given the time to show.
async fn searchable(scope: &Scope, history: &History) -> Result<Option<ByIndex>> {
    let expression = &scope.options.indices;
    let (mut found, mut left) = (ByIndex::new(), scope.shards_searched(expression, None).await?);
    let mut has_moved = false;
    for shard in 0..MAX_SHARDS {
        if left == 0 {
            break;
        }
        left = left.saturating_sub(scope.shards_searched(expression, Some(shard)).await?);
        let inner = json!({"latest": {"max": {"field": "_seq_no"}}});
        for matches in scope.count_by_index(Some(shard), Vec::new(), inner).await? {
            let latest = matches.inner.get("latest").and_then(|latest| latest["value"].as_f64());
            let Some(latest) = latest.map(|latest| latest as i64) else { return Ok(None) };
            let before = history.indices.get(&matches.index).and_then(|i| i.seq_nos.as_ref());
            has_moved |= before.is_none_or(|before| seq_no_of(before, shard) < latest);
            let seq_nos = found.entry(matches.index).or_default();
            seq_nos.resize(shard as usize, NO_WRITE);
            seq_nos.push(latest);
        }
    }
    if has_moved {
        sleep(STOCK_REFRESH).await;
    }
    Ok((left == 0).then_some(found))
}
