//! PostgreSQL, which spells each value as JSON itself, whatever its type.

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow};
use sqlx::{
    AssertSqlSafe, Column as _, ConnectOptions, Executor, Row, SqlSafeStr, Statement, TypeInfo,
};

use super::cell::Cell;
use super::session::{Column, Declared, Dialect, Session, Zone};
use crate::CellType;

pub(super) async fn connect(options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
    // A pooler refuses a client that asks for float digits as it connects.
    options.clone().extra_float_digits(None).connect().await
}

/// The statements that give a transaction the zone and the order of dates that psql would have.
///
/// The driver sets both as it connects, which hides the usual values. So they are looked up where
/// the server would have found them.
async fn usual_settings(connection: &mut PgConnection) -> sqlx::Result<String> {
    let mut statements = String::new();
    for (name, variable) in [("timezone", "PGTZ"), ("datestyle", "PGDATESTYLE")] {
        let mut value = std::env::var(variable).ok().filter(|value| !value.is_empty());
        let of_role_or_database = format!(
            "SELECT substr(setting, strpos(setting, '=') + 1) \
             FROM pg_catalog.pg_db_role_setting, unnest(setconfig) setting \
             WHERE lower(split_part(setting, '=', 1)) = '{name}' \
             AND setrole IN (0, (SELECT oid FROM pg_catalog.pg_roles WHERE rolname = session_user)) \
             AND setdatabase IN \
                 (0, (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())) \
             ORDER BY setrole = 0, setdatabase = 0"
        );
        let of_server = format!(
            "SELECT setting FROM pg_catalog.pg_file_settings WHERE lower(name) = '{name}' \
             AND error IS NULL ORDER BY seqno DESC"
        );
        // Only a superuser may read the server's files. Setting it up gave its log the same zone.
        let of_log = (name == "timezone").then(|| "SHOW log_timezone".to_owned());
        for query in [of_role_or_database, of_server].into_iter().chain(of_log) {
            if value.is_none() {
                value = first_value(connection, query).await?;
            }
        }
        if let Some(value) = value {
            statements += &format!("SET LOCAL {name} = {}; ", Postgres.text(&value));
        }
    }
    // This keeps the order in which dates are read, and writes them so that a saved one is exact.
    Ok(statements + "SET LOCAL datestyle = ISO")
}

/// `None` if there is no row, or the server refuses the query.
async fn first_value(connection: &mut PgConnection, query: String) -> sqlx::Result<Option<String>> {
    match connection.fetch_all(sqlx::raw_sql(AssertSqlSafe(query))).await {
        Err(sqlx::Error::Database(_)) => Ok(None),
        rows => rows?.first().map(|row| row.try_get_unchecked(0)).transpose(),
    }
}

#[async_trait]
impl Session for PgConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        &Postgres
    }

    async fn begin(&mut self, zone: Zone) -> sqlx::Result<()> {
        let settings = if zone == Zone::Utc { String::new() } else { usual_settings(self).await? };
        let begin = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL extra_float_digits = 3; {settings}"
        );
        self.execute(sqlx::raw_sql(AssertSqlSafe(begin))).await.map(drop)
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

    fn declared(&self, column: &Column) -> Declared {
        Declared::Always(match &*column.kind {
            "BOOL" => CellType::Bool,
            "INT2" | "INT4" | "INT8" => CellType::Int,
            "FLOAT4" | "FLOAT8" | "MONEY" => CellType::Float,
            "DATE" | "TIMESTAMP" | "TIMESTAMPTZ" => CellType::Date,
            "TEXT" | "VARCHAR" | "CHAR" | "NAME" | "UUID" | "BYTEA" | "TIME" | "INET" => {
                CellType::Text
            }
            "NUMERIC" | "NUMERIC[]" | "FLOAT4[]" | "FLOAT8[]" => {
                return Declared::Usually(CellType::Float);
            }
            _ => return Declared::Nothing,
        })
    }

    fn is_loose_boolean(&self, _: &Column) -> bool {
        false
    }

    fn key(&self, value: &str, _: &Column) -> Option<String> {
        Some(format!("{value}::text"))
    }

    fn tie_breaker(&self, value: &str) -> String {
        format!("{value}::text COLLATE \"C\"")
    }
}
