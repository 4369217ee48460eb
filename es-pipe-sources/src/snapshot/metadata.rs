//! A repository's `.dat` files: SMILE, perhaps compressed, inside a Lucene header and footer. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use es_pipe_core::Time;
use flate2::read::DeflateDecoder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// The most that one of these files may hold once it is unpacked.
const LONGEST: u64 = 256 << 20;
/// OpenSearch sets this bit in its versions' numbers.
const OPENSEARCH: u32 = 1 << 27;
/// The first index version of Elasticsearch 9.2, which leaves vectors out of `_source` by default.
const VECTORS_LEFT_OUT_SINCE: u32 = 9_034_000;

/// The error is what follows the file's name in a sentence.
pub(super) fn decode<T: DeserializeOwned>(file: &[u8], format: &str) -> Result<T, String> {
    let damaged = |cause: &dyn std::fmt::Display| format!("is damaged: {cause}");
    let contents = es_pipe_lucene::contents(file, format).map_err(|flaw| flaw.to_string())?;
    let reader: Box<dyn Read + '_> = if let Some(packed) = contents.strip_prefix(b"DFL\0") {
        Box::new(DeflateDecoder::new(packed))
    } else if let Some(packed) = contents.strip_prefix(b"ZSTD\0") {
        Box::new(zstd::Decoder::with_buffer(packed).map_err(|cause| damaged(&cause))?)
    } else {
        Box::new(contents)
    };
    let mut smile = Vec::new();
    reader.take(LONGEST).read_to_end(&mut smile).map_err(|cause| damaged(&cause))?;
    if smile.len() as u64 == LONGEST {
        return Err("has more than 256 MiB of metadata, which es-pipe cannot read".into());
    }
    serde_smile::from_slice(&smile).map_err(|cause| damaged(&cause))
}

/// What `snap-UUID.dat` says of a whole snapshot.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct Summary {
    pub(super) name: String,
    pub(super) uuid: String,
    version_id: u32,
    pub(super) indices: Vec<String>,
    pub(super) state: String,
    pub(super) end_time: i64,
    pub(super) failures: Vec<Failure>,
    #[serde(default)]
    pub(super) include_global_state: Option<bool>,
    /// What its taker attached to it.
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    remote_store_index_shallow_copy: Option<bool>,
    #[serde(default)]
    pinned_timestamp: Option<i64>,
}

/// A shard that a partial snapshot lacks.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct Failure {
    pub(super) index: String,
    pub(super) shard_id: u32,
}

impl Summary {
    pub(super) fn finished(&self) -> Option<Time> {
        Time::from_unix_nanos(i128::from(self.end_time) * 1_000_000)
    }

    pub(super) fn is_whole(&self) -> bool {
        self.state == "SUCCESS" && self.failures.is_empty()
    }

    /// A server marks a clone in no other way than by empty metadata, where a snapshot has none or
    /// its taker's, and by the global state. Its times are those of the cloning.
    pub(super) fn looks_cloned(&self) -> bool {
        self.metadata.as_object().is_some_and(Map::is_empty)
            && self.include_global_state == Some(true)
    }

    pub(super) fn is_of_opensearch(&self) -> bool {
        self.version_id & OPENSEARCH != 0
    }

    /// Such a snapshot only points at the files of a cluster's remote store.
    pub(super) fn is_shallow(&self) -> bool {
        self.remote_store_index_shallow_copy == Some(true)
            || self.pinned_timestamp.is_some_and(|time| time > 0)
    }
}

/// What `meta-UUID.dat` says of the cluster, each part as the server wrote it. Without the global
/// state, a snapshot has only its data streams here.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterMetadata {
    data_stream: Value,
    pub ingest: Value,
    pub search_pipeline: Value,
    pub component_template: Value,
    pub index_template: Value,
    pub templates: Value,
    pub stored_scripts: Value,
    pub index_lifecycle: Value,
}

impl ClusterMetadata {
    /// The data stream of each backing index.
    pub(super) fn streams(&self) -> BTreeMap<&str, &str> {
        let mut streams = BTreeMap::new();
        for (name, stream) in self.data_stream["data_stream"].as_object().into_iter().flatten() {
            let indices = stream["indices"].as_array().into_iter().flatten();
            let indices = indices.filter_map(|index| index["index_name"].as_str());
            streams.extend(indices.map(|index| (index, name.as_str())));
        }
        streams
    }

    pub(super) fn hidden_streams(&self) -> BTreeSet<String> {
        let streams = self.data_stream["data_stream"].as_object().into_iter().flatten();
        streams.filter(|(_, it)| it["hidden"] == true).map(|(name, _)| name.clone()).collect()
    }
}

/// An index's `meta-….dat`.
#[derive(Debug, Clone, Deserialize)]
pub struct IndexMetadata {
    /// Each under its whole name.
    pub settings: Map<String, Value>,
    /// See [`typeless`].
    pub mappings: Value,
    pub aliases: Map<String, Value>,
    /// Of each shard.
    #[serde(default)]
    pub(super) primary_terms: Vec<u64>,
}

/// Mappings as a cluster gives them. A snapshot has them under the name of a type, often in a list.
pub fn typeless(mappings: &Value) -> Map<String, Value> {
    let listed = mappings.as_array().map_or(std::slice::from_ref(mappings), Vec::as_slice);
    let mut types = listed.iter().filter_map(Value::as_object).flatten();
    let only = types.find(|(name, _)| *name != "_default_");
    only.and_then(|(_, mappings)| mappings.as_object().cloned()).unwrap_or_default()
}

impl IndexMetadata {
    /// A source-only snapshot turns an index's mappings off, and keeps the real ones in their `_meta`.
    pub(super) fn with_real_mappings(mut self) -> Self {
        if self.settings.remove("index.source_only").is_some_and(|setting| setting == "true") {
            self.mappings = typeless(&self.mappings).remove("_meta").unwrap_or_default();
        }
        self
    }

    pub fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.as_str()
    }

    pub(super) fn is_on(&self, setting: &str) -> bool {
        self.setting(setting) == Some("true")
    }

    fn created_by(&self) -> Option<u32> {
        self.setting("index.version.created")?.parse().ok()
    }

    /// Whether some field has one of these types.
    pub(super) fn has_field_of(&self, types: &[&str]) -> bool {
        fn search(mapping: &Value, types: &[&str]) -> bool {
            mapping["type"].as_str().is_some_and(|found| types.contains(&found))
                || mapping["properties"]
                    .as_object()
                    .is_some_and(|fields| fields.values().any(|field| search(field, types)))
        }
        search(&typeless(&self.mappings).into(), types)
    }

    /// Why its documents are not in the snapshot as they were indexed, as the rest of a sentence.
    pub(super) fn obstacle(&self) -> Option<&'static str> {
        let mappings = Value::from(typeless(&self.mappings));
        let source = &mappings["_source"];
        let mode = self.setting("index.mapping.source.mode").or(source["mode"].as_str());
        let mode = mode.map(str::to_ascii_lowercase);
        let is_synthetic = match mode.as_deref() {
            Some(mode) => mode == "synthetic",
            None => matches!(self.setting("index.mode"), Some("time_series" | "logsdb")),
        };
        Some(if source["enabled"] == false || mode.as_deref() == Some("disabled") {
            "does not keep _source, so load its data from where it first came"
        } else if is_synthetic {
            "has a synthetic _source, which only a cluster can rebuild; restore it, and copy that"
        } else if self.is_on("index.derived_source.enabled")
            || (self.is_on("index.knn.derived_source.enabled") && self.is_on("index.knn"))
        {
            "has a derived _source, which only a cluster can rebuild; restore it, and copy that"
        } else if self.setting("index.store.snapshot.snapshot_name").is_some()
            || self.setting("index.store.type") == Some("remote_snapshot")
        {
            "is mounted from another snapshot, which has its documents; read that one"
        } else if self.created_by().is_some_and(|version| version < 6_000_000) {
            "was created before Elasticsearch 6; restore it, and copy that"
        } else {
            return None;
        })
    }

    /// Whether its `_source` lacks some fields.
    pub(super) fn is_trimmed(&self) -> bool {
        let mappings = Value::from(typeless(&self.mappings));
        let is_set =
            |list: &str| mappings["_source"][list].as_array().is_some_and(|list| !list.is_empty());
        let leaves_vectors_out = match self.setting("index.mapping.exclude_source_vectors") {
            Some(setting) => setting == "true",
            None => self
                .created_by()
                .is_some_and(|it| (VECTORS_LEFT_OUT_SINCE..OPENSEARCH).contains(&it)),
        };
        is_set("excludes")
            || is_set("includes")
            || (leaves_vectors_out
                && self.has_field_of(&["dense_vector", "sparse_vector", "rank_vectors"]))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn index(settings: Value, mappings: Value) -> IndexMetadata {
        let all =
            json!({ "settings": settings, "mappings": [{ "_doc": mappings }], "aliases": {} });
        serde_json::from_value(all).unwrap()
    }

    #[test]
    fn settings_that_no_test_server_can_make_are_obstacles_too() {
        for (settings, word) in [
            (json!({ "index.knn": "true", "index.knn.derived_source.enabled": "true" }), "derived"),
            (json!({ "index.store.snapshot.snapshot_name": "frozen" }), "mounted"),
            (json!({ "index.version.created": "5061699" }), "before Elasticsearch 6"),
            (json!({ "index.mode": "time_series" }), "synthetic"),
        ] {
            assert!(index(settings, json!({})).obstacle().unwrap().contains(word), "{word}");
        }
        let stored = json!({ "index.mode": "logsdb", "index.mapping.source.mode": "STORED" });
        assert_eq!(index(stored, json!({})).obstacle(), None);
    }

    #[test]
    fn vectors_are_missing_from_the_source_of_a_new_index() {
        let vector =
            json!({ "properties": { "a": { "properties": { "v": { "type": "dense_vector" } } } } });
        let made_by = |version: &str| json!({ "index.version.created": version });
        assert!(index(made_by("9039000"), vector.clone()).is_trimmed());
        assert!(!index(made_by("9033000"), vector).is_trimmed());
        assert!(!index(made_by("9039000"), json!({})).is_trimmed());
    }
}
