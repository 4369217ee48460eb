//! What Loki does with a push, and the queries that read it back.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use serde_json::{Value, json};

use super::LokiSetup;
use super::clock::{DAY, now_nanos};
use super::log_query::LogQuery;
use super::wire::{self, Entry, Pairs};
use crate::{Reply, Request};

const HOUR: i64 = DAY / 24;
const RATE: f64 = 4.0 * 1_048_576.0;
const BURST: f64 = 6.0 * 1_048_576.0;
const GRPC_BYTES: usize = 4 << 20;
/// Only a repeat within the open block is noticed when it is pushed.
const BLOCK_BYTES: usize = 256 << 10;

pub(super) struct Store {
    streams: BTreeMap<Pairs, Stream>,
    /// The text and range of each filtered query that had no lines.
    cached_empty: Vec<(String, Range<i64>)>,
    allowance: (f64, Instant),
    setup: LokiSetup,
}

#[derive(Default)]
struct Stream {
    entries: Vec<Entry>,
    newest: i64,
    open_block: (BTreeSet<Entry>, usize),
}

impl Store {
    pub(super) fn new(setup: LokiSetup) -> Self {
        Self {
            setup,
            streams: BTreeMap::new(),
            cached_empty: Vec::new(),
            allowance: (BURST, Instant::now()),
        }
    }

    pub(super) fn answer(&mut self, request: &Request) -> Reply {
        let result = match request.path.strip_prefix("/loki/api/v1/") {
            Some("push") => {
                return self.push(request).map_or_else(
                    |(status, text)| Reply::new(status, text),
                    |()| Reply::new(204, ""),
                );
            }
            Some("query_range") => {
                let limit = request.param("limit").and_then(|limit| limit.parse().ok());
                match (limit.unwrap_or(100), self.setup.entries_in_a_query) {
                    (limit, most) if limit <= most => self.cached_lines(request, limit),
                    (limit, most) => {
                        let text = "max entries limit per query exceeded, limit > max_entries_limit_per_query";
                        return Reply::new(400, format!("{text} ({limit} > {most})"));
                    }
                }
            }
            Some("series") => {
                return match self.series(request) {
                    Some(data) => Reply::json(200, json!({ "status": "success", "data": data })),
                    None => Reply::new(400, "parse error"),
                };
            }
            Some("query") => match self.count(request) {
                Some(series) if series.len() > self.setup.series_in_a_query => {
                    return Reply::new(400, "maximum number of series reached for a single query");
                }
                series => series.map(Value::from),
            },
            _ => {
                let published = self.setup.publish(&request.path);
                return published.unwrap_or(Reply::new(404, "404 page not found"));
            }
        };
        match result.map(|result| Reply::json(200, json!({ "data": { "result": result } }))) {
            Some(reply) if reply.body.len() <= GRPC_BYTES => reply,
            // That flag makes Loki lose its own errors.
            Some(_) if request.header("x-loki-response-encoding-flags").is_some() => {
                Reply::json(200, json!({ "data": { "result": [] } }))
            }
            Some(_) => Reply::new(500, "grpc: trying to send message larger than max"),
            None => Reply::new(400, "parse error"),
        }
    }

    fn push(&mut self, request: &Request) -> Result<(), (u16, String)> {
        let mut streams = wire::decode(request).map_err(|text| (400, text))?;
        let mut refusals = BTreeMap::<String, usize>::new();
        for (labels, entries) in &mut streams {
            labels.retain(|_, value| !value.is_empty());
            let service =
                ["service", "app", "job"].iter().find_map(|&name| labels.get(name)).cloned();
            labels
                .entry("service_name".into())
                .or_insert(service.unwrap_or("unknown_service".into()));
            for entry in entries.iter_mut().filter(|_| self.setup.cuts_long_lines) {
                entry.line.truncate(entry.line.floor_char_boundary(self.setup.line_bytes));
            }
            entries.retain(|entry| {
                refusal(labels, entry, &self.setup)
                    .map(|text| *refusals.entry(text).or_default() += 1)
                    .is_none()
            });
            if self.setup.moves_shared_times {
                move_shared_times(entries);
            }
        }
        let entries = || streams.iter().flat_map(|(_, entries)| entries);
        let bytes: usize = entries().map(|entry| entry.line.len()).sum();
        let (allowance, since) = &mut self.allowance;
        *allowance = (*allowance
            + std::mem::replace(since, Instant::now()).elapsed().as_secs_f64() * RATE)
            .min(BURST);
        if bytes as f64 > *allowance {
            return Err((
                429,
                format!("ingestion rate limit exceeded for user test (limit: {RATE} bytes/sec)"),
            ));
        }
        *allowance -= bytes as f64;
        if bytes + 45 * entries().count() > GRPC_BYTES {
            return Err((500, "grpc: received message larger than max".into()));
        }

        let mut last = Ok(());
        for (labels, entries) in streams.into_iter().filter(|(_, entries)| !entries.is_empty()) {
            // Each stream's result replaces the one before.
            last = self.ingest(labels, entries);
        }
        last?;
        let is_alone = refusals.values().sum::<usize>() == 1;
        let group =
            |(text, count)| if is_alone { text } else { format!("{count} errors like: {text}") };
        if refusals.is_empty() {
            Ok(())
        } else {
            Err((400, refusals.into_iter().map(group).collect::<Vec<_>>().join("; ")))
        }
    }

    fn ingest(&mut self, labels: Pairs, entries: Vec<Entry>) -> Result<(), (u16, String)> {
        if self.streams.len() >= 5000 && !self.streams.contains_key(&labels) {
            return Err((429, "maximum active stream limit exceeded".into()));
        }
        let stream = self.streams.entry(labels).or_default();
        let total = entries.len();
        let mut ignored = 0;
        for entry in entries {
            if entry.time < stream.newest - self.setup.chunk_minutes * HOUR / 120 {
                ignored += 1;
            } else if stream.open_block.0.insert(identity(&entry, &self.setup)) {
                stream.newest = stream.newest.max(entry.time);
                stream.open_block.1 += entry.line.len();
                stream.entries.push(entry);
                if stream.open_block.1 >= BLOCK_BYTES {
                    stream.open_block = Default::default();
                }
            }
        }
        if ignored == 0 {
            Ok(())
        } else {
            Err((400, format!("entry too far behind, total ignored: {ignored} out of {total}")))
        }
    }

    fn matching(&self, query: &str) -> Option<impl Iterator<Item = (&Pairs, &Entry)> + use<'_>> {
        let query = LogQuery::parse(query)?;
        let entries = self
            .streams
            .iter()
            .flat_map(|(labels, stream)| stream.entries.iter().map(move |entry| (labels, entry)));
        Some(entries.filter(move |(labels, entry)| query.matches(labels, entry)))
    }

    fn series(&self, request: &Request) -> Option<BTreeSet<&Pairs>> {
        let range = range_of(request)?;
        let found = self.matching(&request.param("match[]")?)?;
        Some(found.filter(|(_, it)| range.contains(&it.time)).map(|(labels, _)| labels).collect())
    }

    /// The cache goes by the query's text, and takes no notice of `Cache-Control`.
    fn cached_lines(&mut self, request: &Request, limit: usize) -> Option<Value> {
        let query = request.param("query")?;
        let range = range_of(request)?;
        let covers = |(text, empty): &(String, Range<i64>)| {
            *text == query && empty.start <= range.start && range.end <= empty.end
        };
        if self.cached_empty.iter().any(covers) {
            return Some(json!([]));
        }
        let lines = self.lines(request, limit)?;
        if self.setup.caches_empty_results
            && lines == json!([])
            && LogQuery::parse(&query)?.has_filter()
        {
            self.cached_empty.push((query, range));
        }
        Some(lines)
    }

    fn lines(&self, request: &Request, limit: usize) -> Option<Value> {
        let range = range_of(request)?;
        let found = self
            .matching(&request.param("query")?)?
            .filter(|(_, entry)| range.contains(&entry.time));
        let distinct: BTreeMap<_, _> = found
            .map(|(labels, entry)| ((identity(entry, &self.setup), labels), (entry, labels)))
            .collect();
        let show = |(entry, labels): (&Entry, &Pairs)| json!({ "stream": labels, "values": [[entry.time.to_string(), entry.line, { "structuredMetadata": entry.metadata }]] });
        Some(distinct.into_values().take(limit).map(show).collect())
    }

    fn count(&self, request: &Request) -> Option<Vec<Value>> {
        let query = request.param("query")?;
        let end = request.param("time")?.parse::<i64>().ok()?;
        let (sum, rest) = query.split_once("(count_over_time(")?;
        let names: Vec<_> = match sum {
            "sum" => Vec::new(),
            _ => sum.strip_prefix("sum by (")?.strip_suffix(") ")?.split(", ").collect(),
        };
        let (selector, span) = rest.strip_suffix("]))")?.rsplit_once('[')?;
        let span = span.parse::<jiff::SignedDuration>().ok()?.as_nanos();
        let range = end - i64::try_from(span).ok()? + 1..=end;
        let mut counts = BTreeMap::<BTreeMap<_, _>, u64>::new();
        for (labels, _) in self.matching(selector)?.filter(|(_, it)| range.contains(&it.time)) {
            let metric = names.iter().filter_map(|&name| labels.get_key_value(name));
            *counts.entry(metric.collect()).or_default() += 1;
        }
        let sample =
            |(metric, count)| json!({ "metric": metric, "value": [0, format!("{count}")] });
        Some(counts.into_iter().map(sample).collect())
    }
}

fn range_of(request: &Request) -> Option<Range<i64>> {
    let number = |name| request.param(name)?.parse::<i64>().ok();
    Some(number("start")?..number("end")?)
}

/// What two entries of a stream are merged by.
fn identity(entry: &Entry, setup: &LokiSetup) -> Entry {
    let metadata = if setup.is_older { Pairs::new() } else { entry.metadata.clone() };
    Entry { time: entry.time, line: entry.line.clone(), metadata }
}

/// A new text goes one nanosecond after the entry before it, if it has that one's time or the time
/// that their run began at.
fn move_shared_times(entries: &mut [Entry]) {
    let mut run_start = entries.first().map_or(0, |entry| entry.time);
    for at in 1..entries.len() {
        let before = entries[at - 1].time;
        let time = entries[at].time;
        if entries[at - 1].line != entries[at].line && [run_start, before].contains(&time) {
            entries[at].time = before + 1;
        } else {
            run_start = time;
        }
    }
}

/// Why the distributor drops the entry.
fn refusal(labels: &Pairs, entry: &Entry, setup: &LokiSetup) -> Option<String> {
    let metadata: usize = entry.metadata.iter().map(|(name, value)| name.len() + value.len()).sum();
    Some(if labels.len() > 16 {
        format!("entry for stream '…' has {} label names; limit 15", labels.len() - 1)
    } else if labels.values().any(|value| value.len() > 2048) {
        "stream '…' has label value too long".into()
    } else if entry.time < now_nanos() - setup.max_age {
        "entry for stream '…' has timestamp too old".into()
    } else if entry.time > now_nanos() + HOUR / 6 {
        "entry for stream '…' has timestamp too new".into()
    } else if entry.line.len() > setup.line_bytes {
        format!(
            "{}ax entry size '{}' bytes exceeded for stream '…' while adding an entry with length '{}' bytes",
            if setup.is_older { 'M' } else { 'm' },
            setup.line_bytes,
            entry.line.len()
        )
    } else if metadata > 65_536 {
        format!(
            "stream '…' has structured metadata too large: '{metadata}' bytes, limit: '65536' bytes"
        )
    } else {
        return None;
    })
}
