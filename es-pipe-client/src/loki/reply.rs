//! Parses the replies to log queries and metric queries. No I/O.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use es_pipe_core::Result;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::Reply;

/// Loki adds these labels when it shards a stream. A line that is sent again may get other values.
const SHARD_LABELS: [&str; 2] = ["__stream_shard__", "__time_shard__"];

/// The names and values of labels, or of structured metadata.
pub type Pairs = BTreeMap<String, String>;

/// A line that a log query returned. Lines sort by time first.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    /// In nanoseconds since 1970.
    pub time: i64,
    /// Its stream's labels, without those that Loki adds for sharding.
    pub labels: Arc<Pairs>,
    /// The log line itself.
    pub text: String,
    /// Its structured metadata.
    pub metadata: Pairs,
    /// The labels that the query's own stages extracted.
    pub parsed: Pairs,
}

/// One series in the result of a metric query that counts lines.
#[derive(Debug)]
pub struct Sample {
    /// The labels that the query groups by.
    pub labels: Pairs,
    /// The number of lines.
    pub count: u64,
}

#[derive(Deserialize)]
struct Body<T> {
    data: Data<T>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Data<T> {
    result: Vec<T>,
}

#[derive(Deserialize)]
struct Stream {
    stream: Pairs,
    values: Vec<Entry>,
}

/// The time, the text, and with `categorize-labels` the labels that are not the stream's.
#[derive(Deserialize)]
struct Entry(String, String, #[serde(default)] Categories);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Categories {
    structured_metadata: Pairs,
    parsed: Pairs,
}

#[derive(Deserialize)]
struct Series {
    #[serde(default)]
    metric: Pairs,
    value: (IgnoredAny, String),
}

/// Fails on a warning, which is how Loki says that a result is partial.
fn complete_result<T: DeserializeOwned>(reply: &Reply) -> Result<Vec<T>> {
    let body: Body<T> = reply.json()?;
    match body.warnings.first() {
        Some(warning) => Err(reply.unexpected(format!("it may be incomplete: {warning}"))),
        None => Ok(body.data.result),
    }
}

/// The sorted lines in the reply to a log query over `range`.
pub(super) fn lines_in(reply: &Reply, range: &Range<i64>) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for Stream { stream: mut labels, values } in complete_result(reply)? {
        labels.retain(|name, _| !SHARD_LABELS.contains(&name.as_str()));
        let labels = Arc::new(labels);
        for Entry(time, text, Categories { structured_metadata: metadata, parsed }) in values {
            let Some(time) = time.parse().ok().filter(|time| range.contains(time)) else {
                return Err(reply.unexpected("a line is outside the query's time range"));
            };
            lines.push(Line { time, labels: Arc::clone(&labels), text, metadata, parsed });
        }
    }
    lines.sort_unstable();
    Ok(lines)
}

/// The counts in the successful reply to a metric query.
///
/// # Errors
/// If the reply is malformed, or has a warning.
pub fn samples_in(reply: &Reply) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for Series { metric, value: (_, count) } in complete_result(reply)? {
        let count = count.parse().map_err(|cause| reply.unexpected(cause))?;
        samples.push(Sample { labels: metric, count });
    }
    Ok(samples)
}

/// The labels of each stream in the successful reply to a request for series.
///
/// # Errors
/// If the reply is malformed.
pub fn series_in(reply: &Reply) -> Result<Vec<Pairs>> {
    #[derive(Deserialize)]
    struct Listed {
        data: Option<Vec<Pairs>>,
    }
    Ok(reply.json::<Listed>()?.data.unwrap_or_default())
}

/// The number that directly follows the first `prefix` in one of Loki's error messages.
pub fn number_after(text: &str, prefix: &str) -> Option<usize> {
    let (_, rest) = text.split_once(prefix)?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
