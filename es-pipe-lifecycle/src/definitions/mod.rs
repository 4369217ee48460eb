//! Carries an index's mappings, settings and aliases, and the templates and pipelines that it
//! uses, to another index, cluster, vendor or version. Every job does so in the same steps:
//!
//! 1. Read the `SourceDefinitions`, from a cluster, a backup, a snapshot or the rows of a `table`.
//! 2. Observe the `TargetCluster`.
//! 3. Make a `DefinitionPlan` from the two, with no I/O.
//! 4. Apply it.
//!
//! While the documents move, `final_pipeline` and `strict` keep the target from changing or
//! refusing what the source has stored already, and `late_fields` from guessing a new field's type.

mod apply;
mod dependencies;
mod dialect;
pub(crate) mod final_pipeline;
mod index;
pub(crate) mod late_fields;
pub(crate) mod mappings;
mod plan;
#[cfg(feature = "snapshots")]
mod snapshot;
mod source;
pub(crate) mod strict;
pub mod table;
mod target;
mod templated;

pub(crate) use apply::makes_streams_only;
pub(crate) use dependencies::Dependency;
pub(crate) use dialect::{Crossing, Object, drop_local, flatten};
pub(crate) use index::{DEFAULT_PIPELINE, FINAL_PIPELINE, IndexDefinition};

pub use plan::Carry;
pub(crate) use plan::{Creation, DefinitionPlan, PlannedTarget, Wanted};
pub use source::Origin;
pub(crate) use source::SourceDefinitions;
pub(crate) use target::{TargetCluster, settings_behind};
