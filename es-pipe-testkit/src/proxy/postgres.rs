//! TLS in front of the shared PostgreSQL, which has none of its own.

use std::io;
use std::path::PathBuf;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::tls::{self, Certificates};

/// The message with which a client asks for TLS: its length, and its code.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

/// Takes only TLS, with a certificate for `localhost` and `127.0.0.1` from a CA of its own. It runs
/// on the test's runtime until it is dropped.
#[derive(Debug)]
pub struct PostgresTls {
    url: String,
    certificates: Certificates,
    _task: JoinSet<()>,
}

impl PostgresTls {
    /// Starts it on a free loopback port.
    pub async fn start(demands_client_certificate: bool) -> Self {
        let certificates = Certificates::generate(demands_client_certificate);
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let plain_url = crate::postgres_url();
        let authority = plain_url.split('/').nth(2).expect("a URL with a host");
        let upstream = authority.rsplit('@').next().unwrap_or(authority).to_owned();
        let address = listener.local_addr().expect("an address");
        let url = plain_url.replacen(&upstream, &address.to_string(), 1);
        let acceptor = certificates.acceptor();
        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, acceptor.clone(), upstream.clone()));
            }
        });
        Self { url, certificates, _task: task }
    }

    /// The database's URL, with no parameters.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The PEM file of its CA.
    pub fn ca_file(&self) -> PathBuf {
        self.certificates.folder().join(tls::CA)
    }

    /// The PEM files of a client certificate that it accepts, and of its key.
    pub fn client_files(&self) -> [PathBuf; 2] {
        [tls::CLIENT_CERT, tls::CLIENT_KEY].map(|name| self.certificates.folder().join(name))
    }
}

async fn relay(mut client: TcpStream, acceptor: TlsAcceptor, upstream: String) -> io::Result<()> {
    let mut first = [0; 8];
    client.read_exact(&mut first).await?;
    if first == SSL_REQUEST {
        client.write_all(b"S").await?;
        let mut client = acceptor.accept(client).await?;
        copy_bidirectional(&mut client, &mut TcpStream::connect(upstream).await?).await?;
    }
    Ok(())
}
