//! One pass over a query's rows, as a task that owns the connection.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use es_pipe_core::{
    Batch, Error, ErrorKind, Location, Record, Rejection, Remedy, Result, SourceContext,
};
use futures::{StreamExt, TryStreamExt};
use serde_json::json;
use tokio::sync::mpsc;

use super::address::Address;
use super::cell::Cell;
use super::position::Position;
use super::session::{Column, Session, Zone, explain};
use super::sketch::{Sketch, row_hash};
use super::statements::{Statements, unsortable};

const CONNECT_WITHIN: Duration = Duration::from_secs(30);

pub(super) struct SqlOptions {
    pub(super) address: Address,
    pub(super) name: Arc<str>,
    pub(super) query: String,
    pub(super) sort: Option<String>,
    pub(super) allow_missing: bool,
    /// The URL sets the time zone of a session with MySQL.
    pub(super) names_zone: bool,
}

/// `None` once every row is read.
pub(super) type Message = Result<Option<Batch>>;

pub(super) async fn run(
    options: Arc<SqlOptions>,
    context: SourceContext,
    to: mpsc::Sender<Message>,
) {
    let ending = read(&options, &context, &to).await;
    let _ = to.send(ending.map(|()| None)).await;
}

async fn read(
    options: &SqlOptions,
    context: &SourceContext,
    to: &mpsc::Sender<Message>,
) -> Result<()> {
    let SqlOptions { name, query, sort, .. } = options;
    let mut position = Position::of(context)?;
    let in_utc = position.is_version_1();
    let mut session = context.retry_policy().run(|| connect(options, in_utc)).await?;
    let mut columns = session.columns(query).await.map_err(|cause| explain(name, cause))?;
    check_names(&columns)?;
    if position.nulls.is_none() {
        position.numbers = find_numbers(&mut *session, options, &columns).await?;
    }
    columns.iter_mut().for_each(|column| column.read_as_number_if_in(&position.numbers));
    let key = |column: &Column| format!("{}:", json!(column.name));
    let mut reader = RowReader {
        options,
        context,
        to,
        statements: Statements { dialect: session.dialect(), query, columns: &columns },
        keys: columns.iter().map(key).collect(),
        batch: Batch::new(),
        bytes: 0,
        rows: 0,
    };
    match sort {
        Some(sort) => reader.sorted(&mut *session, find(&columns, sort)?, position).await,
        None => {
            reader.take_all(&mut *session, reader.statements.unsorted(), None).await?;
            reader.send(None).await
        }
    }
}

pub(super) async fn connect(options: &SqlOptions, in_utc: bool) -> Result<Box<dyn Session>> {
    let SqlOptions { address, name, names_zone, .. } = options;
    let connecting = async {
        let mut session = address.connect().await?;
        session
            .begin(match (in_utc, *names_zone) {
                (true, _) => Zone::Utc,
                (false, true) => Zone::OfUrl,
                (false, false) => Zone::Usual,
            })
            .await?;
        Ok(session)
    };
    let silent = |_| Error::new(ErrorKind::Unavailable, format!("{name} does not answer"));
    let session = tokio::time::timeout(CONNECT_WITHIN, connecting).await.map_err(silent)?;
    session.map_err(|cause| explain(name, cause))
}

/// The columns of a boolean type that hold another number than 0 and 1 in some row.
pub(super) async fn find_numbers(
    session: &mut dyn Session,
    SqlOptions { name, query, .. }: &SqlOptions,
    columns: &[Column],
) -> Result<Vec<String>> {
    let dialect = session.dialect();
    let booleans = Vec::from_iter(columns.iter().filter(|column| dialect.is_loose_boolean(column)));
    if booleans.is_empty() {
        return Ok(Vec::new());
    }
    let statement = Statements { dialect, query, columns }.other_numbers(&booleans);
    let rows: Result<Vec<_>, _> = session.rows(statement, &[]).try_collect().await;
    let counts = rows.map_err(|cause| explain(name, cause))?.concat();
    let found = booleans.iter().zip(counts).filter(|(_, count)| count.as_count() > Some(0));
    Ok(found.map(|(column, _)| column.name.clone()).collect())
}

fn check_names(columns: &[Column]) -> Result<()> {
    let mut seen = HashSet::new();
    let flaw = match columns.iter().find(|column| !seen.insert(&column.name)) {
        Some(twice) => {
            format!("the query has two columns named {:?}; rename one with AS", twice.name)
        }
        None if columns.is_empty() => "the query gives no columns; write a SELECT".into(),
        None => return Ok(()),
    };
    Err(Error::usage(flaw))
}

fn find<'a>(columns: &'a [Column], name: &str) -> Result<&'a Column> {
    let in_any_case = || columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
    columns.iter().find(|column| column.name == name).or_else(in_any_case).ok_or_else(|| {
        let names = Vec::from_iter(columns.iter().map(|column| &column.name));
        Error::usage(format!("the query has no column {name:?} to sort by, only {names:?}"))
            .with_remedy(Remedy::Set("sort"))
    })
}

pub(super) struct RowReader<'a> {
    pub(super) options: &'a SqlOptions,
    pub(super) context: &'a SourceContext,
    to: &'a mpsc::Sender<Message>,
    pub(super) statements: Statements<'a>,
    /// Each column's name as JSON, with its colon.
    keys: Vec<String>,
    batch: Batch,
    bytes: usize,
    rows: u64,
}

impl RowReader<'_> {
    async fn sorted(
        &mut self,
        session: &mut dyn Session,
        sort: &Column,
        mut position: Position,
    ) -> Result<()> {
        let statement = self.statements.sorted(sort, position.last())?;
        self.audit(session, sort, &mut position).await?;
        if position.nulls.is_none() {
            let statement = self.statements.without_value(sort);
            self.take_all(session, statement, position.sketch.as_mut()).await?;
            position.nulls = Some(self.rows);
        }

        // The latest sort value, its rank, and its rows so far.
        let mut tie: Option<(Cell, Cell, u64)> = None;
        let mut is_save_due = false;
        let mut rows = session.rows(statement, self.statements.columns);
        while let Some(row) = rows.next().await {
            let mut row = row.map_err(|cause| explain(&self.options.name, cause))?;
            let (Some(rank), Some(value @ (Cell::Number(_) | Cell::Text(_)))) =
                (row.pop(), row.pop())
            else {
                return Err(unsortable(sort));
            };
            if let Some((value, _, rows)) = tie.take_if(|(_, other, _)| *other != rank) {
                position.pass(value, rows);
            }
            // A position never parts the rows of one value.
            if self.is_full() || (is_save_due && tie.is_none()) {
                is_save_due = tie.is_some();
                self.send(tie.is_none().then_some(&position)).await?;
            }
            tie.get_or_insert((value, rank, 0)).2 += 1;
            self.push(&row, position.sketch.as_mut());
        }
        if let Some((value, _, rows)) = tie {
            position.pass(value, rows);
        }
        self.send(Some(&position)).await
    }

    pub(super) async fn take_all(
        &mut self,
        session: &mut dyn Session,
        statement: String,
        mut sketch: Option<&mut Sketch>,
    ) -> Result<()> {
        let mut rows = session.rows(statement, self.statements.columns);
        while let Some(row) = rows.next().await {
            let row = row.map_err(|cause| explain(&self.options.name, cause))?;
            self.take(&row, sketch.as_deref_mut()).await?;
        }
        Ok(())
    }

    /// Adds a row after which the position is not known.
    pub(super) async fn take(&mut self, row: &[Cell], sketch: Option<&mut Sketch>) -> Result<()> {
        if self.is_full() {
            self.send(None).await?;
        }
        self.push(row, sketch);
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.batch.len() >= self.context.batch_records()
            || self.bytes >= self.context.read_ahead_bytes() / 8
    }

    /// Puts the row's text in place of what `json` holds.
    pub(super) fn write_row(&self, row: &[Cell], json: &mut Vec<u8>) {
        json.clear();
        for (key, cell) in self.keys.iter().zip(row) {
            json.push(if json.is_empty() { b'{' } else { b',' });
            json.extend_from_slice(key.as_bytes());
            cell.write(json);
        }
        json.push(b'}');
    }

    fn push(&mut self, row: &[Cell], sketch: Option<&mut Sketch>) {
        let mut json = Vec::with_capacity(self.bytes / self.batch.len().max(1) + 16);
        self.write_row(row, &mut json);
        if let Some(sketch) = sketch {
            sketch.add(row_hash(&json));
        }
        self.bytes += json.len();
        self.rows += 1;
        let location = Location::new(Arc::clone(&self.options.name), self.rows);
        let Some(damaged) = row.iter().position(|cell| matches!(cell, Cell::Damaged(_))) else {
            return self.batch.parse(json, location);
        };
        let name = &self.statements.columns[damaged].name;
        let reason =
            format!("the value of {name:?} is not valid as UTF-8, or as its column's JSON");
        let rejection = Record::parse(json).map(|record| Rejection::of_record(record, reason));
        self.batch.reject(rejection.unwrap_or_else(|other| other).at(location));
    }

    async fn send(&mut self, position: Option<&Position>) -> Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        if let Some(position) = position {
            batch = batch.at(json!(position));
        }
        self.bytes = 0;
        let closed = |_| Error::new(ErrorKind::Stopped, "the source was closed");
        self.to.send(Ok(Some(batch))).await.map_err(closed)
    }
}
