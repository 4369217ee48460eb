//! Requests about one index.

use std::time::Duration;

use es_pipe_client::Reply;
use es_pipe_client::cluster::{ALREADY_EXISTS, Cluster};
use es_pipe_core::Result;
use serde_json::{Value, json};

use crate::definitions::makes_streams_only;
use crate::load::error::refused;

/// A flush deletes this many documents a request, so that no proxy times one out.
const FLUSH_CHUNK: u64 = 100_000;
const FLUSH_CONFLICT_ROUNDS: u32 = 5;
/// For requests whose work grows with the index.
const SLOW: Duration = Duration::from_secs(600);

pub(super) async fn create(
    cluster: &Cluster,
    name: &str,
    body: &Value,
    or_stream: bool,
) -> Result<()> {
    let (reply, repeated) = cluster.send_counting(cluster.put([name]).json(body)).await?;
    if repeated && reply.is_error(ALREADY_EXISTS) {
        return Ok(());
    }
    if !makes_streams_only(&reply) {
        return started(reply);
    }
    if !or_stream {
        return refused(
            "a template makes it a data stream, which can only be added to, and takes its settings, \
             mappings and pipeline from that template"
                .into(),
        );
    }
    let reply = cluster.send(cluster.put(["_data_stream", name])).await?;
    if reply.is_error(ALREADY_EXISTS) { Ok(()) } else { reply.success().map(drop) }
}

/// Checks the reply to a create, which waits for the primary shards.
pub(super) fn started(reply: Reply) -> Result<()> {
    let reply = reply.success()?;
    match reply.json::<Value>()?["shards_acknowledged"].as_bool() {
        Some(true) => Ok(()),
        Some(false) => {
            refused("its shards did not start; ask GET /_cluster/allocation/explain why".into())
        }
        None => Err(reply.unexpected("it does not say whether the shards started")),
    }
}

pub(super) async fn delete(cluster: &Cluster, name: &str) -> Result<()> {
    cluster.change_if_found(cluster.delete([name])).await
}

pub(super) async fn flush(cluster: &Cluster, index: &str) -> Result<()> {
    let request = cluster
        .post([index, "_delete_by_query"])
        .query("conflicts", "proceed")
        .query("refresh", true)
        .query("max_docs", FLUSH_CHUNK)
        .json(&json!({ "query": { "match_all": {} } }))
        .timeout(SLOW.max(cluster.timeout()));
    let request = cluster.searches(index).await?.past_search_pipeline(request);
    let mut rounds_with_conflicts = 0;
    loop {
        // The query sees only what is refreshed.
        cluster.refresh(index).await?;
        let reply = cluster.send(request.clone()).await?.success()?;
        let body: Value = reply.json()?;
        let number = |key| body[key].as_u64().ok_or_else(|| reply.unexpected(format!("no {key}")));
        let deleted = number("deleted")?;
        let conflicts = number("version_conflicts")?;
        if let Some(failure) = body["failures"].get(0) {
            return refused(format!("some stay: {}", cluster.quote(&failure.to_string())));
        }
        if deleted >= FLUSH_CHUNK {
            continue;
        }
        if conflicts == 0 && body["timed_out"] == false {
            return Ok(());
        }
        rounds_with_conflicts += 1;
        if rounds_with_conflicts == FLUSH_CONFLICT_ROUNDS {
            let message = format!(
                "{conflicts} keep changing, or the server timed out; stop the other writers"
            );
            return refused(message);
        }
    }
}
