//! Which documents to read.

use std::str::FromStr;

use es_pipe_core::{Error, Result, Time};
use serde_json::{Value, json};

/// A filter on the documents of an [`IndexSource`](super::IndexSource).
///
/// It parses from query DSL, with or without an outer `{"query":…}`, or from a query string.
///
/// ```
/// # use es_pipe_sources::Query;
/// let dsl: Query = r#"{"query":{"term":{"level":"warn"}}}"#.parse()?;
/// assert_eq!(dsl, Query::dsl(serde_json::json!({"term": {"level": "warn"}})));
/// assert_eq!("level:warn".parse::<Query>()?, Query::string("level:warn"));
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query(pub(super) Value);

impl Query {
    /// A query in the query DSL, such as `{"term":{"level":"warn"}}`.
    pub fn dsl(query: Value) -> Self {
        Self(query)
    }

    /// A query in Lucene's syntax, such as `level:warn AND status:>499`.
    pub fn string(query: &str) -> Self {
        Self(json!({"query_string": {"query": query}}))
    }
}

impl FromStr for Query {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Err(Error::usage("the query is empty; leave it out to read every document"));
        }
        if !text.starts_with('{') {
            return Ok(Self::string(text));
        }
        let mut members: serde_json::Map<_, _> = serde_json::from_str(text).map_err(|cause| {
            Error::usage(format!("the query starts with {{ but is not valid JSON: {cause}"))
        })?;
        let Some(query) = members.remove("query") else { return Ok(Self(members.into())) };
        match members.keys().next() {
            None => Ok(Self(query)),
            Some(key) => Err(Error::usage(format!(
                "the query has {key:?} beside \"query\"; remove it, as the sort, the fields and \
                 the number of documents are options of their own"
            ))),
        }
    }
}

/// A range filter with one bound. An instant is sent in a format of ours, whatever the field's.
/// Anything else, such as `now-1d` or a year, is the server's to read.
pub(super) fn time_bound(field: &str, operator: &str, text: &str) -> Value {
    let is_short_number = text.len() < 9 && text.bytes().all(|byte| byte.is_ascii_digit());
    match Time::parse(text).filter(|_| !is_short_number) {
        Some(time) => instant_bound(field, operator, time),
        None => json!({"range": {field: {operator: text}}}),
    }
}

pub(super) fn instant_bound(field: &str, operator: &str, time: Time) -> Value {
    let bound = json!({operator: time.to_string(), "format": "strict_date_optional_time"});
    json!({"range": {field: bound}})
}

pub(super) fn millis_bound(field: &str, operator: &str, millis: i128) -> Value {
    json!({"range": {field: {operator: millis.to_string(), "format": "epoch_millis"}}})
}

pub(super) fn all_of(filters: Vec<Value>) -> Value {
    match filters.is_empty() {
        true => json!({"match_all": {}}),
        // Not `filter`, since a sort may be by the query's score.
        false => json!({"bool": {"must": filters}}),
    }
}

pub(super) fn any_of(filters: Vec<Value>) -> Value {
    // Half of what a stock server takes in one `bool`.
    const MAX_CLAUSES: usize = 512;
    match filters.len() {
        0 => json!({"match_none": {}}),
        1..=MAX_CLAUSES => json!({"bool": {"should": filters}}),
        _ => any_of(filters.chunks(MAX_CLAUSES).map(|chunk| any_of(chunk.to_vec())).collect()),
    }
}

pub(super) fn not(filter: Value) -> Value {
    json!({"bool": {"must_not": filter}})
}

pub(super) fn has_field(field: &str) -> Value {
    json!({"exists": {"field": field}})
}

/// Whether the query may hold `now`, which the server works out afresh for each search.
pub(super) fn follows_the_clock(query: &Value) -> bool {
    match query {
        Value::String(text) => text.split(|c: char| !c.is_alphanumeric()).any(|word| word == "now"),
        Value::Array(items) => items.iter().any(follows_the_clock),
        Value::Object(members) => members.values().any(follows_the_clock),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_body_with_more_than_a_query_is_refused_by_name() {
        let error = r#"{"size":5,"query":{"match_all":{}}}"#.parse::<Query>().unwrap_err();
        assert!(error.to_string().contains("\"size\""), "{error}");
    }

    #[test]
    fn broken_json_is_not_taken_for_a_query_string() {
        assert!("{'term':{'a':1}}".parse::<Query>().is_err());
        assert!(" \n".parse::<Query>().is_err());
    }

    #[test]
    fn an_instant_is_sent_in_utc_and_anything_else_as_it_is() {
        let sent = |text| time_bound("t", "lt", text)["range"]["t"]["lt"].clone();
        assert_eq!(sent("2024-03-01 01:00+01:00"), "2024-03-01T00:00:00Z");
        assert_eq!(sent("1709251200000"), "2024-03-01T00:00:00Z");
        assert_eq!([sent("2024"), sent("now-1d/d")], ["2024", "now-1d/d"]);
    }

    #[test]
    fn now_is_found_only_as_a_word() {
        assert!(follows_the_clock(&Query::string("t:[now-1h TO *]").0));
        assert!(!follows_the_clock(&Query::string("weather:snow OR nowhere").0));
    }
}
