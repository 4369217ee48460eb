//! libpq's parameters, variables and files.

use std::path::PathBuf;

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use super::TlsFiles;
use super::demand::{Demand, Mode, invalid, is_about_tls, plain, split, variable};
use crate::{Error, Result};

/// What sqlx cannot do: the parameter, its variable, and the values that ask for none of it.
const UNSUPPORTED: [(&str, &str, &[&str]); 10] = [
    ("channel_binding", "PGCHANNELBINDING", &["disable", "prefer"]),
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("require_auth", "PGREQUIREAUTH", &[]),
    ("requirepeer", "PGREQUIREPEER", &[]),
    ("service", "PGSERVICE", &[]),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", &["tlsv1", "tlsv1.1", "tlsv1.2"]),
    ("sslcertmode", "PGSSLCERTMODE", &["allow"]),
    ("sslcrl", "PGSSLCRL", &[]),
    ("sslcrldir", "PGSSLCRLDIR", &[]),
    ("sslnegotiation", "PGSSLNEGOTIATION", &["postgres"]),
];

/// The parameters that sqlx takes beyond those for TLS.
const OTHERS: [&str; 9] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "statement-cache-capacity",
    "user",
];

/// The options for a `postgres://` URL.
///
/// # Errors
/// If it is malformed, or asks for something that cannot be done. No error repeats a secret.
pub fn postgres_options(url: &str, files: &TlsFiles) -> Result<PgConnectOptions> {
    let (mut url, parameters) = split(url)?;
    refuse_unsupported(&parameters)?;
    let mut demand = Demand::default();
    for (name, value) in &parameters {
        match (&*plain(name), value.as_str()) {
            ("ssl" | "requiressl", "true" | "1") => demand.raise_to(Mode::Require),
            ("ssl" | "requiressl", "false" | "0") | ("sslsni" | "sslcompression", _) => {}
            // es2loki's driver calls the mode `ssl`.
            ("sslmode" | "ssl", mode) => demand.raise_to(Mode::parse(mode)?),
            ("sslrootcert" | "sslca", file) => demand.ca = Some(file.into()),
            _ if UNSUPPORTED.iter().any(|(known, ..)| plain(known) == plain(name)) => {}
            (known @ ("sslcert" | "sslkey"), file) => {
                url.query_pairs_mut().append_pair(known, file);
            }
            (other, _) if is_about_tls(other) => return Err(unsupported(name)),
            _ if OTHERS.contains(&name.as_str()) || name.starts_with("options[") => {
                url.query_pairs_mut().append_pair(name, value);
            }
            // sqlx would log the value too, which may be a password under a mistyped name.
            _ => tracing::warn!("the parameter {name:?} in the database's URL is ignored"),
        }
    }
    add_defaults(&mut demand)?;
    demand.add_files(files)?;

    let mode = match demand.mode_for_sqlx()? {
        Mode::Disable => PgSslMode::Disable,
        Mode::Prefer => PgSslMode::Prefer,
        Mode::Require => PgSslMode::Require,
        Mode::VerifyCa => PgSslMode::VerifyCa,
        Mode::VerifyFull => PgSslMode::VerifyFull,
    };
    let mut options = PgConnectOptions::from_url(&url).map_err(invalid)?.ssl_mode(mode);
    options = match demand.ca {
        Some(ca) => options.ssl_root_cert(ca),
        // sqlx would take the `system` in `PGSSLROOTCERT` for a file.
        None => options.ssl_root_cert_from_pem(Vec::new()),
    };
    if let Some((certificate, key)) = &files.client {
        options = options.ssl_client_cert(certificate).ssl_client_key(key);
    }
    Ok(options)
}

fn refuse_unsupported(parameters: &[(String, String)]) -> Result<()> {
    for (name, variable_name, harmless) in UNSUPPORTED {
        let given = parameters.iter().rfind(|(given, _)| plain(given) == plain(name));
        let (name, value) = match given {
            Some((_, value)) => (name, value.clone()),
            None => (variable_name, variable(variable_name).unwrap_or_default()),
        };
        if !value.is_empty() && !harmless.contains(&&*value.to_ascii_lowercase()) {
            return Err(unsupported(name));
        }
    }
    Ok(())
}

fn unsupported(name: &str) -> Error {
    Error::usage(format!(
        "{name} is not supported; to connect without it, leave it out, and have the server \
         checked with sslmode=verify-full"
    ))
}

/// Fills in what the URL leaves out, as libpq does.
fn add_defaults(demand: &mut Demand) -> Result<()> {
    if demand.mode.is_none() {
        demand.mode = match variable("PGSSLMODE") {
            Some(mode) => Some(Mode::parse(&mode).map_err(|error| error.context("PGSSLMODE"))?),
            None => variable("PGREQUIRESSL").filter(|on| on == "1").map(|_| Mode::Require),
        };
    }
    let named = demand.ca.take().filter(|file| !file.as_os_str().is_empty());
    demand.ca = named.or_else(|| variable("PGSSLROOTCERT").map(PathBuf::from));
    if demand.ca.take_if(|file| file.as_os_str() == "system").is_some() {
        demand.raise_to(Mode::VerifyFull);
        return Ok(());
    }
    demand.ca = demand.ca.take().or_else(|| users_file("root.crt"));
    if demand.ca.is_some() && demand.mode >= Some(Mode::Require) {
        demand.raise_to(Mode::VerifyCa);
        if let Some(revoked) = users_file("root.crl") {
            return Err(unsupported(&revoked.display().to_string()));
        }
    }
    Ok(())
}

/// The file in libpq's folder of the user, if it is there.
fn users_file(name: &str) -> Option<PathBuf> {
    let folder = match cfg!(windows) {
        true => PathBuf::from(variable("APPDATA")?).join("postgresql"),
        false => std::env::home_dir()?.join(".postgresql"),
    };
    Some(folder.join(name)).filter(|file| file.exists())
}
