//! The rows of a spreadsheet, with the types that its cells have there.

use std::io::Cursor;
use std::panic::{AssertUnwindSafe, catch_unwind};

use calamine::{Data, DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets};
use es_pipe_core::{Error, Remedy, Result};

use super::body::Body;
use super::cells::{CellKind, Cells};
use super::layout::{self, SAMPLE_ROWS, Shape};
use super::options::{Manner, TableOptions};
use super::rows::MAX_CELLS;
use crate::files::complaint::flaw;
use crate::files::frame::{Emit, Frame, Kind};

type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;
/// The cells that hold something, each with its column.
type SparseRow = Vec<(u32, CellKind, String)>;

pub(in crate::files) fn sheet(
    bytes: &[u8],
    name: &str,
    wanted: Option<&str>,
    options: &TableOptions,
    manner: Manner,
    emit: Emit<'_>,
) -> Result<()> {
    let read = || {
        let mut workbook =
            calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(|_| {
                flaw("it is not an xlsx, xls or ods file, or is damaged or locked with a password")
            })?;
        let Some(sheet) = choose(&mut workbook, wanted)? else { return Ok(()) };
        let mut sample = Vec::new();
        each_row(&mut workbook, &sheet, &mut |line, row| {
            sample.push((line, row.clone()));
            Ok(sample.len() < SAMPLE_ROWS)
        })?;
        let (layout, first_column) = find_layout(&sample, options);
        let mut body = Body::new(name, layout, options, manner)?;
        let mut cells = Cells::new();
        let mut offset = 0;
        each_row(&mut workbook, &sheet, &mut |line, row| {
            let text = row.iter().map(|(_, _, text)| &**text).collect::<Vec<_>>().join("\t");
            offset += text.len() as u64;
            let frame = Frame { text: text.into(), line, offset, kind: Kind::Json };
            match fill(&mut cells, row, first_column) {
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

/// The layout, and the column at which the table starts.
fn find_layout(sample: &[(u64, SparseRow)], options: &TableOptions) -> (layout::Layout, u32) {
    let leftmost = |from_line: u64| {
        let rows = sample.iter().filter(|(line, _)| *line >= from_line);
        rows.filter_map(|(_, row)| Some(row.first()?.0)).min().unwrap_or_default()
    };
    let layout_from = |first_column: u32| {
        let mut cells = Cells::new();
        let mut shapes = Vec::new();
        for (line, row) in sample {
            if fill(&mut cells, row, first_column) {
                shapes.push(Shape::of(*line, &cells));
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
fn fill(cells: &mut Cells, row: &SparseRow, first_column: u32) -> bool {
    cells.clear();
    for (column, kind, text) in row {
        let Some(index) = column.checked_sub(first_column) else { return false };
        (cells.count..index as usize).for_each(|_| cells.push(b""));
        cells.kinds.resize(cells.count, CellKind::Missing);
        cells.push(text.as_bytes());
        cells.kinds.push(*kind);
    }
    true
}

/// `None` if no sheet holds anything.
fn choose(workbook: &mut Workbook<'_>, wanted: Option<&str>) -> Result<Option<String>> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<_> = sheets.iter().map(|sheet| sheet.name.clone()).collect();
    let refuse = |why: String| Err(flaw(why).with_remedy(Remedy::SetTo("sheet", "NAME".into())));
    if let Some(wanted) = wanted {
        let by_name =
            names.iter().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
        let by_number = || names.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
        return match by_name.or_else(by_number) {
            Some(name) => Ok(Some(name.clone())),
            None => refuse(format!("it has no sheet {wanted:?}, only {names:?}")),
        };
    }
    let mut filled = Vec::new();
    for sheet in sheets {
        let mut is_filled = false;
        each_row(workbook, &sheet.name, &mut |_, _| Ok(std::mem::replace(&mut is_filled, true)))?;
        filled.extend(is_filled.then_some(sheet));
    }
    // Hidden sheets hold what the others look up, unless there are no others.
    if filled.iter().any(|sheet| sheet.visible == SheetVisible::Visible) {
        filled.retain(|sheet| sheet.visible == SheetVisible::Visible);
    }
    let mut filled: Vec<_> = filled.into_iter().map(|sheet| sheet.name).collect();
    if filled.len() > 1 {
        refuse(format!("it has several sheets: {filled:?}"))
    } else {
        Ok(filled.pop())
    }
}

/// Gives `visit` each row that holds something, with its number, for as long as it returns `true`.
fn each_row(
    workbook: &mut Workbook<'_>,
    sheet: &str,
    visit: &mut dyn FnMut(u64, &SparseRow) -> Result<bool>,
) -> Result<()> {
    let mut line = 0;
    let mut row = SparseRow::new();
    let mut add = |(at, column): (u32, u32), value: Option<(CellKind, String)>| {
        let Some((kind, text)) = value else { return Ok(true) };
        let at = u64::from(at) + 1;
        if at != line && !row.is_empty() && !visit(line, &std::mem::take(&mut row))? {
            return Ok(false);
        }
        if column as usize >= MAX_CELLS
            || at < line
            || row.last().is_some_and(|last| last.0 >= column)
        {
            return Err(damaged(format!("a cell of row {at} is out of its place")));
        }
        line = at;
        row.push((column, kind, text));
        Ok(true)
    };
    // This kind can be read a cell at a time. The others are held whole.
    if let Sheets::Xlsx(workbook) = workbook {
        let mut cells = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
            let value = match (cell.value, cell.formula) {
                (DataRef::Empty, Some(_)) => Some((CellKind::Failed, "a formula".into())),
                (value, _) => spell(&value.into()),
            };
            if !add(cell.pos, value)? {
                return Ok(());
            }
        }
    } else {
        let range = workbook.worksheet_range(sheet).map_err(damaged)?;
        let (top, left) = range.start().unwrap_or_default();
        for (down, right, value) in range.used_cells() {
            if !add((top + down as u32, left + right as u32), spell(value))? {
                return Ok(());
            }
        }
    }
    if row.is_empty() { Ok(()) } else { visit(line, &row).map(drop) }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    flaw(format!("it is damaged: {cause}"))
}

fn spell(value: &Data) -> Option<(CellKind, String)> {
    Some(match value {
        Data::Empty => return None,
        Data::String(text) if text.is_empty() => return None,
        Data::String(text) | Data::DurationIso(text) => (CellKind::Text, text.clone()),
        Data::Int(number) => (CellKind::Literal, number.to_string()),
        Data::Float(number) if !number.is_finite() => (CellKind::Failed, number.to_string()),
        Data::Float(number) if number.fract() == 0.0 && number.abs() < 1e18 => {
            (CellKind::Literal, number.to_string())
        }
        Data::Float(number) => (CellKind::Literal, serde_json::Value::from(*number).to_string()),
        Data::Bool(truth) => (CellKind::Literal, truth.to_string()),
        Data::DateTime(time) => spell_time(time),
        Data::DateTimeIso(text) => (CellKind::Date, text.clone()),
        Data::Error(error) => (CellKind::Failed, error.to_string()),
    })
}

/// A spreadsheet counts days, so a time of day is a count below one.
fn spell_time(time: &ExcelDateTime) -> (CellKind, String) {
    let clock = |millis: u64| {
        let seconds = millis / 1000;
        let fraction = millis % 1000;
        let fraction = if fraction == 0 { String::new() } else { format!(".{fraction:03}") };
        format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    };
    let days = time.as_f64();
    if time.is_duration() || days < 1.0 {
        let sign = if days < 0.0 { "-" } else { "" };
        return (
            CellKind::Text,
            format!("{sign}{}", clock((days.abs() * 86_400_000.0).round() as u64)),
        );
    }
    let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let seconds = (u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second);
    match seconds * 1000 + u64::from(milli) {
        0 => (CellKind::Date, date),
        millis => (CellKind::Date, format!("{date}T{}", clock(millis))),
    }
}
