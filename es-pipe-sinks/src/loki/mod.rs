//! Pushes records to Grafana Loki.
//!
//! Loki can answer 204 and still drop lines, in three ways, and each shapes this sink:
//!
//! - It reports only the last stream's error, so a push holds one stream.
//! - It deduplicates lines with the same timestamp and text, so the `timeline` gives each duplicate
//!   a nanosecond of its own.
//! - It may be configured to truncate, move or delete lines, so the sink fetches its `config`.

mod builder;
mod config;
mod encode;
mod entry;
mod extractor;
mod group;
mod labeling;
mod labels;
mod limits;
mod lookalikes;
mod options;
mod push;
mod push_state;
mod query;
mod reply;
mod sink;
mod state;
mod survey;
mod timeline;
mod verify;

pub use builder::LokiSinkBuilder;
pub use extractor::{FieldLabels, LabelExtractor};
pub use labels::Labels;
pub use limits::LokiLimits;
pub use options::PushMode;
pub use sink::LokiSink;
pub use survey::LokiSurvey;
pub use verify::LokiVerification;

use es_pipe_client::loki::{HOUR, SECOND};

use crate::lock;

fn now() -> i64 {
    i64::try_from(jiff::Timestamp::now().as_nanosecond()).unwrap_or(i64::MAX)
}

fn instant(nanos: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(nanos.into()).unwrap_or_default()
}
