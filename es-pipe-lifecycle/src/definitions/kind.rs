//! The kinds of thing on a cluster that indices depend on, and how each is listed.

use std::fmt;

use es_pipe_client::cluster::{Cluster, is_withheld};
use es_pipe_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::dialect::Object;

/// OpenSearch lists 20 policies unless it is asked for more.
const MOST_POLICIES: usize = 10_000;

/// In the order in which they must be created.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// A search template is a stored script too.
    #[serde(rename = "stored_scripts")]
    Script,
    /// A policy of Elasticsearch's index lifecycle management.
    #[serde(rename = "ilm_policies")]
    IlmPolicy,
    #[serde(rename = "ingest_pipelines")]
    Pipeline,
    #[serde(rename = "search_pipelines")]
    SearchPipeline,
    #[serde(rename = "component_templates")]
    Component,
    #[serde(rename = "index_templates")]
    Template,
    #[serde(rename = "legacy_templates")]
    LegacyTemplate,
    /// A policy of OpenSearch's index state management.
    #[serde(rename = "ism_policies")]
    IsmPolicy,
}

pub(super) enum Listing {
    /// The bodies by name, as a request to create each would have them.
    Found(Object),
    Denied,
    /// The server has no such API.
    Unsupported,
}

impl Kind {
    pub(super) const TEMPLATES: [Self; 2] = [Self::Template, Self::LegacyTemplate];

    /// What comes before the name in the path of one.
    pub(super) fn path(self) -> &'static [&'static str] {
        match self {
            Self::Script => &["_scripts"],
            Self::IlmPolicy => &["_ilm", "policy"],
            Self::Pipeline => &["_ingest", "pipeline"],
            Self::SearchPipeline => &["_search", "pipeline"],
            Self::Component => &["_component_template"],
            Self::Template => &["_index_template"],
            Self::LegacyTemplate => &["_template"],
            Self::IsmPolicy => &["_plugins", "_ism", "policies"],
        }
    }

    /// Whether a search can name one, so that no index shows which are in use.
    pub(super) fn is_named_by_searches(self) -> bool {
        matches!(self, Self::Script | Self::SearchPipeline)
    }

    pub(super) fn is_policy(self) -> bool {
        matches!(self, Self::IlmPolicy | Self::IsmPolicy)
    }

    /// Every one on a cluster, by name, or `None` if this login may not see them.
    pub(super) async fn all(self, cluster: &Cluster) -> Result<Option<Object>> {
        Ok(match self.list(cluster).await? {
            Listing::Found(bodies) => Some(bodies),
            Listing::Unsupported => Some(Object::new()),
            Listing::Denied => None,
        })
    }

    pub(super) async fn list(self, cluster: &Cluster) -> Result<Listing> {
        let request = match self {
            // No other API lists them.
            Self::Script => cluster
                .get(["_cluster", "state", "metadata"])
                .query("filter_path", "metadata.stored_scripts"),
            Self::IsmPolicy => cluster.get(self.path()).query("size", MOST_POLICIES),
            _ => cluster.get(self.path()),
        };
        let reply = cluster.send(request).await?;
        match reply.status() {
            401 | 403 => return Ok(Listing::Denied),
            404 => return Ok(Listing::Found(Object::new())),
            _ if is_withheld(&reply) => return Ok(Listing::Unsupported),
            _ => {}
        }
        let bodies = self.bodies_in(reply.success()?.json()?);
        bodies.map(Listing::Found).ok_or_else(|| {
            Error::new(ErrorKind::Input, format!("{} lists no {}", cluster.client, self.plural()))
        })
    }

    /// Takes the reply that lists them.
    pub(super) fn bodies_in(self, listed: Value) -> Option<Object> {
        let entries = |list: &str, name: &str, body: &dyn Fn(&Value) -> Value| {
            let entry = |entry: &Value| Some((entry[name].as_str()?.to_owned(), body(entry)));
            Some(listed[list].as_array()?.iter().filter_map(entry).collect())
        };
        let members = |all: &Value, body: &dyn Fn(&Value) -> Value| {
            let all = all.as_object().into_iter().flatten();
            Some(all.map(|(name, each)| (name.clone(), body(each))).collect())
        };
        match self {
            Self::Script => {
                members(&listed["metadata"]["stored_scripts"], &|it| json!({ "script": it }))
            }
            Self::IlmPolicy => members(&listed, &|it| json!({ "policy": it["policy"] })),
            Self::IsmPolicy => entries("policies", "_id", &ism_policy),
            Self::Component => {
                entries("component_templates", "name", &|it| it["component_template"].clone())
            }
            Self::Template => {
                entries("index_templates", "name", &|it| it["index_template"].clone())
            }
            Self::Pipeline | Self::SearchPipeline | Self::LegacyTemplate => {
                listed.as_object().cloned()
            }
        }
    }

    pub(super) fn plural(self) -> String {
        if self.is_policy() { "lifecycle policies".into() } else { format!("{self}s") }
    }
}

/// A listed policy, less what its cluster has added.
fn ism_policy(listed: &Value) -> Value {
    let mut policy = listed["policy"].as_object().cloned().unwrap_or_default();
    policy
        .retain(|name, _| !["policy_id", "last_updated_time", "schema_version"].contains(&&**name));
    let templates = policy.get_mut("ism_template").and_then(Value::as_array_mut);
    for template in templates.into_iter().flatten().filter_map(Value::as_object_mut) {
        template.remove("last_updated_time");
    }
    json!({ "policy": policy })
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Script => "stored script",
            Self::IlmPolicy | Self::IsmPolicy => "lifecycle policy",
            Self::Pipeline => "ingest pipeline",
            Self::SearchPipeline => "search pipeline",
            Self::Component => "component template",
            Self::Template => "index template",
            Self::LegacyTemplate => "legacy template",
        })
    }
}
