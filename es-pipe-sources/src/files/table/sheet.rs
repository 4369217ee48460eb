//! The rows of a spreadsheet, with the types that its cells have there.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use es_pipe_core::{Remedy, Result};

use super::body::Body;
use super::cells::{CellKind, Cells};
use super::layout::{self, SAMPLE_ROWS, Shape};
use super::merges::Merges;
use super::options::TableOptions;
use super::rows::MAX_CELLS;
use crate::files::complaint::flaw;
use crate::files::frame::{Emit, Frame, Kind};
use crate::files::options::Options;
use crate::files::workbook::{Workbook, damaged};

/// A short file can show one long text in every cell.
pub(super) const MAX_ROW_BYTES: usize = 32 << 20;
/// How much of a cell is enough to see what it is.
const GLIMPSE_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct SheetRow {
    pub(super) line: u64,
    /// Those that hold something, from the left.
    pub(super) cells: Vec<SheetCell>,
}

#[derive(Clone)]
pub(super) struct SheetCell {
    pub(super) column: u32,
    /// Where the cells end that are merged with it.
    pub(super) last_column: u32,
    pub(super) last_line: u64,
    pub(super) kind: CellKind,
    text: Rc<str>,
    /// The text is only a glimpse, since the whole would make its row too long.
    is_cut: bool,
}

impl SheetCell {
    /// Takes its length out of `room`, or else is cut.
    pub(super) fn fit_into(&mut self, room: &mut usize) {
        match room.checked_sub(self.text.len()) {
            Some(left) => *room = left,
            None => {
                self.text = glimpse(&self.text).into();
                self.is_cut = true;
            }
        }
    }

    pub(super) fn in_column(&self, column: u32) -> Self {
        Self { column, ..self.clone() }
    }
}

pub(in crate::files) fn sheet(
    bytes: &[u8],
    name: &str,
    options: &Options,
    emit: Emit<'_>,
) -> Result<()> {
    let table = &options.table;
    let read = || {
        let workbook = match options.version {
            ..3 => Workbook::open_for_old_job(bytes),
            _ => Workbook::open(bytes)?,
        };
        let mut workbook = workbook.ok_or_else(|| {
            flaw("it is not an xlsx, xls or ods file, or is damaged or locked with a password")
        })?;
        let Some(sheet) = choose(&mut workbook, options.sheet.as_deref())? else { return Ok(()) };
        let (layout, first_column) = find_layout(&sample(&mut workbook, sheet)?, table);
        let mut merges = match (&table.columns, table.header_line) {
            (Some(names), None) => {
                let named = (first_column..).zip(names).filter(|(_, name)| !name.is_empty());
                Merges::in_columns(named.map(|(column, _)| column))
            }
            _ => Merges::under_header(layout.header_line),
        };
        let mut body = Body::new(name, layout, table, options.table_manner())?;
        let mut cells = Cells::new();
        let mut offset = 0;
        each_row(&mut workbook, sheet, &mut |mut row| {
            merges.fill(&mut row);
            let bytes: usize = row.cells.iter().map(|cell| cell.text.len()).sum();
            let is_too_long = bytes > MAX_ROW_BYTES || row.cells.iter().any(|cell| cell.is_cut);
            let shown =
                row.cells.iter().map(|it| if is_too_long { glimpse(&it.text) } else { &it.text });
            let text = shown.collect::<Vec<_>>().join("\t");
            offset += text.len() as u64;
            let frame = Frame { text: text.into(), line: row.line, offset, kind: Kind::Json };
            if is_too_long {
                let why = format!("row {} is over {} MiB long", row.line, MAX_ROW_BYTES >> 20);
                // The next row must not be taken for the header.
                return match body.width() {
                    Some(_) => emit(frame.rejected(why)).map(|()| true),
                    None => Err(flaw(why)),
                };
            }
            match fill(&mut cells, &row, first_column) {
                true => body.push(frame, &cells, emit)?,
                false if body.width().is_none() => {}
                false => emit(frame.rejected("it has a value to the left of the table"))?,
            }
            Ok(true)
        })?;
        body.finish(emit)
    };
    // The parser is other people's, and one bad file must not end the run.
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(flaw("it is damaged")))
}

/// Whether just one sheet holds anything, and that is a row of names with rows under it that fit them.
pub(in crate::files) fn is_one_table(bytes: &[u8]) -> bool {
    let look = || {
        // One that is past a limit is refused as it is read.
        let Ok(workbook) = Workbook::open(bytes) else { return Some(true) };
        let mut workbook = workbook?;
        let sheet = choose(&mut workbook, None).ok()??;
        let sample = sample(&mut workbook, sheet).ok()?;
        let (layout, first_column) = find_layout(&sample, &TableOptions::default());
        let header = sample.iter().position(|row| row.line == layout.header_line)?;
        let (header, below) = sample[header..].split_first()?;
        // A data frame's index has no name.
        let is_named = |cell: &SheetCell| {
            cell.column == first_column
                || header.cells.binary_search_by_key(&cell.column, |name| name.column).is_ok()
        };
        let fitting = below.iter().filter(|row| row.cells.iter().all(is_named)).count();
        Some(!layout.header_is_data && fitting > 0 && fitting * 10 >= below.len() * 8)
    };
    catch_unwind(AssertUnwindSafe(look)).is_ok_and(|is_table| is_table == Some(true))
}

fn glimpse(text: &str) -> &str {
    &text[..text.floor_char_boundary(GLIMPSE_BYTES)]
}

/// The first rows, with a glimpse of each cell.
fn sample(workbook: &mut Workbook<'_>, sheet: usize) -> Result<Vec<SheetRow>> {
    let mut sample = Vec::new();
    each_row(workbook, sheet, &mut |mut row| {
        row.cells.iter_mut().for_each(|cell| cell.text = glimpse(&cell.text).into());
        sample.push(row);
        Ok(sample.len() < SAMPLE_ROWS)
    })?;
    Ok(sample)
}

/// The layout, and the column at which the table starts.
fn find_layout(sample: &[SheetRow], options: &TableOptions) -> (layout::Layout, u32) {
    let leftmost = |from_line: u64| {
        let cells = sample.iter().flat_map(|row| &row.cells);
        let reaching = cells.filter(|cell| cell.last_line >= from_line);
        reaching.map(|cell| cell.column).min().unwrap_or_default()
    };
    let layout_from = |first_column: u32| {
        let mut cells = Cells::new();
        let mut shapes = Vec::new();
        for row in sample {
            if fill(&mut cells, row, first_column) {
                shapes.push(Shape::of(row.line, &cells));
            }
        }
        layout::of_sheet(shapes, options)
    };
    // A title may stand further left than the table.
    let mut layout = layout_from(leftmost(0));
    let first_column = leftmost(layout.header_line);
    layout.header_is_data = layout_from(first_column).header_is_data;
    (layout, first_column)
}

/// `false` if the row has a cell before `first_column`.
fn fill(cells: &mut Cells, row: &SheetRow, first_column: u32) -> bool {
    cells.clear();
    for cell in &row.cells {
        let Some(index) = cell.column.checked_sub(first_column) else { return false };
        (cells.count..index as usize).for_each(|_| cells.push(b""));
        cells.kinds.resize(cells.count, CellKind::Missing);
        cells.push(cell.text.as_bytes());
        cells.kinds.push(cell.kind);
    }
    true
}

/// The sheet's index, or `None` if no sheet holds anything.
fn choose(workbook: &mut Workbook<'_>, wanted: Option<&str>) -> Result<Option<usize>> {
    let names: Vec<_> = workbook.sheets.iter().map(|sheet| sheet.name.clone()).collect();
    let refuse = |why: String| Err(flaw(why).with_remedy(Remedy::SetTo("sheet", "NAME".into())));
    if let Some(wanted) = wanted {
        let by_name = names
            .iter()
            .position(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
        let by_number =
            || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&it| it < names.len());
        return match by_name.or_else(by_number) {
            Some(index) => Ok(Some(index)),
            None => refuse(format!("it has no sheet {wanted:?}, only {names:?}")),
        };
    }
    let mut filled = Vec::new();
    for index in 0..names.len() {
        workbook.each_cell(index, &mut |_| {
            filled.push(index);
            Ok(false)
        })?;
    }
    // Hidden sheets hold what the others look up, unless there are no others.
    let is_visible = |index: &usize| workbook.sheets[*index].is_visible;
    if filled.iter().any(is_visible) {
        filled.retain(is_visible);
    }
    if filled.len() > 1 {
        let filled: Vec<_> = filled.into_iter().map(|index| &names[index]).collect();
        return refuse(format!("it has several sheets: {filled:?}"));
    }
    Ok(filled.pop())
}

/// Gives `visit` each row that holds something, for as long as it returns `true`.
fn each_row(
    workbook: &mut Workbook<'_>,
    sheet: usize,
    visit: &mut dyn FnMut(SheetRow) -> Result<bool>,
) -> Result<()> {
    let mut row = SheetRow::default();
    let mut bytes = 0;
    workbook.each_cell(sheet, &mut |cell| {
        let line = u64::from(cell.row) + 1;
        let is_left_of_last = row.cells.last().is_some_and(|last| last.column >= cell.column);
        if cell.column as usize >= MAX_CELLS
            || line < row.line
            || (line == row.line && is_left_of_last)
        {
            return Err(damaged(format!("a cell of row {line} is out of its place")));
        }
        if line != row.line && !row.cells.is_empty() && !visit(std::mem::take(&mut row))? {
            return Ok(false);
        }
        row.line = line;
        bytes = cell.text.len() + if row.cells.is_empty() { 0 } else { bytes };
        let is_cut = bytes > MAX_ROW_BYTES;
        row.cells.push(SheetCell {
            column: cell.column,
            last_column: cell.end.1,
            last_line: line.max(u64::from(cell.end.0) + 1),
            kind: cell.kind,
            text: if is_cut { glimpse(cell.text) } else { cell.text }.into(),
            is_cut,
        });
        Ok(true)
    })?;
    if row.cells.is_empty() { Ok(()) } else { visit(row).map(drop) }
}
