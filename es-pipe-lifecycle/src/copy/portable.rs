//! What of an index's definition can go to another index, cluster or version. No I/O.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::declared::Object;

/// Settings that belong to one index in one cluster, or that would stop the copy.
const NOT_COPIED: &[&str] = &[
    "uuid",
    "provided_name",
    "creation_date",
    "version",
    "resize",
    "shrink",
    "history.uuid",
    "verified_before_close",
    "verified_read_only",
    "blocks",
    "routing.allocation",
    "lifecycle",
    "plugins.index_state_management",
    "opendistro.index_state_management",
    "remote_store",
    "downsample",
    // A frozen index, a mounted snapshot, or the follower of another cluster's index.
    "frozen",
    "search.throttled",
    "store.snapshot",
    "searchable_snapshot",
    "recovery.type",
    "allocation.existing_shards_allocator",
    "shard_limit.group",
    "xpack.ccr",
    "plugins.replication",
    // Later versions refuse these, whatever their value.
    "mapper.dynamic",
    "mapping.single_type",
    "soft_deletes.enabled",
    "translog.retention",
];
const TIME_SERIES_PARAMETERS: [&str; 2] = ["time_series_dimension", "time_series_metric"];
/// The `index.version.created` of Elasticsearch 7.0. OpenSearch's are all greater.
const FIRST_WITHOUT_TYPES: u64 = 7_000_000;

/// An index as a server describes it, with flat settings.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Definition {
    pub(super) settings: Object,
    pub(super) mappings: Object,
    pub(super) aliases: Object,
}

impl Definition {
    pub(super) fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.as_str()
    }

    /// Whether the mappings may be inside the name of a type.
    pub(super) fn may_have_a_type(&self) -> bool {
        let created = self.setting("index.version.created").and_then(|id| id.parse::<u64>().ok());
        created.is_some_and(|created| created < FIRST_WITHOUT_TYPES)
    }

    pub(super) fn for_copy(mut self, target: &str, is_one_cluster: bool) -> Self {
        drop_local_settings(&mut self.settings);
        // The copy of a data stream's backing index is an ordinary index.
        if self.mappings.remove("_data_stream_timestamp").is_some() {
            self.settings.remove("index.hidden");
        }
        // Elasticsearch 6 lets a mapping turn these off, and later versions refuse the words.
        self.mappings.retain(|key, _| key != "_all" && key != "_field_names");
        self.aliases.remove(target);
        for alias in self.aliases.values_mut().filter_map(Value::as_object_mut) {
            if is_one_cluster {
                alias.remove("is_write_index");
            }
        }
        self
    }

    /// Leaves out the setting that a server has refused as foreign, and gives its name.
    pub(super) fn drop_refused(&mut self, reason: &str) -> Option<String> {
        let starts = ["unknown setting [", "private index setting [", "Settings ["];
        let rest = starts.iter().find_map(|start| reason.strip_prefix(start))?;
        let setting = rest.split([']', ',']).next()?;
        self.settings.remove(setting)?;
        if setting == "index.mode" {
            self.mappings.values_mut().for_each(drop_time_series_parameters);
        }
        Some(setting.to_owned())
    }
}

/// Takes out of flat settings those that no copy of their index should have.
///
/// It is public for the `es-pipe` crate's mirrors and restores, and no part of the API.
#[doc(hidden)]
pub(crate) fn drop_local_settings(settings: &mut Object) {
    settings.retain(|key, value| {
        let key = key.trim_start_matches("index.");
        let is_mounted =
            key == "store.type" && value.as_str().is_some_and(|store| store.ends_with("snapshot"));
        let mut rests = NOT_COPIED.iter().filter_map(|start| key.strip_prefix(start));
        !is_mounted && !rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
    });
}

fn drop_time_series_parameters(mapping: &mut Value) {
    match mapping {
        Value::Object(members) => {
            // A field of that name is an object, where a parameter is not.
            members.retain(|key, value| {
                value.is_object() || !TIME_SERIES_PARAMETERS.contains(&&**key)
            });
            members.values_mut().for_each(drop_time_series_parameters);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_time_series_parameters),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_copy_of_a_mounted_snapshot_is_an_ordinary_index() {
        let settings = json!({
            "index.store.type": "snapshot",
            "index.store.snapshot.repository_name": "found-snapshots",
            "index.recovery.type": "snapshot_prewarm",
            "index.allocation.existing_shards_allocator": "searchable_snapshot_allocator",
            "index.blocks.write": "true",
            "index.codec": "best_compression",
        });
        let source = json!({"settings": settings, "mappings": {}, "aliases": {}});
        let copy = Definition::deserialize(source).unwrap().for_copy("copy", false);
        assert_eq!(Value::from(copy.settings), json!({"index.codec": "best_compression"}));
    }
}
