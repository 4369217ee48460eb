//! Sinks for es-pipe: files, stdout, Elasticsearch and OpenSearch, and Grafana Loki.
//!
//! # Features
//!
//! All but `parquet` are on by default. [`FileSink`], [`StdoutSink`] and [`RejectsFile`] need none.
//!
//! | Feature | Adds |
//! |---|---|
//! | `elasticsearch` | `BulkSink` |
//! | `loki` | `LokiSink` and `LabelExtractor` |
//! | `parquet` | `ParquetSink` |
//! | `zstd` | `.zst` files |

#[cfg(feature = "objects")]
#[doc(hidden)]
#[allow(missing_debug_implementations)]
pub mod bucket;
#[cfg(feature = "elasticsearch")]
mod bulk;
mod file;
#[cfg(feature = "loki")]
mod loki;
mod name_part;

#[cfg(feature = "elasticsearch")]
#[doc(hidden)]
pub use bulk::{BackingWriter, IfUnchanged};
#[cfg(feature = "elasticsearch")]
pub use bulk::{BulkSink, IndexName, OnConflict};
#[doc(hidden)]
pub use file::JobFiles;
#[cfg(feature = "parquet")]
pub use file::ParquetSink;
pub use file::{
    AppendSink, FileEncoder, FileName, FileSink, NamedFiles, OutputFormat, RejectsFile, StdoutSink,
};
#[cfg(feature = "loki")]
pub use loki::{
    FieldLabels, LabelExtractor, Labels, LokiLimits, LokiSink, LokiSinkBuilder, LokiSurvey,
    LokiVerification, PushMode,
};

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Nothing under these locks is ever left half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
