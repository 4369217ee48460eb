//! Gives a database's URL at least the TLS that the database's own client would, or refuses it.
//! Queries and checkpoints share it. It is no part of the public API.
//!
//! sqlx drops the parameters that it does not know, checks a certificate in fewer modes, and trusts
//! the system's authorities beside a named one.

#[cfg(any(feature = "postgres", feature = "mysql"))]
mod demand;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;

use std::path::PathBuf;

#[cfg(feature = "mysql")]
pub use self::mysql::mysql_options;
#[cfg(feature = "postgres")]
pub use self::postgres::postgres_options;

/// Files that are given beside a URL, and outrank its own.
#[derive(Debug, Clone, Default)]
pub struct TlsFiles {
    /// The authority that must have signed the server's certificate.
    pub ca: Option<PathBuf>,
    /// A client's certificate, and its key.
    pub client: Option<(PathBuf, PathBuf)>,
}
