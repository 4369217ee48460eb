//! Sinks for es-pipe: files, stdout, Elasticsearch and OpenSearch, and Grafana Loki.
//!
//! # Features
//!
//! All are on by default. [`FileSink`], [`StdoutSink`] and [`RejectsFile`] need none.
//!
//! | Feature | Adds |
//! |---|---|
//! | `elasticsearch` | `BulkSink` |
//! | `loki` | `LokiSink` and `LabelExtractor` |
//! | `zstd` | `.zst` files |

#[cfg(feature = "elasticsearch")]
mod bulk;
mod file;
#[cfg(feature = "loki")]
mod loki;

#[cfg(feature = "elasticsearch")]
pub use bulk::{BulkSink, IndexName, OnConflict};
pub use file::{FileSink, OutputFormat, RejectsFile, StdoutSink};
#[cfg(feature = "loki")]
pub use loki::{
    FieldLabels, LabelExtractor, Labels, LokiLimits, LokiSink, LokiSinkBuilder, LokiSurvey,
    LokiVerification, PushMode,
};
