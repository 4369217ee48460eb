//! Reads the lines of a log query in pages, within what Loki lets one query return.
//!
//! Loki has no cursor: a query can start at a nanosecond, but not among the lines that share one.
//! So the lines at the last timestamp of a full page are dropped, and the next page starts there.

use std::ops::Range;

use es_pipe_core::{Error, ErrorKind, Result, RetryPolicy};

use super::reply::{Line, lines_in, number_after};
use super::{DAY, HOUR, LokiClient, timestamp, uncached};
use crate::{Reply, Request};

/// Loki's components exchange messages of up to 4 MiB, and it takes many seconds to give up on a
/// larger one. So pages start small, and grow towards this size.
const PAGE_BYTES: usize = 2 << 20;
const FIRST_LIMIT: usize = 50;
/// A page of one line could not show that no other line has the same timestamp.
const MIN_LIMIT: usize = 2;
/// Well within Loki's default `max_query_length` of 30 days.
const MAX_SPAN: i64 = 4 * DAY;

/// Walks through the lines of a log query in order of time.
#[derive(Debug)]
pub struct Pager {
    client: LokiClient,
    query: String,
    retry: RetryPolicy,
    separates_metadata: bool,
    /// The time range that is still to be read.
    remaining: Range<i64>,
    /// How much time the next query covers. Loki scans all of it, so it is long only where lines
    /// are sparse.
    span: i64,
    /// How many lines to ask for next.
    limit: usize,
    max_limit: usize,
}

/// The result of one query.
#[derive(Debug)]
pub struct Page {
    /// The earliest lines in its range, sorted.
    pub lines: Vec<Line>,
    /// The page reached its limit, so the range may have more lines.
    pub is_full: bool,
}

/// The lines between two [positions](Pager::position) of a pager.
#[derive(Debug)]
pub enum Chunk {
    /// All of them, sorted. There may be none.
    Complete(Vec<Line>),
    /// One timestamp has so many lines that they fill the largest page.
    Overflow {
        /// That timestamp.
        time: i64,
        /// The lines that fit the page. There may be others.
        lines: Vec<Line>,
    },
}

impl Pager {
    /// A pager over `range`, with at most `max_limit` lines in a page. It retries each request.
    ///
    /// A line's `labels` include its metadata and parsed labels, unless the pager
    /// [separates them](Self::separate_metadata).
    pub fn new(
        client: &LokiClient,
        query: &str,
        range: Range<i64>,
        max_limit: usize,
        retry: &RetryPolicy,
    ) -> Self {
        let max_limit = max_limit.max(MIN_LIMIT);
        Self {
            client: client.clone(),
            query: query.into(),
            retry: retry.clone(),
            separates_metadata: false,
            remaining: range,
            span: HOUR,
            limit: FIRST_LIMIT.min(max_limit),
            max_limit,
        }
    }

    /// Keeps each line's metadata and parsed labels apart from its stream's labels. That costs a
    /// second request for each page that has lines.
    #[must_use]
    pub fn separate_metadata(mut self) -> Self {
        self.separates_metadata = true;
        self
    }

    /// The time at which the next chunk starts.
    pub fn position(&self) -> i64 {
        self.remaining.start
    }

    /// The most lines in a page. It drops to Loki's `max_entries_limit_per_query` once a refusal
    /// has named that.
    pub fn max_limit(&self) -> usize {
        self.max_limit
    }

    /// The next lines, or `None` at the end of the range.
    ///
    /// # Errors
    /// If Loki refuses the query, stays unavailable, or keeps giving partial results.
    pub async fn next(&mut self) -> Result<Option<Chunk>> {
        if self.remaining.is_empty() {
            return Ok(None);
        }
        let start = self.remaining.start;
        let end = self.remaining.end.min(start.saturating_add(self.span));
        let mut previous_length = 0;
        loop {
            let Page { mut lines, is_full } = self.page(start..end, "").await?;
            let Some(last) = lines.last().map(|line| line.time).filter(|_| is_full) else {
                self.remaining.start = end;
                self.span = MAX_SPAN.min(self.span * 2);
                return Ok(Some(Chunk::Complete(lines)));
            };
            self.span = (last - start).saturating_mul(2).clamp(HOUR, MAX_SPAN);
            if last > start {
                lines.retain(|line| line.time < last);
                self.remaining.start = last;
                return Ok(Some(Chunk::Complete(lines)));
            }
            // The whole page has one timestamp. Ask again for as long as that gives a larger page.
            if self.limit <= lines.len() || lines.len() <= previous_length {
                self.remaining.start = start + 1;
                return Ok(Some(Chunk::Overflow { time: start, lines }));
            }
            previous_length = lines.len();
        }
    }

    /// The first lines in `range` that also pass the LogQL `filters`. The position does not move.
    ///
    /// # Errors
    /// As for [`next`](Self::next).
    pub async fn page(&mut self, range: Range<i64>, filters: &str) -> Result<Page> {
        // The line break ends any comment in the query.
        let query = format!("{}\n{filters}", self.query);
        let request = self
            .client
            .query("query_range", &uncached(query.trim_end()))
            .query("direction", "forward")
            .query("start", timestamp(range.start))
            .query("end", timestamp(range.end));
        let reply = self.send_within_limits(&request).await?;
        let mut lines = lines_in(&reply, &range)?;
        if self.separates_metadata && !lines.is_empty() {
            let request = request.query("limit", self.limit);
            lines = self.retry.run(|| categorized(request.clone(), &lines, &range)).await?;
        }
        let is_full = lines.len() >= self.limit;
        if is_full {
            let fitting = lines.len().saturating_mul(PAGE_BYTES) / reply.body().len().max(1);
            self.limit = fitting.clamp(MIN_LIMIT, self.max_limit);
        }
        Ok(Page { lines, is_full })
    }

    /// Lowers the limit until Loki answers the query.
    async fn send_within_limits(&mut self, request: &Request) -> Result<Reply> {
        loop {
            let request = request.clone().query("limit", self.limit);
            let reply = self.client.send(request, &self.retry).await?;
            let lower = match reply.status() {
                _ if self.limit == MIN_LIMIT => None,
                400 => allowed_limit(&String::from_utf8_lossy(reply.body()), self.limit)
                    .inspect(|&allowed| self.max_limit = allowed.max(MIN_LIMIT)),
                // A reply that is too large for Loki's own messages ends in either of these.
                499 | 500 => Some(self.limit / 3),
                _ => None,
            };
            match lower {
                Some(lower) => self.limit = lower.max(MIN_LIMIT),
                None => return reply.success(),
            }
        }
    }
}

/// A limit below `refused`, if this error is `max entries limit per query exceeded, … (5000 > 100)`.
fn allowed_limit(error: &str, refused: usize) -> Option<usize> {
    let (_, details) = error.split_once("max entries limit")?;
    let named = details.split_once('(').and_then(|(_, numbers)| number_after(numbers, "> "));
    Some(named.filter(|&named| named < refused).unwrap_or(refused / 2))
}

/// Repeats a query with the `categorize-labels` flag, which keeps metadata apart from labels.
///
/// With that flag, Loki answers 200 with whatever it has even if an ingester or the store failed.
/// So the result is checked against the `plain` one, for which Loki does report such failures.
async fn categorized(request: Request, plain: &[Line], range: &Range<i64>) -> Result<Vec<Line>> {
    let request = request.header("x-loki-response-encoding-flags", "categorize-labels");
    let lines = lines_in(&request.send().await?.success()?, range)?;
    // Lines pushed between the two queries can only make the nth line earlier, never later.
    let has_gap = lines.iter().zip(plain).any(|(line, plain)| line.time > plain.time);
    if has_gap || lines.len() < plain.len() {
        return Err(Error::new(ErrorKind::Unavailable, "Loki left lines out of a reply"));
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_limit_always_gives_a_lower_one() {
        let refusal = "max entries limit per query exceeded, limit > max_entries_limit_per_query";
        assert_eq!(allowed_limit(&format!("{refusal} (5000 > 100)"), 5000), Some(100));
        assert_eq!(allowed_limit(&format!("{refusal} (5000 > 5000)"), 5000), Some(2500));
        assert_eq!(allowed_limit(refusal, 5000), Some(2500));
        assert_eq!(allowed_limit("parse error (1 > 0)", 5000), None);
    }
}
