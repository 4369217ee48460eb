//! Tells which of its source's settings have changed since a target last took them. No I/O.
//!
//! The target's own settings cannot tell that, since its owner may have tuned them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dialect::Object;
use super::hash;
use super::overrides::Overrides;

/// The name under which the mappings that the user has given are listed.
const GIVEN_MAPPINGS: &str = "mappings";
/// The starts of the settings that an index has for life.
const FIXED: [&str; 12] = [
    "index.knn.derived_source.",
    "index.derived_source.",
    "index.mapping.exclude_source_vectors",
    "index.mapping.source.mode",
    "index.creation_date",
    "index.lifecycle.name",
    "index.mode",
    "index.number_of_routing_shards",
    "index.number_of_shards",
    "index.routing_pa",
    "index.sort.",
    "index.time_series.start_time",
];

/// The name of each setting, and a hash of its value: a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Followed(Vec<(String, String)>);

pub(crate) fn is_fixed(setting: &str) -> bool {
    FIXED.iter().any(|start| setting.starts_with(start))
}

impl Followed {
    pub(crate) fn new(settings: &Object, given: &Overrides) -> Self {
        let entry = |name: &str, value: &Value| (name.to_owned(), format!("{:x}", hash(value)));
        let settings = settings.iter().filter(|(name, _)| !is_fixed(name));
        let mut all = Vec::from_iter(settings.map(|(name, value)| entry(name, value)));
        if !given.mappings.is_empty() {
            all.push(entry(GIVEN_MAPPINGS, &given.mappings.clone().into()));
        }
        all.sort();
        Self(all)
    }

    /// Those of the present `settings` that differ from `earlier`, with null for each that is gone.
    pub(crate) fn changes_since(&self, earlier: &Self, settings: &Object) -> Object {
        let names = self.differing(earlier).filter(|&name| name != GIVEN_MAPPINGS);
        names.map(|name| (name.clone(), settings.get(name).cloned().unwrap_or_default())).collect()
    }

    pub(crate) fn has_other_mappings_than(&self, earlier: &Self) -> bool {
        self.differing(earlier).any(|name| name == GIVEN_MAPPINGS)
    }

    fn differing<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        let all = self.0.iter().chain(&other.0);
        all.filter(|it| !self.0.contains(it) || !other.0.contains(it)).map(|(name, _)| name)
    }
}
