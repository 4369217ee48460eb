//! A backup: a `manifest` that names parts and definitions in a store.
//!
//! No file is ever changed, and each backup has a folder of its own. The manifest alone says which
//! backup counts, so replacing it is the one step that ends the old backup and begins the new.

mod contents;
mod definitions;
mod leftovers;
mod manifest;
mod part;
mod publication;
mod restore;
mod shrink;
mod sink;
mod source;

pub use contents::Backup;
pub use manifest::{MANIFEST, is_id};
pub use publication::Handover;
pub use restore::RestorePlan;
pub use sink::BackupSink;
pub use source::BackupSource;
