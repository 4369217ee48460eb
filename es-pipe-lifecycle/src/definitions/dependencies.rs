//! The scripts, pipelines, templates and policies that an index depends on. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use es_pipe_client::cluster::expression;
use serde_json::{Value, json};

use super::dialect::{Crossing, Notes, Object, Rewrite, flatten};
use super::index::{DEFAULT_PIPELINE, FINAL_PIPELINE, SEARCH_PIPELINE, pipeline_in};
use super::kind::Kind;
use crate::declared::pipeline::{callees, stored_scripts};

/// Members of an index template that both vendors know.
const TEMPLATE_MEMBERS: [&str; 7] =
    ["index_patterns", "template", "composed_of", "priority", "version", "_meta", "data_stream"];

/// The bodies of each kind, by name. Backups store this.
pub(crate) type Bodies = BTreeMap<Kind, Object>;

/// Something that the target's cluster is to get, in the form that it takes.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Dependency {
    pub(super) kind: Kind,
    pub(crate) name: String,
    pub(crate) body: Value,
    /// No index names it, so the job can go on without it.
    pub(super) is_optional: bool,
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

    pub(super) fn add(&mut self, all: &Bodies, kind: Kind, name: &str) {
        if !self.0.insert((kind, name.into())) {
            return;
        }
        if let Some(body) = body_of(all, kind, name) {
            self.add_uses_of(all, kind, body);
        }
    }

    /// Adds what `body` depends on in turn.
    pub(super) fn add_uses_of(&mut self, all: &Bodies, kind: Kind, body: &Value) {
        for component in texts(&body["composed_of"]) {
            self.add(all, Kind::Component, component);
        }
        self.add_pipelines(all, &flatten(&part_of(body)["settings"]));
        for callee in callees(body) {
            self.add(all, Kind::Pipeline, callee);
        }
        if kind == Kind::Pipeline {
            stored_scripts(body).into_iter().for_each(|id| self.add(all, Kind::Script, id));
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
    templates_for(all, index).into_iter().flat_map(|(.., body)| parts_of(all, body)).collect()
}

/// The same for one template.
pub(super) fn parts_of<'a>(all: &'a Bodies, template: &'a Value) -> Vec<&'a Value> {
    let components = texts(&template["composed_of"]);
    let components = components.filter_map(|name| body_of(all, Kind::Component, name));
    components.chain([template]).map(part_of).collect()
}

/// A legacy template has its settings and mappings at the top.
pub(super) fn part_of(template: &Value) -> &Value {
    template.get("template").unwrap_or(template)
}

/// That part of an index template, a component or a legacy template. It is made if need be.
pub(super) fn part_to_change(kind: Kind, template: &mut Value) -> Option<&mut Object> {
    let template = template.as_object_mut()?;
    match kind {
        Kind::LegacyTemplate => Some(template),
        Kind::Template | Kind::Component => {
            template.entry("template").or_insert_with(|| json!({})).as_object_mut()
        }
        _ => None,
    }
}

pub(super) fn body_of<'a>(all: &'a Bodies, kind: Kind, name: &str) -> Option<&'a Value> {
    all.get(&kind)?.get(name)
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

pub(super) fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
