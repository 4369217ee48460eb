//! What a cluster's templates would give a new index.

use es_pipe_client::cluster::Cluster;
use es_pipe_core::Result;
use serde_json::Value;

use super::dependencies::{Bodies, template_parts};
use super::dialect::flatten;
use super::index::IndexDefinition;
use super::kind::Kind;
use super::mappings::overlay;

impl IndexDefinition {
    /// The definitions for the name `index`, from the templates that the login may see.
    pub(crate) async fn of_templates(cluster: &Cluster, index: &str) -> Result<Self> {
        let mut bodies = Bodies::new();
        for kind in Kind::TEMPLATES.into_iter().chain([Kind::Component]) {
            bodies.insert(kind, kind.all(cluster).await?.unwrap_or_default());
        }
        Ok(Self::of_parts(template_parts(&bodies, index)))
    }

    /// The definitions that these parts of templates make together.
    pub(super) fn of_parts(mut parts: Vec<&Value>) -> Self {
        // Only legacy templates have an order. The others keep theirs.
        parts.sort_by_key(|part| part["order"].as_i64());
        let mut definition = Self::default();
        for part in parts {
            definition.settings.extend(flatten(&part["settings"]));
            definition.aliases.extend(part["aliases"].as_object().cloned().unwrap_or_default());
            if let Some(mappings) = part["mappings"].as_object() {
                overlay(&mut definition.mappings, mappings);
            }
        }
        definition
    }
}
