//! What a URL asks of TLS, in terms that both databases share.

use std::path::{Path, PathBuf};

use url::Url;

use super::TlsFiles;
use crate::{Error, Result};

/// From the weakest to the strongest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    /// By the name that either database, or one of their drivers, has for it.
    pub(super) fn parse(name: &str) -> Result<Self> {
        Ok(match &*plain(name) {
            "disable" | "disabled" => Self::Disable,
            // sqlx takes `allow` for `disable`, which a server that demands TLS refuses.
            "allow" | "prefer" | "preferred" => Self::Prefer,
            "require" | "required" | "skipverify" | "trust" => Self::Require,
            "verifyca" => Self::VerifyCa,
            "verifyfull" | "verifyidentity" => Self::VerifyFull,
            _ => return Err(Error::usage(format!("{name:?} is no TLS mode"))),
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Demand {
    /// The strongest that was asked for.
    pub(super) mode: Option<Mode>,
    pub(super) ca: Option<PathBuf>,
}

impl Demand {
    pub(super) fn raise_to(&mut self, mode: Mode) {
        self.mode = self.mode.max(Some(mode));
    }

    pub(super) fn add_files(&mut self, files: &TlsFiles) -> Result<()> {
        if self.mode == Some(Mode::Disable) && (files.ca.is_some() || files.client.is_some()) {
            return Err(Error::usage("a certificate was given, but the URL turns TLS off"));
        }
        if let Some(ca) = &files.ca {
            self.ca = Some(ca.clone());
            self.raise_to(Mode::VerifyCa);
        }
        if files.client.is_some() {
            self.raise_to(Mode::Require);
        }
        Ok(())
    }

    /// The mode in which sqlx gives what was asked for.
    pub(super) fn mode_for_sqlx(&self) -> Result<Mode> {
        match (self.mode.unwrap_or(Mode::Prefer), &self.ca) {
            (Mode::VerifyCa, None) => Err(Error::usage("it asks to verify a CA, and names none")),
            // Without the host's name, any certificate from a public authority would pass.
            (Mode::VerifyCa, Some(ca)) if !is_only_authority(ca) => Ok(Mode::VerifyFull),
            (mode, _) => Ok(mode),
        }
    }
}

/// Whether the usual variables put `ca` in the place of the system's authorities.
fn is_only_authority(ca: &Path) -> bool {
    variable("SSL_CERT_FILE").is_some_and(|file| ca == Path::new(&file))
        && variable("SSL_CERT_DIR").is_none()
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// In lower case and without separators, since each driver spells a name in its own way.
pub(super) fn plain(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', '_'], "")
}

pub(super) fn is_about_tls(plain_name: &str) -> bool {
    ["ssl", "tls", "cert"].iter().any(|word| plain_name.contains(word))
}

/// The URL without its parameters, and those.
pub(super) fn split(url: &str) -> Result<(Url, Vec<(String, String)>)> {
    let mut url = Url::parse(url).map_err(|cause| Error::usage(cause.to_string()))?;
    let parameters = url.query_pairs().into_owned().collect();
    url.set_query(None);
    Ok((url, parameters))
}

pub(super) fn invalid(cause: sqlx::Error) -> Error {
    match cause {
        sqlx::Error::Configuration(cause) => Error::usage(cause.to_string()),
        cause => Error::usage(cause.to_string()),
    }
}
