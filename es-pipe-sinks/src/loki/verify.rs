//! Compares counts for each stream and hour with what Loki shows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use es_pipe_core::{Result, RetryPolicy};
use futures::{StreamExt, TryStreamExt};

use super::entry::{SERVICE, StreamName, without_service};
use super::labels::write_selector;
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

/// So many lines should match a selector in the hour from `start`.
struct Check<'a> {
    stream: &'a StreamName,
    selector: Arc<str>,
    start: i64,
    expected: u64,
}

/// Loki gives a `service_name` to each stream that lacks one, so no selector matches such a stream
/// alone. It is counted together with those that differ from it only in having one.
fn checks(streams: &[(Arc<StreamName>, Hours)]) -> Vec<Check<'_>> {
    let labels = streams.iter().flat_map(|(stream, _)| stream.labels.iter());
    let names: BTreeSet<_> = labels.map(|(name, _)| name).collect();
    let lacking = streams.iter().filter(|(stream, _)| stream.labels.get(SERVICE).is_none());
    let mut together: HashMap<_, _> = lacking.map(|(it, hours)| (it.key, hours.clone())).collect();
    for (stream, hours) in streams.iter().filter(|(it, _)| it.labels.get(SERVICE).is_some()) {
        if let Some(sum) = together.get_mut(&without_service(&stream.labels).key(0)) {
            hours.iter().for_each(|(&start, lines)| *sum.entry(start).or_default() += lines);
        }
    }
    let mut checks = Vec::new();
    for (stream, hours) in streams {
        if stream.key_in_loki != stream.key && together.contains_key(&stream.key_in_loki) {
            continue;
        }
        // An empty value keeps out the streams that have a label which this one lacks.
        let pairs = names.iter().map(|&name| (name, stream.labels.get(name).unwrap_or_default()));
        let mut selector = String::new();
        let _ = write_selector(&mut selector, pairs.filter(|&pair| pair != (SERVICE, "")));
        let selector = Arc::<str>::from(selector);
        for (&start, &expected) in together.get(&stream.key).unwrap_or(hours) {
            checks.push(Check { stream, selector: Arc::clone(&selector), start, expected });
        }
    }
    checks
}

/// Lines older than `shown_at_once` may be there without showing.
pub(super) async fn compare(
    queries: &Queries,
    mut streams: Vec<(Arc<StreamName>, Hours)>,
    shown_at_once: i64,
    retry: &RetryPolicy,
) -> Result<LokiVerification> {
    streams.sort_by_cached_key(|(stream, _)| stream.selector());
    let lines = streams.iter().flat_map(|(_, hours)| hours.values()).sum();
    let mut verification = LokiVerification { lines, ..LokiVerification::default() };
    for checks in checks(&streams).chunks(1024) {
        let counting: Vec<_> = checks.iter().map(|check| shown(queries, check, retry)).collect();
        let counts: Vec<_> =
            futures::stream::iter(counting).buffered(QUERIES_AT_ONCE).try_collect().await?;
        for (&Check { stream, start, expected, .. }, (counted, shown)) in checks.iter().zip(counts)
        {
            verification.ranges += 1;
            let (findings, found) = match shown {
                _ if shown == expected && counted <= expected => continue,
                _ if shown == expected => (&mut verification.overcounted, counted),
                _ if shown < expected && start < now() - shown_at_once => {
                    (&mut verification.not_visible, shown)
                }
                _ => (&mut verification.differing, shown),
            };
            findings.count += 1;
            if findings.first.len() < RANGES_NAMED {
                findings.first.push(format!(
                    "{} in the hour from {}: {found}, not {expected}",
                    stream.labels,
                    instant(start)
                ));
            }
        }
    }
    Ok(verification)
}

/// What a metric query counts, and what a log query shows.
async fn shown(queries: &Queries, check: &Check<'_>, retry: &RetryPolicy) -> Result<(u64, u64)> {
    let (selector, start) = (&*check.selector, check.start);
    let counted = retry.run(|| queries.count(selector, start)).await?;
    if counted <= check.expected {
        return Ok((counted, counted));
    }
    let count_lines = || async {
        let mut lines = 0;
        let is_whole = queries.lines(selector, (start, start + HOUR - 1), |_| lines += 1).await?;
        Ok(if is_whole { lines } else { counted })
    };
    Ok((counted, retry.run(count_lines).await?))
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
