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

/// A URL that has no credentials, up to the end of its path.
pub(crate) fn shown(url: &Url) -> &str {
    url[..url::Position::AfterPath].trim_end_matches('/')
}

/// `url` without its credentials, query and fragment, for a message. It need not be valid.
///
/// ```
/// # use es_pipe_client::redact_url;
/// assert_eq!(redact_url("https://ada:pw@host/a.csv?token=t"), "https://host/a.csv");
/// ```
pub fn redact_url(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let authority = &rest[..rest.find(['/', '?', '#', '\\']).unwrap_or(rest.len())];
    // What follows a line break is another setting that ran into this one.
    let is_end = |c: char| matches!(c, '?' | '#') || c.is_control();
    let to_path_end = |text: &str| text[..text.find(is_end).unwrap_or(text.len())].to_owned();
    let Some((before, after)) = rest.rsplit_once('@') else {
        return format!("{scheme}{}", to_path_end(rest));
    };
    // A password with a bare `/`, `?` or `#` runs on past the authority, and often spoils its port.
    if Url::parse(&format!("http://{authority}")).is_err() {
        return format!("{scheme}{}", to_path_end(after));
    }
    if before.len() < authority.len() || !may_be_a_login(authority) {
        let login_end = authority.rfind('@').map_or(0, |at| at + 1);
        return format!("{scheme}{}", to_path_end(&rest[login_end..]));
    }
    // Read one way, `before` ends in a password. Read the other, `after` may be part of a query.
    let first_word = authority.split([':', '@']).next().unwrap_or_default();
    let first_word = if authority.contains('@') { "" } else { first_word };
    let after = if before.contains(is_end) { String::new() } else { to_path_end(after) };
    format!("{scheme}{first_word}…{after}")
}

/// Whether what reads as a host and port may be a user and the start of a password, as in
/// `http://ada:12/34@host`.
pub(crate) fn may_be_a_login(authority: &str) -> bool {
    let Some((user, _)) = authority.split_once(':') else { return false };
    !(user == "localhost" || user.starts_with('[') || user.parse::<std::net::Ipv4Addr>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Credentials;

    #[test]
    fn a_redacted_url_has_no_password_however_it_was_typed() {
        for password in ["plain", "a@b", "a/b", "a?b", "a#b", "a%2Fb"] {
            assert_eq!(redact_url(&format!("http://u:{password}@h:1/i?k=v")), "http://h:1/i");
        }
        for password in ["12/SECRET", "/SECRET", "80/SECRET?a", "12#SECRET", "a@SECRET/SECRET"] {
            let shown = redact_url(&format!("http://u:{password}@h:1/i?k=SECRET"));
            assert!(!shown.contains("SECRET") && !shown.contains("12"), "{shown}");
        }
        assert_eq!(redact_url("http://h:1/a?to=a@b&k=SECRET"), "http://h…");
        assert_eq!(redact_url("http://localhost:1/a@2.csv"), "http://localhost:1/a@2.csv");
        assert_eq!(redact_url("http://h:1\rKEY=secret"), "http://h:1");
        assert_eq!(redact_url("https://cdn/pkg@2/a.json#x"), "https://cdn/pkg@2/a.json");
    }

    #[test]
    fn a_quoted_reply_has_no_secret_and_no_control_character() {
        let login = Credentials::basic("ada", "hunter2");
        let options = ConnectionOptions::default().with_credentials(login);
        let http = Http::new("http://localhost:9200", &options).unwrap();
        let quoted = http.quote("bad\n\x1b[31m hunter2 in Basic YWRhOmh1bnRlcjI=");
        assert_eq!(quoted, "bad [31m *** in Basic ***");
    }
}
