//! The user's log query, which can be paged through or counted.

use std::ops::Range;

use es_pipe_client::loki::{LokiClient, Pager, samples_in};
use es_pipe_core::{Result, RetryPolicy};

use super::overflow::next_lines;

pub(super) struct LogQuery {
    pub(super) client: LokiClient,
    pub(super) logql: String,
    pub(super) page_size: usize,
}

impl LogQuery {
    pub(super) fn pager(&self, range: Range<i64>, retry: &RetryPolicy) -> Pager {
        Pager::new(&self.client, &self.logql, range, self.page_size, retry)
    }

    /// The exact number of lines in `range`, found by reading them all.
    pub(super) async fn count(&self, range: Range<i64>, retry: &RetryPolicy) -> Result<u64> {
        let mut pager = self.pager(range, retry);
        let mut count = 0;
        while let Some(lines) = next_lines(&mut pager).await? {
            count += lines.len() as u64;
        }
        Ok(count)
    }

    /// An upper bound on the lines in `range`, from one metric query. Such a query may count a line
    /// twice if it was pushed twice, and its range is rounded up to whole milliseconds. `None` if
    /// Loki refuses to count this query's lines.
    pub(super) async fn max_count(
        &self,
        range: Range<i64>,
        retry: &RetryPolicy,
    ) -> Result<Option<u64>> {
        let millis = (range.end - range.start).unsigned_abs().div_ceil(1_000_000);
        // The line break ends any comment in the query.
        let query = format!("sum(count_over_time({}\n[{millis}ms]))", self.logql);
        let reply = self.client.metric_query(&query, range.end - 1, retry).await?;
        if !reply.is_success() {
            return Ok(None);
        }
        Ok(Some(samples_in(&reply)?.first().map_or(0, |sample| sample.count)))
    }
}
