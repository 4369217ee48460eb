//! What a cluster says about some indices and how far their shards have come.

use std::collections::BTreeMap;

use es_pipe_client::cluster::search::{MAX_PAGE, Scope};
use es_pipe_client::cluster::shards::Shard;
use es_pipe_client::cluster::{
    Cluster, IndexSettings, expression, is_withheld, send_once, unavailable,
};
use es_pipe_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde_json::Value;

/// For searching all of `name`, whose indices have these settings.
pub(super) fn scope(
    cluster: &Cluster,
    name: &str,
    indices: &BTreeMap<String, IndexSettings>,
) -> Scope {
    let window = |settings: &IndexSettings| settings.text("index.max_result_window")?.parse().ok();
    let only_primaries = indices.values().any(IndexSettings::has_lagging_replicas);
    Scope {
        preference: only_primaries.then(|| "_primary".into()),
        window: indices.values().filter_map(window).fold(MAX_PAGE, usize::min).max(1),
        ..Scope::new(cluster, name)
    }
}

/// An index or a data stream to mirror.
#[derive(Debug, Clone, Default)]
pub(super) struct SourceIndex {
    pub(super) name: String,
    pub(super) is_stream: bool,
    /// The index itself, or the stream's backing indices.
    pub(super) indices: BTreeMap<String, IndexSettings>,
    /// Empty if the cluster does not tell its sequence numbers.
    pub(super) shards: Vec<Shard>,
    /// Changes with the mappings and the aliases. Empty if the cluster does not tell.
    pub(super) definitions_version: String,
}

impl SourceIndex {
    pub(super) fn identities(&self) -> Vec<String> {
        self.indices.values().map(IndexSettings::identity).collect()
    }

    pub(super) fn scope(&self, cluster: &Cluster) -> Scope {
        scope(cluster, &self.name, &self.indices)
    }

    /// For searching one primary shard. After a refresh, only the primary is sure to show every
    /// write that its statistics counted.
    pub(super) fn scope_of(&self, shard: &Shard, cluster: &Cluster) -> Scope {
        let preference = Some(format!("_shards:{}|_prefer_nodes:{}", shard.number, shard.node));
        Scope { index: shard.index.clone(), preference, ..self.scope(cluster) }
    }

    /// Whether nothing was written between the two surveys, as far as they can tell.
    pub(super) fn is_unchanged_since(&self, earlier: &Self) -> bool {
        let positions = self.shards.iter().map(|shard| &shard.position);
        self.identities() == earlier.identities()
            && positions.eq(earlier.shards.iter().map(|shard| &shard.position))
    }
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    pub(super) source_indices: Vec<SourceIndex>,
    /// What the expression matches but a mirror does not take, and why.
    pub(super) left_out: Vec<(String, &'static str)>,
    /// Why there are no sequence numbers, if there are none.
    pub(super) refusal: Option<String>,
}

/// The indices and data streams that `expression` names, without their shards.
pub(super) async fn list(cluster: &Cluster, expression: &str) -> Result<Survey> {
    #[derive(Deserialize)]
    struct Listed {
        #[serde(default)]
        settings: IndexSettings,
        data_stream: Option<String>,
    }
    let request = cluster.get([expression]).query("expand_wildcards", "open,closed");
    let request =
        request.query("flat_settings", true).query("filter_path", "*.settings,*.data_stream");
    let listed: BTreeMap<String, Listed> = cluster.found(request).await?.unwrap_or_default();

    let mut source_indices = BTreeMap::<String, SourceIndex>::new();
    let mut left_out = Vec::new();
    for (index, Listed { settings, data_stream }) in listed {
        let stream = data_stream.filter(|_| !expression::names(expression, &index));
        let name = stream.as_ref().unwrap_or(&index);
        if name.starts_with('.') && !expression::names(expression, name) {
            left_out.push((index, "it is a system index"));
        } else if settings.is_on("index.verified_before_close") {
            left_out.push((index, "it is closed"));
        } else {
            let source_index = source_indices.entry(name.clone()).or_default();
            source_index.name = name.clone();
            source_index.is_stream = stream.is_some();
            source_index.indices.insert(index, settings);
        }
    }
    Ok(Survey { source_indices: source_indices.into_values().collect(), left_out, refusal: None })
}

/// The same, with the shards if the cluster tells of them.
pub(super) async fn survey(cluster: &Cluster, expression: &str) -> Result<Survey> {
    let attempt = || async {
        let mut survey = list(cluster, expression).await?;
        if survey.source_indices.is_empty() {
            let closed =
                survey.left_out.iter().map(|(name, why)| format!(" ({name}: {why})")).next();
            let cluster = &cluster.client;
            let why = closed.unwrap_or_default();
            let message =
                format!("{cluster} has no index to mirror in {expression}{why}; check the name");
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
pub(super) async fn again(cluster: &Cluster, source_index: &SourceIndex) -> Result<SourceIndex> {
    let mut found = survey(cluster, &source_index.name).await?.source_indices;
    let mut now = found.pop().filter(|now| now.name == source_index.name).ok_or_else(|| {
        Error::new(ErrorKind::Input, format!("{} has become an alias", source_index.name))
    })?;
    if source_index.shards.is_empty() {
        now.shards.clear();
    }
    Ok(now)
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
    let wanted = wanted.map(|member| format!("metadata.indices.*.{member}")).join(",");
    let request = cluster.get(["_cluster", "state", "metadata", expression]);
    let reply = send_once(&request.query("filter_path", wanted)).await?;
    if is_withheld(&reply) {
        return Err(reply.to_error().with_kind(ErrorKind::Denied));
    }
    let state: Value = reply.success()?.json()?;
    for source_index in source_indices {
        for (index, settings) in &source_index.indices {
            let metadata = &state["metadata"]["indices"][index];
            for mut shard in statistics.primaries(index, settings)? {
                let term = metadata["primary_terms"][shard.number.to_string()].as_u64();
                let term =
                    term.ok_or_else(|| unavailable(format!("{index} has no primary terms")))?;
                shard.position.primary_term = Some(term);
                source_index.shards.push(shard);
            }
            source_index.definitions_version +=
                &format!("{}.{} ", metadata["mapping_version"], metadata["aliases_version"]);
        }
    }
    Ok(())
}
