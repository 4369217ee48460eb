//! Elasticsearch's and OpenSearch's `_bulk` API.

mod baseline;
mod conflict;
mod create_only;
mod encode;
mod exchange;
mod index_name;
mod item;
mod lookup;
mod operation;
mod options;
mod replay;
mod reply;
mod sink;

pub use conflict::{IfUnchanged, OnConflict};
pub use index_name::IndexName;
pub use options::BulkSink;
