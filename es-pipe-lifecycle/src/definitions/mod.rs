//! Carries an index's mappings, settings and aliases, and the templates and pipelines that it
//! uses, to another index, cluster, vendor or version. Every job does so in the same steps:
//!
//! 1. Read the `SourceDefinitions`, from a cluster, a backup, a snapshot or the rows of a `table`.
//! 2. Observe the `TargetCluster`.
//! 3. Make a `DefinitionPlan` from the two, with no I/O.
//! 4. Try it on the target's cluster, which changes nothing. A dry run ends here.
//! 5. Apply it.
//!
//! While the documents move, `final_pipeline` and `strict` keep the target from changing or
//! refusing what the source has stored already, and `late_fields` from guessing a new field's type.

mod apply;
pub(crate) mod backing;
mod dependencies;
mod dialect;
pub(crate) mod estimate;
pub(crate) mod final_pipeline;
pub(crate) mod followed;
mod index;
mod kind;
pub(crate) mod late_fields;
mod listing;
pub(crate) mod mappings;
mod overrides;
mod plan;
mod policies;
pub(crate) mod refusal;
mod renamed;
mod selection;
#[cfg(feature = "snapshots")]
mod snapshot;
mod source;
pub(crate) mod strict;
pub mod table;
mod target;
mod templated;
mod trial;

pub(crate) use apply::makes_streams_only;
pub(crate) use dependencies::Dependency;
pub(crate) use dialect::{Crossing, Object, drop_local, flatten};
pub(crate) use index::{DEFAULT_PIPELINE, FINAL_PIPELINE, IndexDefinition};
pub use overrides::Overrides;
pub use plan::Carry;
pub(crate) use plan::{Creation, DefinitionPlan, PlannedTarget, Wanted};
pub(crate) use policies::Policies;
pub use source::Origin;
pub(crate) use source::SourceDefinitions;
pub(crate) use target::{Carried, TargetCluster, carried_as_they_are, settings_behind};

/// Tells whether a definition has changed. A mirror stores these, so the function must stay as it is.
pub(crate) fn hash(definition: &serde_json::Value) -> u32 {
    let mut sorted = definition.clone();
    sorted.sort_all_objects();
    xxhash_rust::xxh3::xxh3_64(sorted.to_string().as_bytes()) as u32
}
