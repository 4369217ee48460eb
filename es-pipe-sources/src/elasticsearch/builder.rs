//! An index source's options, checked once.

use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::cluster::search::MAX_PAGE;
use es_pipe_client::{Client, ConnectionOptions, Target};
use es_pipe_core::{Error, Result};
use serde_json::Value;

use super::options::Options;
use super::query::Query;
use super::sort::SortKey;
use super::source::IndexSource;

/// The options of an [`IndexSource`], from [`IndexSource::builder`].
#[derive(Debug, Clone)]
#[must_use = "a builder does nothing until it is built"]
pub struct IndexSourceBuilder(Options);

impl IndexSource {
    /// The options for reading `indices`: a name, a pattern, or several with commas between them.
    pub fn builder(client: Client, indices: impl Into<String>) -> IndexSourceBuilder {
        IndexSourceBuilder::new(client, indices.into())
    }

    /// A source of every document that `target` names, with a client of its own.
    ///
    /// # Errors
    /// As for [`Client::new`], and if `target` names no index.
    pub fn for_target(target: &Target, options: &ConnectionOptions) -> Result<Self> {
        Self::builder(Client::new(target, options)?, target.require_index()?).build()
    }
}

impl IndexSourceBuilder {
    fn new(client: Client, indices: String) -> Self {
        Self(Options {
            client,
            indices,
            query: None,
            since: None,
            until: None,
            time_field: None,
            sort: Vec::new(),
            search_after: Vec::new(),
            limit: None,
            page_size: MAX_PAGE,
            slices: None,
            keep_alive: Duration::from_secs(300),
            allow_missing: false,
            has_warned_of_gaps: Arc::default(),
        })
    }

    /// Reads only the documents that match.
    pub fn query(mut self, query: Query) -> Self {
        self.0.query = Some(query);
        self
    }

    /// Reads only documents whose [time](Self::time_field) is this or later.
    ///
    /// It is anything that [`Time::parse`](es_pipe_core::Time::parse) reads, or the server's date
    /// math, such as `now-1d/d`.
    pub fn since(mut self, time: impl Into<String>) -> Self {
        self.0.since = Some(time.into());
        self
    }

    /// Reads only documents whose [time](Self::time_field) is before this. See
    /// [`since`](Self::since).
    pub fn until(mut self, time: impl Into<String>) -> Self {
        self.0.until = Some(time.into());
        self
    }

    /// The field that `since` and `until` look at. The default is the sort's first field if that
    /// is a time, and otherwise `@timestamp`.
    pub fn time_field(mut self, field: impl Into<String>) -> Self {
        self.0.time_field = Some(field.into());
        self
    }

    /// Yields documents in this order. Ties need no key of their own.
    ///
    /// A first key that is a time or a number lets a job [continue](IndexSource#resuming) on a new
    /// snapshot.
    pub fn sort(mut self, keys: impl IntoIterator<Item = SortKey>) -> Self {
        self.0.sort = keys.into_iter().collect();
        self
    }

    /// Starts after these values of the sort's first keys, as a search's `search_after` does.
    ///
    /// A time is text that [`Time::parse`](es_pipe_core::Time::parse) reads, or a number as the
    /// server gives it in `sort`.
    pub fn search_after(mut self, values: impl IntoIterator<Item: Into<Value>>) -> Self {
        self.0.search_after = values.into_iter().map(Into::into).collect();
        self
    }

    /// Ends the job after this many documents, over all its runs.
    pub fn limit(mut self, documents: u64) -> Self {
        self.0.limit = Some(documents);
        self
    }

    /// The most documents in a page. The default is 10,000. Pages shrink to fit the memory budget
    /// and the index's `max_result_window`.
    pub fn page_size(mut self, documents: usize) -> Self {
        self.0.page_size = documents;
        self
    }

    /// Fetches this many slices of the snapshot side by side, from 1 to 64. A sort still holds over
    /// all of them. By default, a read with no sort and no limit has one for each shard, up to four.
    pub fn slices(mut self, slices: u32) -> Self {
        self.0.slices = Some(slices);
        self
    }

    /// How long the server keeps a snapshot that is not in use, which is also how long a killed job
    /// can continue on it. The default is five minutes.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.0.keep_alive = keep_alive;
        self
    }

    /// Goes on, with a warning, although some of the data cannot be read. That is what
    /// [`check_complete`](IndexSource::check_complete) finds, and the documents that a saved job
    /// [can no longer read](IndexSource#resuming), which later runs do not ask for again.
    pub fn allow_missing(mut self, allow: bool) -> Self {
        self.0.allow_missing = allow;
        self
    }

    /// The source. Nothing is sent yet.
    ///
    /// # Errors
    /// Of kind [`Usage`](es_pipe_core::ErrorKind::Usage), if an option is out of range or
    /// contradicts another.
    pub fn build(self) -> Result<IndexSource> {
        match self.0.flaw() {
            Some(flaw) => Err(Error::usage(flaw)),
            None => Ok(IndexSource::new(self.0)),
        }
    }
}
