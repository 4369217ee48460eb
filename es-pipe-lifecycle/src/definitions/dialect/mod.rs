//! Rewrites mappings and settings for another vendor or version, where the meaning stays. No I/O.

mod settings;
#[cfg(test)]
mod tests;

use es_pipe_client::{ClusterInfo, Flavor, Version};
use serde_json::{Map, Value, json};

use self::settings::is_under;
pub(crate) use self::settings::{drop_local, flatten};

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

/// What a definition goes through on its way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Crossing {
    /// It stays with one vendor, or we cannot tell.
    #[default]
    None,
    ToOpenSearch,
    /// Before 8, vectors can be stored but not indexed.
    ToElasticsearch {
        indexes_vectors: bool,
    },
}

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
    has_vector_index: bool,
    pub(crate) notes: Notes,
}

impl Crossing {
    pub(crate) fn between(from: Flavor, to: &ClusterInfo) -> Self {
        match (from, to.flavor()) {
            (Flavor::Elasticsearch | Flavor::Serverless, Flavor::OpenSearch) => Self::ToOpenSearch,
            (Flavor::OpenSearch, Flavor::Elasticsearch | Flavor::Serverless) => {
                let indexes_vectors =
                    to.version().is_none_or(|version| version >= Version::new(8, 0));
                Self::ToElasticsearch { indexes_vectors }
            }
            _ => Self::None,
        }
    }

    /// The other side's word for one of a table's.
    fn translate(self, table: &[(&'static str, &'static str)], word: &str) -> Option<&'static str> {
        table.iter().find_map(|&(elastic, open)| match self {
            Self::ToOpenSearch if word == elastic => Some(open),
            Self::ToElasticsearch { .. } if word == open => Some(elastic),
            _ => None,
        })
    }
}

impl Rewrite {
    pub(crate) fn new(crossing: Crossing) -> Self {
        Self { crossing, ..Self::default() }
    }

    pub(crate) fn mappings(&mut self, mut mappings: Object) -> Object {
        mappings.remove("_default_");
        if let [(name, Value::Object(inner))] = Vec::from_iter(&mappings)[..]
            && (name == "_doc" || !name.starts_with('_'))
            && !["properties", "runtime", "derived", "composite"].contains(&name.as_str())
        {
            self.notes.rewrites.push(format!("the mapping type {name} is dropped"));
            mappings = inner.clone();
        }
        mappings.retain(|name, _| {
            !["_all", "_field_names", "_data_stream_timestamp"].contains(&&**name)
        });
        if let Some(source) = mappings.get_mut("_source").and_then(Value::as_object_mut) {
            self.stored_source(source);
        }
        if self.crossing != Crossing::None {
            for member in ["runtime", "derived", "composite", "subobjects"] {
                let dropped = mappings.remove(member).map(|_| format!("the mappings' {member:?}"));
                self.notes.left_behind.extend(dropped);
            }
        }
        let templates = mappings.get_mut("dynamic_templates").and_then(Value::as_array_mut);
        for (name, template) in
            templates.into_iter().flatten().filter_map(Value::as_object_mut).flatten()
        {
            if let Some(field) = template.get_mut("mapping").and_then(Value::as_object_mut) {
                self.field(&format!("the dynamic template {name}"), field);
            }
        }
        self.children("", &mut mappings);
        mappings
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
        if self.crossing != Crossing::None {
            source.remove("mode");
        }
    }

    fn children(&mut self, path: &str, parent: &mut Object) {
        if self.crossing == Crossing::ToOpenSearch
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
        let new = match (self.crossing, old.as_str()) {
            (Crossing::None, _) => return,
            (Crossing::ToOpenSearch, "dense_vector") => self.knn_vector(field),
            (Crossing::ToElasticsearch { indexes_vectors }, "knn_vector") => {
                self.dense_vector(field, indexes_vectors)
            }
            (Crossing::ToOpenSearch, old) if ONLY_ELASTICSEARCH.contains(&old) => None,
            (Crossing::ToElasticsearch { .. }, old) if ONLY_OPENSEARCH.contains(&old) => None,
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

    fn dense_vector(&self, field: &mut Object, indexes_vectors: bool) -> Option<Value> {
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
        let foreign: &[&str] = match self.crossing {
            Crossing::None => &[],
            Crossing::ToOpenSearch => &ELASTICSEARCH_SETTINGS,
            Crossing::ToElasticsearch { .. } => &OPENSEARCH_SETTINGS,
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
        settings
    }
}
