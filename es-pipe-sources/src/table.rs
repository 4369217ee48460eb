//! An input that has columns, as whatever maps an index for it sees it.

use std::collections::BTreeMap;

use async_trait::async_trait;
use es_pipe_core::{Result, RetryPolicy, Source};

use crate::CellType;
pub use crate::files::{infinity, is_missing, is_number, may_have_thousands};

/// Files of rows, or a query, that can be read any number of times.
#[async_trait]
pub trait Table: Send + Sync {
    /// A new source of all its rows, not yet opened.
    fn rows(&self) -> Box<dyn Source>;

    /// What is known of its columns before the rows are read.
    async fn schema(&self, retry: &RetryPolicy) -> Result<Schema>;

    /// Whether `1.250` may be a whole number in the rows read so far, as between semicolons.
    fn may_group_with_points(&self) -> bool {
        false
    }
}

/// The declared types of a table's columns.
#[derive(Debug, Default)]
pub struct Schema {
    pub types: BTreeMap<String, CellType>,
    /// They are those of all the columns, and the rows can add nothing to them.
    pub is_complete: bool,
    /// Text may stand for a value of any type, as in a CSV file.
    pub has_untyped_text: bool,
    /// Its times are in a zone that the user gave, which a server cannot know of.
    pub has_time_zone: bool,
}
