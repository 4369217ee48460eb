//! A URL's body as a blocking reader.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use es_pipe_client::{ConnectionOptions, Download};
use es_pipe_core::{Error, ErrorKind, Result, RetryPolicy};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tracing::Instrument;
use url::Url;

use super::complaint::flaw;
use super::format::Format;

/// A download is not worth the patience of a run that has already stored something.
const MOST_ATTEMPTS: u32 = 5;

/// The download runs as a task, so that the runtime may end while the reader's thread waits.
pub(super) struct Body {
    chunks: mpsc::Receiver<Result<Option<Bytes>>>,
    current: Option<Bytes>,
}

/// The body, and the format that its `Content-Type` names.
pub(super) fn start(
    url: &Url,
    options: &ConnectionOptions,
    retry: &RetryPolicy,
    runtime: &Handle,
) -> Result<(Body, Option<Format>)> {
    let url = url.clone();
    let options = options.clone();
    let retry = retry.clone().with_max_attempts(MOST_ATTEMPTS);
    let starting = runtime.spawn(
        async move { retry.run(|| Download::start(url.as_str(), &options)).await }
            .in_current_span(),
    );
    let mut download = runtime.block_on(starting)?.map_err(|error| match error.kind() {
        ErrorKind::Other => error.with_kind(ErrorKind::Input),
        _ => error,
    })?;
    let format = download.header("content-type").and_then(Format::of_media_type);
    let (sender, chunks) = mpsc::channel(2);
    runtime.spawn(
        async move {
            while let Ok(room) = sender.reserve().await {
                let chunk = download.chunk().await;
                let is_last = !matches!(chunk, Ok(Some(_)));
                room.send(chunk);
                if is_last {
                    break;
                }
            }
        }
        .in_current_span(),
    );
    Ok((Body { chunks, current: Some(Bytes::new()) }, format))
}

/// Puts the input's name for the URL, whose normal form hides that its path may hold a password.
pub(super) fn named(error: Error, url: &Url, name: &str) -> Error {
    let text = format!("{error:#}");
    let shown = es_pipe_client::redact_url(url.as_str());
    if shown == name {
        return error;
    }
    let renamed = Error::new(error.kind(), text.replace(&shown, name));
    error.remedies().into_iter().fold(renamed, Error::with_remedy)
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(current) = &mut self.current {
            if !current.is_empty() {
                return current.reader().read(buffer);
            }
            let next = self
                .chunks
                .blocking_recv()
                .unwrap_or_else(|| Err(flaw("the download was abandoned")));
            self.current = next.map_err(io::Error::other)?;
        }
        Ok(0)
    }
}
