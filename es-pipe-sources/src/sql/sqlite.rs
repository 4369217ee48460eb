//! SQLite, where each value has a type of its own, and a column's type is only a hint.

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use serde::de::IgnoredAny;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteRow};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Executor, Row, SqlSafeStr, Statement, TypeInfo, ValueRef,
};

use super::cell::Cell;
use super::session::{Column, Declared, Dialect, Session, Zone};
use crate::CellType;

pub(super) async fn connect(options: &SqliteConnectOptions) -> sqlx::Result<SqliteConnection> {
    options.clone().read_only(true).create_if_missing(false).connect().await
}

#[async_trait]
impl Session for SqliteConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        &Sqlite
    }

    async fn begin(&mut self, _: Zone) -> sqlx::Result<()> {
        self.execute("BEGIN").await.map(drop)
    }

    /// Only a view tells the types as they were declared, such as `JSON`.
    async fn columns(&mut self, query: &str) -> sqlx::Result<Vec<Column>> {
        let statement = self.prepare(AssertSqlSafe(query).into_sql_str()).await?;
        let mut columns: Vec<_> = statement.columns().iter().map(Column::of).collect();
        if columns.is_empty() {
            return Ok(columns);
        }
        let view = format!("CREATE TEMP VIEW es_pipe_rows AS SELECT * FROM (\n{query}\n)");
        self.execute(AssertSqlSafe(view)).await?;
        let kinds = self.fetch_all("SELECT upper(type) FROM pragma_table_info('es_pipe_rows')");
        for (column, row) in columns.iter_mut().zip(kinds.await?) {
            column.kind = row.try_get(0)?;
        }
        Ok(columns)
    }

    fn rows<'a>(
        &'a mut self,
        statement: String,
        columns: &'a [Column],
    ) -> BoxStream<'a, sqlx::Result<Vec<Cell>>> {
        let cells = |row: SqliteRow| {
            let declared = |index: usize| columns.get(index).map_or("", |column| &column.kind);
            (0..row.len()).map(|index| cell(&row, index, declared(index))).collect()
        };
        self.fetch(sqlx::raw_sql(AssertSqlSafe(statement))).map(move |row| cells(row?)).boxed()
    }
}

fn cell(row: &SqliteRow, index: usize, declared: &str) -> sqlx::Result<Cell> {
    let value = row.try_get_raw(index)?;
    if value.is_null() {
        return Ok(Cell::Null);
    }
    let whole = || row.try_get_unchecked::<i64, _>(index).map(|number| number.to_string());
    Ok(match (value.type_info().name(), declared) {
        ("INTEGER", "BOOL" | "BOOLEAN") => Cell::of_boolean(&whole()?),
        ("INTEGER", _) => Cell::Number(whole()?),
        ("REAL", _) => {
            let number: f64 = row.try_get_unchecked(index)?;
            match serde_json::Number::from_f64(number) {
                Some(number) => Cell::Number(number.to_string()),
                None => Cell::Text(if number < 0.0 { "-Infinity" } else { "Infinity" }.into()),
            }
        }
        ("BLOB", _) => Cell::Binary(row.try_get_unchecked(index)?),
        (_, "JSON" | "JSONB") => Cell::of_text(row.try_get_unchecked(index)?, |text| {
            match serde_json::from_str::<IgnoredAny>(text) {
                Ok(_) => Cell::Json(text.into()),
                Err(_) => Cell::Damaged(text.into()),
            }
        }),
        (_, "DATETIME" | "TIMESTAMP") => Cell::of_text(row.try_get_unchecked(index)?, |text| {
            let iso = text.replacen(' ', "T", 1);
            Cell::Text(if es_pipe_core::Time::parse(&iso).is_some() { iso } else { text.into() })
        }),
        _ => Cell::of_text(row.try_get_unchecked(index)?, |text| Cell::Text(text.into())),
    })
}

struct Sqlite;

impl Dialect for Sqlite {
    fn text(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    /// Text is also where dates are kept.
    fn declared(&self, column: &Column) -> Declared {
        let has = |names: &[&str]| names.iter().any(|name| column.kind.contains(name));
        Declared::Usually(match &*column.kind {
            "BOOL" | "BOOLEAN" => CellType::Bool,
            "DATE" | "DATETIME" | "TIMESTAMP" => CellType::Date,
            _ if has(&["INT"]) => CellType::Int,
            _ if has(&["REAL", "FLOA", "DOUB", "NUM", "DEC"]) => CellType::Float,
            _ => return Declared::Nothing,
        })
    }

    fn key(&self, value: &str, _: &Column) -> Option<String> {
        Some(value.into())
    }

    fn tie_breaker(&self, value: &str) -> String {
        format!("{value} COLLATE BINARY")
    }
}
