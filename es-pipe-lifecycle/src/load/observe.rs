//! Reads what the planner needs from the cluster. It asks for no more, so that a plain load needs
//! no privilege beyond its own index.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::Reply;
use es_pipe_client::cluster::Cluster;
use es_pipe_core::{ErrorKind, Result};
use es_pipe_sources::IndexSource;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::generation::Generation;
use super::options::{DataAction, Enrich, Options};
use super::schedule::created_index;
use super::state::{ClusterState, Index, Kind, Named, PipelineUse};
use crate::declared::settings::{self, PIPELINE_SETTINGS};
use crate::declared::{Declared, Object, pipeline};
use crate::definitions::IndexDefinition;

pub(super) async fn state(
    cluster: &Cluster,
    options: &Options,
    declared: &Declared,
    source: Option<&IndexSource>,
) -> Result<ClusterState> {
    let named = named(cluster, &options.index).await?;
    let deletes = options.nuke || options.action == Some(DataAction::Delete);
    let manages = options.sync || options.nuke;
    let has_ingest = !declared.pipelines.is_empty() || !declared.policies.is_empty();
    let has_enrich = !declared.policies.is_empty()
        || declared.pipelines.values().any(|body| !pipeline::policies(body).is_empty());
    let mut all_settings =
        declared.settings.iter().chain(named.indices.iter().map(|it| &it.settings));
    let names_pipeline = all_settings.any(|it| settings::pipelines(it).next().is_some());

    let mut state =
        ClusterState { named, policies: Some(BTreeMap::new()), ..ClusterState::default() };
    if options.alias {
        state.generations = generations(cluster, &options.index).await?;
    }
    if let Some(source) = source.filter(|_| options.action.is_some()) {
        let cluster = Cluster::new(source.client().clone(), cluster.retry.clone());
        state.sources = sources(&cluster, source.indices()).await?;
        source.check_complete(&cluster.retry).await?;
    }
    if options.replicas.is_none() && (deletes || state.named.kind == Kind::Absent) {
        state.replicas = replicas(cluster).await?;
    }
    if manages && has_ingest {
        state.pipelines = Some(pipelines(cluster).await?);
    } else if options.action.is_some() && names_pipeline {
        state.pipelines = match pipelines(cluster).await {
            Err(error) if error.kind() == ErrorKind::Denied => None,
            read => Some(read?),
        };
    }
    if manages && has_ingest && (options.nuke || (deletes && !options.alias)) {
        state.pipeline_uses = pipeline_uses(cluster).await?;
    }
    if (manages && has_enrich) || options.enrich != Enrich::Off {
        state.policies = policies(cluster).await?;
    }
    if manages {
        state.transforms = transforms(cluster, &declared.transforms).await?;
    }
    state.now = Timestamp::now();
    let removes_index = options.nuke || (deletes && !options.alias);
    let has_trial = removes_index && options.action.is_some() && !options.in_place;
    if let Some(created) = created_index(options, declared, &state).filter(|_| has_trial) {
        state.templated = IndexDefinition::of_templates(cluster, &created).await?;
    }
    Ok(state)
}

fn object(value: Value) -> Object {
    match value {
        Value::Object(members) => members,
        _ => Object::new(),
    }
}

pub(super) async fn named(cluster: &Cluster, name: &str) -> Result<Named> {
    let request = cluster.get([name]).query("flat_settings", true).query("expand_wildcards", "all");
    let reply = cluster.send(request).await?;
    if reply.is_error("index_not_found_exception") {
        return Ok(Named::default());
    }
    let found: BTreeMap<String, Object> = reply.success()?.json()?;
    let kind = if found.is_empty() {
        Kind::Absent
    } else if found.contains_key(name) {
        Kind::Index
    } else if found.values().any(|index| index.contains_key("data_stream")) {
        Kind::DataStream
    } else {
        Kind::Alias
    };
    let index = |(index, mut parts): (String, Object)| {
        let mut part = |key| object(parts.remove(key).unwrap_or_default());
        let mut other_aliases = part("aliases");
        let alias = object(other_aliases.remove(name).unwrap_or_default());
        Index {
            name: index,
            alias,
            other_aliases,
            settings: settings::normalize(part("settings")),
            mappings: part("mappings"),
        }
    };
    Ok(Named { kind, indices: found.into_iter().map(index).collect() })
}

/// Each index that `pattern` stands for, with the names of its aliases.
pub(super) async fn aliases(
    cluster: &Cluster,
    pattern: &str,
) -> Result<BTreeMap<String, Vec<String>>> {
    #[derive(Deserialize)]
    struct Listed {
        aliases: Object,
    }
    let request = cluster.get([pattern, "_alias"]).query("expand_wildcards", "all");
    let reply = cluster.send(request).await?.success_or(&[404])?;
    let found: BTreeMap<String, Listed> =
        if reply.is_success() { reply.json()? } else { BTreeMap::new() };
    Ok(found.into_iter().map(|(name, it)| (name, it.aliases.keys().cloned().collect())).collect())
}

/// The indices behind `names`. One on a remote cluster goes by its bare name, as it may be ours.
async fn sources(cluster: &Cluster, names: &str) -> Result<BTreeMap<String, Option<String>>> {
    let indices = cluster.field_caps(names, &["_id"]).await?.indices;
    let request = cluster.get([names, "_settings", "index.uuid"]).query("flat_settings", true);
    let reply = cluster.send(request).await?;
    let settings: Object = if reply.is_success() { reply.json()? } else { Object::new() };
    let identify = |name: String| {
        let uuid = settings.get(&name).and_then(|it| it["settings"]["index.uuid"].as_str());
        (name.rsplit(':').next().unwrap_or_default().to_owned(), uuid.map(Into::into))
    };
    Ok(indices.into_iter().chain(settings.keys().cloned()).map(identify).collect())
}

async fn generations(cluster: &Cluster, alias: &str) -> Result<Vec<Generation>> {
    let indices = aliases(cluster, &format!("{alias}-*")).await?;
    let parsed = indices.iter().filter_map(|(name, its)| Generation::parse(alias, name, its));
    Ok(parsed.collect())
}

async fn replicas(cluster: &Cluster) -> Result<Option<u32>> {
    let reply = cluster.send(cluster.get(["_nodes"]).query("filter_path", "nodes.*.name")).await?;
    let nodes = reply.json::<Value>().ok().and_then(|body| Some(body["nodes"].as_object()?.len()));
    Ok(nodes.map(|nodes| u32::from(nodes > 1)))
}

async fn pipelines(cluster: &Cluster) -> Result<Object> {
    Ok(object(
        cluster.found::<Value>(cluster.get(["_ingest", "pipeline"])).await?.unwrap_or_default(),
    ))
}

async fn pipeline_uses(cluster: &Cluster) -> Result<Vec<PipelineUse>> {
    let request = cluster.get(["_all", "_settings", "index.*_pipeline"]);
    let request = request.query("flat_settings", true).query("expand_wildcards", "all");
    let mut uses = Vec::new();
    for (index, found) in object(cluster.json(request).await?) {
        for setting in PIPELINE_SETTINGS {
            if let Some(pipeline) = found["settings"][format!("index.{setting}")].as_str() {
                uses.push(PipelineUse { index: index.clone(), setting, pipeline: pipeline.into() });
            }
        }
    }
    Ok(uses)
}

async fn policies(cluster: &Cluster) -> Result<Option<BTreeMap<String, Value>>> {
    let reply = cluster.send(cluster.get(["_enrich", "policy"])).await?;
    if lacks_api(&reply) {
        return Ok(None);
    }
    let reply = reply.success_or(&[404])?;
    let body: Value = reply.json()?;
    if reply.is_success() && !body["policies"].is_array() {
        return Err(reply.unexpected("no list of policies"));
    }
    let named = |policy: &Value| {
        let config = &policy["config"];
        let name = config.as_object()?.values().next()?["name"].as_str()?;
        Some((name.to_owned(), config.clone()))
    };
    Ok(Some(body["policies"].as_array().into_iter().flatten().filter_map(named).collect()))
}

async fn transforms(cluster: &Cluster, declared: &Object) -> Result<Option<BTreeSet<String>>> {
    let mut existing = BTreeSet::new();
    for id in declared.keys() {
        let reply = cluster.send(cluster.get(["_transform", id])).await?;
        if lacks_api(&reply) {
            return Ok(None);
        }
        if reply.success_or(&[404])?.is_success() {
            existing.insert(id.clone());
        }
    }
    Ok(Some(existing))
}

/// Whether the reply says that the server has no such API, as against no such resource.
fn lacks_api(reply: &Reply) -> bool {
    let typed = reply.error().is_some_and(|error| error.error_type().is_some());
    match reply.status() {
        400 | 404 | 405 => !typed || reply.is_error("invalid_index_name_exception"),
        _ => reply.is_not_offered(),
    }
}
