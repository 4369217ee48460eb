//! Documents out of Elasticsearch or OpenSearch.
//!
//! `survey` asks the cluster what there is to read, `refresh` makes the latest writes searchable,
//! and `gaps` finds what no search can give back. `plan` divides the indices into parts. The
//! `reader` takes each part in one `pass` over a `snapshot`, with a `lane` for each slice. A
//! `cursor` decides which hits to yield, and which `bookmark` to save after them.
//!
//! With a checkpoint, each run is a `round`. The job's `history` says what earlier rounds have read
//! of each index (its `coverage`), and `seq_nos` asks how far the shards have come since. `unread`
//! filters out what was read. Where sequence numbers cannot prove that nothing is missed, an
//! `audit` counts the documents.

mod audit;
mod bookmark;
mod builder;
mod coverage;
mod cursor;
mod gaps;
mod history;
mod hit;
mod lane;
mod options;
mod order;
mod pass;
mod plan;
mod query;
mod reader;
mod refresh;
mod round;
mod scope;
mod seq_nos;
mod share;
mod snapshot;
mod sort;
mod source;
pub(crate) mod stream;
mod survey;
mod unread;
pub(crate) mod warnings;

pub use builder::IndexSourceBuilder;
pub use query::Query;
pub use sort::SortKey;
pub use source::IndexSource;
