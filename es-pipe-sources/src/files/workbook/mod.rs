//! The cells of xlsx, xlsb, xls and ods files.
//!
//! `calamine` parses the first three, once `package` or `xls` has checked that it can do so within
//! bounds. It would spell out every empty cell of an ods file, so `ods` reads those.

mod ods;
mod package;
mod value;
mod xls;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Cursor;

use calamine::{DataRef, Dimensions, Reader, SheetType, SheetVisible, Sheets, Xlsb, Xlsx};
use es_pipe_core::{Error, Result};

use super::complaint::flaw;
use super::table::CellKind;

/// A cell that holds something. Rows and columns count from 0.
pub(super) struct Cell<'a> {
    pub(super) row: u32,
    pub(super) column: u32,
    /// The last row and column of the cells that are merged with it, or else its own.
    pub(super) end: (u32, u32),
    pub(super) kind: CellKind,
    pub(super) text: &'a str,
}

/// Takes cells for as long as it returns `true`.
pub(super) type Visit<'a> = &'a mut dyn FnMut(Cell<'_>) -> Result<bool>;

pub(super) struct Sheet {
    pub(super) name: String,
    pub(super) is_visible: bool,
}

pub(super) struct Workbook<'a> {
    pub(super) sheets: Vec<Sheet>,
    content: Content<'a>,
}

enum Content<'a> {
    Parsed(Box<Parsed<'a>>),
    Ods(Vec<ods::Table>),
}

struct Parsed<'a> {
    sheets: Sheets<Cursor<Cow<'a, [u8]>>>,
    has_merges: bool,
    /// The last cell of each merge by its first, for the sheet that was read last.
    merges: Option<(String, Merges)>,
}

type Merges = HashMap<(u32, u32), (u32, u32)>;

impl<'a> Workbook<'a> {
    /// `None` if it is no workbook, is damaged, or has a password. An error is a limit that it passes.
    pub(super) fn open(bytes: &'a [u8]) -> Result<Option<Self>> {
        if bytes.starts_with(xls::MAGIC) {
            return Ok(xls::open(bytes)?.map(|xls| Self::parsed(Sheets::Xls(xls), true)));
        }
        let Some(package) = package::survey(bytes)? else { return Ok(None) };
        if package.is_ods {
            let opened = |(sheets, tables)| Self { sheets, content: Content::Ods(tables) };
            return Ok(ods::read(bytes)?.map(opened));
        }
        let cursor = || Cursor::new(Cow::Borrowed(bytes));
        let xlsx = Xlsx::new(cursor()).map(Sheets::Xlsx).ok();
        let sheets = xlsx.or_else(|| Xlsb::new(cursor()).map(Sheets::Xlsb).ok());
        Ok(sheets.map(|sheets| Self::parsed(sheets, package.has_merges)))
    }

    /// With the cells that a job saw which was saved with positions before version 3.
    pub(super) fn open_for_old_job(bytes: &'a [u8]) -> Option<Self> {
        let sheets = calamine::open_workbook_auto_from_rs(Cursor::new(Cow::Borrowed(bytes)));
        Some(Self::parsed(sheets.ok()?, false))
    }

    fn parsed(sheets: Sheets<Cursor<Cow<'a, [u8]>>>, has_merges: bool) -> Self {
        let worksheets =
            sheets.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        let listed = worksheets.map(|sheet| Sheet {
            name: sheet.name.clone(),
            is_visible: sheet.visible == SheetVisible::Visible,
        });
        Self {
            sheets: listed.collect(),
            content: Content::Parsed(Box::new(Parsed { sheets, has_merges, merges: None })),
        }
    }

    /// Visits the cells of the sheet with this index, as they are stored, which is row by row.
    pub(super) fn each_cell(&mut self, sheet: usize, visit: Visit<'_>) -> Result<()> {
        match &mut self.content {
            Content::Ods(tables) => tables[sheet].each_cell(visit),
            Content::Parsed(parsed) => parsed.each_cell(&self.sheets[sheet].name, visit),
        }
    }
}

impl Parsed<'_> {
    fn find_merges(&mut self, sheet: &str) -> Result<Merges> {
        let merges = match &mut self.sheets {
            _ if !self.has_merges => Vec::new(),
            Sheets::Xlsx(xlsx) => xlsx.merge_cells_by_sheet_name(sheet).map_err(damaged)?,
            Sheets::Xls(xls) => xls.merge_cells_by_sheet_name(sheet).map_err(damaged)?,
            Sheets::Xlsb(_) | Sheets::Ods(_) => Vec::new(),
        };
        Ok(merges.into_iter().map(|Dimensions { start, end }| (start, end)).collect())
    }

    fn each_cell(&mut self, sheet: &str, visit: Visit<'_>) -> Result<()> {
        let known = match self.merges.take().filter(|(of, _)| of == sheet) {
            Some(known) => known,
            None => (sheet.to_owned(), self.find_merges(sheet)?),
        };
        let (_, merges) = self.merges.insert(known);
        let mut add = |(row, column): (u32, u32), value: Option<value::Value<'_>>| {
            let Some((kind, text)) = value else { return Ok(true) };
            let end = merges.get(&(row, column)).copied().unwrap_or((row, column));
            visit(Cell { row, column, end, kind, text: &text })
        };
        match &mut self.sheets {
            Sheets::Xlsx(xlsx) => {
                let mut cells = xlsx.worksheet_cells_reader(sheet).map_err(damaged)?;
                while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)? {
                    let value = match (&cell.value, cell.formula) {
                        (DataRef::Empty, Some(_)) => Some(value::UNCALCULATED),
                        (value, _) => value::of_borrowed(value),
                    };
                    if !add(cell.pos, value)? {
                        break;
                    }
                }
            }
            Sheets::Xlsb(xlsb) => {
                let mut cells = xlsb.worksheet_cells_reader(sheet).map_err(damaged)?;
                while let Some(cell) = cells.next_cell().map_err(damaged)?
                    && add(cell.get_position(), value::of_borrowed(cell.get_value()))?
                {
                }
            }
            held_whole => {
                let range = held_whole.worksheet_range(sheet).map_err(damaged)?;
                let (top, left) = range.start().unwrap_or_default();
                for (down, right, data) in range.used_cells() {
                    if !add((top + down as u32, left + right as u32), value::of(data))? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    flaw(format!("it is damaged: {cause}"))
}

/// Refuses a workbook that is too large for the converter, which holds all of it several times over.
#[cfg(feature = "documents")]
pub(super) fn check_size_as_document(bytes: &[u8]) -> Result<()> {
    const MAX_TEXT_BYTES: usize = 32 << 20;
    const MAX_CELLS: u64 = 2_000_000;

    // What is wrong with a damaged one is for the converter to say.
    let Some(mut workbook) = Workbook::open(bytes)? else { return Ok(()) };
    let is_ods = matches!(workbook.content, Content::Ods(_));
    let mut text_bytes = 0;
    let mut cells = 0_u64;
    for sheet in 0..workbook.sheets.len() {
        if !workbook.sheets[sheet].is_visible && !is_ods {
            continue;
        }
        let mut extent = Extent::default();
        // Of an ods file, the converter also spells out what is hidden, or above or left of the first cell.
        if is_ods {
            extent.add(0, 0);
        }
        let mut is_within = true;
        let _ = workbook.each_cell(sheet, &mut |cell| {
            text_bytes += cell.text.len();
            extent.add(cell.row, cell.column);
            is_within = text_bytes <= MAX_TEXT_BYTES && cells + extent.cells() <= MAX_CELLS;
            Ok(is_within)
        });
        if !is_within {
            let error = flaw(format!(
                "as one document, a workbook may span {MAX_CELLS} cells and hold {} MiB of text",
                MAX_TEXT_BYTES >> 20
            ));
            return Err(error.with_remedy(super::complaint::set_to("format", "sheet")));
        }
        cells += extent.cells();
    }
    Ok(())
}

/// The smallest rectangle around some cells.
#[derive(Default)]
struct Extent(Option<Dimensions>);

impl Extent {
    fn add(&mut self, row: u32, column: u32) {
        let first = Dimensions { start: (row, column), end: (row, column) };
        let Dimensions { start, end } = self.0.get_or_insert(first);
        *start = (start.0.min(row), start.1.min(column));
        *end = (end.0.max(row), end.1.max(column));
    }

    /// Capped, so that such counts can be added up.
    fn cells(&self) -> u64 {
        let side = |from: u32, to: u32| u64::from((to - from).min(1 << 24)) + 1;
        self.0.map_or(0, |Dimensions { start, end }| side(start.0, end.0) * side(start.1, end.1))
    }
}
