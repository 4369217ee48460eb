//! The indices behind a name.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_core::{ErrorKind, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Cluster;

impl Cluster {
    /// The open indices behind names, patterns, aliases and data streams. Any reader may ask.
    pub async fn open_indices(&self, names: &str) -> Result<BTreeSet<String>> {
        #[derive(Deserialize)]
        struct FieldCaps {
            indices: Option<BTreeSet<String>>,
            #[serde(rename = "fields")]
            _fields: IgnoredAny,
        }
        let request = |api| self.get([names, api]).query("ignore_unavailable", true);
        let reply = self.send(request("_field_caps").query("fields", "_id")).await?;
        if reply.is_error("index_not_found_exception") {
            return Ok(BTreeSet::new());
        }
        if let Some(indices) = reply.success()?.json::<FieldCaps>()?.indices {
            return Ok(indices);
        }
        // Elasticsearch 6 does not list them there.
        let reply = self.send(request("_alias").query("expand_wildcards", "open")).await?;
        Ok(reply.success()?.json::<BTreeMap<String, IgnoredAny>>()?.into_keys().collect())
    }

    /// The same, or `None` for a login that may only write.
    pub async fn visible_indices(&self, names: &str) -> Result<Option<BTreeSet<String>>> {
        match self.open_indices(names).await {
            Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
            indices => indices.map(Some),
        }
    }
}
