//! One leaf of the schema in one row group, decoded a chunk of rows at a time.

use es_pipe_core::{Error, Result};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type, Int96Type,
};
use parquet::file::reader::RowGroupReader;
use parquet::schema::types::ColumnDescPtr;

use super::spelling::{Spelling, Value};
use crate::files::complaint::flaw;

pub(super) struct Column {
    about: ColumnDescPtr,
    spelling: Spelling,
    values: Box<dyn Values>,
    /// Empty if the schema leaves no choice, and all are 0.
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    next_level: usize,
    next_value: usize,
}

trait Values {
    /// Gives how many rows it read.
    fn read(&mut self, rows: usize, levels: [&mut Vec<i16>; 2]) -> parquet::errors::Result<usize>;
    fn get(&self, index: usize) -> Option<Value<'_>>;
}

struct Typed<T: DataType> {
    reader: ColumnReaderImpl<T>,
    values: Vec<T::T>,
    view: fn(&T::T) -> Value<'_>,
}

impl<T: DataType> Values for Typed<T> {
    fn read(&mut self, rows: usize, levels: [&mut Vec<i16>; 2]) -> parquet::errors::Result<usize> {
        let [definitions, repetitions] = levels;
        self.values.clear();
        Ok(self
            .reader
            .read_records(rows, Some(definitions), Some(repetitions), &mut self.values)?
            .0)
    }

    fn get(&self, index: usize) -> Option<Value<'_>> {
        self.values.get(index).map(self.view)
    }
}

fn typed<T: DataType>(
    reader: ColumnReaderImpl<T>,
    view: fn(&T::T) -> Value<'_>,
) -> Box<dyn Values> {
    Box::new(Typed { reader, values: Vec::new(), view })
}

impl Column {
    pub(super) fn new(group: &dyn RowGroupReader, index: usize) -> Result<Self> {
        let values = match group.get_column_reader(index).map_err(damaged)? {
            ColumnReader::BoolColumnReader(it) => typed::<BoolType>(it, |it| Value::Bool(*it)),
            ColumnReader::Int32ColumnReader(it) => typed::<Int32Type>(it, |it| Value::Int32(*it)),
            ColumnReader::Int64ColumnReader(it) => typed::<Int64Type>(it, |it| Value::Int64(*it)),
            ColumnReader::Int96ColumnReader(it) => {
                typed::<Int96Type>(it, |it| Value::Int96(it.data()))
            }
            ColumnReader::FloatColumnReader(it) => typed::<FloatType>(it, |it| Value::Float(*it)),
            ColumnReader::DoubleColumnReader(it) => {
                typed::<DoubleType>(it, |it| Value::Double(*it))
            }
            ColumnReader::ByteArrayColumnReader(it) => {
                typed::<ByteArrayType>(it, |it| Value::Bytes(it.data()))
            }
            ColumnReader::FixedLenByteArrayColumnReader(it) => {
                typed::<FixedLenByteArrayType>(it, |it| Value::Bytes(it.data()))
            }
        };
        let about = group.metadata().column(index).column_descr_ptr();
        let spelling = Spelling::of(&about);
        Ok(Self {
            about,
            spelling,
            values,
            definitions: Default::default(),
            repetitions: Default::default(),
            next_level: 0,
            next_value: 0,
        })
    }

    pub(super) fn read(&mut self, rows: usize) -> Result<()> {
        let had_more = self.next_level < self.definitions.len();
        self.definitions.clear();
        self.repetitions.clear();
        self.next_level = 0;
        self.next_value = 0;
        let levels = [&mut self.definitions, &mut self.repetitions];
        match self.values.read(rows, levels).map_err(damaged)? == rows && !had_more {
            true => Ok(()),
            false => Err(self.out_of_step()),
        }
    }

    /// How many of the optional and repeated steps to this leaf are there, in its next entry.
    #[inline]
    pub(super) fn definition(&self) -> i16 {
        self.definitions.get(self.next_level).copied().unwrap_or_default()
    }

    /// The depth of the list that its next entry continues, or 0 for a new row.
    #[inline]
    pub(super) fn repetition(&self) -> i16 {
        self.repetitions.get(self.next_level).copied().unwrap_or_default()
    }

    /// Passes an entry that has no value.
    #[inline]
    pub(super) fn skip(&mut self) {
        self.next_level += 1;
    }

    /// Writes the next value. One that JSON cannot hold is written as far as it can be, and the
    /// reason is left in `flaw`.
    #[inline]
    pub(super) fn write(&mut self, out: &mut Vec<u8>, flaw: &mut Option<String>) -> Result<()> {
        let value = self.values.get(self.next_value).ok_or_else(|| self.out_of_step())?;
        if let Err(why) = self.spelling.write(value, out) {
            flaw.get_or_insert_with(|| format!("the value of {} {why}", self.about.path()));
        }
        self.next_level += 1;
        self.next_value += 1;
        Ok(())
    }

    fn out_of_step(&self) -> Error {
        damaged(format!("the column {} is out of step with the others", self.about.path()))
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    flaw(format!("it is cut off, damaged, or not Parquet that can be read ({cause})"))
}
