//! One configured endpoint, and single attempts at requests to it.

mod download;
mod fault;
mod reply;
mod request;
mod server_error;
mod setup;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use es_pipe_core::Result;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

pub use download::Download;
pub use reply::Reply;
pub use request::{Method, Request};
pub use server_error::ServerError;

use crate::aws::Signing;
use crate::redact::shown;
use crate::{AwsService, ConnectionOptions, Target};

/// A server, or several that stand for one, with its credentials, TLS and deadline.
/// Clones share their connections.
///
/// Requests go to one host until it fails, and then to the next. Redirects are never followed.
///
/// ```no_run
/// # use es_pipe_client::{ConnectionOptions, Http};
/// # async fn ready() -> es_pipe_core::Result<()> {
/// let options = ConnectionOptions::default().with_header("X-Scope-OrgID", "team-a");
/// let loki = Http::new("http://localhost:3100", &options)?;
/// loki.get(["ready"]).send().await?.success()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Http(Arc<Endpoint>);

struct Endpoint {
    client: reqwest::Client,
    /// Never empty, and without credentials.
    hosts: Vec<Url>,
    current: AtomicUsize,
    answered: AtomicBool,
    timeout: Duration,
    gzip_replies: bool,
    has_login: bool,
    secrets: Vec<SecretString>,
    aws: Option<AwsService>,
    signing: Option<Signing>,
}

impl Http {
    /// An endpoint at `urls`, as [`Target::cluster`] reads them. Nothing is sent yet.
    ///
    /// # Errors
    /// If a URL, a certificate file or a header is unusable.
    pub fn new(urls: &str, options: &ConnectionOptions) -> Result<Self> {
        Self::for_target(&Target::cluster(urls)?, options)
    }

    pub(crate) fn for_target(target: &Target, options: &ConnectionOptions) -> Result<Self> {
        Self::for_hosts(target.hosts().to_vec(), &target.complete(options))
    }

    fn for_hosts(hosts: Vec<Url>, options: &ConnectionOptions) -> Result<Self> {
        let logins =
            options.headers.iter().filter(|(name, _)| crate::options::is_login_header(name));
        let mut secrets: Vec<_> = logins.map(|(_, value)| value.clone()).collect();
        secrets.extend(options.credentials.iter().flat_map(|login| login.secrets()));
        Ok(Self(Arc::new(Endpoint {
            client: setup::build_client(&hosts, options)?,
            hosts,
            current: AtomicUsize::new(0),
            answered: AtomicBool::new(false),
            timeout: options.timeout,
            gzip_replies: options.gzip_replies,
            has_login: !secrets.is_empty()
                || !options.identity_files.is_empty()
                || options.aws.is_some(),
            secrets,
            aws: options.aws,
            signing: options.aws.map(Signing::new).transpose()?,
        })))
    }

    /// A request for `path`, under the endpoint's own path prefix. Each item is one segment and is
    /// percent-encoded, so a name can never reach another API.
    pub fn request(&self, method: Method, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        Request::new(self.clone(), method, path)
    }

    /// A `GET` [request](Self::request).
    pub fn get(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        self.request(Method::Get, path)
    }

    /// A `POST` [request](Self::request).
    pub fn post(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        self.request(Method::Post, path)
    }

    /// A `PUT` [request](Self::request).
    pub fn put(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        self.request(Method::Put, path)
    }

    /// A `DELETE` [request](Self::request). A cluster expands `*` and `,` even when they are
    /// encoded, so [check](crate::check_index_name) a user's name first.
    pub fn delete(&self, path: impl IntoIterator<Item: AsRef<str>>) -> Request {
        self.request(Method::Delete, path)
    }

    /// The limit on one request.
    pub fn timeout(&self) -> Duration {
        self.0.timeout
    }

    /// What its requests are signed for, if they are.
    pub fn aws_service(&self) -> Option<AwsService> {
        self.0.aws
    }

    /// Whether `target` has the same addresses, so that this login may be used for it.
    pub fn has_hosts_of(&self, target: &Target) -> bool {
        self.0.hosts.iter().map(shown).eq(target.hosts().iter().map(shown))
    }

    /// Whether any request has had a reply, of whatever status.
    pub fn has_answered(&self) -> bool {
        self.0.answered.load(Ordering::Relaxed)
    }

    /// Leaves the host at `index`, unless another request has already moved on.
    fn fail_over(&self, index: usize) {
        let next = (index + 1) % self.0.hosts.len();
        let _ = self.0.current.compare_exchange(index, next, Ordering::Relaxed, Ordering::Relaxed);
    }

    /// A server's words, fit for a message: short, on one line, and with no secret echoed.
    pub fn quote(&self, text: &str) -> String {
        const LONGEST: usize = 600;
        let token = self.0.signing.as_ref().and_then(Signing::secret);
        let secrets = self.0.secrets.iter().chain(&token).map(ExposeSecret::expose_secret);
        // Striking a letter or two would garble the message, and give them away.
        let secrets = secrets.filter(|secret| secret.len() > 3);
        let text = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if line.len() > LONGEST {
            line.replace_range(line.floor_char_boundary(LONGEST).., "…");
        }
        line
    }
}

/// The first host's address, with no secret.
impl fmt::Display for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(shown(&self.0.hosts[0]))
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Http").field(&self.0.hosts.iter().map(shown).collect::<Vec<_>>()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Credentials;

    #[test]
    fn a_quoted_reply_has_no_secret_and_no_control_character() {
        let login = Credentials::basic("ada", "hunter2");
        let options = ConnectionOptions::default().with_credentials(login);
        let http = Http::new("http://localhost:9200", &options).unwrap();
        let quoted = http.quote("bad\n\x1b[31m hunter2 in Basic YWRhOmh1bnRlcjI=");
        assert_eq!(quoted, "bad [31m *** in Basic ***");
    }
}
