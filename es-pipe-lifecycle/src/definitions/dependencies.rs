//! The pipelines and templates that an index depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use es_pipe_client::cluster::{Cluster, expression, is_withheld};
use es_pipe_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::dialect::{Crossing, Notes, Object, Rewrite, flatten};
use super::index::{DEFAULT_PIPELINE, FINAL_PIPELINE, SEARCH_PIPELINE, pipeline_in};
use crate::declared::pipeline::callees;

/// Members of an index template that both vendors know.
const TEMPLATE_MEMBERS: [&str; 7] =
    ["index_patterns", "template", "composed_of", "priority", "version", "_meta", "data_stream"];

/// In the order in which they must be created.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kind {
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
}

/// The bodies of each kind, by name. Backups store this.
pub(crate) type Bodies = BTreeMap<Kind, Object>;

impl Kind {
    pub(super) const TEMPLATES: [Self; 2] = [Self::Template, Self::LegacyTemplate];

    pub(super) fn path(self) -> &'static [&'static str] {
        match self {
            Self::Pipeline => &["_ingest", "pipeline"],
            Self::SearchPipeline => &["_search", "pipeline"],
            Self::Component => &["_component_template"],
            Self::Template => &["_index_template"],
            Self::LegacyTemplate => &["_template"],
        }
    }

    /// Every one on a cluster, by name, or `None` if this login may not see them.
    pub(super) async fn all(self, cluster: &Cluster) -> Result<Option<Object>> {
        let reply = cluster.send(cluster.get(self.path())).await?;
        if reply.status() == 404 || is_withheld(&reply) {
            return Ok((!matches!(reply.status(), 401 | 403)).then(Object::new));
        }
        let mut listed: Object = reply.success()?.json()?;
        if let [member] = self.path()
            && let Some(member) = member.strip_prefix('_').filter(|_| self != Self::LegacyTemplate)
        {
            let Some(Value::Array(entries)) = listed.remove(&format!("{member}s")) else {
                return Err(Error::new(
                    ErrorKind::Input,
                    format!("{} lists no {self}s", cluster.client),
                ));
            };
            let entry =
                |entry: Value| Some((entry["name"].as_str()?.to_owned(), entry[member].clone()));
            listed = entries.into_iter().filter_map(entry).collect();
        }
        Ok(Some(listed))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pipeline => "ingest pipeline",
            Self::SearchPipeline => "search pipeline",
            Self::Component => "component template",
            Self::Template => "index template",
            Self::LegacyTemplate => "legacy template",
        })
    }
}

/// A pipeline or template that the target's cluster lacks, in the form that it takes.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Dependency {
    pub(super) kind: Kind,
    pub(crate) name: String,
    pub(crate) body: Value,
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {}", self.kind, self.name)
    }
}

/// Collects what some indices depend on, directly or not.
#[derive(Debug, Default)]
pub(super) struct Needs(pub(super) BTreeSet<(Kind, String)>);

impl Needs {
    /// Adds the pipelines that these settings name.
    pub(super) fn add_pipelines(&mut self, all: &Bodies, settings: &Object) {
        let kinds = [
            (DEFAULT_PIPELINE, Kind::Pipeline),
            (FINAL_PIPELINE, Kind::Pipeline),
            (SEARCH_PIPELINE, Kind::SearchPipeline),
        ];
        for (setting, kind) in kinds {
            if let Some(name) = pipeline_in(settings, setting) {
                self.add(all, kind, name);
            }
        }
    }

    /// Adds the templates that would make an index of this name.
    pub(super) fn add_templates(&mut self, all: &Bodies, index: &str) {
        for (kind, name, _) in templates_for(all, index) {
            self.add(all, kind, name);
        }
    }

    fn add(&mut self, all: &Bodies, kind: Kind, name: &str) {
        if !self.0.insert((kind, name.into())) {
            return;
        }
        let Some(body) = all.get(&kind).and_then(|bodies| bodies.get(name)) else { return };
        for component in texts(&body["composed_of"]) {
            self.add(all, Kind::Component, component);
        }
        self.add_pipelines(all, &flatten(&body.get("template").unwrap_or(body)["settings"]));
        for callee in callees(body) {
            self.add(all, Kind::Pipeline, callee);
        }
    }
}

/// The templates that apply to a new index of this name: the index template of the highest
/// priority, or else every legacy template that matches.
pub(super) fn templates_for<'a>(all: &'a Bodies, index: &str) -> Vec<(Kind, &'a str, &'a Value)> {
    let matching = |kind: Kind| {
        let bodies = all.get(&kind).into_iter().flatten();
        let found = bodies.filter(|(_, body)| {
            texts(&body["index_patterns"]).any(|pattern| expression::matches(pattern, index))
        });
        found.map(move |(name, body)| (kind, name.as_str(), body))
    };
    match matching(Kind::Template).max_by_key(|(.., body)| body["priority"].as_u64()) {
        Some(highest) => vec![highest],
        None => matching(Kind::LegacyTemplate).collect(),
    }
}

/// What those templates and their components give the index: objects with `settings` and `mappings`.
pub(super) fn template_parts<'a>(all: &'a Bodies, index: &str) -> Vec<&'a Value> {
    let mut parts = Vec::new();
    for (.., body) in templates_for(all, index) {
        let components =
            texts(&body["composed_of"]).filter_map(|name| all.get(&Kind::Component)?.get(name));
        parts.extend(components.chain([body]).map(|body| body.get("template").unwrap_or(body)));
    }
    parts
}

/// A body as it was read, in a form that can be stored.
pub(super) fn portable(kind: Kind, body: &Value, crossing: Crossing) -> (Value, Notes) {
    let mut body = body.as_object().cloned().unwrap_or_default();
    let mut rewrite = Rewrite::new(crossing);
    body.retain(|name, _| !name.starts_with("created_date") && !name.starts_with("modified_date"));
    if kind == Kind::LegacyTemplate {
        rewrite_parts(&mut body, &mut rewrite);
    } else if let Some(Value::Object(parts)) = body.get_mut("template") {
        keep(parts, &["settings", "mappings", "aliases"], &mut rewrite.notes);
        rewrite_parts(parts, &mut rewrite);
    }
    if crossing.changes_vendor() && matches!(kind, Kind::Template | Kind::Component) {
        keep(&mut body, &TEMPLATE_MEMBERS, &mut rewrite.notes);
    }
    if let Some(stream) = body.get_mut("data_stream") {
        let field = stream["timestamp_field"]["name"].as_str().filter(|&name| name != "@timestamp");
        match field {
            Some(field) if crossing.changes_vendor() => {
                rewrite
                    .notes
                    .obstacles
                    .push(format!("its streams go by {field}, not by @timestamp"));
            }
            None if crossing.changes_vendor() || stream.get("timestamp_field").is_some() => {
                *stream = json!({})
            }
            _ => {}
        }
    }
    (body.into(), rewrite.notes)
}

fn rewrite_parts(parts: &mut Object, rewrite: &mut Rewrite) {
    if let Some(Value::Object(mappings)) = parts.remove("mappings") {
        parts.insert("mappings".into(), rewrite.mappings(mappings).into());
    }
    let settings = rewrite.settings(flatten(&parts.remove("settings").unwrap_or_default()));
    parts.extend((!settings.is_empty()).then(|| ("settings".into(), settings.into())));
}

fn keep(object: &mut Object, members: &[&str], notes: &mut Notes) {
    object.retain(|name, _| {
        let is_kept = members.contains(&name.as_str());
        notes.left_behind.extend((!is_kept).then(|| format!("its {name:?}")));
        is_kept
    });
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
