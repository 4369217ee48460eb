//! What a failure below HTTP means for the request: never sent, perhaps carried out, or hopeless.

use std::error::Error as StdError;
use std::io;
use std::time::Duration;

use es_pipe_core::{Error, ErrorKind, Remedy};
use rustls::AlertDescription;

/// A failed exchange with one host.
pub(super) struct Fault {
    pub(super) error: Error,
    /// No byte of the request left, so another host can take it.
    pub(super) never_sent: bool,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, never_sent: false }
    }
}

/// `answered` says that the endpoint has replied before, so its name is no typing mistake.
pub(super) fn classify(cause: reqwest::Error, host: &str, answered: bool) -> Fault {
    let cause = cause.without_url();
    let never_sent = cause.is_connect();
    let root = causes(&cause).last().map(ToString::to_string).unwrap_or_default();
    let mut remedies: &[_] = &[];
    let (kind, message) = if let Some(tls) = causes(&cause).find_map(|e| e.downcast_ref()) {
        match tls_advice(tls) {
            Some((advice, options)) => {
                remedies = options;
                (ErrorKind::Connection, format!("TLS with {host} failed: {tls}; {advice}"))
            }
            None if never_sent => (ErrorKind::Connection, format!("TLS with {host} failed: {tls}")),
            None => (ErrorKind::OutcomeUnknown, format!("the connection to {host} broke: {tls}")),
        }
    } else if cause.is_dns() {
        let kind = if answered { ErrorKind::Unavailable } else { ErrorKind::Connection };
        (kind, format!("cannot find the host of {host}: {root}; check its name"))
    } else if never_sent && root.contains("proxy authorization") {
        (ErrorKind::Denied, format!("the proxy for {host} wants a login; put it in HTTPS_PROXY"))
    } else if never_sent {
        let advice = if answered { "" } else { "; check the address, and that the server is up" };
        (ErrorKind::Unavailable, format!("cannot connect to {host}: {root}{advice}"))
    } else if cause.is_builder() {
        (ErrorKind::Usage, format!("cannot make a request to {host}: {root}"))
    } else {
        // This is all that a TLS port says to plain HTTP.
        let plain = !answered && host.starts_with("http:");
        let advice = if plain { "; if the server uses TLS, write https://" } else { "" };
        (ErrorKind::OutcomeUnknown, format!("the connection to {host} broke: {root}{advice}"))
    };
    let remedies = remedies.iter().copied().map(Remedy::Set);
    Fault { error: remedies.fold(Error::new(kind, message), Error::with_remedy), never_sent }
}

pub(super) fn timed_out(host: &str, limit: Duration) -> Error {
    Error::new(ErrorKind::OutcomeUnknown, format!("{host} timed out: no whole reply in {limit:?}"))
}

/// What to do, and the options that may help.
fn tls_advice(error: &rustls::Error) -> Option<(&'static str, &'static [&'static str])> {
    use AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, CertificateUnknown, UnknownCA,
    };
    match error {
        rustls::Error::InvalidCertificate(_) => Some((
            "check the host's name, and who signed its certificate",
            &["ca_file", "insecure"],
        )),
        rustls::Error::AlertReceived(
            BadCertificate | CertificateExpired | CertificateRequired | CertificateUnknown
            | UnknownCA,
        ) => {
            Some(("the server wants a client certificate that it trusts", &["client_certificate"]))
        }
        rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType) => {
            Some(("if the server does not use TLS, write http://", &[]))
        }
        _ => None,
    }
}

/// The chain of causes. `io::Error::source` skips the error that it wraps, so this steps into it.
fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}
