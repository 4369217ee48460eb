//! What a cluster says about the indices, before any document is read.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::search::SearchBuilder;
use es_pipe_client::cluster::{Cluster, FieldCaps, IndexSettings};
use es_pipe_client::{AwsService, Flavor, Reply, Request};
use es_pipe_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::options::Options;
use super::snapshot::PitApi;

pub(super) const DEFAULT_TIME_FIELD: &str = "@timestamp";
/// The setting that names the index which a searchable snapshot was taken of.
pub(super) const MOUNTED_FROM: &str = "index.store.snapshot.index_name";
/// The settings that name the index which another was made from.
pub(super) const ORIGINS: [&str; 2] = [MOUNTED_FROM, "index.resize.source.name"];

#[derive(Debug)]
pub(super) struct Survey {
    /// The concrete indices, in order of name.
    pub(super) indices: Vec<String>,
    /// An alias may filter its indices, or be all that the user may read.
    pub(super) through_aliases: bool,
    pub(super) pit: Option<PitApi>,
    pub(super) can_name_shards: bool,
    /// The value for a search's `_source` that gets whole documents.
    pub(super) whole_source: Value,
    pub(super) searches: ShardSearches,
    /// Of the closed indices too. It is empty if the user may not see settings.
    pub(super) settings: BTreeMap<String, IndexSettings>,
    fields: FieldCaps,
}

/// Makes the requests that search all shards, or only those with one number.
#[derive(Debug, Clone)]
pub(super) struct ShardSearches {
    pub(super) builder: SearchBuilder,
    only_primaries: bool,
}

impl ShardSearches {
    pub(super) fn search(&self, indices: &str, shard: Option<u32>) -> Request {
        self.builder.search(indices, self.preference(shard).as_deref())
    }

    /// For a request that opens a point in time.
    pub(super) fn choose_shards(&self, request: Request, shard: Option<u32>) -> Request {
        self.builder.choose_shards(request, self.preference(shard).as_deref())
    }

    fn preference(&self, shard: Option<u32>) -> Option<String> {
        match (shard, self.only_primaries) {
            (Some(shard), true) => Some(format!("_shards:{shard}|_primary")),
            (Some(shard), false) => Some(format!("_shards:{shard}")),
            (None, true) => Some("_primary".into()),
            (None, false) => None,
        }
    }
}

impl Survey {
    pub(super) async fn take(cluster: &Cluster, options: &Options) -> Result<Self> {
        let Options { indices: names, sort, time_field, .. } = options;
        let about = cluster.about().await?;
        let mut fields = vec!["_id", time_field.as_deref().unwrap_or(DEFAULT_TIME_FIELD)];
        fields.extend(sort.iter().filter_map(|key| key.field()));
        // In the other order, an index that is created between the two would seem to be closed.
        let settings = settings(cluster, names).await?;
        let fields = cluster.field_caps(names, &fields).await?;
        if fields.indices.is_empty() {
            let advice = if settings.is_empty() { "check the name" } else { "open one" };
            let message = format!("no open index matches {}; {advice}", options.name());
            return Err(Error::new(ErrorKind::Input, message));
        }

        let is_collection = cluster.aws_service() == Some(AwsService::Collection);
        Ok(Self {
            indices: fields.indices.iter().cloned().collect(),
            through_aliases: may_name_an_alias(cluster, names).await?,
            pit: if is_collection { Some(PitApi::Collection) } else { PitApi::of(about) },
            can_name_shards: about.flavor() != Flavor::Serverless && !is_collection,
            whole_source: cluster.whole_source(names).await?,
            searches: ShardSearches {
                builder: cluster.searches(names).await?,
                only_primaries: settings.values().any(IndexSettings::has_lagging_replicas),
            },
            settings,
            fields,
        })
    }

    /// The types that the indices give a field.
    pub(super) fn types_of(&self, field: &str) -> BTreeSet<String> {
        self.fields.types_of(field)
    }

    pub(super) fn has_index(&self, name: &str) -> bool {
        self.fields.indices.contains(name)
    }
}

/// The request for the settings that a reading goes by. [`read_settings`] reads its reply.
pub(super) fn settings_request(cluster: &Cluster, indices: &str) -> Request {
    let wanted = [
        IndexSettings::UUID,
        IndexSettings::RESTORE_UUID,
        IndexSettings::SHARDS,
        IndexSettings::REFRESH_INTERVAL,
        IndexSettings::REPLICATION,
    ];
    let request = cluster.get([indices, "_settings", &[&wanted[..], &ORIGINS].concat().join(",")]);
    request.query("flat_settings", true).query("expand_wildcards", "open,closed")
}

pub(super) fn read_settings(reply: &Reply) -> Result<BTreeMap<String, IndexSettings>> {
    #[derive(Deserialize)]
    struct Index {
        settings: IndexSettings,
    }
    let indices: BTreeMap<String, Index> = reply.json()?;
    Ok(indices.into_iter().map(|(name, index)| (name, index.settings)).collect())
}

async fn settings(cluster: &Cluster, indices: &str) -> Result<BTreeMap<String, IndexSettings>> {
    match cluster.if_allowed(settings_request(cluster, indices)).await? {
        Some(reply) => read_settings(&reply),
        None => Ok(BTreeMap::new()),
    }
}

async fn may_name_an_alias(cluster: &Cluster, names: &str) -> Result<bool> {
    #[derive(Deserialize)]
    struct Resolved {
        aliases: Vec<IgnoredAny>,
    }
    let reply = cluster.if_allowed(cluster.get(["_resolve", "index", names])).await?;
    let resolved = reply.and_then(|reply| reply.json::<Resolved>().ok());
    Ok(resolved.is_none_or(|resolved| !resolved.aliases.is_empty()))
}

/// The numbers of the shards that a search of `index` reaches. An alias may route to only some.
pub(super) async fn shard_numbers(cluster: &Cluster, index: &str) -> Result<Option<Vec<u32>>> {
    let request = cluster.get([index, "_search_shards"]).query("filter_path", "shards.shard");
    let reply = cluster.if_allowed(request).await?;
    let Some(groups) = reply.and_then(|reply| reply.json::<Value>().ok()) else { return Ok(None) };
    let number = |copies: &Value| u32::try_from(copies[0]["shard"].as_u64()?).ok();
    Ok(groups["shards"].as_array().and_then(|groups| groups.iter().map(number).collect()))
}
