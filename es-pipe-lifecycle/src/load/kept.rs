//! The mappings that an index passes on to its replacement, when the load declares none.

use es_pipe_client::cluster::Cluster;
use es_pipe_core::Result;
use serde_json::{Value, json};

use super::inherited::Inherited;
use super::options::Options;
use super::state::ClusterState;
use crate::declared::{Declared, Object};
use crate::definitions::IndexDefinition;
use crate::definitions::table::guard::is_from_rows;

/// The starts of the names of the settings that a mapping may need.
const NEEDED_SETTINGS: [&str; 6] =
    ["analysis.", "similarity.", "mapping.", "knn", "max_ngram_diff", "max_shingle_diff"];

/// The format of a date that a server has found with slashes in it.
const SLASHED_DATE: &str = "yyyy/MM/dd HH:mm:ss||yyyy/MM/dd||epoch_millis";

/// `None` if the index `created` loses nothing by starting afresh: the old mappings all came from the
/// old data, or from a template.
pub(super) async fn plan(
    cluster: &Cluster,
    state: &ClusterState,
    created: &str,
    options: &Options,
    declared: &Declared,
) -> Result<Option<Inherited>> {
    let Some(old) = state.named.write_index().or(state.named.indices.last()) else {
        return Ok(None);
    };
    if options.nuke || declared.mappings.is_some() || is_from_rows(&old.mappings) {
        return Ok(None);
    }
    let mut mappings = old.mappings.clone();
    remove_members(&mut mappings, "_meta", |key| key.starts_with("es_pipe_"));
    if is_guessed(&mappings) {
        return Ok(None);
    }
    let templated = IndexDefinition::of_templates(cluster, created).await?.mappings;
    let is_templated =
        |name: &str| templated.get("properties").is_some_and(|it| !it[name].is_null());
    remove_members(&mut mappings, "properties", is_templated);
    mappings.retain(|key, _| key == "properties" || !templated.contains_key(key));
    if is_guessed(&mappings) {
        return Ok(None);
    }
    tracing::info!("{created} keeps the mappings of {}, since the load declares none", old.name);
    let mut settings = old.settings.clone();
    settings.retain(|name, _| NEEDED_SETTINGS.iter().any(|start| name.starts_with(start)));
    Ok(Some(Inherited {
        source: IndexDefinition { settings, mappings, ..IndexDefinition::default() },
        is_base: true,
        // The data is not the old index's, so a strict mapping means its refusals.
        may_add_fields: true,
        ..Inherited::default()
    }))
}

/// Removes members of the object at `key`, and that too if none is left.
fn remove_members(mappings: &mut Object, key: &str, is_unwanted: impl Fn(&str) -> bool) {
    let Some(members) = mappings.get_mut(key).and_then(Value::as_object_mut) else { return };
    members.retain(|name, _| !is_unwanted(name));
    if members.is_empty() {
        mappings.retain(|name, _| name != key);
    }
}

/// Whether a server could have made this mapping from documents alone.
fn is_guessed(mapping: &Object) -> bool {
    let keyword = json!({ "keyword": { "type": "keyword", "ignore_above": 256 } });
    mapping.iter().all(|(key, value)| match (key.as_str(), value) {
        ("properties", Value::Object(fields)) => {
            fields.values().all(|field| field.as_object().is_some_and(is_guessed))
        }
        ("type", Value::String(kind)) if kind == "text" => mapping.contains_key("fields"),
        ("type", Value::String(kind)) => {
            ["long", "float", "boolean", "date", "object"].contains(&kind.as_str())
        }
        ("fields", fields) => *fields == keyword,
        ("format", format) => format == SLASHED_DATE,
        _ => false,
    })
}
