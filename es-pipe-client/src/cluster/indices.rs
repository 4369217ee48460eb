//! The indices behind a name.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_core::{Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::search::search_success;
use super::{Cluster, unavailable};

/// The open indices behind some names, and the types that they give some fields.
#[derive(Debug, Default)]
pub struct FieldCaps {
    pub indices: BTreeSet<String>,
    types: TypesByField,
}

type TypesByField = BTreeMap<String, BTreeMap<String, IgnoredAny>>;

impl FieldCaps {
    /// It is empty if no index has the field.
    pub fn types_of(&self, field: &str) -> BTreeSet<String> {
        self.types.get(field).into_iter().flat_map(BTreeMap::keys).cloned().collect()
    }
}

impl Cluster {
    /// The open indices behind names, patterns, aliases and data streams. Any reader may ask.
    pub async fn open_indices(&self, names: &str) -> Result<BTreeSet<String>> {
        Ok(self.with_retries(|| self.field_caps_once(names, &["_id"], true)).await?.indices)
    }

    /// The same with the types of `fields`. Here a name that does not exist is an error.
    pub async fn field_caps(&self, names: &str, fields: &[&str]) -> Result<FieldCaps> {
        self.with_retries(|| self.field_caps_once(names, fields, false)).await
    }

    async fn field_caps_once(
        &self,
        names: &str,
        fields: &[&str],
        ignore_unavailable: bool,
    ) -> Result<FieldCaps> {
        #[derive(Deserialize)]
        struct Body {
            indices: Option<BTreeSet<String>>,
            fields: TypesByField,
            /// It is left out when it is 0.
            #[serde(default)]
            failed_indices: u64,
        }
        let request = |api| self.get([names, api]).query("ignore_unavailable", ignore_unavailable);
        let reply = request("_field_caps").query("fields", fields.join(",")).send().await?;
        if let Some(error) = reply.error().filter(|e| e.has_type("index_not_found_exception")) {
            if ignore_unavailable {
                return Ok(FieldCaps::default());
            }
            let message =
                format!("cannot read {}/{names}: {}; check the name", self.client, error.reason());
            return Err(Error::new(ErrorKind::Input, message));
        }
        let body: Body = search_success(reply)?.json()?;
        if body.failed_indices > 0 {
            return Err(unavailable(format!(
                "{} of the indices in {names} failed",
                body.failed_indices
            )));
        }
        if let Some(indices) = body.indices {
            return Ok(FieldCaps { indices, types: body.fields });
        }
        // Elasticsearch 6 does not list the indices there.
        let reply = request("_alias").query("expand_wildcards", "open").send().await?;
        let listed: BTreeMap<String, IgnoredAny> = search_success(reply)?.json()?;
        Ok(FieldCaps { indices: listed.into_keys().collect(), types: body.fields })
    }

    /// The [open indices](Self::open_indices), or `None` for a login that may only write.
    pub async fn visible_indices(&self, names: &str) -> Result<Option<BTreeSet<String>>> {
        match self.open_indices(names).await {
            Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
            indices => indices.map(Some),
        }
    }

    /// Whether the login's role may hide documents of these indices. Both products refuse to profile
    /// a search then, and say why.
    pub async fn has_document_level_security(&self, names: &str) -> Result<bool> {
        let body = json!({"size": 0, "query": {"match_none": {}}, "profile": true});
        let request = self.searches(names).await?.search(names, None);
        let reply = self.send(request.query("filter_path", "error").json(&body)).await?;
        let refusal = reply.error().map(|error| error.to_string()).unwrap_or_default();
        Ok(refusal.contains("DLS") || refusal.contains("document level security"))
    }
}
