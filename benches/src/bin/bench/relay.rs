//! A relay to a server, which counts the bytes that pass either way.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

pub(crate) struct Relay {
    url: String,
    bytes: Arc<AtomicU64>,
}

impl Relay {
    /// It lasts as long as the runtime.
    pub(crate) fn start(runtime: &Runtime, server: &str) -> Result<Self> {
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let relay =
            Self { url: format!("http://{}", listener.local_addr()?), bytes: Arc::default() };
        let server = server.trim_start_matches("http://").to_owned();
        let bytes = Arc::clone(&relay.bytes);
        runtime.spawn(async move {
            while let Ok((near, _)) = listener.accept().await
                && let Ok(far) = TcpStream::connect(&server).await
                && near.set_nodelay(true).and(far.set_nodelay(true)).is_ok()
            {
                let near = near.into_split();
                let far = far.into_split();
                tokio::spawn(pass(near.0, far.1, Arc::clone(&bytes)));
                tokio::spawn(pass(far.0, near.1, Arc::clone(&bytes)));
            }
        });
        Ok(relay)
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// The bytes since the last call.
    pub(crate) fn take_bytes(&self) -> f64 {
        self.bytes.swap(0, Ordering::Relaxed) as f64
    }
}

async fn pass(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, bytes: Arc<AtomicU64>) {
    let mut buffer = vec![0; 1 << 18];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        bytes.fetch_add(length as u64, Ordering::Relaxed);
        if to.write_all(&buffer[..length]).await.is_err() {
            return;
        }
    }
}
