//! A server's answer, and the error that it amounts to.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use es_pipe_core::{Error, ErrorKind, Result};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::Value;

use super::Http;
use super::server_error::{ServerError, lacking_right};
use crate::redact_url;

/// A whole reply, of any status.
#[derive(Clone)]
pub struct Reply {
    http: Http,
    /// The method and the URL, for messages.
    request: String,
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    /// `false` where the service is known to lack the API.
    was_asked: bool,
}

impl Reply {
    pub(super) fn new(
        http: Http,
        request: String,
        head: &mut reqwest::Response,
        body: Bytes,
    ) -> Self {
        let headers = std::mem::take(head.headers_mut());
        Self { http, request, status: head.status(), headers, body, was_asked: true }
    }

    /// Stands for the refusal of a request that was not worth sending.
    pub(super) fn not_offered(http: Http, request: String) -> Self {
        let (headers, body) = Default::default();
        Self { http, request, status: StatusCode::UNAUTHORIZED, headers, body, was_asked: false }
    }

    /// The status code.
    pub fn status(&self) -> u16 {
        self.status.as_u16()
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        self.status.is_success()
    }

    /// Whether the status says that the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self.status(), 408 | 429 | 502..=504)
    }

    /// Whether this is Amazon's refusal of an API that its service does not offer. That has the
    /// status 401, but says nothing about the login.
    pub fn is_not_offered(&self) -> bool {
        let says_so =
            |text: &str| text.starts_with("Your request:") && text.contains("not allowed");
        let is_refused = self.status() == 401
            && self.json::<Value>().is_ok_and(|body| body["Message"].as_str().is_some_and(says_so));
        is_refused || !self.was_asked
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The body, which can be sliced without a copy.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// Reads the body as a `T`.
    ///
    /// # Errors
    /// If it is something else, such as a proxy's HTML page. The message quotes its start.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|cause| self.unexpected(cause))
    }

    /// The error for a body that is not what the API sends, with `flaw` as the reason.
    pub fn unexpected(&self, flaw: impl fmt::Display) -> Error {
        let message = format!(
            "{} answered {}, but not as expected ({}); check the address, and any proxy on the way. \
             The reply starts: {:?}",
            self.request,
            self.status,
            self.http.quote(&flaw.to_string()),
            self.start().chars().take(120).collect::<String>(),
        );
        Error::new(ErrorKind::Other, message)
    }

    /// The `error` member of a cluster's reply.
    pub fn error(&self) -> Option<ServerError> {
        #[derive(Deserialize)]
        struct Body {
            error: Value,
        }
        ServerError::from_json(&serde_json::from_slice::<Body>(&self.body).ok()?.error)
    }

    /// Whether the reply's [error](Self::error), or any of its causes, has this type.
    pub fn is_error(&self, error_type: &str) -> bool {
        self.error().is_some_and(|error| error.has_type(error_type))
    }

    /// The reply, if its status is 2xx.
    ///
    /// # Errors
    /// Otherwise, [`to_error`](Self::to_error).
    pub fn success(self) -> Result<Self> {
        self.success_or(&[])
    }

    /// The reply, if its status is 2xx or one of `statuses`.
    ///
    /// # Errors
    /// Otherwise, [`to_error`](Self::to_error).
    pub fn success_or(self, statuses: &[u16]) -> Result<Self> {
        if self.is_success() || statuses.contains(&self.status()) {
            Ok(self)
        } else {
            Err(self.to_error())
        }
    }

    /// The reply as an error that names the request and quotes the server.
    ///
    /// | Status | Kind |
    /// |---|---|
    /// | 3xx | [`Connection`](ErrorKind::Connection) |
    /// | 401, 403, 407 | [`Denied`](ErrorKind::Denied) |
    /// | 413 | [`TooLarge`](ErrorKind::TooLarge) |
    /// | 429 | [`Throttled`](ErrorKind::Throttled), with its `Retry-After` |
    /// | 503 from the cluster itself | [`Unavailable`](ErrorKind::Unavailable) |
    /// | 408, 502, 504, any other 503 | [`OutcomeUnknown`](ErrorKind::OutcomeUnknown) |
    /// | any other | [`Other`](ErrorKind::Other) |
    pub fn to_error(&self) -> Error {
        let server = self.error();
        let kind = match self.status() {
            300..=399 => ErrorKind::Connection,
            401 | 403 | 407 => ErrorKind::Denied,
            413 => ErrorKind::TooLarge,
            429 => ErrorKind::Throttled,
            // A proxy also says 503 when it loses a request that it has passed on.
            503 if server.as_ref().is_some_and(|e| e.error_type().is_some()) => {
                ErrorKind::Unavailable
            }
            _ if self.is_transient() => ErrorKind::OutcomeUnknown,
            _ => ErrorKind::Other,
        };
        if !self.was_asked {
            return Error::new(
                kind,
                format!("a serverless collection does not offer {}", self.request),
            );
        }
        let mut message = format!("{} answered {}", self.request, self.status);
        let lacking = server.as_ref().and_then(|error| lacking_right(error.reason()));
        let lacking =
            lacking.map(|right| format!("; the login lacks the right {}", self.http.quote(right)));
        let words =
            server.map_or_else(|| self.start(), |error| self.http.quote(&error.to_string()));
        if let Some(location) = self.header("location").filter(|_| self.status.is_redirection()) {
            let location = self.http.quote(&redact_url(location));
            message +=
                &format!(", a redirect to {location}, which is not followed; use that address");
        } else if !words.is_empty() {
            message += &format!(": {words}");
        }
        message += match self.status() {
            401 if self.is_not_offered() => "; this service does not offer that API",
            403 => lacking.as_deref().unwrap_or_default(),
            401 if self.http.0.has_login => "; check the credentials",
            401 => "; the server wants credentials, and none were given",
            407 => "; put the proxy's login in HTTP_PROXY",
            _ => "",
        };
        let error = Error::new(kind, message);
        match self.header("retry-after").and_then(|seconds| seconds.trim().parse().ok()) {
            Some(seconds) => error.with_retry_after(Duration::from_secs(seconds)),
            None => error,
        }
    }

    fn start(&self) -> String {
        self.http.quote(&String::from_utf8_lossy(&self.body[..self.body.len().min(16 << 10)]))
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reply({} to {}: {:?})", self.status, self.request, self.start())
    }
}
