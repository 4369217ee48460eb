//! The built-in kinds of address. Each file holds one: its places, its options and its rules.

mod backup;
mod bucket;
mod file;
mod index;
mod loki;
mod named_files;
mod parquet;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod sql;

pub use backup::BackupOptions;
pub(crate) use backup::{BackupInput, points as backup_points};
pub use file::{FileInput, FileOutputOptions};
pub(crate) use index::changes::Ledger;
pub use index::{IndexOutput, IndexOutputOptions};

use crate::address::Endpoint;

/// In the order in which they are asked.
pub(crate) fn built_in() -> Vec<Box<dyn Endpoint>> {
    vec![
        Box::new(loki::Loki),
        #[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
        Box::new(sql::Databases),
        Box::new(index::Indices),
        Box::new(backup::Backups),
        Box::new(bucket::Objects),
        Box::new(named_files::Names),
        Box::new(file::Files),
    ]
}
