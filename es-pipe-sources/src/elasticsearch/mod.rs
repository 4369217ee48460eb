//! Documents out of Elasticsearch or OpenSearch.
//!
//! `survey` asks what there is to read, and `plan` divides it into parts. `reading` takes each part
//! in a `pass` over a `snapshot`, with one `lane` for each slice, and its `cursor` decides which
//! hits to yield and at what `bookmark`.
//!
//! With a checkpoint, each run is a `round`. It starts from the shards' `seq_nos` and the job's
//! `history`, whose `coverage` says what has been read of each index. The `sieve` tells the rest
//! from that, and where sequence numbers leave a doubt, an `audit` counts.

mod audit;
mod bookmark;
mod builder;
mod coverage;
mod cursor;
mod history;
mod lane;
mod options;
mod order;
mod page;
mod paging;
mod pass;
mod plan;
mod query;
mod reading;
mod round;
mod scope;
mod search;
mod seq_nos;
mod share;
mod sieve;
mod snapshot;
mod sort;
mod source;
mod stream;
mod survey;
mod warnings;

pub use builder::IndexSourceBuilder;
pub use query::Query;
pub use sort::SortKey;
pub use source::IndexSource;
