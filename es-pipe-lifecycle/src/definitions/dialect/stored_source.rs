//! The settings that make a new index store `_source` as it is sent. No I/O.
//!
//! Some servers leave parts of it out by default, and rebuild those from what they have indexed.
//! That rounds vectors and respells numbers. A source that is so itself keeps its way.

use es_pipe_client::cluster::expression;

use super::{Crossing, Object};

const DERIVED: &str = "index.knn.derived_source.enabled";
const EXCLUDES_VECTORS: &str = "index.mapping.exclude_source_vectors";
const SOURCE_MODE: &str = "index.mapping.source.mode";
const MODE: &str = "index.mode";

/// The setting that keeps vectors in `_source`, where `settings` need one.
pub(super) fn for_vectors(crossing: Crossing, settings: &Object) -> Option<&'static str> {
    let has_knn = settings.get("index.knn").is_some_and(|knn| knn == "true");
    let setting = match (crossing.derives_source() && has_knn, crossing.excludes_vectors()) {
        (true, _) => DERIVED,
        (_, true) => EXCLUDES_VECTORS,
        _ => return None,
    };
    Some(setting).filter(|&setting| !settings.contains_key(setting))
}

/// Keeps `_source` stored where the target would be in a mode that rebuilds it, and its source is
/// not. Gives a note if it did. `templated` are the settings that templates give the target.
pub(crate) fn keep_stored(
    crossing: Crossing,
    stream: Option<&str>,
    templated: &Object,
    settings: &mut Object,
) -> Option<String> {
    let rebuilds = |settings: &Object| {
        settings.get(MODE).is_some_and(|mode| mode == "logsdb" || mode == "time_series")
            || settings.get(SOURCE_MODE).is_some_and(|mode| mode == "synthetic")
    };
    let is_logsdb_by_name = crossing.prefers_logsdb()
        && stream.is_some_and(|name| expression::matches("logs-*-*", name));
    // A template that names the mode of `_source` itself means it.
    if rebuilds(settings)
        || templated.contains_key(SOURCE_MODE)
        || !(rebuilds(templated) || is_logsdb_by_name)
    {
        return None;
    }
    settings.insert(SOURCE_MODE.into(), "stored".into());
    Some(format!("{SOURCE_MODE} is stored, which keeps _source as it is"))
}
