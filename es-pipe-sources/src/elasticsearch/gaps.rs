//! Data that an index holds and no search gives back, with no sign of that in the replies.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use es_pipe_client::cluster::{Cluster, is_withheld};
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::Value;

use super::options::Options;
use super::warnings::some_of;

/// Fails if there is a gap, unless the user has allowed that.
pub(super) async fn refuse(cluster: &Cluster, options: &Options) -> Result<()> {
    if options.allow_missing {
        return warn(cluster, options).await;
    }
    let Some(gaps) = find(cluster, &options.indices).await? else { return Ok(()) };
    let message = format!("a copy of {} would be incomplete: {gaps}", options.name());
    Err(Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set("allow_missing")))
}

pub(super) async fn warn(cluster: &Cluster, options: &Options) -> Result<()> {
    if let Some(gaps) = find(cluster, &options.indices).await?
        && !options.has_warned_of_gaps.swap(true, Ordering::Relaxed)
    {
        tracing::warn!("not all of {} can be read: {gaps}", options.name());
    }
    Ok(())
}

/// The gaps, in words. An index that keeps no `_source` at all is an error.
async fn find(cluster: &Cluster, indices: &str) -> Result<Option<String>> {
    let mut gaps = Vec::new();
    if cluster.has_document_level_security(indices).await? {
        gaps.push("document-level security shows this login only some of the documents".into());
    }
    for (index, source) in source_mappings(cluster, indices).await? {
        if source["enabled"] == false || source["mode"] == "disabled" {
            return Err(no_source(&index));
        }
        let is_set = |list: &str| source[list].as_array().is_some_and(|list| !list.is_empty());
        if is_set("excludes") || is_set("includes") {
            gaps.push(format!("{index} leaves fields out of _source ({source})"));
        }
    }
    Ok((!gaps.is_empty()).then(|| some_of(&gaps, "; ")))
}

/// The `_source` mapping of each open index that has one, as far as the login may see it.
async fn source_mappings(cluster: &Cluster, indices: &str) -> Result<Vec<(String, Value)>> {
    // Only searches reach a remote cluster. A name with date math may hold a colon too.
    let local = indices.split(',').filter(|name| name.starts_with('<') || !name.contains(':'));
    let local = local.collect::<Vec<_>>().join(",");
    if local.is_empty() {
        return Ok(Vec::new());
    }
    // Elasticsearch 6 has the name of a type in between.
    let request = cluster.get([&local, "_mapping"]).query("expand_wildcards", "open");
    let request = request.query("filter_path", "*.mappings._source,*.mappings.*._source");
    let mut reply = cluster.send(request).await?;
    if is_withheld(&reply) {
        // OpenSearch's `read` allows this one.
        reply = cluster.send(cluster.get([&local, "_mapping", "field", "_source"])).await?;
    }
    if is_withheld(&reply) || reply.status() == 404 {
        return Ok(Vec::new());
    }
    let source_of = |(index, body): (String, Value)| {
        let members = body["mappings"].as_object()?;
        let of_a_type = || members.values().find_map(|member| member.get("_source"));
        let source = members.get("_source").or_else(of_a_type)?;
        Some((index, source.pointer("/mapping/_source").unwrap_or(source).clone()))
    };
    let mappings: BTreeMap<String, Value> = reply.success()?.json()?;
    Ok(mappings.into_iter().filter_map(source_of).collect())
}

pub(super) fn no_source(index: &str) -> Error {
    let message = format!(
        "{index} does not keep _source, so its documents cannot be read back; leave that index out, \
         and load its data from where it first came"
    );
    Error::new(ErrorKind::Input, message)
}
