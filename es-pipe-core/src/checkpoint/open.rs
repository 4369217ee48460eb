//! From the text of `--checkpoint` to a store.

use super::{Checkpoint, FileCheckpoint};
use crate::{Error, Result};

const FORMS: &str = "write a file's path, or a sqlite://, postgres:// or mysql:// URL";

/// The store that `location` names: a file's path, or a `sqlite://`, `postgres://` or `mysql://`
/// URL. Nothing is touched until the store is used.
///
/// ```
/// assert!(es_pipe_core::open_checkpoint("jobs.json").is_ok());
/// assert!(es_pipe_core::open_checkpoint("redis://localhost").is_err());
/// ```
///
/// # Errors
/// Of kind [`Usage`](crate::ErrorKind::Usage) if the URL is malformed, or its database's feature is
/// off. No message repeats the URL.
pub fn open_checkpoint(location: &str) -> Result<Box<dyn Checkpoint>> {
    Ok(open(location)?.0)
}

/// What messages may call the store at `location`: no user, password or parameter is in it.
pub fn checkpoint_name(location: &str) -> String {
    open(location).map_or_else(|_| "the checkpoint".to_owned(), |(_, name)| name)
}

fn open(location: &str) -> Result<(Box<dyn Checkpoint>, String)> {
    match Database::of(location) {
        None => open_file(location),
        #[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
        Some(_) => {
            let store = super::SqlCheckpoint::new(location)?;
            let name = store.to_string();
            Ok((Box::new(store), name))
        }
        #[cfg(not(any(feature = "sqlite", feature = "postgres", feature = "mysql")))]
        Some((database, _)) => Err(database.not_built()),
    }
}

fn open_file(location: &str) -> Result<(Box<dyn Checkpoint>, String)> {
    let path = location.strip_prefix("file://").unwrap_or(location);
    // A mistyped URL must not become a file's name, nor show in an error, with its password.
    let has_login = path.split_once(':').is_some_and(|(_, rest)| rest.contains('@'));
    if path.is_empty() || path.contains("://") || has_login || path.contains("password=") {
        return Err(unknown_form());
    }
    if path == "-" || path.ends_with(std::path::is_separator) {
        return Err(Error::usage(format!("the checkpoint {path} is not a file: {FORMS}")));
    }
    Ok((Box::new(FileCheckpoint::new(path)), path.to_owned()))
}

pub(super) fn unknown_form() -> Error {
    Error::usage(format!("that is no kind of checkpoint: {FORMS}"))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Database {
    Sqlite,
    Postgres,
    Mysql,
}

impl Database {
    /// The database that a URL's scheme names, and what follows the colon.
    pub(super) fn of(url: &str) -> Option<(Self, &str)> {
        let (scheme, rest) = url.trim().split_once(':')?;
        let database = match scheme.to_ascii_lowercase().as_str() {
            "sqlite" => Self::Sqlite,
            "postgres" | "postgresql" | "asyncpg" | "psycopg" => Self::Postgres,
            "mysql" | "mariadb" => Self::Mysql,
            _ => return None,
        };
        Some((database, rest))
    }

    /// Also the name of its feature.
    pub(super) fn scheme(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
        }
    }

    pub(super) fn not_built(self) -> Error {
        let feature = self.scheme();
        Error::usage(format!("a {feature}:// checkpoint needs es-pipe-core's {feature} feature"))
    }
}
