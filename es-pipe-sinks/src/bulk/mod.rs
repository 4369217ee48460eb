//! Elasticsearch's and OpenSearch's `_bulk` API.

mod aliases;
mod backing;
mod baseline;
mod bundles;
mod collisions;
mod conflict;
mod create_only;
mod encode;
mod exchange;
mod gzip;
mod index_name;
mod item;
mod lookup;
mod operation;
mod options;
mod refused_ids;
mod replay;
mod reply;
mod seen_ids;
mod sink;
mod state;
mod written_to;

pub use backing::BackingWriter;
pub use conflict::{IfUnchanged, OnConflict};
pub use index_name::IndexName;
pub use options::BulkSink;
