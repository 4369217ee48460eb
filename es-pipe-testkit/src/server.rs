//! A real search server, as a test sees it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::Value;

use crate::variables;

/// A running Elasticsearch or OpenSearch server.
#[derive(Debug, Clone)]
pub struct Server {
    url: String,
    http: reqwest::Client,
    pub(crate) has_types: bool,
}

impl Server {
    /// The main server. Panics with advice if there is none.
    pub fn shared() -> Self {
        Self::at(&variables::required(variables::SEARCH))
    }

    /// Every real search server that takes writes with no login, the main one first.
    pub fn all() -> Vec<Self> {
        std::iter::once(Self::shared()).chain(Self::others()).collect()
    }

    /// [All](Self::all) but the main one.
    pub fn others() -> Vec<Self> {
        let urls = variables::required(variables::OTHER_SEARCH);
        urls.split(',').map(str::trim).filter(|url| !url.is_empty()).map(Self::at).collect()
    }

    /// Elasticsearch 6.8, which es-pipe only reads. [`load`](crate::TestIndex::load) gives it the type `_doc`.
    pub fn legacy() -> Self {
        Self { has_types: true, ..Self::at(&variables::required(variables::LEGACY)) }
    }

    /// OpenSearch with security, as its administrator. A [`User`](crate::User) has fewer rights.
    pub fn secured() -> Self {
        Self::at(&variables::required(variables::SECURED))
    }

    /// Elasticsearch with security, as its administrator. It can take snapshots too.
    pub fn secured_elasticsearch() -> Self {
        Self::at(&variables::required(variables::SECURED_ELASTICSEARCH))
    }

    /// The server at a plain `http` URL, which may hold a login.
    pub fn at(url: &str) -> Self {
        Self { url: url.trim_end_matches('/').to_owned(), http: http_client(), has_types: false }
    }

    /// The base URL, with no slash at its end.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The base URL for a [`Proxy`](crate::Proxy), which passes its client's login on.
    pub fn url_without_login(&self) -> String {
        self.url.split_once('@').map_or(self.url.clone(), |(_, host)| format!("http://{host}"))
    }

    /// The distribution and its version, such as `opensearch 3.5.0` or `elasticsearch 8.19.4`.
    pub async fn version(&self) -> String {
        // The minimal builds of Elasticsearch 8 and 9 do not answer `GET /`.
        let (_, root) = self.request("GET", "/", None).await;
        let distribution = root["version"]["distribution"].as_str().unwrap_or("elasticsearch");
        let nodes = self.ok("GET", "_cat/nodes?h=version&format=json", None).await;
        format!("{distribution} {}", nodes[0]["version"].as_str().expect("a node's version"))
    }

    /// Makes a request, and returns the status and body. A body that is not JSON becomes a string.
    pub async fn request(&self, method: &str, path: &str, body: Option<Value>) -> (u16, Value) {
        let (status, text) = self.request_text(method, path, body.map(|b| b.to_string())).await;
        (status, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// Makes a request that must succeed, and returns the body.
    pub async fn ok(&self, method: &str, path: &str, body: Option<Value>) -> Value {
        let (status, reply) = self.request(method, path, body).await;
        assert!(status < 300, "{method} {path} on {} gave {status}: {reply}", self.url);
        reply
    }

    /// Makes a request whose body and reply are kept byte for byte.
    pub async fn request_text(
        &self,
        method: &str,
        path: &str,
        body: Option<String>,
    ) -> (u16, String) {
        let url = format!("{}/{}", self.url, path.trim_start_matches('/'));
        let mut request = self.http.request(method.parse().expect("an HTTP method"), &url);
        if let Some(body) = body {
            request = request.header("content-type", "application/json").body(body);
        }
        let exchange = async {
            let reply = request.send().await?;
            reqwest::Result::Ok((reply.status().as_u16(), reply.text().await?))
        };
        exchange.await.unwrap_or_else(|error| panic!("{method} {url} failed: {error:?}"))
    }
}

/// A client that keeps no connection, so that any runtime may use it.
pub(crate) fn http_client() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .no_gzip()
        .tls_certs_only([])
        .pool_max_idle_per_host(0)
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(300))
        .build()
        .expect("an HTTP client")
}

/// For `Drop`, on a thread of its own.
pub(crate) fn blocking_client() -> reqwest::Result<reqwest::blocking::Client> {
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build()
}

/// A name that no other test or run uses, and that begins no other: `t-<hint>-<12 characters>`.
pub fn unique_name(hint: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let serial = NEXT.fetch_add(1, Ordering::Relaxed) % 0x1_0000;
    let entropy = jiff::Timestamp::now().subsec_nanosecond().unsigned_abs() ^ std::process::id();
    format!("t-{}-{entropy:08x}{serial:04x}", hint.to_lowercase())
}
