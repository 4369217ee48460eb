//! What a cluster says about the indices, before any document is read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use es_pipe_client::{Flavor, Reply, Request, Version};
use es_pipe_core::{Error, ErrorKind, Result, RetryPolicy};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::builder::Options;
use super::lane::{all_or_nothing, fetch, no_source, whole, with_vectors};
use super::order::{Order, Unit};
use super::page::Page;
use super::query::time_bound;
use super::snapshot::{PitApi, searched};

const DEFAULT_TIME_FIELD: &str = "@timestamp";

#[derive(Debug)]
pub(super) struct Survey {
    /// The concrete indices, in order of name.
    pub(super) indices: Vec<String>,
    /// An alias may filter its indices, or be all that the user may read.
    pub(super) through_aliases: bool,
    pub(super) pit: Option<PitApi>,
    pub(super) can_name_shards: bool,
    pub(super) ask_for_vectors: bool,
    fields: BTreeMap<String, BTreeMap<String, IgnoredAny>>,
}

#[derive(Deserialize)]
struct FieldCaps {
    indices: BTreeSet<String>,
    fields: BTreeMap<String, BTreeMap<String, IgnoredAny>>,
    #[serde(default)]
    failed_indices: u64,
}

/// Asks the questions, each with retries.
#[derive(Clone, Copy)]
pub(super) struct Surveyor<'a> {
    pub(super) options: &'a Options,
    pub(super) retry: &'a RetryPolicy,
}

impl Surveyor<'_> {
    pub(super) async fn survey(self) -> Result<Survey> {
        let info = self.options.client.connect(self.retry).await?;
        let caps = self.field_caps().await?;
        if caps.indices.is_empty() {
            let message = format!("no open index matches {}; check the name", self.options.name());
            return Err(Error::new(ErrorKind::Input, message));
        }
        let may_hide_vectors = info.flavor() != Flavor::OpenSearch
            && info.version().is_none_or(|version| version >= Version::new(9, 2));
        let vectors = async { Ok(may_hide_vectors && self.knows_exclude_vectors().await?) };
        let ((), through_aliases, ask_for_vectors) =
            tokio::try_join!(self.check_sources_are_kept(), self.names_an_alias(), vectors)?;
        Ok(Survey {
            indices: caps.indices.into_iter().collect(),
            through_aliases,
            pit: PitApi::of(info),
            can_name_shards: info.flavor() != Flavor::Serverless,
            ask_for_vectors,
            fields: caps.fields,
        })
    }

    async fn field_caps(self) -> Result<FieldCaps> {
        let Options { client, indices, sort, time_field, .. } = self.options;
        let mut fields = vec!["_id", time_field.as_deref().unwrap_or(DEFAULT_TIME_FIELD)];
        fields.extend(sort.iter().filter_map(|key| key.field()));
        let request = client.get([indices, "_field_caps"]).query("fields", fields.join(","));
        let attempt = || async {
            let reply = request.send().await?;
            if let Some(error) = reply.error().filter(|e| e.has_type("index_not_found_exception")) {
                let message = format!("cannot read {}: {}", self.options.name(), error.reason());
                return Err(Error::new(ErrorKind::Input, message + "; check the name"));
            }
            let caps: FieldCaps = searched(reply)?.json()?;
            if caps.failed_indices > 0 {
                let message = format!("{} of the indices in {indices} failed", caps.failed_indices);
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            Ok(caps)
        };
        self.retry.run(attempt).await
    }

    /// A user who may not see the mappings learns of a missing `_source` from the first page.
    async fn check_sources_are_kept(self) -> Result<()> {
        let request = self.options.client.get([&self.options.indices, "_mapping"]);
        let reply = self.if_allowed(request.query("filter_path", "*.mappings._source")).await?;
        let mappings: BTreeMap<String, Value> =
            reply.and_then(|reply| reply.json().ok()).unwrap_or_default();
        let mut partial = Vec::new();
        for (index, mapping) in &mappings {
            let source = &mapping["mappings"]["_source"];
            if source["enabled"] == false || source["mode"] == "disabled" {
                return Err(no_source(index));
            }
            let is_set = |list: &str| source[list].as_array().is_some_and(|list| !list.is_empty());
            if is_set("excludes") || is_set("includes") {
                partial.push((index, source));
            }
        }
        if let [(index, source), others @ ..] = &partial[..] {
            let others = match others.len() {
                0 => String::new(),
                count => format!(", as do {count} more indices"),
            };
            tracing::warn!(
                "{index} leaves fields out of _source ({source}){others}; those cannot be read back"
            );
        }
        Ok(())
    }

    async fn names_an_alias(self) -> Result<bool> {
        let request = self.options.client.get(["_resolve", "index", &self.options.indices]);
        let reply = self.if_allowed(request.query("filter_path", "aliases.name,indices.name"));
        let resolved = reply.await?.and_then(|reply| reply.json::<Value>().ok());
        Ok(resolved.is_none_or(|resolved| !resolved["aliases"].is_null()))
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

    /// The reply to a question that a read can do without.
    async fn if_allowed(self, request: Request) -> Result<Option<Reply>> {
        let attempt = || async {
            let reply = request.send().await?;
            if reply.is_transient() {
                return Err(reply.to_error());
            }
            Ok(Some(reply).filter(Reply::is_success))
        };
        self.retry.run(attempt).await
    }

    /// The filters that the options ask for.
    pub(super) async fn filters(self, survey: &Survey, order: &Order) -> Result<Vec<Value>> {
        let Options { query, since, until, time_field, indices, .. } = self.options;
        let sorted_by = order.position_field().filter(|_| order.first_unit().is_time());
        let field = time_field.as_deref().or(sorted_by).unwrap_or(DEFAULT_TIME_FIELD);
        let bounds = [("gte", since), ("lt", until)].into_iter();
        let bounds = bounds.filter_map(|(how, time)| Some(time_bound(field, how, time.as_ref()?)));
        let bounds: Vec<_> = bounds.collect();

        // A range on any other type matches nothing, or compares text, and the server says nothing.
        let types = survey.types_of(field);
        let is_wrong = match Unit::of(&types) {
            _ if bounds.is_empty() => false,
            Unit::Unmapped => self.count(indices, json!({"match_all": {}})).await?.total > Some(0),
            unit => !unit.is_time(),
        };
        if is_wrong {
            let found = match Vec::from_iter(types).join(" and ") {
                none if none.is_empty() => format!("{indices} has no field {field:?}"),
                types => format!("{field:?} in {indices} is of type {types}, not a date"),
            };
            let advice = "name the date field that the start and end times apply to";
            return Err(Error::new(ErrorKind::Input, format!("{found}; {advice} (--time-field)")));
        }
        Ok(query.iter().map(|query| query.0.clone()).chain(bounds).collect())
    }

    /// A page with no hits, whose total is exact and whose shards all answered.
    pub(super) async fn count(self, indices: &str, query: Value) -> Result<Page> {
        self.try_out(indices, json!({"size": 0, "track_total_hits": true, "query": query})).await
    }

    /// The shards that a search of one index looks at. An alias may route to only some.
    pub(super) async fn shard_numbers(self, index: &str) -> Result<Option<Vec<u32>>> {
        let request = self.options.client.get([index, "_search_shards"]);
        let reply = self.if_allowed(request.query("filter_path", "shards.shard")).await?;
        let groups = reply.and_then(|reply| reply.json::<Value>().ok()).unwrap_or_default();
        let number = |copies: &Value| u32::try_from(copies[0]["shard"].as_u64()?).ok();
        let numbers = groups["shards"].as_array().into_iter().flatten().map(number);
        let searched = self.count(index, json!({"match_none": {}})).await?.shards.total as usize;
        Ok(numbers.collect::<Option<Vec<_>>>().filter(|numbers| numbers.len() == searched))
    }

    /// Fails if the server cannot sort so, as on a text field.
    pub(super) async fn check_sort(self, order: &Order) -> Result<()> {
        let body = json!({"size": 0, "query": {"match_all": {}}, "sort": order.dsl()});
        self.try_out(&self.options.indices, body).await.map(drop)
    }

    async fn try_out(self, indices: &str, body: Value) -> Result<Page> {
        let request = all_or_nothing(self.options.client.post([indices, "_search"])).json(&body);
        let unsorted = Arc::default();
        self.retry.run(|| async { whole(fetch(&request, &unsorted).await?) }).await
    }
}

impl Survey {
    /// The types that the indices give a field.
    pub(super) fn types_of(&self, field: &str) -> BTreeSet<String> {
        self.fields.get(field).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }
}
