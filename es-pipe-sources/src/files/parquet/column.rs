//! One leaf of the schema in one row group, as a series of entries.

use es_pipe_core::{Error, Result};
use parquet::schema::types::ColumnDescPtr;

use super::spelling::{Spelling, Value};
use crate::files::complaint::flaw;

/// Gives a column's entries in batches.
pub(super) trait Entries {
    /// Adds the next batch's levels to `levels`, and gives its length, which is 0 at the end.
    fn read(&mut self, levels: &mut Levels) -> Result<usize>;
    /// A value of that batch. An entry that is null has none.
    fn get(&self, index: usize) -> Option<Value<'_>>;
}

/// Either may stay empty if the schema leaves no choice, and all are 0.
#[derive(Default)]
pub(super) struct Levels {
    pub(super) definitions: Vec<i16>,
    pub(super) repetitions: Vec<i16>,
}

pub(super) struct Column {
    about: ColumnDescPtr,
    spelling: Spelling,
    entries: Box<dyn Entries>,
    levels: Levels,
    batch_length: usize,
    next_level: usize,
    next_value: usize,
    rows_begun: u64,
}

impl Column {
    pub(super) fn new(about: ColumnDescPtr, entries: Box<dyn Entries>) -> Result<Self> {
        let mut column = Self {
            spelling: Spelling::of(&about),
            about,
            entries,
            levels: Levels::default(),
            batch_length: 0,
            next_level: 0,
            next_value: 0,
            rows_begun: 0,
        };
        column.read_batch()?;
        Ok(column)
    }

    fn read_batch(&mut self) -> Result<()> {
        self.levels.definitions.clear();
        self.levels.repetitions.clear();
        self.next_level = 0;
        self.next_value = 0;
        self.batch_length = self.entries.read(&mut self.levels)?;
        Ok(())
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.batch_length == 0
    }

    /// How many of the optional and repeated steps to this leaf are there, in its next entry.
    #[inline]
    pub(super) fn definition(&self) -> i16 {
        self.levels.definitions.get(self.next_level).copied().unwrap_or_default()
    }

    /// The depth of the list that its next entry continues, or 0 for a new row.
    #[inline]
    pub(super) fn repetition(&self) -> i16 {
        self.levels.repetitions.get(self.next_level).copied().unwrap_or_default()
    }

    #[inline]
    fn has_value(&self) -> bool {
        self.definition() == self.about.max_def_level()
    }

    /// The value of its next entry, unless that is null.
    #[inline]
    pub(super) fn value(&self) -> Option<Value<'_>> {
        self.entries.get(self.next_value).filter(|_| self.has_value())
    }

    /// Passes an entry.
    #[inline]
    pub(super) fn skip(&mut self) -> Result<()> {
        if self.has_ended() {
            return Err(self.out_of_step());
        }
        self.rows_begun += u64::from(self.repetition() == 0);
        self.next_value += usize::from(self.has_value());
        self.next_level += 1;
        if self.next_level == self.batch_length { self.read_batch() } else { Ok(()) }
    }

    /// Passes what is left of the first `rows` rows.
    pub(super) fn skip_rows(&mut self, rows: u64) -> Result<()> {
        while self.rows_begun < rows || self.repetition() > 0 {
            self.skip()?;
        }
        Ok(())
    }

    /// Writes the next value. One that JSON cannot hold is written as far as it can be, and the
    /// reason is left in `flaw`.
    #[inline]
    pub(super) fn write(&mut self, out: &mut Vec<u8>, flaw: &mut Option<String>) -> Result<()> {
        let value = self.value().ok_or_else(|| self.out_of_step())?;
        if let Err(why) = self.spelling.write(value, out) {
            flaw.get_or_insert_with(|| format!("the value of {} {why}", self.about.path()));
        }
        self.skip()
    }

    /// Fails unless it had just so many rows.
    pub(super) fn check_end(&self, rows: u64) -> Result<()> {
        if self.has_ended() && self.rows_begun == rows { Ok(()) } else { Err(self.out_of_step()) }
    }

    fn out_of_step(&self) -> Error {
        damaged(format!("the column {} is out of step with the others", self.about.path()))
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    flaw(format!("it is cut off, damaged, or not Parquet that can be read ({cause})"))
}
