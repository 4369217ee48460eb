//! One request, and one attempt at it.

use std::fmt;
use std::io::{self, Read};
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use es_pipe_core::{Error, ErrorKind, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, HeaderValue};
use serde::Serialize;
use url::Url;

use super::fault::{self, Fault};
use super::{Http, Reply, setup};
use crate::redact::shown;

/// What a path segment cannot hold as it is. `+` is among it, as older servers read it as a space.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*').remove(b',');
/// Enough for any reply but a page of hits, whose reader sets its own limit.
const DEFAULT_MAX_REPLY: usize = 256 << 20;

/// An HTTP method.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// `GET`
    Get,
    /// `HEAD`
    Head,
    /// `POST`
    Post,
    /// `PUT`
    Put,
    /// `DELETE`
    Delete,
}

impl Method {
    fn to_http(self) -> reqwest::Method {
        match self {
            Self::Get => reqwest::Method::GET,
            Self::Head => reqwest::Method::HEAD,
            Self::Post => reqwest::Method::POST,
            Self::Put => reqwest::Method::PUT,
            Self::Delete => reqwest::Method::DELETE,
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_http().fmt(f)
    }
}

/// A request that can be [sent](Self::send) any number of times. [`Http::request`] makes one.
///
/// ```no_run
/// # use es_pipe_core::RetryPolicy;
/// # async fn exists(client: es_pipe_client::Client) -> es_pipe_core::Result<bool> {
/// let request = client.get(["_index_template", "logs"]).query("flat_settings", true);
/// let reply = RetryPolicy::default().run(async || request.send().await?.success_or(&[404])).await?;
/// # Ok(reply.status() != 404) }
/// ```
#[derive(Clone)]
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    http: Http,
    method: Method,
    path: String,
    query: Vec<(String, String)>,
    headers: HeaderMap,
    body: Option<Bytes>,
    timeout: Duration,
    max_reply_bytes: usize,
    /// A mistake in building, which `send` reports.
    flaw: Option<String>,
}

impl Request {
    pub(super) fn new(
        http: Http,
        method: Method,
        path: impl IntoIterator<Item: AsRef<str>>,
    ) -> Self {
        let mut encoded = String::new();
        let mut flaw = None;
        for segment in path {
            let segment = segment.as_ref();
            // No encoding keeps these from being read as another path.
            if matches!(segment, "" | "." | "..") {
                flaw = Some(format!("{segment:?} cannot be a name in a request to {http}"));
            }
            encoded.push('/');
            encoded.extend(utf8_percent_encode(segment, ESCAPED));
        }
        Self {
            timeout: http.timeout(),
            http,
            method,
            path: encoded,
            query: Vec::new(),
            headers: HeaderMap::new(),
            body: None,
            max_reply_bytes: DEFAULT_MAX_REPLY,
            flaw,
        }
    }

    /// Adds a query parameter.
    pub fn query(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.query.push((name.to_owned(), value.to_string()));
        self
    }

    /// Sets a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        match setup::header(name, value) {
            Ok((name, value)) => drop(self.headers.insert(name, value)),
            Err(error) => self.flaw = Some(error.to_string()),
        }
        self
    }

    /// Sends these bytes, which are not copied.
    pub fn body(mut self, content_type: &str, body: impl Into<Bytes>) -> Self {
        self.body = Some(body.into());
        self.header("content-type", content_type)
    }

    /// Sends `value` as JSON.
    pub fn json<T: Serialize + ?Sized>(mut self, value: &T) -> Self {
        match serde_json::to_vec(value) {
            Ok(body) => return self.body("application/json", body),
            Err(error) => self.flaw = Some(format!("cannot write a request's body: {error}")),
        }
        self
    }

    /// Replaces the connection's [timeout](crate::ConnectionOptions::with_timeout).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    pub(crate) fn timeout_of_at_least(mut self, least: Duration) -> Self {
        self.timeout = self.timeout.max(least);
        self
    }

    /// Stops reading a reply at this many bytes, counted after gunzipping, with an error of kind
    /// [`TooLarge`](ErrorKind::TooLarge). The default is 256 MiB.
    pub fn max_reply_bytes(mut self, bytes: usize) -> Self {
        self.max_reply_bytes = bytes;
        self
    }

    /// Makes one attempt, and reads the whole reply, of whatever status: see [`Reply::success`].
    /// A host that cannot be reached passes the request on to the next.
    ///
    /// # Errors
    /// [`Unavailable`](ErrorKind::Unavailable) if it was never sent,
    /// [`OutcomeUnknown`](ErrorKind::OutcomeUnknown) if it may have arrived, and
    /// [`Connection`](ErrorKind::Connection) if waiting won't help.
    pub async fn send(&self) -> Result<Reply> {
        if let Some(flaw) = &self.flaw {
            return Err(Error::usage(flaw));
        }
        let hosts = &self.http.0.hosts;
        let first = self.http.0.current.load(Ordering::Relaxed);
        let mut errors = Vec::new();
        for index in (first..hosts.len()).chain(0..first) {
            let host = &hosts[index];
            // Boxed, since this large future would be a part of every caller's.
            let exchange = Box::pin(self.exchange(host));
            let attempt = tokio::time::timeout(self.timeout, exchange).await;
            match attempt
                .unwrap_or_else(|_| Err(fault::timed_out(shown(host), self.timeout).into()))
            {
                Ok(reply) => {
                    if matches!(reply.status(), 502..=504) {
                        self.http.fail_over(index);
                    }
                    return Ok(reply);
                }
                Err(Fault { error, never_sent }) => {
                    tracing::debug!("{} {} failed: {error:#}", self.method, self.path);
                    if error.kind() != ErrorKind::TooLarge {
                        self.http.fail_over(index);
                    }
                    if !never_sent {
                        return Err(error);
                    }
                    errors.push(error);
                }
            }
        }
        // While any host may come back, the request is worth another attempt.
        let hopeful = errors.iter().position(|error| error.kind().is_transient());
        Err(errors.swap_remove(hopeful.unwrap_or(0)))
    }

    async fn exchange(&self, host: &Url) -> Result<Reply, Fault> {
        let mut url = host.clone();
        url.set_path(&format!("{}{}", host.path().trim_end_matches('/'), self.path));
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        let what = format!("{} {}", self.method, shown(&url));
        if self.http.0.aws.is_some_and(|service| service.lacks(&self.path, &self.query)) {
            return Ok(Reply::not_offered(self.http.clone(), what));
        }
        let mut headers = self.headers.clone();
        if let Some(signing) = &self.http.0.signing {
            // A signature knows a space only as `%20`.
            url.set_query(url.query().map(|query| query.replace('+', "%20")).as_deref());
            let body = self.body.clone().unwrap_or_default();
            headers.extend(signing.headers(self.method.to_http(), &url, body).await?);
        }
        if self.http.0.gzip_replies {
            headers.entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("gzip"));
        }
        let mut request = self.http.0.client.request(self.method.to_http(), url).headers(headers);
        request = match (&self.body, self.method) {
            (Some(body), _) => request.body(body.clone()),
            // Some proxies refuse these methods without a length.
            (None, Method::Post | Method::Put) => request.header("content-length", 0),
            (None, _) => request,
        };
        let broken = |cause| fault::classify(cause, shown(host), self.http.has_answered());
        let mut response = request.send().await.map_err(broken)?;
        self.http.0.answered.store(true, Ordering::Relaxed);

        let limit = self.max_reply_bytes;
        let too_large = || {
            Error::new(
                ErrorKind::TooLarge,
                format!("the reply to {what} is over {limit} bytes long"),
            )
        };
        let declared =
            usize::try_from(response.content_length().unwrap_or(0)).unwrap_or(usize::MAX);
        if declared > limit {
            return Err(too_large().into());
        }
        let mut body = Vec::with_capacity(declared.min(DEFAULT_MAX_REPLY));
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if chunk.len() > limit - body.len() {
                return Err(too_large().into());
            }
            body.extend_from_slice(&chunk);
        }
        let is_gzip = response.headers().get(CONTENT_ENCODING).is_some_and(|name| name == "gzip");
        if self.http.0.gzip_replies && is_gzip && !body.is_empty() {
            let unzipped = es_pipe_core::plumbing::spawn_blocking(move || gunzip(&body, limit));
            body = unzipped.await.map_err(Error::from)?.map_err(|cause| {
                let message = format!("the gzipped reply to {what} is damaged");
                Error::new(ErrorKind::OutcomeUnknown, message).with_source(cause)
            })?;
            if body.len() > limit {
                return Err(too_large().into());
            }
        }
        tracing::trace!("{what}: {}, {} bytes", response.status(), body.len());
        Ok(Reply::new(self.http.clone(), what, &mut response, body.into()))
    }
}

/// Stops one byte past `limit`.
fn gunzip(zipped: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    let most = (limit as u64).saturating_add(1);
    flate2::read::MultiGzDecoder::new(zipped).take(most).read_to_end(&mut body)?;
    Ok(body)
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({} {}{})", self.method, self.http, self.path)
    }
}
