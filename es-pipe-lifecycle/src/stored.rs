//! Indices as they were at one moment, in a folder: a restore is the same from either kind.

use std::collections::BTreeMap;

use es_pipe_client::store::Store;
use es_pipe_core::{Error, ErrorKind, Result, Source};
#[cfg(feature = "snapshots")]
use es_pipe_sources::snapshot::{Snapshot, SnapshotSource};

use crate::backup::{Backup, BackupSource};
use crate::definitions::{Carry, SourceDefinitions};

#[derive(Clone)]
pub enum StoredIndices {
    Backup(Backup),
    #[cfg(feature = "snapshots")]
    Snapshot(Snapshot),
}

impl StoredIndices {
    pub fn store(&self) -> &dyn Store {
        match self {
            Self::Backup(backup) => &*backup.store,
            #[cfg(feature = "snapshots")]
            Self::Snapshot(snapshot) => &**snapshot.store(),
        }
    }

    /// Each index to read, and the name that its documents go by: a backing index's stream.
    pub fn picked(&self) -> &BTreeMap<String, String> {
        match self {
            Self::Backup(backup) => &backup.picked,
            #[cfg(feature = "snapshots")]
            Self::Snapshot(snapshot) => snapshot.picked(),
        }
    }

    /// How many documents a picked index has, at most.
    pub(crate) fn documents(&self, index: &str) -> u64 {
        match self {
            Self::Backup(backup) => backup.documents(index),
            #[cfg(feature = "snapshots")]
            Self::Snapshot(snapshot) => snapshot.documents(index),
        }
    }

    /// Whether [`documents`](Self::documents) is exact. A snapshot counts nested objects too.
    pub(crate) fn has_exact_counts(&self) -> bool {
        match self {
            Self::Backup(_) => true,
            #[cfg(feature = "snapshots")]
            Self::Snapshot(snapshot) => !snapshot.has_nested_fields(),
        }
    }

    /// The names that its documents go by.
    pub fn names_with_documents(&self) -> impl Iterator<Item = &str> {
        let with_any = self.picked().iter().filter(|(index, _)| self.documents(index) > 0);
        with_any.map(|(_, name)| name.as_str())
    }

    /// A new reading of its documents.
    pub fn source(&self) -> Box<dyn Source> {
        match self {
            Self::Backup(backup) => Box::new(BackupSource::new(backup.clone())),
            #[cfg(feature = "snapshots")]
            Self::Snapshot(snapshot) => Box::new(SnapshotSource::new(snapshot.clone())),
        }
    }

    pub fn has_definitions(&self) -> bool {
        !matches!(self, Self::Backup(backup) if !backup.has_definitions())
    }

    #[cfg_attr(not(feature = "snapshots"), expect(unused_variables))]
    pub(crate) async fn definitions(&self, carry: Carry) -> Result<SourceDefinitions> {
        match self {
            Self::Backup(backup) => {
                let none = || Error::new(ErrorKind::Denied, "the backup holds no definitions");
                backup.definitions().await?.ok_or_else(none)
            }
            #[cfg(feature = "snapshots")]
            Self::Snapshot(snapshot) => Ok(SourceDefinitions::of_snapshot(snapshot, carry)),
        }
    }
}
