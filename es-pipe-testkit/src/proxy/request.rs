//! A request, as the proxy saw it.

use std::borrow::Cow;
use std::time::Instant;

use bytes::Bytes;
use hyper::HeaderMap;
use serde_json::Value;

use super::bulk::{self, BulkItem};

/// A request that reached the proxy.
#[derive(Debug, Clone)]
pub struct Request {
    /// How many requests came before it.
    pub number: usize,
    /// The method, in capitals.
    pub method: String,
    /// The request line's target, as sent. It is a whole URL when sent to a forward proxy.
    pub target: String,
    /// The path, still percent-encoded, without the proxy's prefix.
    pub path: String,
    /// The query, still percent-encoded, without the `?`.
    pub query: String,
    /// The body, with any gzip content encoding undone.
    pub body: Bytes,
    /// The body as sent.
    pub wire_body: Bytes,
    /// When the whole of it had arrived.
    pub arrived: Instant,
    pub(super) headers: HeaderMap,
    pub(super) bulk_number: Option<usize>,
}

impl Request {
    /// The value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The decoded value of a query parameter.
    pub fn param(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.query.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// The body as text.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The body as JSON, or `null` if it is something else.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Whether it goes to `_bulk`.
    pub fn is_bulk(&self) -> bool {
        self.path.ends_with("/_bulk")
    }

    /// For a `_bulk` request, how many of those came before it.
    pub fn bulk_number(&self) -> Option<usize> {
        self.bulk_number
    }

    /// The items of a `_bulk` request. Any other request has none.
    pub fn bulk_items(&self) -> Vec<BulkItem> {
        if self.is_bulk() { bulk::items(&self.text()) } else { Vec::new() }
    }
}
