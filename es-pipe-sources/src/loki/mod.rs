//! Reads the lines of a Grafana Loki log query.
//!
//! The client's `Pager` walks through the time range. When one timestamp has more lines than fit a
//! page, `overflow` fetches them in parts, which `filter` finds LogQL filters for. Loki accepts
//! lines that are older than its newest, so a resumed job first looks for `late_lines` before its
//! saved `position`.

mod builder;
mod filter;
mod late_lines;
mod overflow;
mod position;
mod query;
mod record;
mod source;
mod time;

pub use builder::LokiSourceBuilder;
pub use source::LokiSource;
