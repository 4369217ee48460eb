//! What describes one index. No I/O.

use serde::{Deserialize, Serialize};

use super::dialect::{Crossing, Notes, Object, Rewrite};

pub(crate) const DEFAULT_PIPELINE: &str = "index.default_pipeline";
pub(crate) const FINAL_PIPELINE: &str = "index.final_pipeline";
pub(super) const SEARCH_PIPELINE: &str = "index.search.default_pipeline";
/// The name that stands for no pipeline.
pub(super) const NONE: &str = "_none";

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

    /// The same, with the fields that the job renames under their new names.
    pub(crate) fn carried(self, crossing: Crossing, renames: &[(String, String)]) -> Self {
        let (mut definition, _) = self.portable(crossing);
        for (from, to) in renames {
            super::mappings::rename(&mut definition, from, to);
        }
        definition
    }

    /// When the index was made, in milliseconds. Names do not give the order of a stream's indices.
    pub(crate) fn created(&self) -> Option<u64> {
        self.settings.get("index.creation_date")?.as_str()?.parse().ok()
    }
}

pub(super) fn pipeline_in<'a>(settings: &'a Object, setting: &str) -> Option<&'a str> {
    settings.get(setting)?.as_str().filter(|&name| name != NONE)
}
