//! A Loki for one test: a tenant of the real one if a variable names it, or else a strict double.

mod clock;
mod log_query;
mod setup;
mod store;
mod wire;

use std::collections::BTreeMap;

use serde_json::Value;

use self::clock::DAY;
pub use self::clock::now_nanos;
pub use self::setup::LokiSetup;
use self::store::Store;
use crate::{Fault, Proxy, Server, unique_name, variables};

/// A Loki with stock limits that shows every line at once, and a tenant that no other test has.
#[derive(Debug)]
pub struct TestLoki {
    url: String,
    tenant: String,
    double: Option<Proxy>,
}

/// A line, as a log query shows it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LokiLine {
    /// In nanoseconds.
    pub time: i64,
    /// The line.
    pub text: String,
    /// Its stream's labels.
    pub labels: BTreeMap<String, String>,
    /// Its structured metadata.
    pub metadata: BTreeMap<String, String>,
}

impl TestLoki {
    /// The real Loki, or a new double.
    pub fn start() -> Self {
        match std::env::var(variables::LOKI).ok().filter(|url| !url.is_empty()) {
            Some(url) => Self { url, tenant: unique_name("tenant"), double: None },
            None => Self::with(LokiSetup::default()),
        }
    }

    /// A double that takes lines of any age, and needs no tenant.
    pub fn for_backfills() -> Self {
        Self::with(Self::of_any_age())
    }

    /// A double [for backfills](Self::for_backfills) that hands every request which is not Loki's to
    /// `server`. As a process's `HTTP_PROXY`, it stands for both under any addresses.
    pub fn in_front_of(server: &Server, is_older: bool) -> Self {
        let mut store = Store::new(LokiSetup { is_older, ..Self::of_any_age() });
        let double = Proxy::start(server.url(), move |request| {
            let is_lokis = ["/loki/", "/config"].iter().any(|path| request.path.starts_with(path));
            if is_lokis { store.answer(request).into() } else { Fault::Pass }
        });
        Self { url: double.url().into(), tenant: unique_name("tenant"), double: Some(double) }
    }

    fn of_any_age() -> LokiSetup {
        LokiSetup { max_age: i64::MAX, ..LokiSetup::default() }
    }

    /// The real Loki, or a double of the newest version and one of an older.
    pub fn of_each_version() -> Vec<Self> {
        let first = Self::start();
        let older = || Self::with(LokiSetup { is_older: true, ..LokiSetup::default() });
        let older = first.double.is_some().then(older);
        std::iter::once(first).chain(older).collect()
    }

    /// A double that is set up so.
    pub fn with(setup: LokiSetup) -> Self {
        let mut store = Store::new(setup);
        let double = Proxy::answering(move |request| store.answer(request));
        Self { url: double.url().into(), tenant: unique_name("tenant"), double: Some(double) }
    }

    /// The base URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The tenant to push as.
    pub fn tenant(&self) -> &str {
        &self.tenant
    }

    /// Pushes a JSON body as it is, and returns the status and the reply.
    pub async fn push(&self, body: Value) -> (u16, String) {
        let request = self.request(reqwest::Method::POST, "push").json(&body);
        let reply = request.send().await.expect("Loki answers");
        (reply.status().as_u16(), reply.text().await.expect("a whole reply"))
    }

    /// Every line whose stream matches `selector`, by time. A real Loki is asked about a week.
    pub async fn lines_of(&self, selector: &str) -> Vec<LokiLine> {
        let mut start = if self.double.is_some() { 0 } else { now_nanos() - 7 * DAY };
        let mut lines = Vec::<LokiLine>::new();
        loop {
            let range = [("start", start), ("end", now_nanos() + DAY), ("limit", 5000)];
            let request = self.request(reqwest::Method::GET, "query_range").query(&range);
            let streams =
                results(request.query(&[("query", selector), ("direction", "forward")])).await;
            let page: Vec<_> = streams.iter().flat_map(lines_in).collect();
            // The next page starts at the last time again, since more lines may have it.
            lines.retain(|line| line.time < start);
            start = page.iter().map(|line| line.time).max().unwrap_or(start);
            let is_last = page.len() < 5000;
            lines.extend(page);
            if is_last {
                lines.sort();
                return lines;
            }
        }
    }

    /// Every imported line, by time.
    pub async fn lines(&self) -> Vec<LokiLine> {
        self.lines_of(r#"{imported="yes"}"#).await
    }

    /// What a metric query counts of the last day's imported lines.
    pub async fn count(&self) -> u64 {
        let query = [("query", r#"sum(count_over_time({imported="yes"}[24h]))"#)];
        let request = self.request(reqwest::Method::GET, "query").query(&query);
        let samples = results(request.query(&[("time", now_nanos())])).await;
        samples.first().map_or(0, |sample| {
            sample["value"][1].as_str().and_then(|n| n.parse().ok()).expect("a count")
        })
    }

    fn request(&self, method: reqwest::Method, endpoint: &str) -> reqwest::RequestBuilder {
        let client = reqwest::Client::builder().no_proxy().build().expect("an HTTP client");
        client
            .request(method, format!("{}/loki/api/v1/{endpoint}", self.url))
            .header("x-scope-orgid", &self.tenant)
            .header("x-loki-response-encoding-flags", "categorize-labels")
            .header("cache-control", "no-cache")
    }
}

async fn results(request: reqwest::RequestBuilder) -> Vec<Value> {
    let text = request.send().await.expect("Loki answers").text().await.expect("a whole reply");
    let body: Value =
        serde_json::from_str(&text).unwrap_or_else(|_| panic!("Loki answered {text}"));
    body["data"]["result"].as_array().expect("a result").clone()
}

fn lines_in(stream: &Value) -> Vec<LokiLine> {
    let map = |value: &Value| {
        serde_json::from_value::<BTreeMap<String, String>>(value.clone()).unwrap_or_default()
    };
    let line = |value: &Value| {
        let mut metadata = map(&value[2]["structuredMetadata"]);
        metadata.remove("detected_level");
        LokiLine {
            time: value[0].as_str().and_then(|time| time.parse().ok()).expect("a time"),
            text: value[1].as_str().expect("a line").into(),
            labels: map(&stream["stream"]),
            metadata,
        }
    };
    stream["values"].as_array().expect("values").iter().map(line).collect()
}
