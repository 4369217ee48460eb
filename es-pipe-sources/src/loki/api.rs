//! Loki's two queries, and what their replies must hold.

use std::ops::Range;
use std::sync::Arc;

use es_pipe_client::{Http, Reply, Request};
use es_pipe_core::{Error, ErrorKind, Remedy, Result, RetryPolicy};
use serde::Deserialize;

use super::line::{Line, Pairs, SHARD_LABELS};

/// Loki's parts exchange replies of up to 4 MiB, and it is slow to give up on a larger one. So
/// pages start small, and grow towards this size.
const PAGE_BYTES: usize = 2 << 20;
const FIRST_PAGE: usize = 50;
/// One line alone cannot show that it is the only one in its nanosecond.
const LEAST_PAGE: usize = 2;

#[derive(Debug, Clone)]
pub(super) struct Api {
    http: Http,
    tenant: Option<String>,
    query: String,
    pub(super) retry: RetryPolicy,
    /// How many lines to ask for next, and the most that Loki is thought to allow.
    limit: usize,
    most: usize,
}

pub(super) struct Page {
    /// The earliest in the range, in order.
    pub(super) lines: Vec<Line>,
    /// There may be more.
    pub(super) is_full: bool,
    /// The next page will have room for more.
    pub(super) will_grow: bool,
}

#[derive(Deserialize)]
struct Answer<T> {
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

#[derive(Deserialize)]
struct Entry(String, String, #[serde(default)] Extras);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Extras {
    structured_metadata: Pairs,
    parsed: Pairs,
}

#[derive(Deserialize)]
struct Sample {
    value: (serde::de::IgnoredAny, String),
}

impl Api {
    pub(super) fn new(http: Http, tenant: Option<String>, query: String, most: usize) -> Self {
        let most = most.max(LEAST_PAGE);
        Self {
            http,
            tenant,
            query,
            retry: RetryPolicy::default(),
            limit: FIRST_PAGE.min(most),
            most,
        }
    }

    fn request(&self, endpoint: &str, query: &str) -> Request {
        let request = self.http.get(["loki", "api", "v1", endpoint]).query("query", query);
        let request = request.header("cache-control", "no-cache");
        self.tenant.iter().fold(request, |request, tenant| request.header("x-scope-orgid", tenant))
    }

    /// The query, and then more of its pipeline. The line break ends any comment.
    fn followed_by(&self, stages: &str) -> String {
        format!("{}\n{stages}", self.query)
    }

    /// The first lines in `range` that also pass `filters`.
    pub(super) async fn page(&mut self, range: Range<i64>, filters: &str) -> Result<Page> {
        let request = self
            .request("query_range", self.followed_by(filters).trim_end())
            .query("direction", "forward")
            // Loki takes a number of up to ten digits for seconds.
            .query("start", format_args!("{:011}", range.start))
            .query("end", format_args!("{:011}", range.end));
        let reply = self.within_limits(request.clone()).await?;
        let mut lines = lines_in(&reply, &range)?;
        if !lines.is_empty() {
            let request = request.query("limit", self.limit);
            lines = self.retry.run(|| with_metadata_apart(request.clone(), &lines, &range)).await?;
        }
        let asked = self.limit;
        let fitting = lines.len().saturating_mul(PAGE_BYTES) / reply.body().len().max(1);
        let is_full = lines.len() >= asked;
        if is_full {
            self.limit = fitting.clamp(LEAST_PAGE, self.most);
        }
        Ok(Page { lines, is_full, will_grow: self.limit > asked * 2 })
    }

    /// Asks for fewer lines until Loki gives them.
    async fn within_limits(&mut self, request: Request) -> Result<Reply> {
        loop {
            let reply = self.send(request.clone().query("limit", self.limit)).await?;
            let text = || String::from_utf8_lossy(reply.body());
            match reply.status() {
                401 if text().starts_with("no org id") => {
                    let error = Error::new(ErrorKind::Denied, "this Loki needs the tenant to read");
                    return Err(error.with_remedy(Remedy::Set("input_tenant")));
                }
                _ if self.limit == LEAST_PAGE => return reply.success(),
                400 if text().contains("max entries limit") => {
                    self.most = (self.limit / 2).max(LEAST_PAGE);
                    self.limit = self.most;
                }
                // A reply that is too large ends in either of these.
                499 | 500 => self.limit = (self.limit / 3).max(LEAST_PAGE),
                _ => return reply.success(),
            }
        }
    }

    async fn send(&self, request: Request) -> Result<Reply> {
        let attempt = || async {
            let reply = request.send().await?;
            if reply.is_transient() { Err(reply.to_error()) } else { Ok(reply) }
        };
        self.retry.run(attempt).await
    }

    /// No fewer than the lines in `range`: a metric query may count a replayed line twice, and looks
    /// back whole milliseconds. `None` if Loki cannot count this query's lines.
    pub(super) async fn count_or_more(&self, range: Range<i64>) -> Result<Option<u64>> {
        let millis = (range.end - range.start).unsigned_abs().div_ceil(1_000_000);
        let query = format!("sum(count_over_time({}))", self.followed_by(&format!("[{millis}ms]")));
        // Its range is open at the start, and closed at the end.
        let reply = self.send(self.request("query", &query).query("time", range.end - 1)).await?;
        if !reply.is_success() {
            return Ok(None);
        }
        let count = whole::<Sample>(&reply)?.first().map_or(Ok(0), |it| it.value.1.parse());
        count.map(Some).map_err(|cause| reply.unexpected(cause))
    }
}

/// Asked to keep metadata apart from labels, Loki answers 200 with what it has even if an ingester
/// or the store failed. So the answer must hold no less than the `plain` one, which would fail.
async fn with_metadata_apart(
    request: Request,
    plain: &[Line],
    range: &Range<i64>,
) -> Result<Vec<Line>> {
    let request = request.header("x-loki-response-encoding-flags", "categorize-labels");
    let lines = lines_in(&request.send().await?.success()?, range)?;
    // A line that has arrived since then can only move the others back.
    if lines.len() < plain.len() || lines.iter().zip(plain).any(|(it, was)| it.time > was.time) {
        return Err(Error::new(ErrorKind::Unavailable, "Loki left lines out of a reply"));
    }
    Ok(lines)
}

/// A warning is how Loki says that a result is partial.
fn whole<T: serde::de::DeserializeOwned>(reply: &Reply) -> Result<Vec<T>> {
    let answer: Answer<T> = reply.json()?;
    match answer.warnings.first() {
        Some(warning) => Err(reply.unexpected(format!("it may be incomplete: {warning}"))),
        None => Ok(answer.data.result),
    }
}

fn lines_in(reply: &Reply, range: &Range<i64>) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for Stream { stream: mut labels, values } in whole(reply)? {
        labels.retain(|name, _| !SHARD_LABELS.contains(&name.as_str()));
        let labels = Arc::new(labels);
        for Entry(time, text, Extras { structured_metadata: metadata, parsed }) in values {
            let time = time.parse().ok().filter(|time| range.contains(time));
            let time = time.ok_or_else(|| reply.unexpected("a line is out of its range"))?;
            lines.push(Line { time, labels: Arc::clone(&labels), text, metadata, parsed });
        }
    }
    lines.sort_unstable();
    Ok(lines)
}
