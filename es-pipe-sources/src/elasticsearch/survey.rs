//! What a cluster says about the indices, before any document is read.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::{AwsService, Flavor, Reply, Request, Version};
use es_pipe_core::{Error, ErrorKind, Result, RetryPolicy};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::options::Options;
use super::search::{Addressing, searched, with_vectors};
use super::snapshot::PitApi;

pub(super) const DEFAULT_TIME_FIELD: &str = "@timestamp";
pub(super) const UUID: &str = "index.uuid";
pub(super) const SHARDS: &str = "index.number_of_shards";
/// These name the index that another was made from.
pub(super) const ORIGINS: [&str; 2] =
    ["index.store.snapshot.index_name", "index.resize.source.name"];
const FROZEN: &str = "index.frozen";
const REPLICATION: &str = "index.replication.type";

type Fields = BTreeMap<String, BTreeMap<String, IgnoredAny>>;

#[derive(Debug)]
pub(super) struct Survey {
    /// The concrete indices, in order of name.
    pub(super) indices: Vec<String>,
    /// An alias may filter its indices, or be all that the user may read.
    pub(super) through_aliases: bool,
    pub(super) pit: Option<PitApi>,
    pub(super) can_name_shards: bool,
    pub(super) ask_for_vectors: bool,
    pub(super) addressing: Addressing,
    /// Of the closed indices too. It is empty if the user may not see settings.
    pub(super) settings: BTreeMap<String, Settings>,
    fields: Fields,
}

#[derive(Debug, Deserialize)]
pub(super) struct Settings {
    settings: BTreeMap<String, String>,
}

impl Settings {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }
}

/// Asks the questions, each with retries.
#[derive(Clone, Copy)]
pub(super) struct Surveyor<'a> {
    pub(super) options: &'a Options,
    pub(super) retry: &'a RetryPolicy,
}

impl Surveyor<'_> {
    pub(super) async fn survey(self) -> Result<Survey> {
        let Options { client, indices, sort, time_field, .. } = self.options;
        let info = client.connect(self.retry).await?;
        let mut fields = vec!["_id", time_field.as_deref().unwrap_or(DEFAULT_TIME_FIELD)];
        fields.extend(sort.iter().filter_map(|key| key.field()));
        // An index that is made between these two must not pass for a closed one.
        let settings = self.settings().await?;
        let (indices, fields) = self.field_caps(indices, &fields).await?;
        if indices.is_empty() {
            let advice = if settings.is_empty() { "check the name" } else { "open one" };
            let message = format!("no open index matches {}; {advice}", self.options.name());
            return Err(Error::new(ErrorKind::Input, message));
        }

        let flavor = info.flavor();
        let is_collection = client.aws_service() == Some(AwsService::Collection);
        let may_hide_vectors = flavor != Flavor::OpenSearch
            && info.version().is_none_or(|version| version >= Version::new(9, 2));
        let vectors = async { Ok(may_hide_vectors && self.knows_exclude_vectors().await?) };
        let (through_aliases, ask_for_vectors) = tokio::try_join!(self.names_an_alias(), vectors)?;
        let any_has = |name, value| settings.values().any(|index| index.get(name) == Some(value));
        let can_freeze = matches!(flavor, Flavor::Elasticsearch | Flavor::Unknown)
            && info.version().is_none_or(|version| version.major() < 9);
        let is_unseen = indices.iter().any(|index| !settings.contains_key(index));
        Ok(Survey {
            addressing: Addressing {
                may_be_frozen: any_has(FROZEN, "true") || (can_freeze && is_unseen),
                needs_primaries: any_has(REPLICATION, "SEGMENT"),
            },
            indices: indices.into_iter().collect(),
            through_aliases,
            pit: if is_collection { Some(PitApi::Collection) } else { PitApi::of(info) },
            can_name_shards: flavor != Flavor::Serverless && !is_collection,
            ask_for_vectors,
            settings,
            fields,
        })
    }

    /// The open indices that `expression` stands for now.
    pub(super) async fn open_indices(self, expression: &str) -> Result<BTreeSet<String>> {
        Ok(self.field_caps(expression, &["_id"]).await?.0)
    }

    async fn field_caps(
        self,
        expression: &str,
        fields: &[&str],
    ) -> Result<(BTreeSet<String>, Fields)> {
        #[derive(Deserialize)]
        struct FieldCaps {
            indices: Option<BTreeSet<String>>,
            fields: Fields,
            /// It is left out when it is 0.
            #[serde(default)]
            failed_indices: u64,
        }
        let client = &self.options.client;
        let request = client.get([expression, "_field_caps"]).query("fields", fields.join(","));
        let attempt = || async {
            let reply = request.send().await?;
            if let Some(error) = reply.error().filter(|e| e.has_type("index_not_found_exception")) {
                let message = format!("cannot read {client}/{expression}: {}", error.reason());
                return Err(Error::new(ErrorKind::Input, message + "; check the name"));
            }
            let caps: FieldCaps = searched(reply)?.json()?;
            if caps.failed_indices > 0 {
                let message =
                    format!("{} of the indices in {expression} failed", caps.failed_indices);
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            if let Some(indices) = caps.indices {
                return Ok((indices, caps.fields));
            }
            // Elasticsearch 6 does not list them there.
            let request = client.get([expression, "_alias"]).query("expand_wildcards", "open");
            let listed: BTreeMap<String, IgnoredAny> = searched(request.send().await?)?.json()?;
            Ok((listed.into_keys().collect(), caps.fields))
        };
        self.retry.run(attempt).await
    }

    async fn settings(self) -> Result<BTreeMap<String, Settings>> {
        let names = [&[UUID, SHARDS, FROZEN, REPLICATION][..], &ORIGINS].concat().join(",");
        let request = self.options.client.get([&self.options.indices, "_settings", &names]);
        let request = request.query("flat_settings", true).query("expand_wildcards", "open,closed");
        self.if_allowed(request).await?.map_or(Ok(BTreeMap::new()), |reply| reply.json())
    }

    async fn names_an_alias(self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Resolved {
            aliases: Vec<IgnoredAny>,
        }
        let request = self.options.client.get(["_resolve", "index", &self.options.indices]);
        let reply = self.if_allowed(request).await?;
        let resolved = reply.and_then(|reply| reply.json::<Resolved>().ok());
        Ok(resolved.is_none_or(|resolved| !resolved.aliases.is_empty()))
    }

    async fn knows_exclude_vectors(self) -> Result<bool> {
        let body = json!({"size": 0, "query": {"match_none": {}}, "_source": with_vectors()});
        let request = self.options.client.post([&self.options.indices, "_search"]).json(&body);
        let attempt = || async {
            let reply = request.send().await?;
            if reply.status() == 400 { Ok(false) } else { searched(reply).map(|_| true) }
        };
        self.retry.run(attempt).await
    }

    /// The first reply that waiting would not change, whatever its status.
    pub(super) async fn ask(self, request: Request) -> Result<Reply> {
        let attempt = || async {
            let reply = request.send().await?;
            if reply.is_transient() { Err(reply.to_error()) } else { Ok(reply) }
        };
        self.retry.run(attempt).await
    }

    /// The reply to a question that a read can do without.
    pub(super) async fn if_allowed(self, request: Request) -> Result<Option<Reply>> {
        Ok(Some(self.ask(request).await?).filter(Reply::is_success))
    }

    /// The shards of one index that the server names. An alias may route to only some.
    pub(super) async fn shard_numbers(self, index: &str) -> Result<Option<Vec<u32>>> {
        let request = self.options.client.get([index, "_search_shards"]);
        let reply = self.if_allowed(request.query("filter_path", "shards.shard")).await?;
        let Some(groups) = reply.and_then(|reply| reply.json::<Value>().ok()) else {
            return Ok(None);
        };
        let number = |copies: &Value| u32::try_from(copies[0]["shard"].as_u64()?).ok();
        Ok(groups["shards"].as_array().and_then(|groups| groups.iter().map(number).collect()))
    }
}

impl Survey {
    /// The types that the indices give a field.
    pub(super) fn types_of(&self, field: &str) -> BTreeSet<String> {
        self.fields.get(field).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }

    pub(super) fn has_index(&self, name: &str) -> bool {
        self.indices.binary_search_by(|index| index.as_str().cmp(name)).is_ok()
    }
}
