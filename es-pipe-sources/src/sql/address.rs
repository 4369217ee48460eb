//! Which database a URL names.

use std::path::Path;

use es_pipe_core::sql_tls::TlsFiles;
use es_pipe_core::{Error, Result};

use super::session::Session;

/// Holds the password, so it has no `Debug`.
pub(super) enum Address {
    #[cfg(feature = "mysql")]
    Mysql(Box<sqlx::mysql::MySqlConnectOptions>),
    #[cfg(feature = "postgres")]
    Postgres(Box<sqlx::postgres::PgConnectOptions>),
    #[cfg(feature = "sqlite")]
    Sqlite(Box<sqlx::sqlite::SqliteConnectOptions>),
}

impl Address {
    /// No error repeats the URL.
    #[cfg_attr(not(any(feature = "mysql", feature = "postgres")), expect(unused_variables))]
    pub(super) fn parse(url: &str, files: &TlsFiles) -> Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let scheme = match &*scheme.to_ascii_lowercase() {
            "postgres" | "postgresql" => "postgres",
            "mysql" | "mariadb" => "mysql",
            "sqlite" => "sqlite",
            _ => {
                return Err(Error::usage("a database is a postgres://, mysql:// or sqlite:// URL"));
            }
        };
        let refuse = |why: &str| Error::usage(format!("the {scheme}:// input {why}"));
        // The rest of such a password would be taken for the database's name, which is shown.
        let after_host = rest.split_once(['/', '?', '#']).unwrap_or_default().1;
        if scheme != "sqlite" && after_host.contains('@') {
            return Err(refuse(
                "has an @ after its host; in a password, write / ? # as %2F %3F %23",
            ));
        }
        let url = format!("{scheme}://{rest}");
        let address = match scheme {
            #[cfg(feature = "mysql")]
            "mysql" => es_pipe_core::sql_tls::mysql_options(&url, files)
                .map(|options| Self::Mysql(Box::new(options))),
            #[cfg(feature = "postgres")]
            "postgres" => es_pipe_core::sql_tls::postgres_options(&url, files)
                .map(|options| Self::Postgres(Box::new(options))),
            #[cfg(feature = "sqlite")]
            "sqlite" => url
                .parse()
                .map(|options| Self::Sqlite(Box::new(options)))
                .map_err(|cause: sqlx::Error| Error::usage(cause.to_string())),
            _ => return Err(refuse(&format!("needs the {scheme} feature of es-pipe-sources"))),
        };
        address.map_err(|cause| refuse("is not a valid URL").with_source(format!("{cause:#}")))
    }

    /// The URL without its user, password and parameters.
    pub(super) fn name(&self) -> String {
        match self {
            #[cfg(feature = "mysql")]
            Self::Mysql(it) => {
                let database = it.get_database().unwrap_or_default();
                format!("mysql://{}:{}/{database}", it.get_host(), it.get_port())
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(it) => {
                let database = it.get_database().unwrap_or_default();
                format!("postgres://{}:{}/{database}", it.get_host(), it.get_port())
            }
            #[cfg(feature = "sqlite")]
            Self::Sqlite(it) => format!("sqlite://{}", it.get_filename().display()),
        }
    }

    pub(super) fn file(&self) -> Option<&Path> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(options) => Some(options.get_filename()),
            #[allow(unreachable_patterns)]
            _ => None,
        }
    }

    pub(super) async fn connect(&self) -> sqlx::Result<Box<dyn Session>> {
        Ok(match self {
            #[cfg(feature = "mysql")]
            Self::Mysql(options) => Box::new(super::mysql::connect(options).await?),
            #[cfg(feature = "postgres")]
            Self::Postgres(options) => Box::new(super::postgres::connect(options).await?),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(options) => Box::new(super::sqlite::connect(options).await?),
        })
    }
}
