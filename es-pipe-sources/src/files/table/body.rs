//! Takes a table's rows in order: those above the header, the header, and then one object for each.

use bytes::Bytes;
use es_pipe_core::{Record, Rejection, Remedy, Result};

use super::cells::{CellKind, Cells};
use super::columns::{Columns, Flaw};
use super::layout::Layout;
use super::options::{Manner, TableOptions};
use crate::files::complaint::{advise, flaw, rejection};
use crate::files::frame::{Emit, Frame, Kind};

/// How much memory the rows may take that wait for a later one to show what their cells mean.
const MOST_HELD_BYTES: usize = 16 << 20;

pub(super) struct Body<'a> {
    name: &'a str,
    layout: Layout,
    options: &'a TableOptions,
    manner: Manner,
    columns: Option<Columns>,
    json: Vec<u8>,
    /// For each of a sheet's columns, the kinds of cell that it has had.
    kinds: Vec<Vec<CellKind>>,
    held: Vec<(Frame, Cells)>,
    /// How many more bytes may be held.
    room: usize,
}

impl<'a> Body<'a> {
    pub(super) fn new(
        name: &'a str,
        layout: Layout,
        options: &'a TableOptions,
        manner: Manner,
    ) -> Result<Self> {
        if layout.header_is_data && manner.inspects {
            let line = layout.header_line;
            return Err(flaw(format!("line {line} looks like data, and not like a header"))
                .with_remedy(Remedy::SetTo("columns", "NAME,NAME,…".into()))
                .with_remedy(Remedy::SetTo("header_row", line.to_string())));
        }
        if layout.skips_title {
            tracing::info!("{name}: the header is on line {}, under a title", layout.header_line);
        }
        Ok(Self {
            name,
            layout,
            options,
            manner,
            columns: None,
            json: Vec::new(),
            kinds: Vec::new(),
            held: Vec::new(),
            room: MOST_HELD_BYTES,
        })
    }

    /// A stream may stay silent, so only the rows above a cell can show what it means.
    pub(super) fn never_hold_rows(&mut self) {
        self.room = 0;
    }

    /// How many cells the header has, once it is read.
    pub(super) fn width(&self) -> Option<usize> {
        self.columns.as_ref().map(Columns::width)
    }

    #[inline]
    pub(super) fn push(&mut self, row: Frame, cells: &Cells, emit: Emit<'_>) -> Result<()> {
        if !row.is_json() {
            return self.hold_or_write(row, &Cells::new(), emit);
        }
        if cells.is_blank() || row.line < self.layout.header_line {
            return Ok(());
        }
        let Some(columns) = &mut self.columns else {
            let is_data = self.start(cells)?;
            return if is_data { self.push(row, cells, emit) } else { Ok(()) };
        };
        warn_of_mixed_columns(self.name, columns, &mut self.kinds, cells);
        columns.learn(cells);
        self.hold_or_write(row, cells, emit)
    }

    #[inline]
    fn hold_or_write(&mut self, row: Frame, cells: &Cells, emit: Emit<'_>) -> Result<()> {
        if let Some(columns) = self.columns.as_mut().filter(|it| it.awaits_a_convention()) {
            let size = size_of::<(Frame, Cells)>() + 2 * row.text.len() + 8 * cells.count;
            if let Some(room) = self.room.checked_sub(size) {
                self.room = room;
                self.held.push((row, cells.compact()));
                return Ok(());
            }
            columns.stop_waiting();
        }
        self.write_held(emit)?;
        self.write(row, cells, emit)
    }

    #[inline]
    fn write_held(&mut self, emit: Emit<'_>) -> Result<()> {
        for (row, cells) in std::mem::take(&mut self.held) {
            self.room = MOST_HELD_BYTES;
            self.write(row, &cells, emit)?;
        }
        Ok(())
    }

    #[inline]
    fn write(&mut self, row: Frame, cells: &Cells, emit: Emit<'_>) -> Result<()> {
        let Some(columns) = self.columns.as_mut().filter(|_| row.is_json()) else {
            return emit(row);
        };
        self.json.clear();
        let result = columns.write(cells, &mut self.json);
        let text = Bytes::copy_from_slice(&self.json);
        let rejected = match result {
            Ok(()) => return emit(Frame { text, ..row }),
            Err(Flaw::Row(error)) => {
                rejection(&error, |why| Rejection::of_text(row.text.clone(), why))
            }
            Err(Flaw::Cell(error)) => match Record::parse(text) {
                Ok(record) => rejection(&error, |why| Rejection::of_record(record, why)),
                Err(other) => other,
            },
        };
        emit(Frame { kind: Kind::Rejected(rejected), ..row })
    }

    /// Settles the columns at the first row, and gives whether that row is data.
    fn start(&mut self, first: &Cells) -> Result<bool> {
        let mut given = Cells::new();
        self.options.columns.iter().flatten().for_each(|name| given.push(name.as_bytes()));
        let header = if given.count == 0 { first } else { &given };
        self.columns =
            Some(Columns::new(header, self.options, self.layout.delimiter, self.manner)?);
        let is_name = |(cell, name): (&[u8], &[u8])| {
            cell.trim_ascii().eq_ignore_ascii_case(name.trim_ascii())
        };
        let repeats_the_names =
            first.count == given.count && first.iter().zip(given.iter()).all(is_name);
        Ok(given.count > 0 && self.options.header_line.is_none() && !repeats_the_names)
    }

    pub(super) fn finish(mut self, emit: Emit<'_>) -> Result<()> {
        self.write_held(emit)?;
        match (self.columns, self.options.header_line) {
            (None, Some(line)) => Err(flaw(format!("it ends before its header at line {line}"))
                .with_remedy(Remedy::Set("header_row"))),
            _ => Ok(()),
        }
    }
}

/// A number or a date that someone typed as text looks like the others in the sheet, but not here.
#[inline]
fn warn_of_mixed_columns(
    file: &str,
    columns: &Columns,
    seen: &mut Vec<Vec<CellKind>>,
    row: &Cells,
) {
    seen.resize(seen.len().max(row.kinds.len()), Vec::new());
    for (index, (kind, seen)) in row.kinds.iter().zip(seen).enumerate() {
        if matches!(kind, CellKind::Missing | CellKind::Failed) || seen.contains(kind) {
            continue;
        }
        seen.push(*kind);
        if let Some(name) = columns.untyped(index).filter(|_| seen.len() == 2) {
            let likely = if seen.contains(&CellKind::Date) { "date" } else { "float" };
            let message = format!("the column {name:?} of {file} has cells of more than one type");
            advise(&message, "column_type", &format!("{name}={likely}"));
        }
    }
}
