//! A file fetched from a URL, a chunk at a time.

use std::fmt;

use bytes::Bytes;
use es_pipe_core::{Error, ErrorKind, Result};
use url::Url;

use super::{Http, Reply, fault};
use crate::redact::{redact_url, shown};
use crate::{ConnectionOptions, Credentials};

const MOST_REDIRECTS: usize = 10;

/// The body of a `GET`, which may be of any length and take any time, as long as bytes keep coming.
///
/// ```no_run
/// # use es_pipe_client::{ConnectionOptions, Download};
/// # async fn size() -> es_pipe_core::Result<usize> {
/// let mut file = Download::start("https://example.com/a.csv", &ConnectionOptions::default()).await?;
/// let mut size = 0;
/// while let Some(chunk) = file.chunk().await? {
///     size += chunk.len();
/// }
/// # Ok(size) }
/// ```
pub struct Download {
    http: Http,
    /// For messages.
    name: String,
    response: reqwest::Response,
    length: Option<u64>,
}

impl Download {
    /// Asks for `url`, with its query, and waits for the headers. Redirects are followed, but not
    /// from https to http, and credentials and extra headers stay with the first server.
    ///
    /// # Errors
    /// As for [`Request::send`](crate::Request::send) and [`Reply::success`].
    pub async fn start(url: &str, options: &ConnectionOptions) -> Result<Self> {
        let name = redact_url(url);
        let mut url = Url::parse(url)
            .map_err(|cause| Error::usage(format!("{name} is not a valid URL: {cause}")))?;
        let mut options = options.clone();
        for redirects in 0..=MOST_REDIRECTS {
            options.credentials = options.credentials.or(Credentials::take_from(&mut url));
            // Only the text as typed shows where a password may have run on into the path.
            let hop = if redirects == 0 { name.clone() } else { shown(&url).into() };
            let download = Self::get(&url, hop, &options).await?;
            if download.response.status().is_success() {
                return Ok(download);
            }
            let next = download.header("location").and_then(|location| url.join(location).ok());
            let next =
                next.filter(|next| next.scheme() == "https" || next.scheme() == url.scheme());
            let Some(next) = next.filter(|_| download.response.status().is_redirection()) else {
                return Err(download.into_error().await);
            };
            if next.origin() != url.origin() {
                options.credentials = None;
                options.headers.clear();
                options.identity_files.clear();
            }
            url = next;
        }
        let message = format!("{name} redirects more than {MOST_REDIRECTS} times");
        Err(Error::new(ErrorKind::Connection, message))
    }

    async fn get(url: &Url, name: String, options: &ConnectionOptions) -> Result<Self> {
        let http = Http::for_hosts(vec![url.clone()], options)?;
        let response = Self::wait(&http, &name, http.0.client.get(url.clone()).send()).await?;
        http.0.answered.store(true, std::sync::atomic::Ordering::Relaxed);
        Ok(Self { http, name, length: response.content_length(), response })
    }

    /// A header's value.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    /// The length of the whole body, if the server gave it.
    pub fn content_length(&self) -> Option<u64> {
        self.length
    }

    /// The next bytes, or `None` at the end.
    ///
    /// # Errors
    /// If the body is cut short, or nothing comes for the connection's timeout.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        Self::wait(&self.http, &self.name, self.response.chunk()).await
    }

    async fn wait<T>(
        http: &Http,
        name: &str,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T> {
        let done = tokio::time::timeout(http.timeout(), step).await;
        done.map_err(|_| fault::timed_out(name, http.timeout()))?
            .map_err(|cause| fault::classify(cause, name, http.has_answered()).error)
    }

    async fn into_error(mut self) -> Error {
        let start = self.chunk().await.ok().flatten().unwrap_or_default();
        let request = format!("GET {}", self.name);
        Reply::new(self.http, request, &mut self.response, start).to_error()
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Download({})", self.name)
    }
}
