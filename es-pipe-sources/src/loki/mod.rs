//! The lines of a Grafana Loki log query.
//!
//! A query can start at a nanosecond, but not within one. So `pages` end between nanoseconds, and
//! one that is too crowded for a page is cut in two by a `filter`, again and again. A saved job has
//! its `position` checked by an `audit`, since Loki takes lines that are older than its newest.

mod api;
mod audit;
mod builder;
mod filter;
mod line;
mod moment;
mod pages;
mod position;
mod source;

pub use builder::LokiSourceBuilder;
pub use source::LokiSource;

const HOUR: i64 = 3_600_000_000_000;
const DAY: i64 = 24 * HOUR;
