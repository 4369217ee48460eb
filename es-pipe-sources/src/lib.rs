//! Sources for es-pipe: files, stdin, URLs, Elasticsearch or OpenSearch indices, Loki and SQL.
//!
//! [`FileSource`] reads files in any [`Format`], `IndexSource` reads indices, and [`SortedByTime`]
//! puts any source in order of time.
//!
//! # Features
//!
//! All are on by default, but for the databases, Parquet and snapshots. NDJSON, JSON, CSV, logs, text
//! and gzip need none.
//!
//! | Feature | Adds |
//! |---|---|
//! | `archives` | the members of zip and tar files |
//! | `documents` | Markdown, YAML, Toon, office files and PDF |
//! | `elasticsearch` | `IndexSource` and `IndexChanges` |
//! | `http` | files at http(s) URLs |
//! | `loki` | `LokiSource` |
//! | `mysql`, `postgres`, `sqlite` | `SqlSource`, for that database |
//! | `parquet` | Parquet files |
//! | `sheets` | spreadsheets as rows |
//! | `snapshots` | snapshot repositories, for the jobs of `es-pipe` |
//! | `zstd` | zstd-compressed files |

#[cfg(feature = "http")]
#[doc(hidden)]
pub mod bucket;
#[cfg(feature = "elasticsearch")]
#[doc(hidden)]
pub mod changes;
#[cfg(feature = "elasticsearch")]
mod elasticsearch;
#[doc(hidden)]
pub mod external_sort;
mod files;
#[cfg(feature = "loki")]
mod loki;
mod restore_point;
#[cfg(feature = "snapshots")]
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod snapshot;
mod sorted;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
mod sql;
#[doc(hidden)]
pub mod table;
#[cfg(any(
    feature = "loki",
    feature = "mysql",
    feature = "postgres",
    feature = "snapshots",
    feature = "sqlite"
))]
mod versioned;

#[cfg(feature = "elasticsearch")]
pub use changes::{Change, IndexChanges};
#[cfg(feature = "elasticsearch")]
pub use elasticsearch::{IndexSource, IndexSourceBuilder, Query, SortKey};
pub use files::{CellType, EmptyCells, FileSource, FileSourceBuilder, Format, Policy, RemoteFile};
#[cfg(feature = "loki")]
pub use loki::{LokiSource, LokiSourceBuilder};
pub use restore_point::{At, RestorePoint};
#[cfg(feature = "snapshots")]
#[doc(inline)]
pub use snapshot::{IndexSummary, RepositoryStatus, SnapshotSummary};
pub use sorted::SortedByTime;
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
pub use sql::{SqlSource, SqlSourceBuilder};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing under these locks is ever left half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
