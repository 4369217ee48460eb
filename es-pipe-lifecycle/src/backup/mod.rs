//! A backup: a `manifest` of restore points, each of which names parts and definitions in a store.
//!
//! No file is ever changed, and each run has a folder of its own. The manifest alone says which
//! points there are, so replacing it is the one step that adds a point and drops old ones.

mod contents;
mod definitions;
mod leftovers;
mod live;
mod manifest;
mod part;
mod publication;
mod restore;
mod retention;
mod shrink;
mod sink;
mod source;

pub use contents::Backup;
pub use manifest::{MANIFEST, is_id};
pub use publication::Handover;
pub use restore::RestorePlan;
pub use retention::Retention;
pub use sink::{BackupSettings, BackupSink};
pub use source::BackupSource;
