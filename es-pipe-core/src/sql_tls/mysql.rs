//! The parameters of MySQL's client, and of the drivers whose URLs people copy.

use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};

use super::TlsFiles;
use super::demand::{Demand, Mode, invalid, is_about_tls, plain, split};
use crate::{Error, Result};

/// The options for a `mysql://` URL.
///
/// # Errors
/// If it is malformed, or asks for something that cannot be done. No error repeats a secret.
pub fn mysql_options(url: &str, files: &TlsFiles) -> Result<MySqlConnectOptions> {
    let (mut url, parameters) = split(url)?;
    let mut demand = Demand::default();
    for (name, value) in &parameters {
        match (&*plain(name), &*value.to_ascii_lowercase()) {
            ("tls" | "ssl" | "verifyservercertificate" | "sslverifyservercert", "true" | "1") => {
                demand.raise_to(Mode::VerifyFull);
            }
            ("usessl" | "requiressl", "true" | "1") => demand.raise_to(Mode::Require),
            (
                "tls"
                | "ssl"
                | "verifyservercertificate"
                | "sslverifyservercert"
                | "usessl"
                | "requiressl",
                "false" | "0",
            ) => {}
            ("sslmode" | "tls", mode) => demand.raise_to(Mode::parse(mode)?),
            ("sslca", _) => demand.ca = Some(value.into()),
            (known @ ("sslcert" | "sslkey"), _) => {
                url.query_pairs_mut().append_pair(known, value);
            }
            (other, _) if is_about_tls(other) && name != "tls-sni-servername" => {
                return Err(Error::usage(format!(
                    "{name} is not supported; ask for TLS with ssl-mode, ssl-ca, ssl-cert and ssl-key"
                )));
            }
            _ => drop(url.query_pairs_mut().append_pair(name, value)),
        }
    }
    if demand.ca.is_some() && demand.mode.is_none_or(|mode| mode == Mode::Require) {
        demand.raise_to(Mode::VerifyCa);
    }
    demand.add_files(files)?;

    let mode = match demand.mode_for_sqlx()? {
        Mode::Disable => MySqlSslMode::Disabled,
        Mode::Prefer => MySqlSslMode::Preferred,
        Mode::Require => MySqlSslMode::Required,
        Mode::VerifyCa => MySqlSslMode::VerifyCa,
        Mode::VerifyFull => MySqlSslMode::VerifyIdentity,
    };
    let mut options = MySqlConnectOptions::from_url(&url).map_err(invalid)?.ssl_mode(mode);
    if let Some(ca) = demand.ca {
        options = options.ssl_ca(ca);
    }
    if let Some((certificate, key)) = &files.client {
        options = options.ssl_client_cert(certificate).ssl_client_key(key);
    }
    Ok(options)
}
