//! An index source's options, and the identity that they give a job.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use es_pipe_client::Client;
use es_pipe_core::Time;
use es_pipe_core::plumbing::values_keep_order;
use serde_json::{Value, json};

use super::query::Query;
use super::sort::SortKey;

/// The most searches that run side by side.
pub(super) const MAX_LANES: u32 = 64;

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
    pub(super) slices: Option<u32>,
    pub(super) keep_alive: Duration,
    pub(super) allow_missing: bool,
    /// One job may open its source several times, and should warn once.
    pub(super) has_warned_of_gaps: Arc<AtomicBool>,
}

impl Options {
    pub(super) fn flaw(&self) -> Option<String> {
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
        } else if self.slices.is_some_and(|slices| !(1..=MAX_LANES).contains(&slices)) {
            format!("the number of slices must be from 1 to {MAX_LANES}")
        } else if self.keep_alive < Duration::from_secs(1) {
            "the keep-alive must be at least a second".into()
        } else if span.is_some_and(|(since, until)| since >= until) {
            "no time is both at or after `since` and before `until`; swap or widen them".into()
        } else if self.search_after.len() > named_keys {
            "each search_after value needs a sort key that is a field, in the same place".into()
        } else if self.sort.iter().any(SortKey::names_several_fields) && !values_keep_order() {
            "without the feature `preserve_order`, one object does not say which of its fields \
             sorts first; give each field as a sort key of its own"
                .into()
        } else if self.slices > Some(1) && self.has_dsl_sort() {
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
