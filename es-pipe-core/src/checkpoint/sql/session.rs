//! One connection to any of the databases, and what its errors mean.

use std::io;

use sqlx::{AssertSqlSafe, Executor, Row};

use crate::{Error, ErrorKind};

pub(super) enum Session {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqliteConnection),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgConnection),
    #[cfg(feature = "mysql")]
    Mysql(sqlx::MySqlConnection),
}

/// A value for a `?` in a statement.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Text(&'a str),
    Number(i64),
}

/// The drivers share their methods' names, but no trait that can be used as `dyn`.
macro_rules! on_any {
    ($session:expr, $connection:ident => $work:expr) => {
        match $session {
            #[cfg(feature = "sqlite")]
            Session::Sqlite($connection) => $work,
            #[cfg(feature = "postgres")]
            Session::Postgres($connection) => $work,
            #[cfg(feature = "mysql")]
            Session::Mysql($connection) => $work,
        }
    };
}

macro_rules! query {
    ($sql:expr, $values:expr) => {
        // A named statement would stay behind in a pooler's session, in the next client's way.
        $values.iter().fold(sqlx::query($sql).persistent(false), |query, value| match *value {
            Value::Text(text) => query.bind(text),
            Value::Number(number) => query.bind(number),
        })
    };
}

impl Session {
    /// Runs a statement that has no values.
    pub(super) async fn run(&mut self, sql: &'static str) -> sqlx::Result<()> {
        on_any!(self, connection => connection.execute(sql).await.map(drop))
    }

    /// Runs a statement, and gives the number of rows that it changed.
    pub(super) async fn change(
        &mut self,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> sqlx::Result<u64> {
        self.on_postgres("BEGIN").await?;
        let sql = self.with_placeholders(sql);
        let changed = on_any!(self, connection => {
            connection.execute(query!(sql, values)).await.map(|done| done.rows_affected())
        });
        let ended = self.on_postgres("COMMIT").await;
        changed.and_then(|changed| ended.map(|()| changed))
    }

    /// Runs a query whose rows are a text and a number.
    pub(super) async fn select(
        &mut self,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> sqlx::Result<Vec<(String, i64)>> {
        self.on_postgres("BEGIN").await?;
        let rows = self.select_within(sql, values).await;
        let ended = self.on_postgres("COMMIT").await;
        rows.and_then(|rows| ended.map(|()| rows))
    }

    /// A statement is prepared and run in two exchanges. Only a transaction keeps a pooler such as
    /// PgBouncer from giving them to different sessions. After a failure, `COMMIT` rolls it back.
    async fn on_postgres(&mut self, sql: &'static str) -> sqlx::Result<()> {
        let is_postgres = match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => true,
            #[allow(unreachable_patterns)]
            _ => false,
        };
        if is_postgres { self.run(sql).await } else { Ok(()) }
    }

    /// As [`select`](Self::select), within whatever transaction is open.
    pub(super) async fn select_within(
        &mut self,
        sql: &'static str,
        values: &[Value<'_>],
    ) -> sqlx::Result<Vec<(String, i64)>> {
        let sql = self.with_placeholders(sql);
        on_any!(self, connection => {
            let rows = connection.fetch_all(query!(sql, values)).await?;
            // Unchecked, because MySQL keeps a job's name as bytes to compare it exactly.
            rows.iter().map(|row| Ok((row.try_get_unchecked(0)?, row.try_get_unchecked(1)?))).collect()
        })
    }

    fn with_placeholders(&self, sql: &'static str) -> AssertSqlSafe<String> {
        AssertSqlSafe(match self {
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => (1..=sql.matches('?').count())
                .fold(sql.to_owned(), |sql, number| sql.replacen('?', &format!("${number}"), 1)),
            #[allow(unreachable_patterns)]
            _ => sql.to_owned(),
        })
    }
}

/// Whether the statement names a table or a column that is not there.
pub(super) fn is_missing(error: &sqlx::Error, what: Missing) -> bool {
    let (codes, sqlite) = match what {
        Missing::Table => (["42P01", "42S02"], "no such table"),
        Missing::Column => (["42703", "42S22"], "no such column"),
    };
    error.as_database_error().is_some_and(|error| {
        codes.contains(&&*error.code().unwrap_or_default()) || error.message().starts_with(sqlite)
    })
}

#[derive(Clone, Copy)]
pub(super) enum Missing {
    Table,
    Column,
}

/// The error for a failure of the store called `name`.
pub(super) fn explain(name: &str, error: sqlx::Error) -> Error {
    let (kind, cause) = match &error {
        sqlx::Error::Io(cause) => (kind_of_io(cause), cause.to_string()),
        sqlx::Error::Tls(_) => (ErrorKind::Connection, error.to_string()),
        sqlx::Error::Database(cause) => {
            (kind_of_code(&cause.code().unwrap_or_default()), cause.message().to_owned())
        }
        _ => (ErrorKind::Checkpoint, error.to_string()),
    };
    Error::new(kind, format!("cannot use the checkpoint {name}")).with_source(cause)
}

fn kind_of_io(error: &io::Error) -> ErrorKind {
    use io::ErrorKind::*;
    match error.kind() {
        ConnectionRefused | HostUnreachable | NetworkUnreachable => ErrorKind::Unavailable,
        ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof | TimedOut => {
            ErrorKind::OutcomeUnknown
        }
        _ => ErrorKind::Connection,
    }
}

/// `code` is an SQLSTATE, or SQLite's result code.
fn kind_of_code(code: &str) -> ErrorKind {
    let is_busy_file = code.len() < 5 && code.parse().is_ok_and(|code: u32| code & 0xff == 5);
    match code {
        "28000" | "28P01" | "42501" => ErrorKind::Denied,
        // A deadlock, too many connections, or a server that is starting or stopping.
        "40001" | "40P01" | "53300" | "08004" | "57P01" | "57P02" | "57P03" | "57P05" | "08S01" => {
            ErrorKind::Unavailable
        }
        _ if is_busy_file => ErrorKind::Unavailable,
        _ => ErrorKind::Checkpoint,
    }
}
