//! Requests about transforms.

use std::time::Duration;

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::api::{ALREADY_EXISTS, Api, Polling, refused};

/// Has the server create a twin that never starts, and deletes it again.
pub(super) async fn try_out(api: &Api, id: &str, body: &Value, deferred: bool) -> Result<()> {
    let twin = format!("es-pipe-trial-{:016x}", xxh3_64(id.as_bytes()));
    let mut body = body.clone();
    // A body may repeat its id, which must then match the path.
    body.as_object_mut().into_iter().for_each(|members| members.retain(|key, _| key != "id"));
    create(api, &twin, &body, deferred).await?;
    delete(api, &twin).await
}

pub(super) async fn put(api: &Api, id: &str, body: &Value, replaces: bool) -> Result<()> {
    // An update cannot change a pivot, and keeps what the new body leaves out.
    if replaces {
        delete(api, id).await?;
    }
    create(api, id, body, false).await
}

async fn create(api: &Api, id: &str, body: &Value, deferred: bool) -> Result<()> {
    let request = api.put(["_transform", id]).query("defer_validation", deferred).json(body);
    let (mut reply, mut repeated) = api.send_counting(request.clone()).await?;
    if reply.is_error(ALREADY_EXISTS) && !repeated {
        delete(api, id).await?;
        (reply, repeated) = api.send_counting(request).await?;
    }
    if reply.is_error(ALREADY_EXISTS) && repeated { Ok(()) } else { reply.success().map(drop) }
}

/// The destination index stays.
pub(super) async fn delete(api: &Api, id: &str) -> Result<()> {
    api.found(api.delete(["_transform", id]).query("force", true)).await.map(drop)
}

pub(super) async fn stop(api: &Api, id: &str) -> Result<()> {
    let request = api.post(["_transform", id, "_stop"]).query("force", true);
    api.found(request.query("wait_for_completion", true).query("timeout", "30s")).await.map(drop)
}

pub(super) async fn start(api: &Api, id: &str) -> Result<()> {
    // A 409 says that it runs already.
    api.send(api.post(["_transform", id, "_start"])).await?.success_or(&[409]).map(drop)
}

pub(super) async fn wait(api: &Api, ids: &[String], timeout: Duration) -> Result<()> {
    let polling = Polling::for_up_to(timeout);
    for id in ids {
        loop {
            let body = api.json(api.get(["_transform", id, "_stats"])).await?;
            let stats = &body["transforms"][0];
            if stats["state"] == "failed" {
                let reason = api.quote(stats["reason"].as_str().unwrap_or("no reason given"));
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
