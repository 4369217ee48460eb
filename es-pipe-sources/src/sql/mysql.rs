//! MySQL, whose values come as text with every digit.

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use sqlx::mysql::{MySqlColumn, MySqlConnectOptions, MySqlConnection, MySqlRow};
use sqlx::{AssertSqlSafe, Column as _, ConnectOptions, Executor, Row, SqlSafeStr, Statement};
use sqlx::{Type, TypeInfo};

use super::cell::Cell;
use super::session::{Column, Declared, Dialect, Session, Zone};
use crate::CellType;

/// The kind of a `TIMESTAMP` in a session that is not in UTC. Its text would not tell the two hours
/// apart that a night in autumn has at one time, so it is read as seconds since 1970.
const ZONED: &str = "ZONED TIMESTAMP";
const IS_IN_UTC: &str = "SELECT COUNT(*) FROM DUAL WHERE \
    IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone) IN ('+00:00', 'UTC', 'Etc/UTC')";

pub(super) async fn connect(options: &MySqlConnectOptions) -> sqlx::Result<MySqlConnection> {
    // The query is the user's, so it must mean what it does in their own client.
    options.clone().pipes_as_concat(false).connect().await
}

#[async_trait]
impl Session for MySqlConnection {
    fn dialect(&self) -> &'static dyn Dialect {
        &Mysql
    }

    async fn begin(&mut self, zone: Zone) -> sqlx::Result<()> {
        for statement in [
            match zone {
                Zone::Usual => "SET time_zone = DEFAULT",
                Zone::OfUrl => "SET time_zone = @@time_zone",
                Zone::Utc => "SET time_zone = '+00:00'",
            },
            // A slow output holds the rows up, and a server may have a limit for careless queries.
            "SET net_write_timeout = 86400, sql_select_limit = 18446744073709551615",
            "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            "START TRANSACTION WITH CONSISTENT SNAPSHOT",
        ] {
            self.execute(statement).await?;
        }
        Ok(())
    }

    async fn columns(&mut self, query: &str) -> sqlx::Result<Vec<Column>> {
        let statement = self.prepare(AssertSqlSafe(query).into_sql_str()).await?;
        let is_in_utc = self.fetch_one(IS_IN_UTC).await?.try_get::<i64, _>(0)? > 0;
        let column = |it: &MySqlColumn| {
            let kind = match kind(it) {
                "TIMESTAMP" if !is_in_utc => ZONED,
                // Those past the range of a signed number need another type in an index.
                "BIGINT" => it.type_info().name(),
                kind => kind,
            };
            Column { kind: kind.into(), ..Column::of(it) }
        };
        Ok(statement.columns().iter().map(column).collect())
    }

    fn rows<'a>(
        &'a mut self,
        statement: String,
        columns: &'a [Column],
    ) -> BoxStream<'a, sqlx::Result<Vec<Cell>>> {
        self.fetch(sqlx::raw_sql(AssertSqlSafe(statement))).map(|row| cells(&row?, columns)).boxed()
    }
}

/// The name of the type. Text that is compared byte by byte goes by a binary type's name.
fn kind(column: &MySqlColumn) -> &str {
    let name = column.type_info().name().trim_end_matches(" UNSIGNED");
    let is_text = <str as Type<sqlx::MySql>>::compatible(column.type_info());
    match name {
        _ if name.ends_with("BLOB") || name.ends_with("BINARY") => match is_text {
            true => "TEXT",
            false => "BLOB",
        },
        "GEOMETRY" | "VECTOR" => "BLOB",
        _ => name,
    }
}

fn cells(row: &MySqlRow, known: &[Column]) -> sqlx::Result<Vec<Cell>> {
    let cell = |(index, column): (usize, &MySqlColumn)| {
        let Some(bytes): Option<&[u8]> = row.try_get_unchecked(index)? else {
            return Ok(Cell::Null);
        };
        let is_field = index < known.len();
        Ok(match known.get(index).map_or_else(|| kind(column), |known| &known.kind) {
            "BLOB" => Cell::Binary(bytes.into()),
            "BIT" if kind(column) == "BIT" => {
                let bits = bytes.iter().fold(0, |bits: u64, &byte| bits << 8 | u64::from(byte));
                Cell::Number(bits.to_string())
            }
            kind => Cell::of_text(bytes, |text| match kind {
                "BOOLEAN" if is_field => Cell::of_boolean(text),
                "DATE" | "DATETIME" | "TIMESTAMP" if is_field && text.starts_with("0000-00-00") => {
                    Cell::Null
                }
                ZONED => timestamp(text),
                "DATETIME" if is_field => Cell::Text(text.replace(' ', "T")),
                "TIMESTAMP" if is_field => Cell::Text(text.replace(' ', "T") + "Z"),
                "JSON" => Cell::Json(text.into()),
                "BOOLEAN" | "BIT" | "DECIMAL" | "DOUBLE" | "FLOAT" | "YEAR" => number(text),
                _ if kind.contains("INT") => number(text),
                _ => Cell::Text(text.into()),
            }),
        })
    };
    row.columns().iter().enumerate().map(cell).collect()
}

/// The time so many `seconds` after 1970 began, where none stands for the zero date.
fn timestamp(seconds: &str) -> Cell {
    let (whole, fraction) = seconds.split_at(seconds.find('.').unwrap_or(seconds.len()));
    let time = whole.parse().ok().filter(|&whole| whole > 0).map(jiff::Timestamp::from_second);
    match time {
        Some(Ok(time)) => Cell::Text(format!("{}{fraction}Z", time.strftime("%Y-%m-%dT%H:%M:%S"))),
        _ => Cell::Null,
    }
}

/// Without the zeros of a `ZEROFILL` column.
fn number(text: &str) -> Cell {
    let pads = |pair: &&[u8]| pair[0] == b'0' && pair[1].is_ascii_digit();
    Cell::Number(text[text.as_bytes().windows(2).take_while(pads).count()..].into())
}

struct Mysql;

impl Dialect for Mysql {
    fn name(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    /// Whether a backslash escapes depends on the server's mode.
    fn text(&self, text: &str) -> String {
        format!("_utf8mb4 X'{}'", String::from_iter(text.bytes().map(|it| format!("{it:02x}"))))
    }

    fn field(&self, value: &str, column: &Column) -> Option<String> {
        (column.kind == ZONED).then(|| format!("UNIX_TIMESTAMP({value})"))
    }

    fn sort_value(&self, value: &str, column: &Column) -> Option<String> {
        self.field(value, column)
    }

    fn declared(&self, column: &Column) -> Declared {
        Declared::Always(match &*column.kind {
            "JSON" | "NULL" => return Declared::Nothing,
            "DECIMAL" => return Declared::Usually(CellType::Float),
            "BIGINT UNSIGNED" | "BIT" => return Declared::Usually(CellType::Int),
            "BOOLEAN" => CellType::Bool,
            "DOUBLE" | "FLOAT" => CellType::Float,
            "DATE" | "DATETIME" | "TIMESTAMP" | ZONED => CellType::Date,
            kind if kind == "YEAR" || kind.ends_with("INT") => CellType::Int,
            _ => CellType::Text,
        })
    }

    fn key(&self, value: &str, column: &Column) -> Option<String> {
        // These are shown rounded, or sorted by another rule than they are compared by.
        let is_inexact = ["FLOAT", "ENUM", "SET", "JSON", "BIT", "BLOB"].contains(&&*column.kind);
        (!is_inexact).then(|| value.into())
    }

    /// A long value would not fit the server's buffer for sorting.
    fn tie_breaker(&self, value: &str) -> String {
        format!("CRC32({value})")
    }
}
