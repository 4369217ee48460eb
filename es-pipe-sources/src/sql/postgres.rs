//! PostgreSQL, which spells each value as JSON itself, whatever its type.

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow};
use sqlx::{
    AssertSqlSafe, Column as _, ConnectOptions, Executor, Row, SqlSafeStr, Statement, TypeInfo,
};

use super::cell::Cell;
use super::session::{Column, Dialect, Session};

pub(super) async fn connect(options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
    // A pooler refuses a client that asks for float digits as it connects.
    let mut connection = options.clone().extra_float_digits(None).connect().await?;
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL extra_float_digits = 3";
    connection.execute(begin).await?;
    Ok(connection)
}

#[async_trait]
impl Session for PgConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        &Postgres
    }

    async fn columns(&mut self, query: &str) -> sqlx::Result<Vec<Column>> {
        let statement = self.prepare(AssertSqlSafe(query).into_sql_str()).await?;
        Ok(statement.columns().iter().map(Column::of).collect())
    }

    fn rows<'a>(
        &'a mut self,
        statement: String,
        _: &'a [Column],
    ) -> BoxStream<'a, sqlx::Result<Vec<Cell>>> {
        self.fetch(sqlx::raw_sql(AssertSqlSafe(statement))).map(|row| cells(&row?)).boxed()
    }
}

fn cells(row: &PgRow) -> sqlx::Result<Vec<Cell>> {
    let cell = |column: &sqlx::postgres::PgColumn| {
        let Some(text) = row.try_get_unchecked(column.ordinal())? else { return Ok(Cell::Null) };
        Ok(match column.type_info().name() {
            "JSON" => Cell::Json(text),
            "INT4" | "INT8" => Cell::Number(text),
            _ => Cell::Text(text),
        })
    };
    row.columns().iter().map(cell).collect()
}

struct Postgres;

impl Dialect for Postgres {
    /// The server gives such a literal the type of the column that it is compared with.
    fn text(&self, text: &str) -> String {
        format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
    }

    fn field(&self, value: &str, column: &Column) -> Option<String> {
        Some(match &*column.kind {
            "BYTEA" => format!("translate(encode({value}, 'base64'), E'\\n', '')"),
            "MONEY" => format!("to_json({value}::numeric)"),
            _ => format!("to_json({value})"),
        })
    }

    fn key(&self, value: &str, _: &Column) -> Option<String> {
        Some(format!("{value}::text"))
    }

    fn tie_breaker(&self, value: &str) -> String {
        format!("{value}::text COLLATE \"C\"")
    }
}
