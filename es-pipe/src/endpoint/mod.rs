//! The built-in kinds of address. Each file holds one: its places, its options and its rules.

mod backup;
mod backup_verifier;
mod bucket;
mod file;
mod index;
mod loki;
mod named_files;
mod parquet;
#[cfg(feature = "snapshots")]
mod snapshot;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod sql;

use es_pipe_lifecycle::stored::StoredIndices;

pub use backup::BackupOptions;
pub(crate) use backup::points as backup_points;
pub use file::{FileInput, FileOutputOptions};
pub(crate) use index::changes::Ledger;
pub use index::{IndexOutput, IndexOutputOptions};

#[cfg(feature = "snapshots")]
pub(crate) use snapshot::SeedFrom;
#[cfg(feature = "snapshots")]
pub use snapshot::{local_repository, repository_status};

use crate::address::Endpoint;
use crate::input::Input;

/// In the order in which they are asked.
pub(crate) fn built_in() -> Vec<Box<dyn Endpoint>> {
    vec![
        Box::new(loki::Loki),
        #[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
        Box::new(sql::Databases),
        Box::new(index::Indices),
        Box::new(backup::Backups),
        #[cfg(feature = "snapshots")]
        Box::new(snapshot::Snapshots),
        Box::new(bucket::Objects),
        Box::new(named_files::Names),
        Box::new(file::Files),
    ]
}

/// `input`, if it is a backup or a snapshot.
pub(crate) fn stored_indices(input: &dyn Input) -> Option<StoredIndices> {
    #[cfg(feature = "snapshots")]
    if let Some(snapshot::SnapshotInput(snapshot)) = (input as &dyn std::any::Any).downcast_ref() {
        return Some(StoredIndices::Snapshot(snapshot.clone()));
    }
    backup::BackupInput::of(input).cloned().map(StoredIndices::Backup)
}
