//! The SQL that is put around the user's query. No I/O.

use es_pipe_core::{Error, ErrorKind, Remedy, Result};

use super::cell::Cell;
use super::position::Stretch;
use super::session::{Column, Dialect};

pub(super) struct Statements<'a> {
    pub(super) dialect: &'static dyn Dialect,
    pub(super) query: &'a str,
    pub(super) columns: &'a [Column],
}

impl Statements<'_> {
    /// The line breaks end any comment.
    fn table(&self) -> String {
        format!("(\n{}\n) AS q", self.query)
    }

    fn value(&self, column: &Column) -> String {
        format!("q.{}", self.dialect.name(&column.name))
    }

    fn sort_value(&self, column: &Column) -> String {
        let value = self.value(column);
        self.dialect.sort_value(&value, column).unwrap_or(value)
    }

    fn fields(&self) -> String {
        let field = |column| {
            let value = self.value(column);
            self.dialect.field(&value, column).unwrap_or(value)
        };
        Vec::from_iter(self.columns.iter().map(field)).join(", ")
    }

    fn tie_breakers(&self) -> String {
        let breakers = self.columns.iter().map(|it| self.dialect.tie_breaker(&self.value(it)));
        Vec::from_iter(breakers).join(", ")
    }

    fn literal(&self, value: &Cell) -> Result<String> {
        match value {
            Cell::Number(number) if number.parse::<serde_json::Number>().is_ok() => {
                Ok(number.clone())
            }
            Cell::Text(text) => Ok(self.dialect.text(text)),
            _ => Err(Error::new(ErrorKind::Checkpoint, "a saved sort value is damaged")),
        }
    }

    /// Left as it is where it can be, since some databases drop the order of an inner query.
    pub(super) fn unsorted(&self) -> String {
        match self.columns.iter().any(|column| self.dialect.field("", column).is_some()) {
            true => format!("SELECT {} FROM {}", self.fields(), self.table()),
            false => self.query.into(),
        }
    }

    pub(super) fn without_value(&self, sort: &Column) -> String {
        let fields = self.fields();
        let table = self.table();
        let value = self.sort_value(sort);
        format!(
            "SELECT {fields} FROM {table} WHERE {value} IS NULL ORDER BY {}",
            self.tie_breakers()
        )
    }

    /// Each row ends with its sort value and its rank. Only the database knows which values tie.
    pub(super) fn sorted(&self, sort: &Column, after: Option<&Cell>) -> Result<String> {
        let fields = self.fields();
        let table = self.table();
        let value = self.sort_value(sort);
        let key = self.dialect.key(&value, sort).ok_or_else(|| unsortable(sort))?;
        let condition = match after {
            Some(after) => format!("> {}", self.literal(after)?),
            None => "IS NOT NULL".into(),
        };
        Ok(format!(
            "SELECT {fields}, {key}, RANK() OVER (ORDER BY {value}) FROM {table} \
             WHERE {value} {condition} ORDER BY {value}, {}",
            self.tie_breakers()
        ))
    }

    /// The rows up to a position whose value is `last`, in any order.
    pub(super) fn up_to(&self, sort: &Column, last: Option<&Cell>) -> Result<String> {
        let value = self.sort_value(sort);
        let mut statement =
            format!("SELECT {} FROM {} WHERE {value} IS NULL", self.fields(), self.table());
        if let Some(last) = last {
            statement += &format!(" OR {value} <= {}", self.literal(last)?);
        }
        Ok(statement)
    }

    /// The same, in the order in which a job takes them.
    pub(super) fn sorted_up_to(&self, sort: &Column, last: Option<&Cell>) -> Result<String> {
        let value = self.sort_value(sort);
        Ok(format!(
            "{} ORDER BY {value} IS NOT NULL, {value}, {}",
            self.up_to(sort, last)?,
            self.tie_breakers()
        ))
    }

    /// Gives one row, which counts each column's values other than 0 and 1.
    pub(super) fn other_numbers(&self, columns: &[&Column]) -> String {
        let count = |column: &&Column| {
            format!("COUNT(CASE WHEN {} NOT IN (0, 1) THEN 1 END)", self.value(column))
        };
        format!(
            "SELECT {} FROM {}",
            Vec::from_iter(columns.iter().map(count)).join(", "),
            self.table()
        )
    }

    /// Gives a number, which is 0 for the nulls and then counts the stretches, and its rows.
    pub(super) fn counts(&self, sort: &Column, stretches: &[Stretch]) -> Result<String> {
        let value = self.sort_value(sort);
        let mut part = format!("CASE WHEN {value} IS NULL THEN 0");
        for (stretch, number) in stretches.iter().zip(1_usize..) {
            part += &format!(" WHEN {value} <= {} THEN {number}", self.literal(&stretch.last)?);
        }
        let ahead = stretches.len() + 1;
        Ok(format!("SELECT {part} ELSE {ahead} END, COUNT(*) FROM {} GROUP BY 1", self.table()))
    }
}

pub(super) fn unsortable(column: &Column) -> Error {
    let message =
        format!("{:?} cannot mark a job's place, as a number, time or text can", column.name);
    Error::usage(message).with_remedy(Remedy::Set("sort"))
}
