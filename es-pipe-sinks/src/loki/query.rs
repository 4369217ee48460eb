//! Reading lines and counts back from Loki, within what it lets one query return.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use es_pipe_client::{Method, Reply, Request};
use es_pipe_core::{Error, ErrorKind, Result};
use serde::Deserialize;

use super::HOUR;
use super::entry::{Entry, SERVICE, StreamName, may_imply_service};
use super::group::Group;
use super::options::Options;
use super::reply::number_after;

/// Loki's parts exchange replies of up to 4 MiB, and it takes many seconds to give up on a larger
/// one. So pages start small, and grow towards this size.
const PAGE_BYTES: usize = 3 << 20;
const FIRST_PAGE_LINES: usize = 50;

type Pairs = BTreeMap<String, String>;

pub(super) struct Queries {
    options: Arc<Options>,
    /// Loki's `max_entries_limit_per_query`, as far as it is known.
    entries_limit: AtomicUsize,
}

/// How many lines to ask for next, and the most that are worth trying.
struct PageSize {
    lines: usize,
    most: usize,
}

/// A line, as a log query shows it.
pub(super) struct ShownLine<'a> {
    labels: &'a Pairs,
    time: i64,
    text: &'a str,
    metadata: &'a Pairs,
}

#[derive(Deserialize)]
struct Answer<T> {
    data: Data<T>,
}

#[derive(Deserialize)]
struct Data<T> {
    result: Vec<T>,
}

#[derive(Deserialize)]
struct StreamLines {
    stream: Pairs,
    values: Vec<Row>,
}

/// The time, the text, and perhaps more.
#[derive(Deserialize)]
struct Row(String, String, #[serde(default)] Categories);

#[derive(Default, Deserialize)]
struct Categories {
    #[serde(default, rename = "structuredMetadata")]
    metadata: Pairs,
}

#[derive(Deserialize)]
struct Sample {
    metric: Pairs,
    value: (serde::de::IgnoredAny, String),
}

impl Queries {
    pub(super) fn new(options: Arc<Options>, entries_limit: usize) -> Self {
        Self { options, entries_limit: entries_limit.max(1).into() }
    }

    fn get(&self, endpoint: &str, query: &str) -> Request {
        let request = self.options.request(Method::Get, endpoint);
        request.query("query", query).header("cache-control", "no-cache")
    }

    /// Calls `found` with the index of each of `entries` that shows in `range`. Gives whether the
    /// whole range could be read.
    pub(super) async fn find(
        &self,
        stream: &StreamName,
        range: (i64, i64),
        entries: &[&Entry],
        mut found: impl FnMut(usize),
    ) -> Result<bool> {
        let mut wanted = HashMap::<_, Vec<_>>::new();
        for (index, entry) in entries.iter().enumerate() {
            wanted.entry((entry.time(), hash(&entry.line.text))).or_default().push(index);
        }
        let each = |line: ShownLine<'_>| {
            let indices = wanted.get(&(line.time, hash(line.text.as_bytes())));
            let indices = indices.into_iter().flatten().copied();
            indices.filter(|&index| line.is(stream, entries[index])).for_each(&mut found);
        };
        self.lines(&stream.labels.to_string(), range, each).await
    }

    /// Calls `each` once for every line that matches `selector` from `oldest` to `newest`. Gives
    /// whether that was all of them.
    pub(super) async fn lines(
        &self,
        selector: &str,
        (mut oldest, newest): (i64, i64),
        mut each: impl FnMut(ShownLine<'_>),
    ) -> Result<bool> {
        let request = self
            .get("query_range", selector)
            .query("direction", "forward")
            .query("end", newest + 1);
        let most = self.entries_limit.load(Ordering::Relaxed);
        let mut size = PageSize { lines: FIRST_PAGE_LINES.min(most), most };
        let mut is_whole = true;
        while oldest <= newest {
            let request = request.clone().query("start", oldest);
            let plain = self.page(request.clone(), &mut size).await?;
            let limit = size.lines;
            size.lines = (limit * PAGE_BYTES / plain.body().len().max(1)).clamp(limit, size.most);
            // With this flag, Loki answers 200 with what it has even if an ingester or the store
            // failed. So the answer must hold no less than the plain one.
            let request = request.header("x-loki-response-encoding-flags", "categorize-labels");
            let reply = request.query("limit", limit).send().await?.success()?;
            let answer = reply.json()?;
            let plain_answer = plain.json()?;
            let page = lines_in(&reply, &answer, oldest..=newest)?;
            let least = lines_in(&plain, &plain_answer, oldest..=newest)?;
            if page.len() < least.len() || page.iter().zip(&least).any(|(a, b)| a.time > b.time) {
                return Err(Error::new(ErrorKind::Unavailable, "Loki left lines out of a reply"));
            }
            let last = page.last().map(|line| line.time).filter(|_| page.len() >= limit);
            // A page cannot start within a nanosecond, so the next one reads the last again. One
            // that fills the largest page cannot be read to its end.
            if last == Some(oldest) && size.lines > limit {
                continue;
            }
            is_whole &= last != Some(oldest);
            oldest = last.map_or(newest + 1, |last| last.max(oldest + 1));
            page.into_iter().filter(|line| line.time < oldest).for_each(&mut each);
        }
        Ok(is_whole)
    }

    /// Asks for fewer lines until Loki gives them.
    async fn page(&self, request: Request, size: &mut PageSize) -> Result<Reply> {
        loop {
            let reply = request.clone().query("limit", size.lines).send().await?;
            let most = match reply.status() {
                400 => entries_limit(&String::from_utf8_lossy(reply.body())).inspect(|&limit| {
                    _ = self.entries_limit.fetch_min(limit.max(1), Ordering::Relaxed)
                }),
                // A reply that is too large ends in either of these.
                499 | 500 => Some(size.lines.div_ceil(3)),
                _ => None,
            };
            match most.filter(|most| (1..size.lines).contains(most)) {
                Some(most) => *size = PageSize { lines: most, most },
                None => return reply.success(),
            }
        }
    }

    /// What metric queries count for each stream of `group`, in the hour from `start`.
    pub(super) async fn count(&self, group: Group<'_>, start: i64) -> Result<Vec<u64>> {
        let mut pending = vec![group];
        let mut counts = Vec::new();
        while let Some(group) = pending.pop() {
            let names = group.varying();
            let selector = group.selector();
            let query = match names.join(", ").as_str() {
                "" => format!("sum(count_over_time({selector}[1h]))"),
                names => format!("sum by ({names}) (count_over_time({selector}[1h]))"),
            };
            // The range is open at its start and closed at its end.
            let reply = self.get("query", &query).query("time", start + HOUR - 1).send().await?;
            // The answer or the URL is too large for this Loki.
            if let (400 | 414, Some([first, second])) = (reply.status(), group.halves()) {
                pending.extend([second, first]);
                continue;
            }
            let reply = reply.success()?;
            let answer: Answer<Sample> = reply.json()?;
            let mut found = HashMap::<Vec<_>, u64>::new();
            for Sample { metric, value: (_, count) } in &answer.data.result {
                let values = names.iter().map(|&name| metric.get(name).map(String::as_str));
                found.insert(values.collect(), count.parse().map_err(|it| reply.unexpected(it))?);
            }
            counts.extend(group.streams.iter().map(|stream| {
                let values: Vec<_> = names.iter().map(|name| stream.labels.get(name)).collect();
                found.get(&values).copied().unwrap_or(0)
            }));
        }
        Ok(counts)
    }
}

/// In order of time.
fn lines_in<'a>(
    reply: &Reply,
    answer: &'a Answer<StreamLines>,
    range: RangeInclusive<i64>,
) -> Result<Vec<ShownLine<'a>>> {
    let mut lines = Vec::new();
    for StreamLines { stream: labels, values } in &answer.data.result {
        for Row(time, text, Categories { metadata }) in values {
            let time = time.parse().ok().filter(|time| range.contains(time));
            let time = time.ok_or_else(|| reply.unexpected("a line is out of its range"))?;
            lines.push(ShownLine { labels, time, text, metadata });
        }
    }
    lines.sort_by_key(|line| line.time);
    Ok(lines)
}

fn hash(text: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text)
}

/// The limit that a refusal names, as in `… per query exceeded, limit > … (5000 > 100)`.
fn entries_limit(text: &str) -> Option<usize> {
    let (_, rest) = text.split_once("max entries limit per query exceeded")?;
    number_after(rest.split_once('(')?.1, "> ")
}

impl ShownLine<'_> {
    /// Whether this is `entry`, whose time and text it has. Loki adds labels and metadata of its
    /// own, and keeps no metadata under an old schema.
    fn is(&self, stream: &StreamName, entry: &Entry) -> bool {
        let is_in_stream = self.labels.iter().all(|(name, value)| {
            name.starts_with("__")
                || stream.labels.get(name).is_some()
                || name == SERVICE && may_imply_service(&stream.labels, value)
        });
        let has = |(name, value)| self.metadata.get(name).is_some_and(|shown| shown == value);
        is_in_stream && (self.metadata.is_empty() || entry.line.metadata.iter().all(has))
    }
}
