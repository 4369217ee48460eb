//! `--metrics`: serves the run's metrics over HTTP.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use es_pipe::pipeline::Bytes;
use es_pipe::{Error, ErrorKind, Result};
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use super::session::Session;

/// Listens at `address`, and answers in the background until the process ends.
pub(super) async fn serve(address: SocketAddr, session: Session) -> Result<()> {
    let listener = TcpListener::bind(address).await.map_err(|cause| {
        let message = format!("cannot serve --metrics at {address}; name another address");
        Error::new(ErrorKind::Other, message).with_source(cause)
    })?;
    tracing::info!("Serving metrics at http://{}/metrics", listener.local_addr()?);
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, which passes.
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            };
            let session = session.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &session)))
            });
            let mut http = http1::Builder::new();
            tokio::spawn(
                http.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    Ok(())
}

fn answer(path: &str, session: &Session) -> Response<Full<Bytes>> {
    let state = session.state();
    let (status, text) = match path {
        "/metrics" => match &state.mirror {
            Some(mirror) => {
                (StatusCode::OK, state.metrics.render_mirror(mirror, state.rejects_seen))
            }
            None => {
                (StatusCode::OK, state.metrics.render(&state.report.clone().unwrap_or_default()))
            }
        },
        _ => (StatusCode::NOT_FOUND, "The metrics are at /metrics\n".into()),
    };
    let mut response = Response::new(Full::from(text));
    *response.status_mut() = status;
    let plain = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, plain);
    response
}
