//! One request's way through the proxy.

use std::io::Read;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use futures::{StreamExt, future, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::{Response, header};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Fault, Reply, Request};

type Choose = Box<dyn FnMut(&Request) -> Fault + Send>;
type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

/// Headers that describe one hop, and are made anew for the next.
const HOP_HEADERS: [header::HeaderName; 7] = [
    header::ACCEPT_ENCODING,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::EXPECT,
    header::HOST,
    header::PROXY_AUTHORIZATION,
    header::TRANSFER_ENCODING,
];

/// What all of a proxy's connections share.
pub(super) struct Exchanges {
    upstream: Option<String>,
    prefix: String,
    http: reqwest::Client,
    choose: Mutex<Choose>,
    log: Mutex<Vec<Request>>,
    waiting: AtomicUsize,
    peak: AtomicUsize,
}

impl std::fmt::Debug for Exchanges {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Exchanges").field("upstream", &self.upstream).finish_non_exhaustive()
    }
}

impl Exchanges {
    pub(super) fn new(upstream: Option<String>, prefix: String, choose: Choose) -> Self {
        Self {
            upstream,
            prefix,
            http: crate::server::http_client(),
            choose: Mutex::new(choose),
            log: Mutex::default(),
            waiting: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
        }
    }

    pub(super) fn requests(&self) -> Vec<Request> {
        assert!(!self.choose.is_poisoned(), "the proxy's closure panicked");
        self.log().clone()
    }

    pub(super) fn peak_concurrency(&self) -> usize {
        self.peak.load(Ordering::Relaxed)
    }

    fn log(&self) -> MutexGuard<'_, Vec<Request>> {
        self.log.lock().expect("the request log")
    }

    /// An error closes the connection.
    pub(super) async fn handle(
        self: Arc<Self>,
        incoming: hyper::Request<Incoming>,
    ) -> Result<Response<Body>> {
        let under_prefix = incoming.uri().path().starts_with(&self.prefix);
        let request = self.receive(incoming).await?;
        if !under_prefix {
            return whole(Reply::new(404, "not under the proxy's prefix"));
        }
        let _waiting = Waiting::begin(&self);
        let fault = (self.choose.lock().expect("a closure that has not panicked"))(&request);
        self.apply(fault, &request).await
    }

    async fn receive(&self, incoming: hyper::Request<Incoming>) -> Result<Request> {
        let (head, body) = incoming.into_parts();
        let wire_body = body.collect().await?.to_bytes();
        let body = if head.headers.get(header::CONTENT_ENCODING).is_some_and(|e| e == "gzip") {
            let mut plain = Vec::new();
            flate2::read::MultiGzDecoder::new(&wire_body[..]).read_to_end(&mut plain)?;
            plain.into()
        } else {
            wire_body.clone()
        };
        let path = head.uri.path();
        let mut log = self.log();
        let mut request = Request {
            number: log.len(),
            method: head.method.to_string(),
            target: head.uri.to_string(),
            path: path.strip_prefix(&self.prefix).unwrap_or(path).to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            body,
            wire_body,
            arrived: Instant::now(),
            headers: head.headers,
            bulk_number: None,
        };
        request.bulk_number = request.is_bulk().then(|| log.iter().filter(|r| r.is_bulk()).count());
        log.push(request.clone());
        Ok(request)
    }

    async fn apply(&self, fault: Fault, request: &Request) -> Result<Response<Body>> {
        match fault {
            Fault::Pass => whole(self.forward(request).await?),
            Fault::Reply(reply) => whole(reply),
            Fault::DropBefore => bail!("dropped"),
            Fault::DropAfter => self.forward(request).await.and(Err(anyhow!("dropped"))),
            Fault::DelayBefore(delay) => {
                Box::pin(self.apply(Fault::Pass.after(delay), request)).await
            }
            Fault::DelayAfter(delay) => {
                let reply = self.forward(request).await?;
                sleep(delay).await;
                whole(reply)
            }
            Fault::Stall => future::pending().await,
            Fault::StallAfter => {
                self.forward(request).await?;
                future::pending().await
            }
            Fault::StallMidway => half(self.forward(request).await?, future::pending()),
            // The pause lets the first half leave before the connection closes.
            Fault::CutMidway => {
                half(self.forward(request).await?, sleep(Duration::from_millis(20)))
            }
            Fault::Late(delay, fault) => {
                sleep(delay).await;
                Box::pin(self.apply(*fault, request)).await
            }
            Fault::Rewrite(edit) => {
                let mut reply = self.forward(request).await?;
                edit.0(&mut reply);
                whole(reply)
            }
            Fault::FailItems { positions, status, error } => {
                whole(self.fail_items(request, &positions, status, &error).await?)
            }
        }
    }

    async fn forward(&self, request: &Request) -> Result<Reply> {
        let upstream = self.upstream.as_ref().context("nothing is behind this server")?;
        let mark = if request.query.is_empty() { "" } else { "?" };
        let url = format!("{upstream}{}{mark}{}", request.path, request.query);
        let mut headers = request.headers.clone();
        // An AWS signature covers the host.
        let is_signed = request.header("x-amz-date").is_some();
        for name in HOP_HEADERS.into_iter().filter(|name| !is_signed || name != header::HOST) {
            headers.remove(name);
        }
        let outgoing = self.http.request(request.method.parse()?, url).headers(headers);
        let response = outgoing.body(request.wire_body.clone()).send().await?;
        let headers = (response.headers().iter())
            .filter(|(name, _)| {
                !HOP_HEADERS.contains(name)
                    || (request.method == "HEAD" && *name == header::CONTENT_LENGTH)
            })
            .map(|(name, value)| {
                (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
            })
            .collect();
        Ok(Reply { status: response.status().as_u16(), headers, body: response.bytes().await? })
    }

    async fn fail_items(
        &self,
        request: &Request,
        positions: &[usize],
        status: u16,
        error: &Value,
    ) -> Result<Reply> {
        let items = request.bulk_items();
        let fails: std::collections::HashSet<_> = positions.iter().copied().collect();
        if !(0..items.len()).any(|position| fails.contains(&position)) {
            return self.forward(request).await;
        }
        let kept: String = (items.iter().enumerate())
            .filter(|(position, _)| !fails.contains(position))
            .map(|(_, item)| item.lines())
            .collect();
        let mut reply = Reply::json(200, json!({"items": []}));
        if !kept.is_empty() {
            let mut rest = Request { wire_body: kept.into(), ..request.clone() };
            rest.headers.remove(header::CONTENT_ENCODING);
            reply = self.forward(&rest).await?;
        }
        if reply.status == 200 {
            let mut body: Value = serde_json::from_slice(&reply.body)?;
            let mut real = serde_json::from_value::<Vec<Value>>(body["items"].take())?.into_iter();
            body["errors"] = true.into();
            body["items"] = (items.iter().enumerate())
                .filter_map(|(position, item)| match fails.contains(&position) {
                    true => Some(item.failure(status, error)),
                    false => real.next(),
                })
                .collect();
            reply.body = body.to_string().into();
        }
        Ok(reply)
    }
}

/// Counts a request as waiting, until it is answered or its client leaves.
struct Waiting<'a>(&'a AtomicUsize);

impl<'a> Waiting<'a> {
    fn begin(exchanges: &'a Exchanges) -> Self {
        let now = exchanges.waiting.fetch_add(1, Ordering::Relaxed) + 1;
        exchanges.peak.fetch_max(now, Ordering::Relaxed);
        Self(&exchanges.waiting)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

fn head(reply: &Reply) -> hyper::http::response::Builder {
    let head = Response::builder().status(reply.status);
    reply.headers.iter().fold(head, |head, (name, value)| head.header(name, value))
}

fn whole(reply: Reply) -> Result<Response<Body>> {
    Ok(head(&reply).body(Full::new(reply.body).map_err(|never| match never {}).boxed_unsync())?)
}

/// Promises the whole body, sends half, and breaks off when `pause` ends.
fn half(reply: Reply, pause: impl Future<Output = ()> + Send + 'static) -> Result<Response<Body>> {
    let first = Frame::data(reply.body.slice(..reply.body.len() / 2));
    let frames = stream::iter([Ok(first)]).chain(stream::once(async {
        pause.await;
        Err(anyhow!("cut"))
    }));
    let head = head(&reply).header(header::CONTENT_LENGTH, reply.body.len());
    Ok(head.body(StreamBody::new(frames).boxed_unsync())?)
}
