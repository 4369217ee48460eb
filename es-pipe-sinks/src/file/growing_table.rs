//! A table whose columns are found in its records, so that its header is known only at the end.
//!
//! Columns are only ever added on the right. Each row is therefore spooled at once, without its
//! empty cells at the end, and padded when the table is written. A written table gives its spool
//! back byte for byte, which lets a finished job go on.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};

use csv::ByteRecord;
use es_pipe_core::{Field, MetadataField, Outcome, Record};

use super::OutputFormat;
use super::csv::{as_cell, as_text};
use super::output::{CHUNK_BYTES, Encoder};

/// Excel's own limit.
const MAX_COLUMNS: usize = 16_384;

/// Its methods block.
#[derive(Debug, Clone)]
pub(super) struct GrowingTable {
    delimiter: u8,
    /// `None` leads a row with what a line of NDJSON would hold.
    metadata: Option<Vec<MetadataField>>,
    columns: Vec<String>,
    numbers: HashMap<String, usize>,
}

type Cells<'a> = Vec<Option<Cow<'a, [u8]>>>;

impl GrowingTable {
    /// The table to write records through, if `format` needs one.
    pub(super) fn of(format: &OutputFormat) -> Option<Self> {
        let (delimiter, metadata) = format.growing_table()?;
        Some(Self { delimiter, metadata, columns: Vec::new(), numbers: HashMap::new() })
    }

    pub(super) fn columns(&self) -> &[String] {
        &self.columns
    }

    pub(super) fn set_columns(&mut self, columns: Vec<String>) {
        self.numbers = columns.iter().cloned().zip(0..).collect();
        self.columns = columns;
    }

    pub(super) fn spool(
        &mut self,
        records: &[Record],
        out: &mut dyn Write,
    ) -> io::Result<Vec<Outcome>> {
        let mut rows = self.writer(out);
        let mut outcomes = Vec::with_capacity(records.len());
        for record in records {
            let mut line = Vec::with_capacity(record.json().len());
            match &self.metadata {
                Some(fields) => record.write_line_with(fields, &mut line),
                None => record.write_line(&mut line),
            }
            let Ok(line) = Record::from_document(line) else {
                outcomes.push(Outcome::rejected("with its metadata, it is over 100 MiB long"));
                continue;
            };
            let known = self.columns.len();
            let mut cells = Cells::new();
            if self.flatten(line.root(), &mut String::new(), &mut cells).is_none() {
                self.columns.drain(known..).for_each(|name| _ = self.numbers.remove(&name));
                let reason = format!("its fields would give the table over {MAX_COLUMNS} columns");
                outcomes.push(Outcome::Rejected(reason));
                continue;
            }
            let cells = cells.iter().map(|cell| cell.as_deref().unwrap_or_default());
            write_trimmed(&mut rows, &cells.collect::<Vec<_>>())?;
            outcomes.push(Outcome::Stored);
        }
        rows.flush().map(|()| outcomes)
    }

    /// `None` if there are too many columns.
    fn flatten<'a>(
        &mut self,
        object: Field<'a>,
        path: &mut String,
        cells: &mut Cells<'a>,
    ) -> Option<()> {
        let prefix = path.len();
        for (key, value) in object.members() {
            path.truncate(prefix);
            path.push_str(&key);
            if value.members().next().is_some() {
                path.push('.');
                self.flatten(value, path, cells)?;
                continue;
            }
            // `{"a.b":1,"a":{"b":2}}` has two values for one name.
            let mut number = self.number_of(path)?;
            let mut repeat = 1;
            while cells.get(number).is_some_and(Option::is_some) {
                repeat += 1;
                number = self.number_of(&format!("{path} ({repeat})"))?;
            }
            cells.resize(cells.len().max(number + 1), None);
            cells[number] = Some(as_cell(value));
        }
        Some(())
    }

    fn number_of(&mut self, column: &str) -> Option<usize> {
        if let Some(&number) = self.numbers.get(column) {
            return Some(number);
        }
        let number = Some(self.columns.len()).filter(|&number| number < MAX_COLUMNS)?;
        self.columns.push(column.into());
        self.numbers.insert(column.into(), number);
        Some(number)
    }

    /// Writes the header and the spooled rows. Without a row, there is no header either.
    pub(super) fn write(
        &self,
        mut spool: &File,
        encoder: &Encoder,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        spool.rewind()?;
        let mut rows = self.reader(spool);
        let mut row = ByteRecord::new();
        let mut has_row = rows.read_byte_record(&mut row)?;
        let mut chunk = self.writer(Vec::new());
        if has_row {
            chunk.write_record(self.columns.iter().map(|name| as_text(name.into())))?;
        }
        loop {
            while has_row && chunk.get_ref().len() < CHUNK_BYTES {
                (row.len()..self.columns.len()).for_each(|_| row.push_field(b""));
                chunk.write_byte_record(&row)?;
                has_row = rows.read_byte_record(&mut row)?;
            }
            chunk.flush()?;
            encoder.write_chunk(chunk.get_ref(), out)?;
            if !has_row {
                return out.flush();
            }
            chunk = self.writer(Vec::new());
        }
    }

    /// Undoes [`write`](Self::write).
    pub(super) fn spool_again(&self, table: impl Read, out: &mut dyn Write) -> io::Result<()> {
        let mut rows = self.writer(out);
        for row in self.reader(table).into_byte_records().skip(1) {
            write_trimmed(&mut rows, &row?.iter().collect::<Vec<_>>())?;
        }
        rows.flush()
    }

    fn writer<W: Write>(&self, out: W) -> csv::Writer<W> {
        csv::WriterBuilder::new().delimiter(self.delimiter).flexible(true).from_writer(out)
    }

    fn reader<R: Read>(&self, rows: R) -> csv::Reader<io::Chain<&'static [u8], R>> {
        // The blank line keeps a first cell from losing what looks like a byte-order mark.
        let rows = b"\n".chain(rows);
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(self.delimiter).flexible(true).has_headers(false).from_reader(rows)
    }
}

fn write_trimmed(rows: &mut csv::Writer<impl Write>, cells: &[&[u8]]) -> io::Result<()> {
    let length = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    Ok(rows.write_record(&cells[..length])?)
}

/// A growing table on its way to a stream, which gets all of it at the end.
pub(super) struct HeldTable {
    table: GrowingTable,
    spool: File,
}

impl HeldTable {
    pub(super) fn new(table: GrowingTable) -> io::Result<Self> {
        Ok(Self { table, spool: tempfile::tempfile()? })
    }

    pub(super) fn add(&mut self, records: &[Record]) -> io::Result<Vec<Outcome>> {
        self.table.spool(records, &mut self.spool)
    }

    pub(super) fn write(&self, encoder: &Encoder, out: &mut dyn Write) -> io::Result<()> {
        self.table.write(&self.spool, encoder, out)
    }
}
