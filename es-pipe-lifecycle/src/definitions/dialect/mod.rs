//! Rewrites mappings and settings for another vendor or version, where the meaning stays. No I/O.

mod analysis;
mod crossing;
mod dynamic_templates;
mod joda;
mod settings;
mod stored_source;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde_json::{Map, Value, json};

pub(crate) use self::crossing::Crossing;
use self::crossing::Vendor;
use self::settings::is_under;
pub(crate) use self::settings::{drop_local, flatten};
pub(crate) use self::stored_source::keep_stored;

pub(crate) type Object = Map<String, Value>;

/// Field types under Elasticsearch's name and OpenSearch's.
const SAME_TYPES: [(&str, &str); 3] =
    [("flattened", "flat_object"), ("point", "xy_point"), ("shape", "xy_shape")];
/// Vector similarities, likewise. The first match counts.
const SAME_SIMILARITIES: [(&str, &str); 4] = [
    ("cosine", "cosinesimil"),
    ("l2_norm", "l2"),
    ("max_inner_product", "innerproduct"),
    ("dot_product", "innerproduct"),
];
const ONLY_ELASTICSEARCH: [&str; 8] = [
    "aggregate_metric_double",
    "counted_keyword",
    "histogram",
    "passthrough",
    "pattern_text",
    "rank_vectors",
    "semantic_text",
    "sparse_vector",
];
const ONLY_OPENSEARCH: [&str; 2] = ["derived", "semantic"];
/// Settings that only one vendor knows, as the starts of their names.
const ELASTICSEARCH_SETTINGS: [&str; 4] = ["mode", "time_series", "routing_path", "mapping.source"];
const OPENSEARCH_SETTINGS: [&str; 4] = ["knn", "replication", "plugins", "search.default_pipeline"];

/// Values of `index.version.created`: before Elasticsearch 7, and from 9.2 up to OpenSearch's.
const BEFORE_SEVEN: Range<u64> = 1..7_000_000;
const EXCLUDING_VECTORS: Range<u64> = 9_035_000..1 << 27;

/// What a rewrite did, and could not do.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Notes {
    pub(crate) rewrites: Vec<String>,
    pub(crate) left_behind: Vec<String>,
    /// Without these, the documents cannot move.
    pub(crate) obstacles: Vec<String>,
}

impl Notes {
    /// Adds the notes on one thing, under its name.
    pub(crate) fn add(&mut self, subject: &str, mut more: Self) {
        let notes = [&mut more.rewrites, &mut more.left_behind, &mut more.obstacles];
        notes.into_iter().flatten().for_each(|note| *note = format!("{subject}: {note}"));
        self.append(more);
    }

    pub(crate) fn append(&mut self, more: Self) {
        self.rewrites.extend(more.rewrites);
        self.left_behind.extend(more.left_behind);
        self.obstacles.extend(more.obstacles);
    }
}

/// The rewrite of one index's or template's definitions.
#[derive(Debug, Default)]
pub(crate) struct Rewrite {
    crossing: Crossing,
    /// The version that created the index. A template has none.
    created_by: Option<u64>,
    /// The definitions are from before Elasticsearch 7.
    is_legacy: bool,
    has_vectors: bool,
    has_vector_index: bool,
    pub(crate) notes: Notes,
}

impl Rewrite {
    pub(crate) fn new(crossing: Crossing) -> Self {
        Self { crossing, ..Self::default() }
    }

    /// For an index with these settings. It keeps the ways of the version that created it, also
    /// after its cluster was upgraded.
    pub(crate) fn of_index(crossing: Crossing, settings: &Object) -> Self {
        let version = settings.get("index.version.created");
        let created_by = version.and_then(|it| it.as_str()?.parse().ok()).unwrap_or_default();
        let is_legacy = BEFORE_SEVEN.contains(&created_by);
        Self { created_by: Some(created_by), is_legacy, ..Self::new(crossing) }
    }

    pub(crate) fn mappings(&mut self, mut mappings: Object) -> Object {
        mappings.remove("_default_");
        if let [(name, Value::Object(inner))] = Vec::from_iter(&mappings)[..]
            && (name == "_doc" || !name.starts_with('_'))
            && !["properties", "runtime", "derived", "composite"].contains(&name.as_str())
        {
            self.notes.rewrites.push(format!("the mapping type {name} is dropped"));
            self.is_legacy = true;
            mappings = inner.clone();
        }
        mappings.retain(|name, _| {
            !["_all", "_field_names", "_data_stream_timestamp"].contains(&&**name)
        });
        if let Some(source) = mappings.get_mut("_source").and_then(Value::as_object_mut) {
            self.stored_source(source);
        }
        if self.crossing.changes_vendor() {
            for member in ["runtime", "derived", "composite", "subobjects"] {
                let dropped = mappings.remove(member).map(|_| format!("the mappings' {member:?}"));
                self.notes.left_behind.extend(dropped);
            }
        }
        if let Some(Value::Array(templates)) = mappings.get_mut("dynamic_templates") {
            self.dynamic_templates(templates);
        }
        if let Some(Value::Array(formats)) = mappings.get_mut("dynamic_date_formats") {
            formats.iter_mut().for_each(|format| self.date_format("new dates", format));
        }
        self.children("", &mut mappings);
        mappings
    }

    fn dynamic_templates(&mut self, templates: &mut Vec<Value>) {
        for mut named in std::mem::take(templates) {
            let mut plain = None;
            for (name, template) in named.as_object_mut().into_iter().flatten() {
                let Some(template) = template.as_object_mut() else { continue };
                let subject = format!("the dynamic template {name}");
                if let Some(Value::Object(field)) = template.get_mut("mapping") {
                    self.field(&subject, field);
                }
                if self.crossing.lacks_template_lists() {
                    plain = dynamic_templates::without_lists(name, template);
                    let note = format!("{subject} matches the same fields without lists");
                    self.notes.rewrites.extend(plain.is_some().then_some(note));
                }
            }
            templates.extend(plain.unwrap_or_else(|| vec![named]));
        }
    }

    fn date_format(&mut self, subject: &str, format: &mut Value) {
        let Some(old) = format.as_str().filter(|_| self.is_legacy) else { return };
        match joda::rewrite(old) {
            Ok(new) if new == old => {}
            Ok(new) => {
                self.notes
                    .rewrites
                    .push(format!("the format of {subject} goes from {old} to {new}"));
                *format = new.into();
            }
            Err(part) => self.notes.obstacles.push(format!(
                "the format {old} of {subject}, since later servers read {part} differently"
            )),
        }
    }

    fn analyzers(&mut self, path: &str, field: &mut Object) {
        for option in ["analyzer", "search_analyzer", "search_quote_analyzer"] {
            let old = field.get(option).and_then(Value::as_str).filter(|_| self.is_legacy);
            if let Some(new) = old.and_then(analysis::renamed_analyzer) {
                self.notes.rewrites.push(format!("the {option} of {path} is now {new}"));
                field.insert(option.into(), new.into());
            }
        }
    }

    fn stored_source(&mut self, source: &mut Object) {
        if source.get("enabled") == Some(&json!(false))
            || source.get("mode") == Some(&json!("disabled"))
        {
            self.notes.obstacles.push("it does not keep _source".into());
        }
        let is_set =
            |list| source.get(list).and_then(Value::as_array).is_some_and(|list| !list.is_empty());
        if is_set("includes") || is_set("excludes") {
            self.notes.left_behind.push("the fields that its _source leaves out".into());
        }
        if self.crossing.changes_vendor() {
            source.remove("mode");
        }
    }

    fn children(&mut self, path: &str, parent: &mut Object) {
        if self.crossing.new_vendor() == Some(Vendor::OpenSearch)
            && parent.get("dynamic") == Some(&json!("runtime"))
        {
            parent.insert("dynamic".into(), false.into());
            self.notes
                .left_behind
                .push(format!("new fields {path}* as runtime fields; they are only stored"));
        }
        for group in ["properties", "fields"] {
            for (name, field) in
                parent.get_mut(group).and_then(Value::as_object_mut).into_iter().flatten()
            {
                if let Some(field) = field.as_object_mut() {
                    self.field(&format!("{path}{name}"), field);
                }
            }
        }
    }

    fn field(&mut self, path: &str, field: &mut Object) {
        let old = field.get("type").and_then(Value::as_str).unwrap_or("object").to_owned();
        self.has_vectors |= old.contains("_vector");
        if let Some(format) = field.get_mut("format") {
            self.date_format(path, format);
        }
        self.analyzers(path, field);
        let new = match (self.crossing.new_vendor(), old.as_str()) {
            (None, _) => return self.children(&format!("{path}."), field),
            (Some(Vendor::OpenSearch), "dense_vector") => self.knn_vector(field),
            (Some(Vendor::Elasticsearch), "knn_vector") => self.dense_vector(field),
            (Some(Vendor::OpenSearch), old) if ONLY_ELASTICSEARCH.contains(&old) => None,
            (Some(Vendor::Elasticsearch), old) if ONLY_OPENSEARCH.contains(&old) => None,
            _ => match self.crossing.translate(&SAME_TYPES, &old) {
                Some(new) => Some(json!({ "type": new })),
                None => {
                    field.retain(|name, _| !name.starts_with("time_series_"));
                    return self.children(&format!("{path}."), field);
                }
            },
        };
        let Some(Value::Object(new)) = new else {
            let obstacle =
                format!("{path} is of type {old}, in a form that the other vendor lacks");
            return self.notes.obstacles.push(obstacle);
        };
        self.notes.rewrites.push(format!(
            "{path} goes from {old} to {}",
            new["type"].as_str().unwrap_or_default()
        ));
        let unused = field.keys().filter(|name| *name != "type");
        self.notes.left_behind.extend(unused.map(|name| format!("the option {name} of {path}")));
        *field = new;
    }

    /// Takes the options that it uses out of `field`.
    fn knn_vector(&mut self, field: &mut Object) -> Option<Value> {
        let mut new = json!({ "type": "knn_vector", "dimension": field.remove("dims")? });
        match field.remove("element_type").as_ref().and_then(Value::as_str) {
            None | Some("float") => {}
            Some("byte") => new["data_type"] = "byte".into(),
            Some(_) => return None,
        }
        if field.remove("index") == Some(true.into()) {
            let similarity = field.remove("similarity").unwrap_or("cosine".into());
            let space = self.crossing.translate(&SAME_SIMILARITIES, similarity.as_str()?)?;
            new["method"] = json!({ "name": "hnsw", "engine": "lucene", "space_type": space });
            self.has_vector_index = true;
        }
        Some(new)
    }

    fn dense_vector(&self, field: &mut Object) -> Option<Value> {
        let indexes_vectors = self.crossing.indexes_vectors();
        let mut new = json!({ "type": "dense_vector", "dims": field.remove("dimension")? });
        match field.remove("data_type").as_ref().and_then(Value::as_str) {
            None | Some("float" | "FLOAT") => {}
            Some("byte" | "BYTE") if indexes_vectors => new["element_type"] = "byte".into(),
            Some(_) => return None,
        }
        if indexes_vectors {
            let in_method =
                field.remove("method").and_then(|method| method.get("space_type").cloned());
            let space = field.remove("space_type").or(in_method).unwrap_or("l2".into());
            new["similarity"] =
                self.crossing.translate(&SAME_SIMILARITIES, space.as_str()?)?.into();
            new["index"] = true.into();
        }
        Some(new)
    }

    /// Takes settings under their whole names, after the [mappings](Self::mappings).
    pub(crate) fn settings(&mut self, mut settings: Object) -> Object {
        let foreign: &[&str] = match self.crossing.new_vendor() {
            None => &[],
            Some(Vendor::OpenSearch) => &ELASTICSEARCH_SETTINGS,
            Some(Vendor::Elasticsearch) => &OPENSEARCH_SETTINGS,
        };
        for policy in ["index.lifecycle.name", "index.plugins.index_state_management.policy_id"] {
            let name = settings.get(policy).and_then(Value::as_str);
            self.notes.left_behind.extend(name.map(|name| format!("the lifecycle policy {name}")));
        }
        drop_local(&mut settings);
        settings.retain(|name, value| {
            let is_foreign = is_under(name, foreign);
            if is_foreign
                && !is_under(name, &["knn"])
                && *value != "DOCUMENT"
                && *value != "standard"
            {
                self.notes.left_behind.push(format!("the setting {name}"));
            }
            !is_foreign
        });
        if self.has_vector_index {
            settings.insert("index.knn".into(), "true".into());
        }
        // A template of settings alone does not show its age.
        if self.is_legacy || self.created_by.is_none() {
            self.notes.rewrites.extend(analysis::rewrite(&mut settings));
        }
        let stores_vectors = self.created_by.is_some_and(|version| {
            self.crossing.changes_vendor() || !EXCLUDING_VECTORS.contains(&version)
        });
        // A server that does not know the setting gives a warning, which should have a reason.
        let is_worth_it = self.has_vectors || !self.crossing.hides_version();
        if stores_vectors
            && is_worth_it
            && let Some(setting) = stored_source::for_vectors(self.crossing, &settings)
        {
            settings.insert(setting.into(), "false".into());
            let note = format!("{setting} is false, which keeps _source as it is");
            self.notes.rewrites.extend(self.has_vectors.then_some(note));
        }
        settings
    }
}
