//! Keeps a copy from writing onto its own input.

use std::collections::BTreeSet;

use es_pipe_client::Request;
use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::expression;
use es_pipe_core::{Error, Result};
use es_pipe_sinks::IndexName;
use serde_json::{Value, json};

/// Fails if a target is also a source, under any name or address.
pub async fn refuse_overlap(
    from: &Cluster,
    to: &Cluster,
    sources: &BTreeSet<String>,
    names: &IndexName,
) -> Result<()> {
    // A name that takes fields from the documents may be any that fits its pattern.
    let target = |source: &String| names.for_index(source).unwrap_or_else(|| names.wildcard());
    let targets: &BTreeSet<_> = &sources.iter().map(target).collect();
    let ours = from.about().await?;
    let theirs = to.about().await?;
    let is_one_cluster = match ours.uuid().zip(theirs.uuid()) {
        _ if from.to_string() == to.to_string() => Some(true),
        uuids => uuids.map(|(ours, theirs)| ours == theirs),
    };
    if is_one_cluster == Some(false) {
        return Ok(());
    }

    let mut written = targets.clone();
    for names in expression::lists(targets) {
        written.extend(to.visible_indices(&names).await?.into_iter().flatten());
    }
    let both = written.intersection(sources).next();
    let is_one_cluster = match (is_one_cluster, both) {
        (None, Some(index)) => is_one_index(from, to, index).await?,
        (known, _) => known,
    };
    match (both, is_one_cluster) {
        (Some(both), Some(true)) => {
            return Err(Error::usage(format!(
                "cannot copy {both} onto itself; name another output, or leave it out of the \
                 input, as in logs-*,-logs-new*"
            )));
        }
        (Some(both), None) => tracing::warn!(
            "the logins show too little to tell whether {both} is the same index on both sides"
        ),
        _ => {}
    }
    Ok(())
}

/// For logins that may not ask which cluster they are in. `None` if there is no telling.
async fn is_one_index(from: &Cluster, to: &Cluster, index: &str) -> Result<Option<bool>> {
    let uuid = |api: &Cluster| api.get([index, "_settings", "index.uuid"]);
    let found = compare(from, to, uuid, |body| &body[index]["settings"]["index"]["uuid"]).await?;
    if found.is_some() {
        return Ok(found);
    }
    // Any reader may ask which node has a hit. One preference picks the same copy each time.
    let node = |api: &Cluster| {
        let body = json!({"size": 1, "_source": false, "explain": true, "sort": ["_doc"]});
        api.post([index, "_search"]).query("preference", "es-pipe").json(&body)
    };
    compare(from, to, node, |body| &body["hits"]["hits"][0]["_node"]).await
}

/// Whether both sides give the same text at one place in their replies.
async fn compare(
    from: &Cluster,
    to: &Cluster,
    request: impl Fn(&Cluster) -> Request,
    place: impl Fn(&Value) -> &Value,
) -> Result<Option<bool>> {
    let ours = from.send(request(from)).await?;
    let theirs = to.send(request(to)).await?;
    if theirs.is_error("index_not_found_exception") {
        return Ok(Some(false));
    }
    let [ours, theirs] = [ours, theirs].map(|reply| {
        let body = reply.json::<Value>().ok()?;
        place(&body).as_str().map(str::to_owned)
    });
    Ok(ours.zip(theirs).map(|(ours, theirs)| ours == theirs))
}
