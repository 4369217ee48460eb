//! An index source's options, checked once.

use std::time::Duration;

use es_pipe_client::Client;
use es_pipe_core::{Error, Result, Time};
use serde_json::{Value, json};

use super::paging::MAX_PAGE;
use super::plan::MAX_LANES;
use super::{IndexSource, Query, SortKey};

/// The options of an [`IndexSource`], from [`IndexSource::builder`].
#[derive(Debug, Clone)]
#[must_use = "a builder does nothing until it is built"]
pub struct IndexSourceBuilder(Options);

#[derive(Debug, Clone)]
pub(super) struct Options {
    pub(super) client: Client,
    pub(super) indices: String,
    pub(super) query: Option<Query>,
    pub(super) since: Option<String>,
    pub(super) until: Option<String>,
    pub(super) time_field: Option<String>,
    pub(super) sort: Vec<SortKey>,
    pub(super) search_after: Vec<Value>,
    pub(super) limit: Option<u64>,
    pub(super) page_size: usize,
    pub(super) slices: u32,
    pub(super) keep_alive: Duration,
}

impl IndexSourceBuilder {
    pub(super) fn new(client: Client, indices: String) -> Self {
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
            slices: 1,
            keep_alive: Duration::from_secs(300),
        })
    }

    /// Reads only the documents that match.
    pub fn query(mut self, query: Query) -> Self {
        self.0.query = Some(query);
        self
    }

    /// Reads only documents whose [time](Self::time_field) is this or later.
    ///
    /// It is anything that [`Time::parse`] reads, or the server's date math, such as `now-1d/d`.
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
    /// A time is text that [`Time::parse`] reads, or a number as the server gives it in `sort`.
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

    /// Fetches this many slices of the snapshot side by side, from 1 (the default) to 64. A sort
    /// still holds over all of them.
    pub fn slices(mut self, slices: u32) -> Self {
        self.0.slices = slices;
        self
    }

    /// How long the server keeps a snapshot that is not in use, which is also how long a killed job
    /// can continue on it. The default is five minutes.
    pub fn keep_alive(mut self, keep_alive: Duration) -> Self {
        self.0.keep_alive = keep_alive;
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

impl Options {
    fn flaw(&self) -> Option<String> {
        let instant = |text: &Option<String>| Some(Time::parse(text.as_ref()?)?.unix_nanos());
        let span = instant(&self.since).zip(instant(&self.until));
        let named_keys = self.sort.iter().take_while(|key| key.field().is_some()).count();
        let is_word = |text: &&String| !text.starts_with("now") && !text.contains(char::is_numeric);
        Some(if self.indices.trim().is_empty() {
            "name an index to read".into()
        } else if let Some(word) = self.since.iter().chain(&self.until).find(is_word) {
            format!("{word:?} is not a time; write one such as 2025-03-01 or now-1d")
        } else if self.page_size == 0 {
            "the page size must be at least 1".into()
        } else if !(1..=MAX_LANES).contains(&self.slices) {
            format!("the number of slices must be from 1 to {MAX_LANES}")
        } else if self.keep_alive < Duration::from_secs(1) {
            "the keep-alive must be at least a second".into()
        } else if span.is_some_and(|(since, until)| since >= until) {
            "no time is both at or after `since` and before `until`; swap or widen them".into()
        } else if self.search_after.len() > named_keys {
            "each search_after value needs a sort key that is a field, in the same place".into()
        } else if self.slices > 1 && self.has_dsl_sort() {
            "a sort given as DSL cannot be read in slices; sort by fields, or use one slice".into()
        } else {
            return None;
        })
    }

    /// Only the server knows the order of such a sort's values, so lanes cannot be merged.
    pub(super) fn has_dsl_sort(&self) -> bool {
        self.sort.iter().any(|key| key.field().is_none())
    }

    pub(super) fn name(&self) -> String {
        format!("{}/{}", self.client, self.indices)
    }

    /// Saved jobs depend on this text, so a new option may appear in it only when it is set.
    pub(super) fn identity(&self) -> String {
        let sort: Vec<_> = self.sort.iter().map(SortKey::to_json).collect();
        let query = self.query.as_ref().map(|query| &query.0);
        let span = [&self.since, &self.until, &self.time_field];
        let mut identity = json!([self.name(), query, span, sort, self.search_after, self.limit]);
        identity.sort_all_objects();
        identity.to_string()
    }
}
