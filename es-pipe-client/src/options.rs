//! How to talk to a server.

use std::path::{Path, PathBuf};
use std::time::Duration;

use secrecy::SecretString;

use crate::{AwsService, Credentials};

/// Credentials, TLS and deadlines for an [`Http`](crate::Http) or a [`Client`](crate::Client).
///
/// The default trusts the system's roots, waits 60 s for a reply, and follows `HTTP_PROXY`,
/// `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY`, in either letter case. Files are read and values
/// checked when the connection is made.
#[derive(Debug, Clone)]
pub struct ConnectionOptions {
    pub(crate) credentials: Option<Credentials>,
    pub(crate) aws: Option<AwsService>,
    pub(crate) headers: Vec<(String, SecretString)>,
    pub(crate) ca_file: Option<PathBuf>,
    /// The certificate's file, then the key's if it has its own.
    pub(crate) identity_files: Vec<PathBuf>,
    pub(crate) insecure: bool,
    pub(crate) timeout: Duration,
    pub(crate) gzip_replies: bool,
    pub(crate) proxy_variables: bool,
}

impl Default for ConnectionOptions {
    fn default() -> Self {
        Self {
            credentials: None,
            aws: None,
            headers: Vec::new(),
            ca_file: None,
            identity_files: Vec::new(),
            insecure: false,
            timeout: Duration::from_secs(60),
            gzip_replies: false,
            proxy_variables: true,
        }
    }
}

impl ConnectionOptions {
    /// Logs in with these, whatever the URL or the target holds.
    #[must_use]
    pub fn with_credentials(mut self, credentials: Credentials) -> Self {
        self.credentials = Some(credentials);
        self.aws = None;
        self
    }

    /// Signs each request for Amazon OpenSearch Service, in place of any other login. It needs the
    /// feature `aws`.
    ///
    /// The credentials come from AWS's usual chain, and are renewed before they expire. The region
    /// is the one in the host's name, or else that of the environment or the profile.
    #[must_use]
    pub fn with_aws_sigv4(mut self, service: AwsService) -> Self {
        self.credentials = None;
        self.aws = Some(service);
        self
    }

    /// Drops the login, for a server that it may not be meant for.
    #[must_use]
    pub fn without_credentials(mut self) -> Self {
        self.credentials = None;
        self.aws = None;
        self.headers.retain(|(name, _)| !is_login_header(name));
        self
    }

    /// Adds a header to every request. Its value is kept as a secret.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into().into()));
        self
    }

    /// Trusts the certificates in this PEM file, in place of the system's roots.
    #[must_use]
    pub fn with_ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca_file = Some(path.into());
        self
    }

    /// Presents the certificate in this PEM file. Without `key`, the same file holds the key.
    #[must_use]
    pub fn with_client_certificate(
        mut self,
        certificate: impl Into<PathBuf>,
        key: Option<PathBuf>,
    ) -> Self {
        self.identity_files = std::iter::once(certificate.into()).chain(key).collect();
        self
    }

    /// Accepts any server certificate, so anyone on the way can read and change the traffic.
    #[must_use]
    pub fn with_insecure(mut self, insecure: bool) -> Self {
        self.insecure = insecure;
        self
    }

    /// Limits a request, from its start to the last byte of its reply. For a
    /// [`Download`](crate::Download) it limits each wait for more bytes.
    #[must_use]
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Asks for gzipped replies, which trades both sides' CPU time for bandwidth.
    #[must_use]
    pub fn with_gzip_replies(mut self, gzip: bool) -> Self {
        self.gzip_replies = gzip;
        self
    }

    /// Whether to follow the proxy variables. Without them, every connection is direct.
    #[must_use]
    pub fn with_proxy_variables(mut self, follow: bool) -> Self {
        self.proxy_variables = follow;
        self
    }

    /// What requests are signed for, if they are.
    pub fn aws_service(&self) -> Option<AwsService> {
        self.aws
    }

    /// The file of a private CA, if one was given.
    pub fn ca_file(&self) -> Option<&Path> {
        self.ca_file.as_deref()
    }

    /// The files of a client certificate and of its key, which may be one, if they were given.
    pub fn client_certificate(&self) -> Option<(&Path, &Path)> {
        Some((self.identity_files.first()?, self.identity_files.last()?))
    }

    /// The limit on one request.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }
}

pub(crate) fn is_login_header(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "key", "token", "secret", "cookie"].iter().any(|word| name.contains(word))
}
