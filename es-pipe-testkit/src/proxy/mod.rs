//! A proxy that stands in front of a real server and injects faults.

mod bulk;
mod exchange;
mod fault;
mod listen;
mod postgres;
mod request;
mod tls;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use bulk::BulkItem;
pub use fault::{Fault, Reply};
pub use postgres::PostgresTls;
pub use request::Request;

use crate::TestIndex;
use exchange::Exchanges;
use tls::Certificates;

/// An HTTP server on loopback where a closure picks a [`Fault`] for each request.
///
/// It runs on a thread of its own until it is dropped, so a test may block on a child process.
/// It also serves as a plain forward proxy (`HTTP_PROXY`): whatever host a request names, it goes
/// to the one upstream server.
#[derive(Debug)]
pub struct Proxy {
    address: SocketAddr,
    url: String,
    exchanges: Arc<Exchanges>,
    certificates: Option<Certificates>,
    _listening: listen::Listening,
}

/// The options of a [`Proxy`].
#[derive(Debug, Default)]
pub struct ProxyBuilder {
    upstream: Option<String>,
    prefix: String,
    tls: bool,
    client_certificate: bool,
}

impl ProxyBuilder {
    /// Serves https, with a certificate from a new private CA: see [`Proxy::ca_file`].
    pub fn tls(self) -> Self {
        Self { tls: true, ..self }
    }

    /// Serves https to those who show [`Proxy::client_cert_file`].
    pub fn client_certificate(self) -> Self {
        Self { tls: true, client_certificate: true, ..self }
    }

    /// Serves only under a path such as `/search`, which is part of [`Proxy::url`].
    pub fn prefix(self, prefix: &str) -> Self {
        Self { prefix: format!("/{}", prefix.trim_matches('/')), ..self }
    }

    /// Starts the proxy. `choose` sees the requests one at a time, and should not block.
    pub fn start(self, choose: impl FnMut(&Request) -> Fault + Send + 'static) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free loopback port");
        let address = listener.local_addr().expect("a bound address");
        let certificates = self.tls.then(|| Certificates::generate(self.client_certificate));
        let url = format!("{}://{address}{}", if self.tls { "https" } else { "http" }, self.prefix);
        let exchanges = Arc::new(Exchanges::new(self.upstream, self.prefix, Box::new(choose)));
        let acceptor = certificates.as_ref().map(Certificates::acceptor);
        let _listening = listen::start(listener, acceptor, Arc::clone(&exchanges));
        Proxy { address, url, exchanges, certificates, _listening }
    }
}

impl Proxy {
    /// Starts a plain proxy to the base URL `upstream`.
    pub fn start(
        upstream: impl AsRef<str>,
        choose: impl FnMut(&Request) -> Fault + Send + 'static,
    ) -> Self {
        Self::builder(upstream).start(choose)
    }

    /// Starts a proxy that only logs.
    pub fn passing(upstream: impl AsRef<str>) -> Self {
        Self::start(upstream, |_| Fault::Pass)
    }

    /// Prepares a proxy with TLS or a path prefix.
    pub fn builder(upstream: impl AsRef<str>) -> ProxyBuilder {
        let upstream = Some(upstream.as_ref().trim_end_matches('/').to_owned());
        ProxyBuilder { upstream, ..ProxyBuilder::default() }
    }

    /// Starts a server with nothing behind it, where `answer` makes every reply.
    pub fn answering(mut answer: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        ProxyBuilder::default().start(move |request| answer(request).into())
    }

    /// Starts a server of the files in `folder`. Put another proxy in front for TLS or faults.
    pub fn files(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self::answering(move |request| {
            let name = percent_encoding::percent_decode_str(&request.path).decode_utf8_lossy();
            let inside = !name.split('/').any(|segment| segment == "..");
            match inside.then(|| std::fs::read(folder.join(name.trim_start_matches('/')))) {
                Some(Ok(content)) => Reply::new(200, content),
                _ => Reply::new(404, "no such file"),
            }
        })
    }

    /// The base URL, with the prefix if there is one, and no slash at its end.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The URL of an index by way of this proxy.
    pub fn url_of(&self, index: &TestIndex) -> String {
        format!("{}/{}", self.url, index.name())
    }

    /// The address it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.exchanges.requests()
    }

    /// The `_bulk` requests so far.
    pub fn bulk_requests(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_bulk).collect()
    }

    /// The most requests that were waiting for a reply at one time.
    pub fn peak_concurrency(&self) -> usize {
        self.exchanges.peak_concurrency()
    }

    /// Returns once a request that is `wanted` has arrived. Panics after two minutes.
    pub async fn wait_for(&self, wanted: impl Fn(&Request) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !self.requests().iter().any(&wanted) {
            assert!(Instant::now() < deadline, "the awaited request never came");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// The private CA's certificate, in PEM.
    pub fn ca_file(&self) -> PathBuf {
        self.certificate_folder().join(tls::CA)
    }

    /// A client certificate signed by the private CA, in PEM.
    pub fn client_cert_file(&self) -> PathBuf {
        self.certificate_folder().join(tls::CLIENT_CERT)
    }

    /// The client certificate's key, in PEM.
    pub fn client_key_file(&self) -> PathBuf {
        self.certificate_folder().join(tls::CLIENT_KEY)
    }

    fn certificate_folder(&self) -> &Path {
        self.certificates.as_ref().expect("a proxy that was built with `tls()`").folder()
    }
}
