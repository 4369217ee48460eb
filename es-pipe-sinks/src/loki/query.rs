//! Reading lines and counts back from Loki.

use std::collections::{BTreeMap, HashSet};

use es_pipe_client::{Method, Request};
use es_pipe_core::Result;
use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::builder::Options;
use super::entry::{Entry, StreamName};
use super::{HOUR, Labels};

/// Loki's stock `max_entries_limit_per_query`.
const PAGE: usize = 5000;
/// Loki asks its ingesters only about the last 2 h 41 min. Older lines show once they are flushed.
pub(super) const VISIBLE_AT_ONCE: i64 = 5 * HOUR / 2;

/// An entry's time, and a hash of its line and metadata.
pub(super) type Identity = (i64, u64);

#[derive(Deserialize)]
struct Answer<T> {
    data: Data<T>,
}

#[derive(Deserialize)]
struct Data<T> {
    result: Vec<T>,
}

#[derive(Deserialize)]
struct Lines {
    stream: BTreeMap<String, String>,
    values: Vec<Vec<Value>>,
}

#[derive(Deserialize)]
struct Sample {
    value: (Value, String),
}

pub(super) fn identity(entry: &Entry) -> Identity {
    identify(entry.time, &entry.line.text, entry.line.metadata.iter())
}

fn identify<'a>(
    time: i64,
    line: &[u8],
    metadata: impl Iterator<Item = (&'a str, &'a str)>,
) -> Identity {
    let ours = metadata.filter(|&(name, _)| name != "detected_level");
    let metadata: Labels = ours.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    (time, metadata.key(xxh3_64(line)))
}

fn get(options: &Options, endpoint: &str, query: &str) -> Request {
    options.request(Method::Get, endpoint).query("query", query).header("cache-control", "no-cache")
}

/// Whether these are the stream's labels, apart from those that Loki adds.
fn is_stream(stream: &StreamName, labels: &BTreeMap<String, String>) -> bool {
    let is_lokis = |name: &str| name.starts_with("__") || name == "service_name";
    labels.keys().all(|name| is_lokis(name) || stream.labels.get(name).is_some())
}

/// The entries that show in a stream from `oldest` to `newest`, a page at a time. Gives whether
/// that was all of them.
pub(super) async fn entries(
    options: &Options,
    stream: &StreamName,
    (mut oldest, newest): (i64, i64),
    mut found: impl FnMut(Identity),
) -> Result<bool> {
    let request = get(options, "query_range", &stream.labels.to_string())
        .header("x-loki-response-encoding-flags", "categorize-labels")
        .query("direction", "forward")
        .query("limit", PAGE)
        .query("end", newest + 1);
    let mut at_the_edge = HashSet::new();
    loop {
        let answer: Answer<Lines> =
            request.clone().query("start", oldest).send().await?.success()?.json()?;
        let (mut count, mut last, mut page) = (0, oldest, Vec::new());
        for lines in &answer.data.result {
            for value in &lines.values {
                let text =
                    |index: usize| value.get(index).and_then(Value::as_str).unwrap_or_default();
                let time = text(0).parse().unwrap_or_default();
                (count, last) = (count + 1, last.max(time));
                let metadata =
                    value.get(2).and_then(|labels| labels["structuredMetadata"].as_object());
                let metadata = metadata
                    .into_iter()
                    .flatten()
                    .filter_map(|(name, value)| Some((&**name, value.as_str()?)));
                page.extend(
                    is_stream(stream, &lines.stream)
                        .then(|| identify(time, text(1).as_bytes(), metadata)),
                );
            }
        }
        page.iter().filter(|entry| !at_the_edge.contains(*entry)).copied().for_each(&mut found);
        // A page cannot start within a nanosecond, so more than a page at one cannot be read.
        if count < PAGE || last == oldest {
            return Ok(count < PAGE);
        }
        (oldest, at_the_edge) = (last, page.into_iter().filter(|entry| entry.0 == last).collect());
    }
}

/// What a metric query counts for `selector` in the hour from `start`.
pub(super) async fn count(options: &Options, selector: &str, start: i64) -> Result<u64> {
    let query = format!("sum(count_over_time({selector}[1h]))");
    // The range is open at its start and closed at its end.
    let reply =
        get(options, "query", &query).query("time", start + HOUR - 1).send().await?.success()?;
    let answer: Answer<Sample> = reply.json()?;
    let count = answer.data.result.first().map_or(Ok(0), |sample| sample.value.1.parse());
    count.map_err(|cause| reply.unexpected(cause))
}
