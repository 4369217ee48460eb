//! Requests about one index.

use std::time::Duration;

use es_pipe_client::Reply;
use es_pipe_core::Result;
use serde_json::{Value, json};

use super::refused;
use crate::api::{ALREADY_EXISTS, Api};

/// A flush deletes this many documents a request, so that none outlasts a proxy's patience.
const FLUSH_CHUNK: u64 = 100_000;
const FLUSH_CONFLICT_ROUNDS: u32 = 5;
/// For requests whose work grows with the index.
const SLOW: Duration = Duration::from_secs(600);

pub(super) async fn create(api: &Api, name: &str, body: &Value) -> Result<()> {
    let (reply, repeated) = api.send_counting(api.put([name]).json(body)).await?;
    if repeated && reply.is_error(ALREADY_EXISTS) { Ok(()) } else { started(reply) }
}

/// Checks the reply to a create, which waits for the primary shards.
pub(super) fn started(reply: Reply) -> Result<()> {
    if reply.success()?.json::<Value>()?["shards_acknowledged"] == false {
        return refused(
            "its shards did not start; ask GET /_cluster/allocation/explain why".into(),
        );
    }
    Ok(())
}

pub(super) async fn delete(api: &Api, name: &str) -> Result<()> {
    api.found(api.delete([name])).await.map(drop)
}

/// Has the server create an index from `body`, and deletes it again.
pub(super) async fn try_out(api: &Api, trial: &str, body: &Value) -> Result<()> {
    let mut reply = api.send(api.put([trial]).json(body)).await?;
    if reply.is_error(ALREADY_EXISTS) {
        // An interrupted trial left it.
        delete(api, trial).await?;
        reply = api.send(api.put([trial]).json(body)).await?;
    }
    if reply.is_success() {
        delete(api, trial).await?;
    }
    started(reply)
}

pub(super) async fn refresh(api: &Api, index: &str) -> Result<()> {
    all_shards(
        &api.json(api.post([index, "_refresh"]).timeout(SLOW.max(api.timeout()))).await?,
        api,
    )
}

pub(super) async fn count(api: &Api, index: &str) -> Result<u64> {
    let reply = api.send(api.get([index, "_count"])).await?.success()?;
    let body: Value = reply.json()?;
    all_shards(&body, api)?;
    body["count"].as_u64().ok_or_else(|| reply.unexpected("no count"))
}

/// A shard's failure comes with status 200.
fn all_shards(body: &Value, api: &Api) -> Result<()> {
    let shards = &body["_shards"];
    match shards["failed"].as_u64() {
        Some(failed @ 1..) => {
            let first = api.quote(&shards["failures"][0]["reason"].to_string());
            refused(format!("{failed} of its shards failed: {first}"))
        }
        _ => Ok(()),
    }
}

pub(super) async fn flush(api: &Api, index: &str) -> Result<()> {
    let request = api
        .post([index, "_delete_by_query"])
        .query("conflicts", "proceed")
        .query("refresh", true)
        .query("max_docs", FLUSH_CHUNK)
        .json(&json!({ "query": { "match_all": {} } }))
        .timeout(SLOW.max(api.timeout()));
    let mut rounds_with_conflicts = 0;
    loop {
        // The query sees only what is refreshed.
        refresh(api, index).await?;
        let reply = api.send(request.clone()).await?.success()?;
        let body: Value = reply.json()?;
        let deleted = body["deleted"].as_u64().ok_or_else(|| reply.unexpected("no count"))?;
        let conflicts = body["version_conflicts"].as_u64().unwrap_or(0);
        if let Some(failure) = body["failures"].get(0) {
            return refused(format!("some stay: {}", api.quote(&failure.to_string())));
        }
        if deleted >= FLUSH_CHUNK {
            continue;
        }
        if conflicts == 0 && body["timed_out"] != true {
            return Ok(());
        }
        rounds_with_conflicts += 1;
        if rounds_with_conflicts == FLUSH_CONFLICT_ROUNDS {
            return refused(format!(
                "{conflicts} keep changing, or the server timed out; stop the other writers, or use \
                 -delete with -alias"
            ));
        }
    }
}
