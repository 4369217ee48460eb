//! Grafana Loki's push API.
//!
//! Loki can answer 204 and still drop lines, in three ways, and each shapes this sink:
//!
//! - It reports only the last stream's error, so a push holds one stream.
//! - It merges lines that agree in time and text, so the `timeline` keeps them apart, in a replay too.
//! - It may be set to cut, move or delete lines, so the sink asks for its `settings`.

mod builder;
mod encode;
mod entry;
mod extractor;
mod group;
mod labels;
mod limits;
mod options;
mod push;
mod pushes;
mod query;
mod reply;
mod settings;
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

use crate::lock;

const SECOND: i64 = 1_000_000_000;
const HOUR: i64 = 3600 * SECOND;

fn now() -> i64 {
    i64::try_from(jiff::Timestamp::now().as_nanosecond()).unwrap_or(i64::MAX)
}

fn instant(nanos: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(nanos.into()).unwrap_or_default()
}
