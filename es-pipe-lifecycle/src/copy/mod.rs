//! What surrounds a copy or a restore into indices.

mod fields;
mod overlap;
mod targets;

pub use self::fields::FieldChanges;
pub use self::overlap::refuse_overlap;
pub use self::targets::{CopyOptions, CopyTargets};
