//! Compares counts for each stream and hour with what Loki shows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use es_pipe_core::{Result, RetryPolicy};
use futures::{StreamExt, TryStreamExt};

use super::entry::{SERVICE, StreamName, without_service};
use super::group::{self, Expected, Group};
use super::query::Queries;
use super::{HOUR, instant, now};

/// Lines by the start of their hour.
pub(super) type Hours = BTreeMap<i64, u64>;

const QUERIES_AT_ONCE: usize = 4;
const RANGES_NAMED: usize = 10;

/// How Loki's counts compare with a [survey](super::LokiSurvey)'s. It prints as a report.
#[derive(Debug, Clone, Default)]
pub struct LokiVerification {
    lines: u64,
    ranges: u64,
    differing: Findings,
    not_visible: Findings,
    overcounted: Findings,
}

#[derive(Debug, Clone, Default)]
struct Findings {
    count: u64,
    first: Vec<String>,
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

/// Loki gives a `service_name` to each stream that lacks one, so no selector matches such a stream
/// alone. It is counted together with those that differ from it only in having one.
fn expected_by_hour(streams: &[(Arc<StreamName>, Hours)]) -> BTreeMap<i64, Vec<Expected<'_>>> {
    let lacking = streams.iter().filter(|(stream, _)| stream.labels.get(SERVICE).is_none());
    let mut together: HashMap<_, _> = lacking.map(|(it, hours)| (it.key, hours.clone())).collect();
    for (stream, hours) in streams.iter().filter(|(it, _)| it.labels.get(SERVICE).is_some()) {
        if let Some(sum) = together.get_mut(&without_service(&stream.labels).key(0)) {
            hours.iter().for_each(|(&start, lines)| *sum.entry(start).or_default() += lines);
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

/// Lines older than `shown_at_once` may be there without showing.
pub(super) async fn compare(
    queries: &Queries,
    mut streams: Vec<(Arc<StreamName>, Hours)>,
    shown_at_once: i64,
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
                verification.enter(expected, start, count, start < now() - shown_at_once);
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

/// A metric query may count a line twice, so where it counts too many, the lines are read.
async fn count(
    queries: &Queries,
    group: Group<'_>,
    start: i64,
    retry: &RetryPolicy,
) -> Result<Vec<Count>> {
    let mut counts = Vec::new();
    for (index, metric) in retry.run(|| queries.count(group, start)).await?.into_iter().enumerate()
    {
        let read = || async {
            let selector = group.only(index).selector();
            let mut lines = 0;
            let hour = (start, start + HOUR - 1);
            let is_whole = queries.lines(&selector, hour, |_| lines += 1).await?;
            Ok(if is_whole { lines } else { metric })
        };
        let log = if metric > group.streams[index].lines { retry.run(read).await? } else { metric };
        counts.push(Count { metric, log });
    }
    Ok(counts)
}

impl LokiVerification {
    fn enter(&mut self, stream: &Expected<'_>, start: i64, count: Count, may_be_hidden: bool) {
        let Expected { labels, lines: expected } = *stream;
        self.ranges += 1;
        let (findings, found) = match count.log {
            shown if shown == expected && count.metric <= expected => return,
            shown if shown == expected => (&mut self.overcounted, count.metric),
            shown if shown < expected && may_be_hidden => (&mut self.not_visible, shown),
            shown => (&mut self.differing, shown),
        };
        findings.count += 1;
        if findings.first.len() < RANGES_NAMED {
            let start = instant(start);
            findings
                .first
                .push(format!("{labels} in the hour from {start}: {found}, not {expected}"));
        }
    }
}

impl fmt::Display for LokiVerification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matching = self.ranges - self.differing.count - self.not_visible.count;
        write!(
            f,
            "{matching} of {} stream-hours match Loki ({} lines expected)",
            self.ranges, self.lines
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
                findings.first.iter().try_for_each(|finding| write!(f, "\n  {finding}"))?;
            }
        }
        Ok(())
    }
}
