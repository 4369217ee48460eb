//! Requests about enrich policies.

use std::time::Duration;

use es_pipe_client::cluster::{ALREADY_EXISTS, Cluster};
use es_pipe_client::{Reply, Request};
use es_pipe_core::Result;
use serde_json::Value;

use crate::load::error::refused;
use crate::load::polling::Polling;

/// How long a policy waits for a source index that was only just created.
const SOURCE_WAIT: Duration = Duration::from_secs(2);
const LONGEST_EXECUTION: Duration = Duration::from_secs(12 * 3600);
/// How long to wait for an execution that someone else began.
const LONGEST_QUEUE: Duration = Duration::from_secs(600);

pub(super) async fn create(cluster: &Cluster, name: &str, body: &Value) -> Result<()> {
    let polling = Polling::for_up_to(SOURCE_WAIT);
    loop {
        let reply = cluster.send(cluster.put(["_enrich", "policy", name]).json(body)).await?;
        // The name holds the content's hash, so the one that is there is the same.
        if reply.is_error(ALREADY_EXISTS) {
            return Ok(());
        }
        if !(reply.is_error("index_not_found_exception") && polling.again().await) {
            return reply.success().map(drop);
        }
    }
}

pub(super) async fn delete(cluster: &Cluster, name: &str) -> Result<()> {
    in_turn(cluster, cluster.delete(["_enrich", "policy", name]))
        .await?
        .success_or(&[404])
        .map(drop)
}

pub(super) async fn execute(cluster: &Cluster, name: &str) -> Result<()> {
    let request = cluster.put(["_enrich", "policy", name, "_execute"]);
    // Following a task takes the cluster's `monitor` right. Without it, the request itself waits.
    if cluster.send(cluster.get(["_tasks", "es-pipe:1"])).await?.status() == 403 {
        return execute_and_wait(cluster, request).await;
    }
    let before = enrich_index(cluster, name).await?;
    let reply =
        in_turn(cluster, request.clone().query("wait_for_completion", false)).await?.success()?;
    let started: Value = reply.json()?;
    let Some(task) = started["task"].as_str() else { return ended(cluster, &started) };
    let polling = Polling::for_up_to(LONGEST_EXECUTION);
    while let Some(state) = cluster.found::<Value>(cluster.get(["_tasks", task])).await? {
        let phase = state["task"]["status"]["phase"].as_str();
        if let Some(error) = state.get("error") {
            return refused(cluster.quote(&error.to_string()));
        }
        if matches!(phase, Some("COMPLETE" | "FAILED" | "CANCELLED")) {
            return ended(cluster, &state["task"]);
        }
        if state["completed"] == true {
            break;
        }
        if !polling.again().await {
            return refused(format!("task {task} is still running after 12 hours"));
        }
    }
    // The server forgets a finished task, however it ended. One that succeeded has a new index.
    // Failing that proof, only an execution that we wait for gives the outcome and its reason.
    if enrich_index(cluster, name).await?.is_some_and(|after| Some(after) != before) {
        return Ok(());
    }
    execute_and_wait(cluster, request).await
}

async fn execute_and_wait(cluster: &Cluster, request: Request) -> Result<()> {
    ended(cluster, &in_turn(cluster, request.timeout(LONGEST_EXECUTION)).await?.success()?.json()?)
}

fn ended(cluster: &Cluster, outcome: &Value) -> Result<()> {
    match outcome["status"]["phase"].as_str() {
        Some("COMPLETE") => Ok(()),
        _ => refused(format!(
            "it ended as {}; the server's log says why",
            cluster.quote(&outcome["status"].to_string())
        )),
    }
}

/// The index that holds the policy's data, if there is one and we may see it.
async fn enrich_index(cluster: &Cluster, name: &str) -> Result<Option<String>> {
    let reply = cluster.send(cluster.get(["_alias", &format!(".enrich-{name}")])).await?;
    // Taking a fault for "none yet" would make an old index pass for a new one.
    let reply = reply.success_or(&[400, 403, 404])?;
    let body = reply.json::<Value>().ok().filter(|_| reply.is_success());
    Ok(body.and_then(|body| body.as_object()?.keys().max().cloned()))
}

/// While a policy is being executed, the server answers 429, which may outlast any retry policy.
async fn in_turn(cluster: &Cluster, request: Request) -> Result<Reply> {
    let polling = Polling::for_up_to(LONGEST_QUEUE);
    let request = &request;
    let attempt = || async move {
        let reply = request.send().await?;
        if reply.is_transient() && !is_busy(&reply) { Err(reply.to_error()) } else { Ok(reply) }
    };
    loop {
        let reply = cluster.retry.run(attempt).await?;
        if !(is_busy(&reply) && polling.again().await) {
            return Ok(reply);
        }
    }
}

fn is_busy(reply: &Reply) -> bool {
    let names_policy = |reason: &str| reason.to_lowercase().contains("polic");
    reply.status() == 429 && reply.error().is_some_and(|error| names_policy(error.reason()))
}
