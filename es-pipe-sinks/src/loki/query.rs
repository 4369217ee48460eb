//! Reads lines and counts back from Loki, to see what it has stored.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use es_pipe_client::loki::{Chunk, Line, LokiClient, Pager, Pairs, samples_in, series_in};
use es_pipe_core::{Result, RetryPolicy};
use xxhash_rust::xxh3::xxh3_64;

use super::HOUR;
use super::entry::{Entry, SERVICE, StreamName, may_imply_service};
use super::group::Group;

pub(super) struct Queries {
    client: LokiClient,
    /// Loki's `max_entries_limit_per_query`, as far as it is known.
    max_entries: AtomicUsize,
}

impl Queries {
    pub(super) fn new(client: LokiClient, max_entries: usize) -> Self {
        Self { client, max_entries: max_entries.into() }
    }

    /// Calls `found` with the index of each of `entries` that Loki has in `range`. Returns whether
    /// every line in the range could be read. Nothing is retried, since the sink can send the
    /// entries again instead.
    pub(super) async fn find(
        &self,
        stream: &StreamName,
        range: Range<i64>,
        entries: &[&Entry],
        mut found: impl FnMut(usize),
    ) -> Result<bool> {
        let mut wanted = HashMap::<_, Vec<_>>::new();
        for (index, entry) in entries.iter().enumerate() {
            wanted.entry((entry.time(), xxh3_64(&entry.line.text))).or_default().push(index);
        }
        let each = |line: &Line| {
            if let Some(indices) = wanted.get(&(line.time, xxh3_64(line.text.as_bytes()))) {
                for &index in indices {
                    if has_labels_of(line, stream, entries[index]) {
                        found(index);
                    }
                }
            }
        };
        let once = RetryPolicy::default().with_max_attempts(1);
        let pager = self.pager(&stream.labels.to_string(), range, &once);
        self.read(pager.separate_metadata(), each).await
    }

    /// The number of lines that a log query for `selector` returns in the hour from `start`. `None`
    /// if they cannot all be read.
    pub(super) async fn count_by_log_query(
        &self,
        selector: &str,
        start: i64,
        retry: &RetryPolicy,
    ) -> Result<Option<u64>> {
        let mut count = 0;
        let pager = self.pager(selector, start..start + HOUR, retry);
        let is_complete = self.read(pager, |_| count += 1).await?;
        Ok(is_complete.then_some(count))
    }

    /// The streams that the selector of `group` matches, in the hour from `start`.
    pub(super) async fn streams(
        &self,
        group: Group<'_>,
        start: i64,
        retry: &RetryPolicy,
    ) -> Result<Vec<Pairs>> {
        let mut pending = vec![group];
        let mut streams = Vec::new();
        while let Some(group) = pending.pop() {
            let reply = self.client.series(&group.selector(), start..start + HOUR, retry).await?;
            match group.halves().filter(|_| reply.status() == 414) {
                Some(halves) => pending.extend(halves),
                None => streams.extend(series_in(&reply.success()?)?),
            }
        }
        Ok(streams)
    }

    /// What metric queries count for each stream of `group`, in the hour from `start`.
    pub(super) async fn count_by_metric_query(
        &self,
        group: Group<'_>,
        start: i64,
        retry: &RetryPolicy,
    ) -> Result<Vec<u64>> {
        let mut pending = vec![group];
        let mut counts = Vec::new();
        while let Some(group) = pending.pop() {
            let names = group.varying();
            let selector = group.selector();
            let query = match names.join(", ").as_str() {
                "" => format!("sum(count_over_time({selector}[1h]))"),
                names => format!("sum by ({names}) (count_over_time({selector}[1h]))"),
            };
            let reply = self.client.metric_query(&query, start + HOUR - 1, retry).await?;
            // The result has too many series for this Loki, or the URL is too long.
            if matches!(reply.status(), 400 | 414)
                && let Some([first, second]) = group.halves()
            {
                pending.extend([second, first]);
                continue;
            }
            let samples = samples_in(&reply.success()?)?;
            let mut found = HashMap::<Vec<_>, u64>::new();
            for sample in &samples {
                let values = names.iter().map(|&name| sample.labels.get(name).map(String::as_str));
                found.insert(values.collect(), sample.count);
            }
            counts.extend(group.streams.iter().map(|stream| {
                let values: Vec<_> = names.iter().map(|name| stream.labels.get(name)).collect();
                found.get(&values).copied().unwrap_or(0)
            }));
        }
        Ok(counts)
    }

    fn pager(&self, selector: &str, range: Range<i64>, retry: &RetryPolicy) -> Pager {
        Pager::new(&self.client, selector, range, self.max_entries.load(Ordering::Relaxed), retry)
    }

    /// Passes each of the pager's lines to `each`. Returns false if some may be left out, because
    /// more lines share a timestamp than fit a page.
    async fn read(&self, mut pager: Pager, mut each: impl FnMut(&Line)) -> Result<bool> {
        let mut is_complete = true;
        while let Some(chunk) = pager.next().await? {
            is_complete &= matches!(chunk, Chunk::Complete(_));
            let (Chunk::Complete(lines) | Chunk::Overflow { lines, .. }) = chunk;
            lines.iter().for_each(&mut each);
        }
        self.max_entries.fetch_min(pager.max_limit(), Ordering::Relaxed);
        Ok(is_complete)
    }
}

/// Whether a line that matched the stream's selector is in exactly that stream, and has the entry's
/// metadata. Loki adds labels and metadata of its own, and keeps no metadata under an old schema.
fn has_labels_of(line: &Line, stream: &StreamName, entry: &Entry) -> bool {
    let is_in_stream = line.labels.iter().all(|(name, value)| {
        name.starts_with("__")
            || stream.labels.get(name).is_some()
            || name == SERVICE && may_imply_service(&stream.labels, value)
    });
    let has = |(name, value)| line.metadata.get(name).is_some_and(|stored| stored == value);
    is_in_stream && (line.metadata.is_empty() || entry.line.metadata.iter().all(has))
}
