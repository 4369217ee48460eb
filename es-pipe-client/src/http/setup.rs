//! From options to a configured HTTP client.

use std::path::Path;
use std::time::Duration;

use es_pipe_core::{Error, ErrorKind, Result};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, ClientBuilder, Identity};
use secrecy::ExposeSecret;
use url::Url;

use crate::ConnectionOptions;

const LONGEST_CONNECT: Duration = Duration::from_secs(10);

pub(super) fn build_client(hosts: &[Url], options: &ConnectionOptions) -> Result<reqwest::Client> {
    if options.timeout.is_zero() {
        return Err(Error::usage("the timeout must be longer than zero"));
    }
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("es-pipe/", env!("CARGO_PKG_VERSION")))
        .default_headers(default_headers(options)?)
        // Another crate may turn HTTP/2 on, which would put all requests on one connection.
        .http1_only()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        // Requests unzip their own replies: reqwest's feature would change the host's clients too.
        .no_gzip()
        // Shorter than the request's deadline, so that "never sent" is told from "no reply".
        .connect_timeout(LONGEST_CONNECT.min(options.timeout.mul_f64(0.75)))
        // Load balancers drop idle connections at 60 s, and a request lost that way is in doubt.
        .pool_idle_timeout(Duration::from_secs(30));
    if !options.proxy_variables {
        builder = builder.no_proxy();
    }
    let uses_tls = hosts.iter().any(|host| host.scheme() == "https")
        || (options.proxy_variables && plain_http_has_a_tls_proxy());
    with_tls(builder, options, uses_tls)?.build().map_err(|cause| {
        let message = "cannot set up TLS; check the certificate files, or the system's roots";
        Error::new(ErrorKind::Connection, message).with_source(cause)
    })
}

fn plain_http_has_a_tls_proxy() -> bool {
    ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https://")))
}

fn with_tls(
    mut builder: ClientBuilder,
    options: &ConnectionOptions,
    uses_tls: bool,
) -> Result<ClientBuilder> {
    if let Some(path) = &options.ca_file {
        let roots = Certificate::from_pem_bundle(&read(path, "CA file")?).unwrap_or_default();
        if roots.is_empty() {
            let path = path.display();
            return Err(Error::usage(format!("the CA file {path} holds no PEM certificate")));
        }
        builder = builder.tls_certs_only(roots);
    } else if !uses_tls {
        // Reading the system's roots takes longer than a small load, and there may be none.
        builder = builder.tls_certs_only([]);
    }
    if let Some(certificate) = options.identity_files.first() {
        let files =
            options.identity_files.iter().map(|path| read(path, "client certificate or key"));
        let pem = files.collect::<Result<Vec<_>>>()?.join(&b'\n');
        builder = builder.identity(Identity::from_pem(&pem).map_err(|_| {
            Error::usage(format!(
                "cannot use the client certificate {}: it and its private key must both be given, \
                 as PEM with no passphrase",
                certificate.display()
            ))
        })?);
    }
    Ok(builder.tls_danger_accept_invalid_certs(options.insecure))
}

fn read(path: &Path, what: &str) -> Result<Vec<u8>> {
    let mut pem = std::fs::read(path).map_err(|cause| {
        Error::usage(format!("cannot read the {what} {}", path.display())).with_source(cause)
    })?;
    if pem.starts_with("\u{feff}".as_bytes()) {
        pem.drain(..3);
    }
    Ok(pem)
}

fn default_headers(options: &ConnectionOptions) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in &options.headers {
        let (name, value) = header(name, value.expose_secret())?;
        headers.insert(name, value);
    }
    if let Some(login) =
        options.credentials.as_ref().filter(|_| !headers.contains_key(AUTHORIZATION))
    {
        headers.insert(AUTHORIZATION, header("Authorization", login.header().expose_secret())?.1);
    }
    Ok(headers)
}

/// Neither part is quoted unless it is known to be a name, as a slip may put a secret in either.
pub(super) fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(name)
        .map_err(|_| Error::usage("a header's name may hold only letters, digits and dashes"))?;
    let mut value = HeaderValue::try_from(value).map_err(|_| {
        Error::usage(format!("the {name} header's value holds a line break or control character"))
    })?;
    value.set_sensitive(true);
    Ok((name, value))
}
