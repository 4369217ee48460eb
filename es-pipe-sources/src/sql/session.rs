//! What a reading needs of a database, and what its errors mean.

use async_trait::async_trait;
use es_pipe_core::{Error, ErrorKind};
use futures::stream::BoxStream;

use super::cell::Cell;
use crate::CellType;

pub(super) struct Column {
    pub(super) name: String,
    /// The name of its type, in upper case.
    pub(super) kind: String,
}

/// What a column's type says of its values.
pub(super) enum Declared {
    #[cfg_attr(not(any(feature = "mysql", feature = "postgres")), expect(dead_code))]
    Always(CellType),
    /// They may ask for another type, as the digits of a decimal may.
    Usually(CellType),
    Nothing,
}

impl Column {
    pub(super) fn of(column: &impl sqlx::Column) -> Self {
        use sqlx::TypeInfo;
        Self { name: column.name().into(), kind: column.type_info().name().to_ascii_uppercase() }
    }

    pub(super) fn read_as_number_if_in(&mut self, numbers: &[String]) {
        if numbers.contains(&self.name) {
            self.kind = "TINYINT".into();
        }
    }
}

/// The time zone that a query runs in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Zone {
    /// The one that the database's own client gets.
    Usual,
    /// The one that the driver took from the URL.
    OfUrl,
    Utc,
}

/// A connection that, once begun, can change nothing and sees one snapshot from its first row on.
#[async_trait]
pub(super) trait Session: Send {
    fn dialect(&self) -> &'static dyn Dialect;

    /// Starts its one transaction.
    async fn begin(&mut self, zone: Zone) -> sqlx::Result<()>;

    /// Runs nothing.
    async fn columns(&mut self, query: &str) -> sqlx::Result<Vec<Column>>;

    /// The statement's first columns are `columns`.
    fn rows<'a>(
        &'a mut self,
        statement: String,
        columns: &'a [Column],
    ) -> BoxStream<'a, sqlx::Result<Vec<Cell>>>;
}

/// How a database spells things. Each `value` is an expression.
pub(super) trait Dialect: Sync {
    fn name(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn text(&self, text: &str) -> String;

    /// What to select for a record's field, unless that is the column as it stands.
    fn field(&self, _value: &str, _column: &Column) -> Option<String> {
        None
    }

    /// What a column is sorted and compared by, unless that is the column as it stands.
    fn sort_value(&self, _value: &str, _column: &Column) -> Option<String> {
        None
    }

    /// The type that a column declares.
    fn declared(&self, column: &Column) -> Declared;

    /// Whether the column's type is boolean in name, and holds any small number.
    fn is_loose_boolean(&self, column: &Column) -> bool {
        matches!(&*column.kind, "BOOL" | "BOOLEAN")
    }

    /// What to select for a value that is saved, and later compared with its column. `None` for a
    /// type with which that is not exact.
    fn key(&self, value: &str, column: &Column) -> Option<String>;

    /// What to sort by, so that rows which tie come in the same order each time.
    fn tie_breaker(&self, value: &str) -> String;
}

pub(super) fn explain(name: &str, error: sqlx::Error) -> Error {
    let (kind, cause) = match &error {
        sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::ConnectionRefused => {
            (ErrorKind::Unavailable, cause.to_string())
        }
        sqlx::Error::Io(cause) => (ErrorKind::Connection, cause.to_string()),
        sqlx::Error::Tls(_) => (ErrorKind::Connection, error.to_string()),
        sqlx::Error::Database(cause) => {
            let kind = match &*cause.code().unwrap_or_default() {
                "28000" | "28P01" | "42501" => ErrorKind::Denied,
                // Too many connections, or a server that is starting.
                "53300" | "08004" | "57P03" => ErrorKind::Unavailable,
                // A server that is shutting down.
                "57P01" | "57P02" | "08S01" => ErrorKind::Connection,
                _ => ErrorKind::Input,
            };
            (kind, cause.message().to_owned())
        }
        _ => (ErrorKind::Input, error.to_string()),
    };
    Error::new(kind, format!("cannot read {name}")).with_source(cause)
}
