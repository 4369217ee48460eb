//! Sources for es-pipe: files, stdin, URLs, and Elasticsearch or OpenSearch indices.
//!
//! [`FileSource`] reads files in any [`Format`], `IndexSource` reads indices, and [`SortedByTime`]
//! puts any source in order of time.
//!
//! # Features
//!
//! All are on by default. NDJSON, JSON, CSV, logs, text and gzip need none.
//!
//! | Feature | Adds |
//! |---|---|
//! | `archives` | the members of zip and tar files |
//! | `documents` | Markdown, YAML, Toon, office files and PDF |
//! | `elasticsearch` | `IndexSource` |
//! | `http` | files at http(s) URLs |
//! | `sheets` | spreadsheets as rows |
//! | `zstd` | zstd-compressed files |

#[cfg(feature = "elasticsearch")]
mod elasticsearch;
mod files;
mod sorted;

#[cfg(feature = "elasticsearch")]
pub use elasticsearch::{IndexSource, IndexSourceBuilder, Query, SortKey};
pub use files::{CellType, EmptyCells, FileSource, FileSourceBuilder, Format, Policy};
pub use sorted::SortedByTime;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Nothing under these locks is ever left half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
