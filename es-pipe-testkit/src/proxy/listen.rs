//! The proxy's thread, and its connections.

use std::sync::Arc;
use std::thread::JoinHandle;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio_rustls::TlsAcceptor;

use super::exchange::Exchanges;

/// Closes the port and every connection on drop.
#[derive(Debug)]
pub(super) struct Listening(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Drop for Listening {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

pub(super) fn start(
    listener: std::net::TcpListener,
    acceptor: Option<TlsAcceptor>,
    exchanges: Arc<Exchanges>,
) -> Listening {
    let (stop, stopped) = oneshot::channel();
    listener.set_nonblocking(true).expect("a non-blocking socket");
    let thread = std::thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.expect("a runtime");
        runtime.spawn(async move {
            let listener = TcpListener::from_std(listener).expect("a listener");
            loop {
                let (stream, _) = listener.accept().await.expect("a connection");
                tokio::spawn(connect(stream, acceptor.clone(), Arc::clone(&exchanges)));
            }
        });
        let _ = runtime.block_on(stopped);
    });
    Listening(Some((stop, thread)))
}

async fn connect(stream: TcpStream, acceptor: Option<TlsAcceptor>, exchanges: Arc<Exchanges>) {
    let _ = stream.set_nodelay(true);
    let Some(acceptor) = acceptor else { return serve(stream, exchanges).await };
    match acceptor.accept(stream).into_fallible().await {
        Ok(stream) => serve(stream, exchanges).await,
        // Closing with unread input would reset the connection, and the client could miss the alert.
        Err((_, mut stream)) => {
            let _ = stream.shutdown().await;
            let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
        }
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, exchanges: Arc<Exchanges>) {
    let service = service_fn(|request| Arc::clone(&exchanges).handle(request));
    // Broken connections are what the proxy is for.
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}
