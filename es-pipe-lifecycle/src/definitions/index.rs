//! What describes one index. No I/O.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::dialect::{Crossing, Notes, Object, Rewrite};
use crate::copy::FieldChanges;

pub(crate) const DEFAULT_PIPELINE: &str = "index.default_pipeline";
pub(crate) const FINAL_PIPELINE: &str = "index.final_pipeline";
pub(super) const SEARCH_PIPELINE: &str = "index.search.default_pipeline";
/// The name that stands for no pipeline.
pub(super) const NONE: &str = "_none";

pub(super) const CREATION_DATE: &str = "index.creation_date";
/// The member of `_meta` that names the index which one was made as a copy of: a stored format.
pub(super) const SOURCE_MARK: &str = "es_pipe_source";

/// An index's definitions, with each setting under its whole name. Backups store this.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct IndexDefinition {
    pub(crate) settings: Object,
    pub(crate) mappings: Object,
    pub(crate) aliases: Object,
    /// The stream that it is a backing index of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) data_stream: Option<String>,
}

impl IndexDefinition {
    /// The pipeline that one of its settings names.
    pub(crate) fn pipeline(&self, setting: &str) -> Option<&str> {
        pipeline_in(&self.settings, setting)
    }

    /// The definitions as the target's cluster takes them, and what that changed.
    pub(super) fn portable(self, crossing: Crossing) -> (Self, Notes) {
        let mut rewrite = Rewrite::of_index(crossing, &self.settings);
        // A backing index is hidden, and its copy is an ordinary index.
        let is_backing =
            self.data_stream.is_some() || self.mappings.contains_key("_data_stream_timestamp");
        let mappings = rewrite.mappings(self.mappings);
        let mut settings = rewrite.settings(self.settings);
        if is_backing {
            settings.remove("index.hidden");
        }
        (Self { settings, mappings, ..self }, rewrite.notes)
    }

    /// The same, with the changes that the job asks for.
    pub(crate) fn carried(self, crossing: Crossing, changes: &FieldChanges) -> Self {
        let (mut definition, _) = self.portable(crossing);
        definition.change(changes);
        definition
    }

    pub(super) fn change(&mut self, changes: &FieldChanges) {
        // A copy of a copy has another source.
        if let Some(Value::Object(meta)) = self.mappings.get_mut("_meta") {
            meta.remove(SOURCE_MARK);
        }
        for (from, to) in &changes.renames {
            super::mappings::rename(self, from, to);
        }
        changes.overrides.apply(self);
    }

    /// When the index was made, in milliseconds. Names do not give the order of a stream's indices.
    pub(crate) fn created(&self) -> Option<u64> {
        self.settings.get(CREATION_DATE)?.as_str()?.parse().ok()
    }

    pub(super) fn is_time_series(&self) -> bool {
        self.settings.get("index.mode").is_some_and(|mode| mode == "time_series")
    }

    /// Whether a document that is read back may be other than the one that was written.
    pub(crate) fn rebuilds_source(&self) -> bool {
        let is =
            |setting: &str, value: &str| self.settings.get(setting).is_some_and(|it| it == value);
        let source = self.mappings.get("_source").unwrap_or(&Value::Null);
        let is_by_mode = is("index.mode", "logsdb") || self.is_time_series();
        let mode = self.settings.get("index.mapping.source.mode").or(source.get("mode"));
        let is_set = |list| source[list].as_array().is_some_and(|list| !list.is_empty());
        let is_stored =
            |mode: &Value| mode.as_str().is_some_and(|it| it.eq_ignore_ascii_case("stored"));
        mode.map_or(is_by_mode, |mode| !is_stored(mode))
            || is("index.derived_source.enabled", "true")
            || source["enabled"] == false
            || is_set("includes")
            || is_set("excludes")
    }

    /// The index that it was made as a copy of. Only backing indices, and those that are to get a
    /// lifecycle policy, are marked so.
    pub(crate) fn marked_source(&self) -> Option<&str> {
        self.mappings.get("_meta")?[SOURCE_MARK].as_str()
    }

    pub(super) fn mark_source(&mut self, source: &str) {
        let meta = self.mappings.entry("_meta").or_insert_with(|| json!({}));
        if let Some(meta) = meta.as_object_mut() {
            meta.insert(SOURCE_MARK.into(), source.into());
        }
    }
}

pub(super) fn pipeline_in<'a>(settings: &'a Object, setting: &str) -> Option<&'a str> {
    settings.get(setting)?.as_str().filter(|&name| name != NONE)
}
