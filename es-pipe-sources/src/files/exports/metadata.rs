//! The id, index and routing that a hit or a bulk action gives its document.

use std::sync::Once;

use es_pipe_core::{Field, Record};

/// `warned` is the input's own.
pub(super) fn copy(from: Field<'_>, record: &mut Record, warned: &Once) {
    let first =
        |paths: &[&str]| paths.iter().find_map(|path| from.get(path)?.text()).map(String::from);
    record.set_id(first(&["_id"]).or(record.id().map(String::from)));
    record.set_index(first(&["_index"]));
    // A child was routed by its parent's id, unless it had a routing of its own.
    let parent = first(&["_parent", "parent", "fields._parent"]);
    if parent.is_some() {
        let kept = "is kept as the routing, but links nothing without a join field";
        warned.call_once(|| tracing::warn!("_parent {kept}"));
    }
    record.set_routing(first(&["_routing", "routing", "fields._routing"]).or(parent));
}
