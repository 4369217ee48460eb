//! Documents out of Elasticsearch or OpenSearch.
//!
//! `survey` asks what there is to read, and `plan` divides it into parts. `reading` takes each part
//! in a `pass` over a `snapshot`, with one `lane` for each slice, and its `cursor` decides which
//! hits to yield and at what position.

mod builder;
mod cursor;
mod lane;
mod order;
mod page;
mod paging;
mod pass;
mod plan;
mod position;
mod query;
mod reading;
mod share;
mod snapshot;
mod sort;
mod source;
mod survey;

pub use builder::IndexSourceBuilder;
pub use query::Query;
pub use sort::SortKey;
pub use source::IndexSource;

use crate::lock;
