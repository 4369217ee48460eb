//! Grafana Loki's HTTP API, as the Loki source and sink share it. It is no part of the public API.
//!
//! A [`LokiClient`] makes requests as one tenant, and a [`Pager`] reads the lines of a log query.
//! All times are in nanoseconds since 1970.

mod pager;
mod reply;

use std::ops::Range;

use es_pipe_core::{Error, ErrorKind, Remedy, Result, RetryPolicy};

pub use self::pager::{Chunk, Page, Pager};
pub use self::reply::{Line, Pairs, Sample, number_after, samples_in, series_in};
use crate::{Http, Method, Reply, Request};

/// One second.
pub const SECOND: i64 = 1_000_000_000;
/// One hour.
pub const HOUR: i64 = 3600 * SECOND;
/// One day.
pub const DAY: i64 = 24 * HOUR;
/// The default of Loki's `max_entries_limit_per_query`.
pub const DEFAULT_MAX_ENTRIES: usize = 5000;

/// A connection to Loki, as one tenant.
#[derive(Debug, Clone)]
pub struct LokiClient {
    /// The server and its login.
    pub http: Http,
    /// Sent as `X-Scope-OrgID`.
    pub tenant: Option<String>,
    /// The option that an error suggests if Loki needs a tenant.
    tenant_option: &'static str,
}

impl LokiClient {
    /// A client with no tenant yet. `tenant_option` names the option by which the user gives one.
    pub fn new(http: Http, tenant_option: &'static str) -> Self {
        Self { http, tenant: None, tenant_option }
    }

    /// A request to `/loki/api/v1/{endpoint}`.
    pub fn request(&self, method: Method, endpoint: &str) -> Request {
        self.as_tenant(self.http.request(method, ["loki", "api", "v1", endpoint]))
    }

    /// Adds the tenant's header, if there is a tenant.
    pub fn as_tenant(&self, request: Request) -> Request {
        match &self.tenant {
            Some(tenant) => request.header("x-scope-orgid", tenant),
            None => request,
        }
    }

    /// Evaluates a metric query at `time`. A range such as `[1h]` includes `time`, and excludes its
    /// own start. The reply may be a refusal; [`samples_in`] reads any other.
    ///
    /// # Errors
    /// If Loki stays unavailable, or needs a tenant.
    pub async fn metric_query(&self, query: &str, time: i64, retry: &RetryPolicy) -> Result<Reply> {
        self.send(self.query("query", query).query("time", timestamp(time)), retry).await
    }

    /// Lists the streams that `selector` matches in `range`. The reply may be a refusal;
    /// [`series_in`] reads any other.
    ///
    /// # Errors
    /// If Loki stays unavailable, or needs a tenant.
    pub async fn series(
        &self,
        selector: &str,
        range: Range<i64>,
        retry: &RetryPolicy,
    ) -> Result<Reply> {
        let request = self.request(Method::Get, "series").query("match[]", uncached(selector));
        let request = request.query("start", timestamp(range.start));
        self.send(request.query("end", timestamp(range.end)), retry).await
    }

    /// A query that asks Loki not to use its cache of results, which may be older than the last push.
    fn query(&self, endpoint: &str, query: &str) -> Request {
        let request = self.request(Method::Get, endpoint).query("query", query);
        request.header("cache-control", "no-cache")
    }

    /// Retries a query until its reply is either a success or a lasting refusal.
    async fn send(&self, request: Request, retry: &RetryPolicy) -> Result<Reply> {
        let attempt = || async {
            let reply = request.send().await?;
            if reply.is_transient() { Err(reply.to_error()) } else { Ok(reply) }
        };
        let reply = retry.run(attempt).await?;
        if reply.status() == 401 && reply.body().starts_with(b"no org id") {
            let error = Error::new(ErrorKind::Denied, "this Loki needs a tenant for every query");
            return Err(error.with_remedy(Remedy::Set(self.tenant_option)));
        }
        Ok(reply)
    }
}

/// A time as a query parameter. It is padded, since Loki reads up to ten digits as seconds.
fn timestamp(nanos: i64) -> String {
    format!("{nanos:011}")
}

/// The query with a comment that no other has. Loki may ignore `no-cache` for a log query, and does
/// for a list of streams, but it keeps those answers under the query's whole text.
fn uncached(query: &str) -> String {
    format!("{query}\n# {}", jiff::Timestamp::now().as_nanosecond())
}
