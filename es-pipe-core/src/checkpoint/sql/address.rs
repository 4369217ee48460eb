//! Which database a URL names, and how to connect to it.

use std::time::Duration;

use super::session::{Session, explain};
use crate::checkpoint::open::{Database, unknown_form};
use crate::{Error, ErrorKind, Result};

/// The longest that one call may take, connecting included.
const DEADLINE: Duration = Duration::from_secs(15);

/// Holds the password, so it has no `Debug`.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) database: Database,
    /// The URL without its user, password and parameters.
    pub(super) name: String,
    /// What a server's locks must be told apart by: the database's name.
    pub(super) scope: String,
    options: Options,
}

#[derive(Clone)]
enum Options {
    #[cfg(feature = "sqlite")]
    Sqlite(Box<sqlx::sqlite::SqliteConnectOptions>),
    #[cfg(feature = "postgres")]
    Postgres(Box<sqlx::postgres::PgConnectOptions>),
    #[cfg(feature = "mysql")]
    Mysql(Box<sqlx::mysql::MySqlConnectOptions>),
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let (database, rest) = Database::of(url).ok_or_else(unknown_form)?;
        let scheme = database.scheme();
        let refuse = |why: &str| Error::usage(format!("the {scheme}:// checkpoint URL {why}"));
        let unusable = |cause: String| refuse("is not valid").with_source(cause);
        if database != Database::Sqlite {
            check_server_url(rest).map_err(refuse)?;
        }
        let url = format!("{scheme}:{rest}");
        let (options, place, scope) = match database {
            #[cfg(feature = "sqlite")]
            Database::Sqlite => {
                let options = url.parse::<sqlx::sqlite::SqliteConnectOptions>();
                let options = options.map_err(|cause| unusable(cause.to_string()))?;
                let place = options.get_filename().display().to_string();
                if place.is_empty() || url.contains(":memory:") || url.contains("mode=memory") {
                    return Err(refuse("names no file; write sqlite://jobs.db"));
                }
                let options = options.create_if_missing(true).busy_timeout(DEADLINE / 2);
                (Options::Sqlite(options.into()), place, String::new())
            }
            #[cfg(feature = "postgres")]
            Database::Postgres => {
                let options = crate::sql_tls::postgres_options(&url, &Default::default());
                let options = options.map_err(|cause| unusable(format!("{cause:#}")))?;
                // PgBouncer refuses a client that asks for this, and no float is ever read.
                let options = options.extra_float_digits(None);
                let name = options.get_database().unwrap_or_default();
                let place = format!("{}:{}/{name}", options.get_host(), options.get_port());
                (Options::Postgres(options.into()), place, String::new())
            }
            #[cfg(feature = "mysql")]
            Database::Mysql => {
                let options = crate::sql_tls::mysql_options(&url, &Default::default());
                let options = options.map_err(|cause| unusable(format!("{cause:#}")))?;
                let Some(name) = options.get_database().map(str::to_owned) else {
                    return Err(refuse("names no database; write mysql://USER@HOST/DATABASE"));
                };
                let place = format!("{}:{}/{name}", options.get_host(), options.get_port());
                (Options::Mysql(options.into()), place, name)
            }
            #[allow(unreachable_patterns)]
            _ => return Err(database.not_built()),
        };
        Ok(Self { database, name: format!("{scheme}://{place}"), scope, options })
    }

    /// The database's file, if it is one.
    pub(super) fn file(&self) -> Option<&std::path::Path> {
        match &self.options {
            #[cfg(feature = "sqlite")]
            Options::Sqlite(options) => Some(options.get_filename()),
            #[allow(unreachable_patterns)]
            _ => None,
        }
    }

    pub(super) async fn connect(&self) -> sqlx::Result<Session> {
        use sqlx::ConnectOptions;
        Ok(match &self.options {
            #[cfg(feature = "sqlite")]
            Options::Sqlite(options) => Session::Sqlite(options.connect().await?),
            #[cfg(feature = "postgres")]
            Options::Postgres(options) => Session::Postgres(options.connect().await?),
            #[cfg(feature = "mysql")]
            Options::Mysql(options) => {
                let mut session = Session::Mysql(options.connect().await?);
                // A server may have it off by default, and would then keep no save.
                session.run("SET autocommit = 1").await?;
                session
            }
        })
    }
}

pub(super) async fn within_deadline<T>(
    address: &Address,
    work: impl Future<Output = sqlx::Result<T>>,
) -> Result<T> {
    let name = &address.name;
    match tokio::time::timeout(DEADLINE, work).await {
        Ok(result) => result.map_err(|error| explain(name, error)),
        Err(_) => Err(Error::new(
            ErrorKind::OutcomeUnknown,
            format!("the checkpoint {name} did not answer within {DEADLINE:?}"),
        )),
    }
}

/// A password with a bare `/`, `?` or `#` would be read as a port and a path, which are printed.
fn check_server_url(after_scheme: &str) -> Result<(), &'static str> {
    let rest = after_scheme.strip_prefix("//").ok_or("needs two slashes after its colon")?;
    match rest.split_once(['/', '?', '#']) {
        Some((_, after_host)) if after_host.contains('@') => {
            Err("has an @ after its host; in a password or a parameter, \
             write / as %2F, ? as %3F, # as %23 and @ as %40")
        }
        _ => Ok(()),
    }
}
