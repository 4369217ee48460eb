//! Requests about transforms.

use std::time::Duration;

use es_pipe_client::cluster::{ALREADY_EXISTS, Cluster};
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::load::error::refused;
use crate::load::polling::Polling;

/// Has the server create a twin that never starts, and deletes it again.
pub(super) async fn try_out(
    cluster: &Cluster,
    id: &str,
    body: &Value,
    deferred: bool,
) -> Result<()> {
    let twin = format!("es-pipe-trial-{:016x}", xxh3_64(id.as_bytes()));
    let mut body = body.clone();
    // A body may repeat its id, which must then match the path.
    body.as_object_mut().into_iter().for_each(|members| members.retain(|key, _| key != "id"));
    create(cluster, &twin, &body, deferred).await?;
    delete(cluster, &twin).await
}

pub(super) async fn put(cluster: &Cluster, id: &str, body: &Value, replaces: bool) -> Result<()> {
    // An update cannot change a pivot, and keeps what the new body leaves out.
    if replaces {
        delete(cluster, id).await?;
    }
    create(cluster, id, body, false).await
}

async fn create(cluster: &Cluster, id: &str, body: &Value, deferred: bool) -> Result<()> {
    let request = cluster.put(["_transform", id]).query("defer_validation", deferred).json(body);
    let (mut reply, mut repeated) = cluster.send_counting(request.clone()).await?;
    if reply.is_error(ALREADY_EXISTS) && !repeated {
        delete(cluster, id).await?;
        (reply, repeated) = cluster.send_counting(request).await?;
    }
    if reply.is_error(ALREADY_EXISTS) && repeated { Ok(()) } else { reply.success().map(drop) }
}

/// The destination index stays.
pub(super) async fn delete(cluster: &Cluster, id: &str) -> Result<()> {
    cluster.found::<Value>(cluster.delete(["_transform", id]).query("force", true)).await.map(drop)
}

pub(super) async fn stop(cluster: &Cluster, id: &str) -> Result<()> {
    let request = cluster.post(["_transform", id, "_stop"]).query("force", true);
    cluster
        .found::<Value>(request.query("wait_for_completion", true).query("timeout", "30s"))
        .await
        .map(drop)
}

pub(super) async fn start(cluster: &Cluster, id: &str) -> Result<()> {
    // A 409 says that it runs already.
    cluster.send(cluster.post(["_transform", id, "_start"])).await?.success_or(&[409]).map(drop)
}

pub(super) async fn wait(cluster: &Cluster, ids: &[String], timeout: Duration) -> Result<()> {
    let polling = Polling::for_up_to(timeout);
    for id in ids {
        loop {
            let body = cluster.json(cluster.get(["_transform", id, "_stats"])).await?;
            let stats = &body["transforms"][0];
            if stats["state"] == "failed" {
                let reason = cluster.quote(stats["reason"].as_str().unwrap_or("no reason given"));
                return refused(format!("{id} has failed: {reason}"));
            }
            if stats["checkpointing"]["last"]["checkpoint"].as_u64() > Some(0) {
                break;
            }
            if !polling.again().await {
                let message = format!("{id} has none after {timeout:?}, and keeps running");
                let longer = Remedy::Set("wait_for_transforms");
                return Err(Error::new(ErrorKind::Output, message).with_remedy(longer));
            }
        }
    }
    Ok(())
}
