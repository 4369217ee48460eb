//! Compares counts for each stream and hour with what Loki shows.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use es_pipe_core::{Result, RetryPolicy};
use futures::{StreamExt, TryStreamExt};

use super::builder::Options;
use super::entry::StreamName;
use super::labels::write_selector;
use super::query::{self, VISIBLE_AT_ONCE};
use super::survey::Hours;
use super::{HOUR, instant, now};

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

pub(super) async fn compare(
    options: &Options,
    mut streams: Vec<(Arc<StreamName>, Hours)>,
    retry: &RetryPolicy,
) -> Result<LokiVerification> {
    streams.sort_by_cached_key(|(stream, _)| stream.selector());
    let names: BTreeSet<_> =
        streams.iter().flat_map(|(stream, _)| stream.labels.iter()).map(|(name, _)| name).collect();
    let ranges = streams.iter().flat_map(|(stream, hours)| {
        hours.iter().map(move |(&start, &lines)| (stream, start, lines))
    });
    let checks: Vec<_> = ranges.collect();
    let mut verification = LokiVerification::default();
    for checks in checks.chunks(1024) {
        let counting = checks.iter().map(|&(stream, start, expected)| {
            shown(options, stream, &names, start, expected, retry)
        });
        let counts: Vec<_> = futures::stream::iter(counting.collect::<Vec<_>>())
            .buffered(QUERIES_AT_ONCE)
            .try_collect()
            .await?;
        for (&(stream, start, expected), (counted, shown)) in checks.iter().zip(counts) {
            verification.lines += expected;
            verification.ranges += 1;
            let (findings, found) = match shown {
                _ if shown == expected && counted <= expected => continue,
                _ if shown == expected => (&mut verification.overcounted, counted),
                _ if shown < expected && start < now() - VISIBLE_AT_ONCE => {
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
async fn shown(
    options: &Options,
    stream: &StreamName,
    names: &BTreeSet<&str>,
    start: i64,
    expected: u64,
    retry: &RetryPolicy,
) -> Result<(u64, u64)> {
    // An empty value keeps out the streams that have a label which this one lacks.
    let pairs = names.iter().map(|&name| (name, stream.labels.get(name).unwrap_or_default()));
    let mut selector = String::new();
    let _ = write_selector(&mut selector, pairs.filter(|&pair| pair != ("service_name", "")));
    let counted = retry.run(|| query::count(options, &selector, start)).await?;
    if counted <= expected {
        return Ok((counted, counted));
    }
    let count_lines = || async {
        let mut lines = 0;
        let is_whole =
            query::entries(options, stream, (start, start + HOUR - 1), |_| lines += 1).await?;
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
