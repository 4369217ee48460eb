//! A `_bulk` endpoint on loopback that counts documents and bytes, and stores nothing.

use std::io::Read;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::tally::Tally;

/// Runs until it is dropped.
#[derive(Debug)]
pub struct NullServer {
    url: String,
    received: Arc<Mutex<Received>>,
    _runtime: Runtime,
}

/// What a [`NullServer`] was sent.
#[derive(Debug, Default)]
pub struct Received {
    /// The documents' numbers.
    pub documents: Tally,
    /// The size of the `_bulk` bodies, as sent.
    pub wire_bytes: usize,
    has_index: bool,
}

/// How a [`NullServer`] behaves.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Manner {
    /// Says that each document was stored.
    Answers,
    /// Reads each `_bulk` request, and never answers it.
    Stalls,
}

impl NullServer {
    /// Starts one on a free port.
    pub fn start(manner: Manner) -> Result<Self> {
        let runtime = Runtime::new()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("http://{}/logs", listener.local_addr()?);
        let received = Arc::default();
        runtime.spawn(accept(listener, manner, Arc::clone(&received)));
        Ok(Self { url, received, _runtime: runtime })
    }

    /// The URL of its one index.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Has it say that its index exists, for a loader that first asks for the index's settings.
    pub fn create_index(&self) {
        self.received.lock().expect("no handler panics").has_index = true;
    }

    /// Stops it, and tells what it was sent.
    pub fn stop(self) -> Received {
        std::mem::take(&mut self.received.lock().expect("no handler panics"))
    }
}

async fn accept(
    listener: TcpListener,
    manner: Manner,
    received: Arc<Mutex<Received>>,
) -> Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let received = Arc::clone(&received);
        let service = service_fn(move |request| answer(request, manner, Arc::clone(&received)));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(
    request: Request<Incoming>,
    manner: Manner,
    received: Arc<Mutex<Received>>,
) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let wire = body.collect().await?.to_bytes();
    if !head.uri.path().ends_with("/_bulk") {
        let version = json!({"version": {"number": "8.19.0", "build_flavor": "default"}});
        let missing = json!({"error": {"type": "index_not_found_exception"}, "status": 404});
        let settings = json!({"logs": {"settings": {"index": {"number_of_replicas": "0"}}}});
        let (status, body) = match head.uri.path() {
            "/" => (200, version),
            _ if head.method == Method::PUT => (200, json!({"acknowledged": true})),
            _ if received.lock().expect("no handler panics").has_index => (200, settings),
            _ => (404, missing),
        };
        return reply(status, body.to_string());
    }

    let mut inflated = Vec::new();
    let lines = if head.headers.contains_key(CONTENT_ENCODING) {
        flate2::bufread::MultiGzDecoder::new(&wire[..]).read_to_end(&mut inflated)?;
        &inflated
    } else {
        &wire[..]
    };
    let mut documents = Tally::default();
    documents.add(lines);
    {
        let mut received = received.lock().expect("no handler panics");
        received.documents.append(documents);
        received.wire_bytes += wire.len();
    }
    if manner == Manner::Stalls {
        std::future::pending::<()>().await;
    }
    let item = json!({"index": stored_item(head.uri.query().unwrap_or_default())}).to_string();
    let items = vec![item.as_str(); memchr::memchr_iter(b'\n', lines).count() / 2].join(",");
    reply(200, format!(r#"{{"took":1,"errors":false,"items":[{items}]}}"#))
}

/// An item as large as a real server's, less what the client's `filter_path` leaves out.
fn stored_item(query: &str) -> Value {
    let mut item = json!({
        "_index": "logs", "_id": "3vJ0hZQBxq7mWc1dKe9A", "_version": 1, "result": "created",
        "_shards": {"total": 1, "successful": 1, "failed": 0},
        "_seq_no": 100_000, "_primary_term": 1, "status": 201,
    });
    let filter =
        url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "filter_path");
    if let (Some((_, paths)), Some(fields)) = (filter, item.as_object_mut()) {
        fields.retain(|field, _| paths.split(',').any(|p| p.split('.').nth(2) == Some(field)));
    }
    item
}

fn reply(status: u16, body: String) -> Result<Response<Full<Bytes>>> {
    let head = Response::builder().status(status).header(CONTENT_TYPE, "application/json");
    Ok(head.header("x-elastic-product", "Elasticsearch").body(body.into())?)
}
