//! From the text of `--checkpoint` to a store.

use super::{Checkpoint, FileCheckpoint};
use crate::{Error, Result};

const FORMS: &str = "write a file's path, or a sqlite://, postgres:// or mysql:// URL";

/// The store at a file's path, or at a `sqlite://`, `postgres://` or `mysql://` URL, and what
/// messages may call it. No error repeats the URL. It is plumbing for the `es-pipe` crate.
#[doc(hidden)]
pub fn file_or_database(location: &str) -> Result<(Box<dyn Checkpoint>, String)> {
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
