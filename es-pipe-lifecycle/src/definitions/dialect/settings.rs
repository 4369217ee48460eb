//! Index settings, each under its whole name. No I/O.

use serde_json::Value;

use super::Object;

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

/// Takes out the settings that no copy of their index should have.
pub(crate) fn drop_local(settings: &mut Object) {
    settings.retain(|name, value| {
        let is_mounted = name == "index.store.type"
            && value.as_str().is_some_and(|store| store.ends_with("snapshot"));
        !is_mounted && !is_under(name, NOT_COPIED)
    });
}

/// Whether the setting is one of `groups`, or belongs to one.
pub(super) fn is_under(setting: &str, groups: &[&str]) -> bool {
    let setting = setting.strip_prefix("index.").unwrap_or(setting);
    let mut rests = groups.iter().filter_map(|group| setting.strip_prefix(group));
    rests.any(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Nested settings, each under its whole name.
pub(crate) fn flatten(settings: &Value) -> Object {
    let mut flat = Object::new();
    for (name, value) in settings.as_object().into_iter().flatten() {
        if value.is_object() {
            let inner = flatten(value).into_iter();
            flat.extend(inner.map(|(rest, value)| (format!("{name}.{rest}"), value)));
        } else {
            flat.insert(name.clone(), value.clone());
        }
    }
    flat
}
