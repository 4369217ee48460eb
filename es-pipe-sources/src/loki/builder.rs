//! A Loki source's options, checked once.

use es_pipe_client::Http;
use es_pipe_client::loki::{DEFAULT_MAX_ENTRIES, LokiClient};
use es_pipe_core::{Error, Remedy, Result};
use jiff::Timestamp;
use serde_json::json;

use super::query::LogQuery;
use super::source::{LokiOptions, LokiSource};
use super::time;

/// The options of a [`LokiSource`], from [`LokiSource::builder`].
#[derive(Debug, Clone)]
#[must_use = "a builder does nothing until it is built"]
pub struct LokiSourceBuilder {
    http: Http,
    tenant: Option<String>,
    query: String,
    since: Option<String>,
    until: Option<String>,
    page_size: usize,
    allow_missing: bool,
}

impl LokiSource {
    /// The options for reading the Loki at `http`. A [`query`](LokiSourceBuilder::query) and
    /// [`since`](LokiSourceBuilder::since) are required.
    pub fn builder(http: Http) -> LokiSourceBuilder {
        LokiSourceBuilder {
            http,
            tenant: None,
            query: String::new(),
            since: None,
            until: None,
            page_size: DEFAULT_MAX_ENTRIES,
            allow_missing: false,
        }
    }
}

impl LokiSourceBuilder {
    /// A log query in LogQL, such as `{app="shop"} |= "error"`.
    pub fn query(mut self, query: impl Into<String>) -> Self {
        self.query = query.into().trim().into();
        self
    }

    /// Reads lines from this time on: a date, a time, or an offset such as `now-1h`. A saved
    /// job keeps the start that it had on its first run.
    pub fn since(mut self, time: impl Into<String>) -> Self {
        self.since = Some(time.into());
        self
    }

    /// Reads lines up to just before this time. The default is `now`.
    pub fn until(mut self, time: impl Into<String>) -> Self {
        self.until = Some(time.into());
        self
    }

    /// The tenant, sent as `X-Scope-OrgID`.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// The most lines in a page. The default is 5,000, and pages shrink to what Loki allows.
    pub fn page_size(mut self, lines: usize) -> Self {
        self.page_size = lines;
        self
    }

    /// Lets a saved job go on, with a warning, although Loki has new lines before its position.
    pub fn allow_missing(mut self, allow: bool) -> Self {
        self.allow_missing = allow;
        self
    }

    /// The source. Nothing is sent yet, but `now` is fixed here, so that clones read the same.
    ///
    /// # Errors
    /// Of kind [`Usage`](es_pipe_core::ErrorKind::Usage), if an option is missing or unusable.
    pub fn build(self) -> Result<LokiSource> {
        let Self { http, tenant, query, since, until, page_size, allow_missing } = self;
        if !query.starts_with('{') {
            let error = Error::usage("Loki needs a log query, which starts with a selector");
            return Err(error.with_remedy(Remedy::SetTo("query", r#"'{app="NAME"}'"#.into())));
        }
        let Some(since) = since else {
            let error = Error::usage("Loki needs the time to read from");
            return Err(error.with_remedy(Remedy::SetTo("since", "now-1h".into())));
        };
        let now = Timestamp::now();
        let read = |text: &str| {
            time::parse_nanos(text, now).ok_or_else(|| {
                Error::usage(format!(
                    "{text:?} is not a time; write one such as 2025-03-01 or now-1d"
                ))
            })
        };
        let start = read(&since)?;
        let end = read(until.as_deref().unwrap_or("now"))?;
        if start >= end {
            return Err(Error::usage("the range of time ends before it starts"));
        }
        let name = format!("loki+{http}");
        // Saved jobs depend on this text, so a new option may appear in it only when it is set.
        let identity = json!([name, tenant, query, since, until]).to_string();
        // The range ends now at the latest. A position in the future would skip lines yet to come.
        let range = start..end.min(i64::try_from(now.as_nanosecond()).unwrap_or(i64::MAX));
        let mut client = LokiClient::new(http, "input_tenant");
        client.tenant = tenant;
        let query = LogQuery { client, logql: query, page_size };
        Ok(LokiSource::new(LokiOptions { name, identity, query, range, allow_missing }))
    }
}
