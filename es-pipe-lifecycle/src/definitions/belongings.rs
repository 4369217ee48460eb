//! The ingest pipelines and templates that some indices use.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use es_pipe_client::cluster::expression;
use es_pipe_client::cluster::{Cluster, is_withheld};
use es_pipe_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::dialect::{Crossing, Notes, Object, Rewrite};
use super::index::put;

/// Members of an index template that both vendors know.
const TEMPLATE_MEMBERS: [&str; 7] =
    ["index_patterns", "template", "composed_of", "priority", "version", "_meta", "data_stream"];

/// In the order in which they must be created.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Kind {
    #[serde(rename = "ingest_pipelines")]
    Pipeline,
    #[serde(rename = "component_templates")]
    Component,
    #[serde(rename = "index_templates")]
    Template,
    #[serde(rename = "legacy_templates")]
    LegacyTemplate,
}

/// The bodies of each kind, by name. Backups store this.
pub(crate) type Kept = BTreeMap<Kind, Object>;

impl Kind {
    fn path(self) -> &'static [&'static str] {
        match self {
            Self::Pipeline => &["_ingest", "pipeline"],
            Self::Component => &["_component_template"],
            Self::Template => &["_index_template"],
            Self::LegacyTemplate => &["_template"],
        }
    }

    /// Every one on a cluster, by name, or `None` if this login may not see them.
    async fn all(self, cluster: &Cluster) -> Result<Option<Object>> {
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
            Self::Component => "component template",
            Self::Template => "index template",
            Self::LegacyTemplate => "legacy template",
        })
    }
}

/// One that the target's cluster lacks, as that takes it.
#[derive(Debug, Clone)]
pub(crate) struct Belonging {
    kind: Kind,
    name: String,
    body: Value,
}

impl Belonging {
    /// Gives a warning for each setting that was left out.
    pub(crate) async fn create(&self, to: &Cluster) -> Result<Vec<String>> {
        let path = [self.kind.path(), &[&self.name]].concat();
        let settings =
            if self.kind == Kind::LegacyTemplate { "/settings" } else { "/template/settings" };
        let created = put(to, &path, self.body.clone(), settings).await;
        created.map_err(|error| error.context(format!("cannot bring {self} along")))
    }
}

impl fmt::Display for Belonging {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {}", self.kind, self.name)
    }
}

/// What the source's cluster has, and which of it is used.
#[derive(Debug, Default)]
pub(crate) struct Belongings {
    all: Kept,
    used: BTreeSet<(Kind, String)>,
    notes: Notes,
}

impl From<Kept> for Belongings {
    fn from(mut all: Kept) -> Self {
        all.entry(Kind::Component).or_default();
        Self { all, ..Self::default() }
    }
}

impl Belongings {
    pub(crate) async fn fetch(from: &Cluster) -> Result<Self> {
        let mut found = Self::default();
        for kind in [Kind::Pipeline, Kind::Component, Kind::Template, Kind::LegacyTemplate] {
            let all = kind.all(from).await?;
            let denied =
                all.is_none().then(|| format!("any {kind}s, which this login may not read"));
            found.notes.left_behind.extend(denied);
            found.all.insert(kind, all.unwrap_or_default());
        }
        Ok(found)
    }

    /// Takes the pipelines that these settings name.
    pub(crate) fn add_pipelines(&mut self, settings: &Object) {
        for setting in ["index.default_pipeline", "index.final_pipeline"] {
            if let Some(name) = settings.get(setting).and_then(Value::as_str) {
                self.add(Kind::Pipeline, name);
            }
        }
    }

    /// Takes the templates that would make an index of this name.
    pub(crate) fn add_templates(&mut self, index: &str) {
        let matching = |kind| {
            let all = self.all.get(&kind).into_iter().flatten();
            all.filter(|(_, body)| {
                texts(&body["index_patterns"]).any(|each| expression::matches(each, index))
            })
        };
        let chosen: Vec<_> =
            match matching(Kind::Template).max_by_key(|(_, body)| body["priority"].as_u64()) {
                Some((name, _)) => vec![(Kind::Template, name.clone())],
                None => matching(Kind::LegacyTemplate)
                    .map(|(name, _)| (Kind::LegacyTemplate, name.clone()))
                    .collect(),
            };
        chosen.into_iter().for_each(|(kind, name)| self.add(kind, &name));
    }

    /// Takes one, and all that it refers to.
    fn add(&mut self, kind: Kind, name: &str) {
        let Some(body) = self.all.get(&kind).and_then(|all| all.get(name)).cloned() else { return };
        if !self.used.insert((kind, name.into())) {
            return;
        }
        texts(&body["composed_of"]).for_each(|component| self.add(Kind::Component, component));
        self.add_pipelines(&flat(&body.get("template").unwrap_or(&body)["settings"]));
        let mut inner = vec![&body["processors"], &body["on_failure"]];
        while let Some(value) = inner.pop() {
            if let Some(called) = value["pipeline"]["name"].as_str() {
                self.add(Kind::Pipeline, called);
            }
            inner.extend(value.as_array().into_iter().flatten());
            inner.extend(value.as_object().into_iter().flat_map(Object::values));
        }
    }

    /// Those in use, as they were read.
    pub(crate) fn into_used(mut self) -> (Kept, Notes) {
        for (kind, all) in &mut self.all {
            all.retain(|name, _| self.used.contains(&(*kind, name.clone())));
        }
        (self.all, self.notes)
    }

    /// Those in use that the target's cluster lacks. None that it has is replaced.
    pub(crate) async fn lacking(
        mut self,
        to: &Cluster,
        crossing: Crossing,
    ) -> Result<(Vec<Belonging>, Notes)> {
        let (mut lacking, mut theirs) = (Vec::new(), BTreeMap::new());
        for (kind, name) in &self.used {
            if !theirs.contains_key(kind) {
                theirs.insert(kind, kind.all(to).await?);
            }
            let (mut body, notes) = portable(*kind, &self.all[kind][name], crossing);
            if let Some(components) = body.get_mut("composed_of").and_then(Value::as_array_mut) {
                let exists = |name: &str| self.all[&Kind::Component].contains_key(name);
                components.retain(|name| name.as_str().is_some_and(exists));
            }
            let belonging = Belonging { kind: *kind, name: name.clone(), body };
            let why = match theirs[kind].as_ref().map(|all| all.get(name)) {
                None => "this login may not look for it on the target's cluster",
                Some(Some(there)) if portable(*kind, there, Crossing::None).0 == belonging.body => {
                    continue;
                }
                Some(Some(_)) => "the target's cluster keeps its own of that name",
                Some(None) => {
                    self.notes.add(&belonging.to_string(), notes);
                    lacking.push(belonging);
                    continue;
                }
            };
            self.notes.left_behind.push(format!("{belonging}, as {why}"));
        }
        Ok((lacking, self.notes))
    }
}

/// A body as it was read, in a form that can be stored.
fn portable(kind: Kind, body: &Value, crossing: Crossing) -> (Value, Notes) {
    let (mut body, mut rewrite) =
        (body.as_object().cloned().unwrap_or_default(), Rewrite::new(crossing));
    body.retain(|name, _| !name.starts_with("created_date") && !name.starts_with("modified_date"));
    if kind == Kind::LegacyTemplate {
        rewrite_parts(&mut body, &mut rewrite);
    } else if let Some(Value::Object(parts)) = body.get_mut("template") {
        keep(parts, &["settings", "mappings", "aliases"], &mut rewrite.notes);
        rewrite_parts(parts, &mut rewrite);
    }
    if crossing != Crossing::None && matches!(kind, Kind::Template | Kind::Component) {
        keep(&mut body, &TEMPLATE_MEMBERS, &mut rewrite.notes);
    }
    if let Some(stream) = body.get_mut("data_stream") {
        let field = stream["timestamp_field"]["name"].as_str().filter(|&name| name != "@timestamp");
        match field {
            Some(field) if crossing != Crossing::None => {
                rewrite
                    .notes
                    .obstacles
                    .push(format!("its streams go by {field}, not by @timestamp"));
            }
            None if crossing != Crossing::None || stream.get("timestamp_field").is_some() => {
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
    let settings = rewrite.settings(flat(&parts.remove("settings").unwrap_or_default()));
    parts.extend((!settings.is_empty()).then(|| ("settings".into(), settings.into())));
}

fn keep(object: &mut Object, members: &[&str], notes: &mut Notes) {
    object.retain(|name, _| {
        let is_kept = members.contains(&name.as_str());
        notes.left_behind.extend((!is_kept).then(|| format!("its {name:?}")));
        is_kept
    });
}

/// Nested settings, each under its whole name.
fn flat(settings: &Value) -> Object {
    let members = settings.as_object().into_iter().flatten();
    let entries = members.flat_map(|(name, value)| match value.is_object() {
        true => {
            flat(value).into_iter().map(|(rest, value)| (format!("{name}.{rest}"), value)).collect()
        }
        false => vec![(name.clone(), value.clone())],
    });
    entries.collect()
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
