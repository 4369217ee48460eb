//! Finds out how far each shard's writes have come, as surely as the login and the server allow.

use std::collections::BTreeMap;
use std::time::Duration;

use es_pipe_client::cluster::IndexSettings;
use es_pipe_client::cluster::search::Scope;
use es_pipe_client::cluster::shards::{NO_WRITE, Shard, ShardStatistics};
use es_pipe_core::Result;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::coverage::{SeqNos, seq_no_of};
use super::history::{Absence, CurrentIndex, CurrentIndices, History};
use super::refresh::{self, STOCK_REFRESH};
use super::scope::ReadScope;
use super::survey::{self, MOUNTED_FROM, ORIGINS};

/// A write reaches the global checkpoint at once, or in five seconds with an asynchronous translog.
const LONGEST_SETTLING: Duration = Duration::from_secs(15);
/// No index has more.
const MAX_SHARDS: u32 = 1024;

type SeqNosByIndex = BTreeMap<String, SeqNos>;
type ShardsByIndex = BTreeMap<String, Vec<Shard>>;

/// The indices as they are now. Their latest writes are made searchable on the way.
pub(super) async fn current(scope: &ReadScope, history: &History) -> Result<CurrentIndices> {
    let has_seq_nos = has_seq_nos(scope).await?;
    let shards = if has_seq_nos { primaries(scope).await? } else { None };
    let mut seq_nos = None;
    if let Some(shards) = &shards
        && wait_until_durable(scope, shards).await?
        && refresh::if_allowed(scope).await?
    {
        seq_nos = Some(shards.iter().map(|(name, its)| (name.clone(), latest(its))).collect());
    }
    let is_settled = seq_nos.is_some();
    if !is_settled {
        refresh::show_latest_writes(scope).await?;
        if has_seq_nos {
            seq_nos = searchable(scope).await?;
        }
        // A write with a lower sequence number may still be on its way to the searches.
        if seq_nos.as_ref().is_some_and(|now| have_moved(now, history)) {
            sleep(STOCK_REFRESH).await;
        }
    }

    let mut indices = BTreeMap::new();
    for name in &scope.survey.indices {
        let mut index = scope.survey.settings.get(name).map(from_settings).unwrap_or_default();
        // A search shows nothing of an index that is empty.
        index.seq_nos = seq_nos.as_ref().map(|all| all.get(name).cloned().unwrap_or_default());
        if let Some(shards) = shards.as_ref().and_then(|all| all.get(name))
            && index.restore_uuid.is_some()
        {
            let uuids = shards.iter().map(|shard| shard.position.history_uuid.clone());
            index.history_uuids = uuids.collect::<Option<_>>().unwrap_or_default();
        }
        indices.insert(name.clone(), index);
    }
    Ok(CurrentIndices { indices, is_settled })
}

fn from_settings(settings: &IndexSettings) -> CurrentIndex {
    let text = |name| settings.text(name).map(str::to_owned);
    // A mounted snapshot takes no writes, and gets a new history whenever it moves to another node.
    let is_mounted = text(MOUNTED_FROM).is_some();
    CurrentIndex {
        uuid: text(IndexSettings::UUID),
        restore_uuid: (!is_mounted).then(|| text(IndexSettings::RESTORE_UUID).unwrap_or_default()),
        origins: ORIGINS.into_iter().filter_map(text).collect(),
        ..CurrentIndex::default()
    }
}

/// What became of an index that has left the input.
pub(super) async fn absence(scope: &ReadScope, index: &str) -> Result<Absence> {
    if scope.survey.settings.is_empty() {
        return Ok(Absence::Unknown);
    }
    let cluster = &scope.cluster;
    let reply = cluster.send(survey::settings_request(cluster, index)).await?;
    if !reply.is_success() {
        let is_deleted = reply.is_error("index_not_found_exception");
        return Ok(if is_deleted { Absence::Deleted } else { Absence::Unknown });
    }
    let settings = survey::read_settings(&reply)?.remove(index).unwrap_or_default();
    let request = ShardStatistics::request(cluster, index).query("forbid_closed_indices", false);
    let statistics = ShardStatistics::parse(cluster.send(request).await?);
    let shards = statistics.and_then(|statistics| statistics.primaries(index, &settings));
    Ok(Absence::OutOfReach(shards.ok().as_deref().map(latest)))
}

/// Whether searches show each shard's latest write, if the statistics tell. One that was a delete
/// never shows.
pub(super) async fn are_latest_writes_searchable(scope: &ReadScope) -> Result<Option<bool>> {
    let Some(shards) = primaries(scope).await? else { return Ok(None) };
    if !has_seq_nos(scope).await? {
        return Ok(None);
    }
    let Some(shown) = searchable(scope).await? else { return Ok(None) };
    let is_shown = |shard: &Shard| {
        let shown = shown.get(&shard.index).map_or(NO_WRITE, |its| seq_no_of(its, shard.number));
        shown >= shard.position.seq_no
    };
    let are_all_shown = shards.values().flatten().all(is_shown);
    // An alias's filter hides writes too, so then the answer "no" proves nothing.
    Ok(Some(are_all_shown).filter(|&all| all || !scope.survey.through_aliases))
}

async fn has_seq_nos(scope: &ReadScope) -> Result<bool> {
    Ok(scope.survey.can_name_shards
        && Scope::new(&scope.cluster, &scope.options.indices).has_seq_nos().await?)
}

/// Waits until the writes that `earlier` counted are on every copy. False if they are not in time.
async fn wait_until_durable(scope: &ReadScope, earlier: &ShardsByIndex) -> Result<bool> {
    let started = Instant::now();
    let mut now = earlier.clone();
    loop {
        let mut pairs = now.values().flatten().zip(earlier.values().flatten());
        if pairs.all(|(now, earlier)| now.global_checkpoint >= earlier.position.seq_no) {
            return Ok(true);
        }
        sleep((started.elapsed() / 2).max(Duration::from_millis(50))).await;
        match primaries(scope).await? {
            Some(later) if started.elapsed() < LONGEST_SETTLING => now = later,
            _ => return Ok(false),
        }
    }
}

/// Every primary shard, or `None` if the cluster does not tell of them all.
async fn primaries(scope: &ReadScope) -> Result<Option<ShardsByIndex>> {
    let request = ShardStatistics::request(&scope.cluster, &scope.options.indices);
    let Ok(statistics) = ShardStatistics::parse(scope.cluster.send(request).await?) else {
        return Ok(None);
    };
    let of_index = |name: &String| {
        let shards = statistics.primaries(name, scope.survey.settings.get(name)?).ok()?;
        Some((name.clone(), shards))
    };
    Ok(scope.survey.indices.iter().map(of_index).collect())
}

fn latest(shards: &[Shard]) -> SeqNos {
    shards.iter().map(|shard| shard.position.seq_no).collect()
}

/// The latest writes that a search shows. Any reader may ask.
async fn searchable(scope: &ReadScope) -> Result<Option<SeqNosByIndex>> {
    let expression = &scope.options.indices;
    let mut found = SeqNosByIndex::new();
    let mut shards_left = scope.shards_searched(expression, None).await?;
    for shard in 0..MAX_SHARDS {
        if shards_left == 0 {
            break;
        }
        shards_left =
            shards_left.saturating_sub(scope.shards_searched(expression, Some(shard)).await?);
        let inner = json!({"latest": {"max": {"field": "_seq_no"}}});
        for matches in scope.count_by_index(Some(shard), Vec::new(), inner).await? {
            let latest = matches.inner.get("latest").and_then(|latest| latest["value"].as_f64());
            let Some(latest) = latest else { return Ok(None) };
            let seq_nos = found.entry(matches.index).or_default();
            seq_nos.resize(shard as usize, NO_WRITE);
            seq_nos.push(latest as i64);
        }
    }
    Ok((shards_left == 0).then_some(found))
}

/// Whether any shard has had a write since the last round.
fn have_moved(now: &SeqNosByIndex, history: &History) -> bool {
    now.iter().any(|(name, now)| {
        let before = history.indices.get(name).and_then(|index| index.seq_nos.as_ref());
        before
            .is_none_or(|before| (0..).zip(now).any(|(shard, &now)| now > seq_no_of(before, shard)))
    })
}
