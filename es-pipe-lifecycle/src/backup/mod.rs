//! A backup: a `manifest` of restore points, each of which names parts and definitions in a store.
//!
//! No file is ever changed, and each run has a folder of its own. The manifest alone says which
//! points there are, so replacing it is the one step that adds a point and drops old ones.
//!
//! A point of plain indices shares the parts of the one before it. Its `changes` come from a tracker,
//! whose ledger is made from the `keys` beside each part. `versions` finds the lines that they
//! outdate, and `merge` marks those in the files of `live` lines. Any other point is a full one.

mod changes;
mod contents;
mod definitions;
mod draft;
mod index_reading;
mod keys;
mod leftovers;
mod live;
mod manifest;
mod merge;
mod part;
mod position;
mod proof;
mod publication;
mod restore;
mod retention;
mod shrink;
mod sink;
mod source;
mod tracking;
mod versions;

pub use changes::BackupChanges;
pub use contents::Backup;
pub use manifest::{MANIFEST, is_id};
pub use proof::{UnchangedDocuments, writes_to};
pub use publication::{Handover, Publication};
pub use restore::RestorePlan;
pub use retention::Retention;
pub use sink::{BackupSettings, BackupSink};
pub use source::BackupSource;
