//! Compares counts for each stream and hour with what Loki shows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use es_pipe_core::{Result, RetryPolicy};
use futures::{StreamExt, TryStreamExt};
use serde::Serialize;

use super::entry::{SERVICE, StreamName};
use super::group::{self, Expected, Group};
use super::lookalikes::Lookalikes;
use super::query::Queries;
use super::{instant, now};

/// The number of lines in each hour, keyed by the hour's start.
pub(super) type Hours = BTreeMap<i64, u64>;

const QUERIES_AT_ONCE: usize = 4;
const MAX_EXAMPLES: usize = 10;

/// How Loki's counts compare with a [survey](super::LokiSurvey)'s. It prints as a report.
#[derive(Debug, Clone, Default, Serialize)]
pub struct LokiVerification {
    lines: u64,
    stream_hours: u64,
    differing: Findings,
    #[serde(rename = "not_yet_visible")]
    not_visible: Findings,
    overcounted: Findings,
}

#[derive(Debug, Clone, Default, Serialize)]
struct Findings {
    count: u64,
    examples: Vec<String>,
}

impl LokiVerification {
    /// Whether log queries show as many lines as expected, in every stream and hour.
    pub fn is_exact(&self) -> bool {
        self.differing.count + self.not_visible.count == 0
    }

    /// The number of stream-hours with too many lines, or with too few although they are recent.
    pub fn differing(&self) -> u64 {
        self.differing.count
    }

    /// The number of stream-hours with too few lines, which are old enough to show only once Loki
    /// has flushed them.
    pub fn not_yet_visible(&self) -> u64 {
        self.not_visible.count
    }
}

/// Loki gives a `service_name` to each stream that lacks one. Such a stream is counted together with
/// those that differ from it only in having a name that Loki might give.
fn expected_by_hour(streams: &[(Arc<StreamName>, Hours)]) -> BTreeMap<i64, Vec<Expected<'_>>> {
    let lacking = streams.iter().filter(|(stream, _)| stream.labels.get(SERVICE).is_none());
    let mut together: HashMap<_, _> =
        lacking.map(|(stream, hours)| (stream.key, hours.clone())).collect();
    for (stream, hours) in streams.iter().filter(|(stream, _)| stream.key_in_loki != stream.key) {
        if let Some(sum) = together.get_mut(&stream.key_in_loki) {
            for (&start, lines) in hours {
                *sum.entry(start).or_default() += lines;
            }
        }
    }
    let mut by_hour = BTreeMap::<_, Vec<_>>::new();
    for (stream, hours) in streams {
        if stream.key_in_loki != stream.key && together.contains_key(&stream.key_in_loki) {
            continue;
        }
        for (&start, &lines) in together.get(&stream.key).unwrap_or(hours) {
            by_hour.entry(start).or_default().push(Expected { labels: &stream.labels, lines });
        }
    }
    by_hour
}

/// Loki may have lines older than `unflushed_lookback` that queries do not return yet.
pub(super) async fn compare(
    queries: &Queries,
    mut streams: Vec<(Arc<StreamName>, Hours)>,
    unflushed_lookback: i64,
    retry: &RetryPolicy,
) -> Result<LokiVerification> {
    streams.sort_by(|(a, _), (b, _)| group::order(&a.labels, &b.labels));
    let labels = streams.iter().flat_map(|(stream, _)| stream.labels.iter());
    let names: BTreeSet<_> = labels.map(|(name, _)| name).collect();
    let by_hour = expected_by_hour(&streams);
    let mut groups = Vec::new();
    for (&start, streams) in &by_hour {
        groups.extend(Group::all(streams, &names).into_iter().map(|group| (group, start)));
    }

    let lines = streams.iter().flat_map(|(_, hours)| hours.values()).sum();
    let mut verification = LokiVerification { lines, ..LokiVerification::default() };
    for groups in groups.chunks(256) {
        let counting: Vec<_> =
            groups.iter().map(|&(group, start)| count(queries, group, start, retry)).collect();
        let counts: Vec<_> =
            futures::stream::iter(counting).buffered(QUERIES_AT_ONCE).try_collect().await?;
        for (&(group, start), counts) in groups.iter().zip(counts) {
            for (expected, count) in group.streams.iter().zip(counts) {
                verification.add(expected, start, count, start < now() - unflushed_lookback);
            }
        }
    }
    Ok(verification)
}

/// The lines of one stream and hour, by the two kinds of query.
#[derive(Clone, Copy)]
struct Count {
    metric: u64,
    log: u64,
}

/// Counts each stream's lines. A metric query counts a resent line twice, so where it finds too
/// many, a log query decides.
async fn count(
    queries: &Queries,
    group: Group<'_>,
    start: i64,
    retry: &RetryPolicy,
) -> Result<Vec<Count>> {
    let mut counts = Vec::new();
    let lookalikes = Lookalikes::among(queries.streams(group, start, retry).await?, group);
    let group = group.without(&lookalikes.extra_names);
    let metrics = queries.count_by_metric_query(group, start, retry).await?;
    for (index, mut metric) in metrics.into_iter().enumerate() {
        let Expected { labels, lines } = group.streams[index];
        let mut alone = group.only(index);
        let services = lookalikes.own_services(labels);
        if let Some(services) = &services {
            alone = alone.with_services(services);
            metric = queries.count_by_metric_query(alone, start, retry).await?.iter().sum();
        }
        let mut log = metric;
        if metric > lines {
            let selector = alone.selector();
            log = queries.count_by_log_query(&selector, start, retry).await?.unwrap_or(metric);
        }
        counts.push(Count { metric, log });
    }
    Ok(counts)
}

impl LokiVerification {
    fn add(&mut self, stream: &Expected<'_>, start: i64, count: Count, may_be_hidden: bool) {
        let Expected { labels, lines: expected } = *stream;
        self.stream_hours += 1;
        let (findings, found) = match count.log {
            shown if shown == expected && count.metric <= expected => return,
            shown if shown == expected => (&mut self.overcounted, count.metric),
            shown if shown < expected && may_be_hidden => (&mut self.not_visible, shown),
            shown => (&mut self.differing, shown),
        };
        findings.count += 1;
        if findings.examples.len() < MAX_EXAMPLES {
            let start = instant(start);
            findings
                .examples
                .push(format!("{labels} in the hour from {start}: {found}, not {expected}"));
        }
    }
}

impl fmt::Display for LokiVerification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matching = self.stream_hours - self.differing.count - self.not_visible.count;
        write!(
            f,
            "{matching} of {} stream-hours match Loki ({} lines expected)",
            self.stream_hours, self.lines
        )?;
        for (findings, what) in [
            (&self.differing, "differ"),
            (
                &self.not_visible,
                "are not yet visible, or missing: Loki shows lines this old once it has flushed them, within about 35 minutes",
            ),
            (&self.overcounted, "are exact in log queries, but overcounted by metric queries"),
        ] {
            if findings.count > 0 {
                write!(f, "\n{} {what}", findings.count)?;
                findings.examples.iter().try_for_each(|finding| write!(f, "\n  {finding}"))?;
            }
        }
        Ok(())
    }
}
