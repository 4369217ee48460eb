//! The indices behind a name, and asking about many at once.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_core::{ErrorKind, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::Api;

/// A stock server takes a request line of 4 KiB, and encoding may triple a name.
const MAX_EXPRESSION: usize = 1200;

/// The `_shards` of a reply.
#[derive(Deserialize)]
pub(super) struct Shards {
    total: u32,
    successful: u32,
    pub(super) failed: u32,
}

impl Shards {
    pub(super) fn all_answered(&self) -> bool {
        self.failed == 0 && self.successful >= self.total
    }
}

/// The open indices behind names, patterns, aliases and data streams. Any reader may ask this way.
pub(super) async fn behind(api: &Api, names: &str) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct FieldCaps {
        indices: Option<BTreeSet<String>>,
        #[serde(rename = "fields")]
        _fields: IgnoredAny,
    }
    let request = |api_name| api.get([names, api_name]).query("ignore_unavailable", true);
    let reply = api.send(request("_field_caps").query("fields", "_id")).await?;
    if reply.is_error("index_not_found_exception") {
        return Ok(BTreeSet::new());
    }
    if let Some(indices) = reply.success()?.json::<FieldCaps>()?.indices {
        return Ok(indices);
    }
    // Elasticsearch 6 does not list them there.
    let reply = api.send(request("_alias").query("expand_wildcards", "open")).await?;
    Ok(reply.success()?.json::<BTreeMap<String, IgnoredAny>>()?.into_keys().collect())
}

/// The same, or `None` for a login that may only write.
pub(super) async fn visible_behind(api: &Api, names: &str) -> Result<Option<BTreeSet<String>>> {
    match behind(api, names).await {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
        indices => indices.map(Some),
    }
}

/// `names` with commas between them, in as many pieces as it takes for each to fit in a URL.
pub(super) fn expressions<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let mut expressions = Vec::<String>::new();
    for name in names {
        match expressions.last_mut().filter(|last| last.len() + name.len() < MAX_EXPRESSION) {
            Some(last) => last.extend([",", name]),
            None => expressions.push(name.clone()),
        }
    }
    expressions
}
