//! What surrounds a copy or a restore into indices.

mod collisions;
mod fields;
mod history;
mod late_fields;
mod overlap;
mod routings;
mod targets;

pub use self::collisions::keeping_ids_apart;
pub use self::fields::FieldChanges;
pub use self::overlap::refuse_overlap;
pub(crate) use self::routings::RoutingCheck;
pub use self::targets::{CopyOptions, CopyTargets};
