//! What a cluster says about some indices and how far their shards have come.

use std::collections::BTreeMap;

use es_pipe_client::cluster::search::{MAX_PAGE, Scope};
use es_pipe_client::cluster::shards::Shard;
use es_pipe_client::cluster::{
    Cluster, IndexSettings, expression, is_withheld, send_once, unavailable,
};
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::replaced::{self, SHRUNK_FROM};

/// For searching all of `name`, whose indices have these settings.
pub fn scope(cluster: &Cluster, name: &str, indices: &BTreeMap<String, IndexSettings>) -> Scope {
    let window = |settings: &IndexSettings| settings.text("index.max_result_window")?.parse().ok();
    let only_primaries = indices.values().any(IndexSettings::has_lagging_replicas);
    Scope {
        preference: only_primaries.then(|| "_primary".into()),
        window: indices.values().filter_map(window).fold(MAX_PAGE, usize::min).max(1),
        ..Scope::new(cluster, name)
    }
}

/// An index or a data stream whose changes are followed.
#[derive(Debug, Clone, Default)]
pub struct SourceIndex {
    pub name: String,
    pub is_stream: bool,
    /// The index itself, or the stream's backing indices.
    pub indices: BTreeMap<String, IndexSettings>,
    /// Empty if the cluster does not tell its sequence numbers.
    pub shards: Vec<Shard>,
    /// Changes with the mappings and the aliases. Empty if the cluster does not tell.
    pub definitions_version: String,
    /// The aliases that were its names before a lifecycle policy shrank or mounted it. It may be
    /// followed under one of them.
    pub former_names: Vec<String>,
    pub(super) can_prefer_primaries: bool,
}

impl SourceIndex {
    pub fn identities(&self) -> Vec<String> {
        self.indices.values().map(IndexSettings::identity).collect()
    }

    /// Whether one of its indices has one of these identities, or has replaced one that had.
    pub fn is_among(&self, identities: &[String]) -> bool {
        let mut originals = self.indices.values().filter_map(|each| each.text(SHRUNK_FROM));
        self.identities().iter().any(|identity| identities.contains(identity))
            || self.has_former_name()
            || (self.is_stream
                && originals.any(|uuid| identities.iter().any(|it| it.starts_with(uuid))))
    }

    /// Whether it is followed under the name of the index that it has replaced.
    pub fn has_former_name(&self) -> bool {
        self.former_names.contains(&self.name)
    }

    pub fn scope(&self, cluster: &Cluster) -> Scope {
        scope(cluster, &self.name, &self.indices)
    }

    /// For searching one primary shard. After a refresh, only the primary is sure to show every
    /// write that its statistics counted.
    pub fn scope_of(&self, shard: &Shard, cluster: &Cluster) -> Scope {
        // A cluster that weighs its zones refuses the name of a node.
        let preference = Some(match self.can_prefer_primaries {
            true => format!("_shards:{}|_primary", shard.number),
            false => format!("_shards:{}|_prefer_nodes:{}", shard.number, shard.node),
        });
        Scope { index: shard.index.clone(), preference, ..self.scope(cluster) }
    }

    /// Whether nothing was written between the two surveys, as far as they can tell.
    pub fn is_unchanged_since(&self, earlier: &Self) -> bool {
        let positions = self.shards.iter().map(|shard| &shard.position);
        self.identities() == earlier.identities()
            && positions.eq(earlier.shards.iter().map(|shard| &shard.position))
    }
}

#[derive(Debug, Default)]
pub struct Survey {
    pub source_indices: Vec<SourceIndex>,
    /// What the expression matches but is not followed, and why.
    pub left_out: Vec<(String, &'static str)>,
    /// Why there are no sequence numbers, if there are none.
    pub refusal: Option<String>,
}

/// The indices and data streams that `expression` names, without their shards.
pub async fn list(cluster: &Cluster, expression: &str) -> Result<Survey> {
    #[derive(Deserialize)]
    struct Listed {
        #[serde(default)]
        settings: IndexSettings,
        data_stream: Option<String>,
        #[serde(default)]
        aliases: BTreeMap<String, IgnoredAny>,
    }
    let request = cluster.get([expression]).query("expand_wildcards", "open,closed");
    let request = request
        .query("flat_settings", true)
        .query("filter_path", "*.settings,*.data_stream,*.aliases");
    let listed: BTreeMap<String, Listed> = cluster.found(request).await?.unwrap_or_default();

    let mut source_indices = BTreeMap::<String, SourceIndex>::new();
    let mut left_out = Vec::new();
    let settings_of = |name: &str| listed.get(name).map(|found| &found.settings);
    for (index, Listed { settings, data_stream, aliases }) in &listed {
        let stream = data_stream.as_ref().filter(|_| !expression::names(expression, index));
        let name = stream.unwrap_or(index);
        if name.starts_with('.') && !expression::names(expression, name) {
            left_out.push((index.clone(), "it is a system index"));
        } else if settings.is_on("index.verified_before_close") {
            left_out.push((index.clone(), "it is closed"));
        } else if stream.is_none() && replaced::is_in_the_making(index, settings, settings_of) {
            left_out.push((index.clone(), "a lifecycle policy is making it from another"));
        } else {
            let source_index = source_indices.entry(name.clone()).or_default();
            source_index.name = name.clone();
            source_index.is_stream = stream.is_some();
            source_index.indices.insert(index.clone(), settings.clone());
            let former = replaced::former_names(index, settings).into_iter();
            let former = former.filter(|name| stream.is_none() && aliases.contains_key(*name));
            source_index.former_names.extend(former.map(String::from));
        }
    }
    Ok(Survey { source_indices: source_indices.into_values().collect(), left_out, refusal: None })
}

/// The same, with the shards if the cluster tells of them.
pub async fn survey(cluster: &Cluster, expression: &str) -> Result<Survey> {
    let attempt = || async {
        let mut survey = list(cluster, expression).await?;
        if survey.source_indices.is_empty() {
            let closed =
                survey.left_out.iter().map(|(name, why)| format!(" ({name}: {why})")).next();
            let cluster = &cluster.client;
            let why = closed.unwrap_or_default();
            let message =
                format!("{cluster} has no index to follow in {expression}{why}; check the name");
            return Err(Error::new(ErrorKind::Input, message));
        }
        match add_shards(cluster, expression, &mut survey.source_indices).await {
            Err(error) if error.kind() == ErrorKind::Denied => {
                survey.refusal = Some(error.to_string())
            }
            other => other?,
        }
        Ok(survey)
    };
    cluster.with_retries(attempt).await
}

/// Surveys one source again.
pub async fn again(cluster: &Cluster, source_index: &SourceIndex) -> Result<SourceIndex> {
    let of_all = |list: String| async move {
        let found = survey(cluster, &list).await.ok()?.source_indices;
        Some(found.into_iter().map(|each| (each.name.clone(), each)).collect())
    };
    let found = match cluster.together_by_name(&source_index.name, of_all).await {
        None => survey(cluster, &source_index.name).await?.source_indices.pop(),
        found => found,
    };
    let name = &source_index.name;
    let mut now = found
        .filter(|now| now.name == *name || now.former_names.contains(name))
        .ok_or_else(|| Error::new(ErrorKind::Input, format!("{name} has become an alias")))?;
    now.name = name.clone();
    if source_index.shards.is_empty() {
        now.shards.clear();
    }
    Ok(now)
}

/// Fails unless `name`, which `expression` no longer shows, is gone from the cluster.
pub async fn refuse_unless_deleted(cluster: &Cluster, expression: &str, name: &str) -> Result<()> {
    let found = list(cluster, name).await?;
    if found.source_indices.is_empty() && found.left_out.is_empty() {
        return Ok(());
    }
    let message = format!(
        "{name} was followed so far, and is now closed or no longer in {expression}; undo that"
    );
    Err(Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver))
}

/// Fails if `expression` reaches one of the indices in `list` by an alias that shows only a part.
pub(super) async fn refuse_partial_aliases(
    cluster: &Cluster,
    expression: &str,
    list: &str,
) -> Result<()> {
    if list.split(',').all(|name| expression::covers(expression, name)) {
        return Ok(());
    }
    let found = cluster.json(cluster.get([list, "_alias"])).await?;
    for (index, found) in found.as_object().into_iter().flatten() {
        refuse_partial_alias(
            expression,
            index,
            found["aliases"].as_object().into_iter().flatten(),
        )?;
    }
    Ok(())
}

/// The same for one index, with its aliases. Changes are those of whole indices.
pub fn refuse_partial_alias<'a>(
    expression: &str,
    index: &str,
    aliases: impl IntoIterator<Item = (&'a String, &'a Value)>,
) -> Result<()> {
    let is_partial =
        |alias: &Value| !alias["filter"].is_null() || !alias["search_routing"].is_null();
    let mut named = aliases.into_iter().filter(|(name, _)| expression::covers(expression, name));
    match named.find(|(_, alias)| is_partial(alias)) {
        Some((alias, _)) if !expression::covers(expression, index) => Err(Error::usage(format!(
            "the alias {alias} shows only a part of {index}; name {index} itself"
        ))),
        _ => Ok(()),
    }
}

/// One attempt. The error is of kind `Denied` if the cluster withholds what it takes.
async fn add_shards(
    cluster: &Cluster,
    expression: &str,
    source_indices: &mut [SourceIndex],
) -> Result<()> {
    let statistics = cluster.shard_statistics_once(expression).await?;
    // Asked second, so that the mappings' version covers every write that was counted.
    let wanted = ["primary_terms", "mapping_version", "aliases_version"];
    let state = metadata(cluster, expression, &wanted).await?;
    // Older servers do not tell these versions, so the definitions themselves stand for them.
    let mut all = state.as_object().into_iter().flat_map(|indices| indices.values());
    let definitions =
        match all.any(|it| it["mapping_version"].is_null() || it["aliases_version"].is_null()) {
            true => metadata(cluster, expression, &["mappings", "aliases"]).await?,
            false => Value::Null,
        };
    for source_index in source_indices {
        source_index.can_prefer_primaries =
            cluster.searches(&source_index.name).await?.can_prefer_primaries();
        for (index, settings) in &source_index.indices {
            let metadata = &state[index];
            for mut shard in statistics.primaries(index, settings)? {
                let term = metadata["primary_terms"][shard.number.to_string()].as_u64();
                let term =
                    term.ok_or_else(|| unavailable(format!("{index} has no primary terms")))?;
                shard.position.primary_term = Some(term);
                source_index.shards.push(shard);
            }
            source_index.definitions_version += &match &definitions[index] {
                Value::Null => {
                    format!("{}.{} ", metadata["mapping_version"], metadata["aliases_version"])
                }
                own => format!("{:x} ", xxh3_64(own.to_string().as_bytes())),
            };
        }
    }
    Ok(())
}

/// These members of each index's metadata, by the name of the index.
async fn metadata(cluster: &Cluster, expression: &str, members: &[&str]) -> Result<Value> {
    let wanted: Vec<_> = members.iter().map(|it| format!("metadata.indices.*.{it}")).collect();
    let request = cluster.get(["_cluster", "state", "metadata", expression]);
    let reply = send_once(&request.query("filter_path", wanted.join(","))).await?;
    if is_withheld(&reply) {
        return Err(reply.to_error().with_kind(ErrorKind::Denied));
    }
    let mut state: Value = reply.success()?.json()?;
    Ok(state.pointer_mut("/metadata/indices").map(Value::take).unwrap_or_default())
}
