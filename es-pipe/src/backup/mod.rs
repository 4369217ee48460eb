//! A backup: a `manifest` that names parts and definitions in a [store](crate::store).
//!
//! No file is ever changed, and each backup has a folder of its own. The manifest alone says which
//! backup counts, so replacing it is the one step that ends the old backup and begins the new.

mod contents;
mod definitions;
mod manifest;
mod part;
mod publication;
mod restore;
mod sink;
mod source;

pub(crate) use contents::Backup;
pub(crate) use definitions::Origin;
pub(crate) use manifest::{MANIFEST, is_id};
pub(crate) use publication::Handover;
pub(crate) use restore::Restore;
pub(crate) use sink::BackupSink;
pub(crate) use source::BackupSource;
