//! OpenDocument spreadsheets. A row or a cell that the file repeats is held only once.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Cursor};
use std::ops::Range;

use es_pipe_core::Result;
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};

use super::value::{self, Value};
use super::{Cell, Sheet, Visit, damaged};
use crate::files::complaint::flaw;
use crate::files::table::CellKind;

const MAX_HELD_BYTES: usize = 512 << 20;
/// What a row or a cell takes beside its text.
const OVERHEAD: usize = 96;
const MAX_TEXT_BYTES: usize = 16 << 20;
/// Those that hold something, each as often as it is repeated.
const MAX_CELLS: u64 = 100_000_000;

/// Runs of equal rows.
#[derive(Default)]
pub(super) struct Table(Vec<(Range<u32>, Box<[Run]>)>);

/// Equal cells, side by side.
struct Run {
    columns: Range<u32>,
    /// How many more rows and columns each is merged with.
    span: (u32, u32),
    kind: CellKind,
    text: Box<str>,
}

impl Table {
    pub(super) fn each_cell(&self, visit: Visit<'_>) -> Result<()> {
        for (rows, runs) in &self.0 {
            for row in rows.clone() {
                for Run { columns, span, kind, text } in runs {
                    for column in columns.clone() {
                        let end = (row.saturating_add(span.0), column.saturating_add(span.1));
                        if !visit(Cell { row, column, end, kind: *kind, text })? {
                            return Ok(());
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// `None` if it has a password, or is another kind of OpenDocument file.
pub(super) fn read(bytes: &[u8]) -> Result<Option<(Vec<Sheet>, Vec<Table>)>> {
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let content = zip.by_name("content.xml").map_err(damaged)?;
    let mut xml = quick_xml::Reader::from_reader(BufReader::new(content));
    xml.config_mut().expand_empty_elements = true;
    let mut parser = Parser { xml, held_bytes: 0, cells: 0 };
    let Some(hidden_styles) = parser.until_spreadsheet() else { return Ok(None) };
    let mut sheets = Vec::new();
    let mut tables = Vec::new();
    while let Some(child) = parser.next_child()? {
        if child.name().as_ref() != b"table:table" {
            parser.skip(&child)?;
            continue;
        }
        let name = attribute(&child, "table:name")?.unwrap_or_default();
        let style = attribute(&child, "table:style-name")?;
        parser.hold(name.len())?;
        sheets
            .push(Sheet { name, is_visible: style.is_none_or(|it| !hidden_styles.contains(&it)) });
        tables.push(parser.table()?);
    }
    Ok(Some((sheets, tables)))
}

fn attribute(element: &BytesStart<'_>, name: &str) -> Result<Option<String>> {
    let Some(found) = element.try_get_attribute(name).map_err(damaged)? else { return Ok(None) };
    Ok(Some(found.normalized_value(XmlVersion::Implicit1_0).map_err(damaged)?.into_owned()))
}

/// The value of an attribute that counts something, which is 1 unless it is given.
fn count(element: &BytesStart<'_>, name: &str) -> Result<u32> {
    attribute(element, name)?.map_or(Ok(1), |text| text.trim().parse().map_err(damaged))
}

/// Moves `next` on by as many rows or columns as the element stands for, and gives those.
fn advance(next: &mut u32, element: &BytesStart<'_>, repeats: &str) -> Result<Range<u32>> {
    let start = *next;
    *next =
        start.checked_add(count(element, repeats)?).ok_or_else(|| damaged("a sheet has no end"))?;
    Ok(start..*next)
}

struct Parser<R> {
    xml: quick_xml::Reader<R>,
    held_bytes: usize,
    cells: u64,
}

impl<R: BufRead> Parser<R> {
    /// Gives the names of the styles that hide a sheet.
    fn until_spreadsheet(&mut self) -> Option<HashSet<String>> {
        let mut hidden = HashSet::new();
        let mut style = None;
        loop {
            let Some(element) = self.next_child().ok()? else { continue };
            match element.name().as_ref() {
                b"office:spreadsheet" => return Some(hidden),
                b"style:style" => style = attribute(&element, "style:name").ok()?,
                b"style:table-properties"
                    if attribute(&element, "table:display").ok()?.as_deref() == Some("false") =>
                {
                    hidden.extend(style.take());
                }
                _ => {}
            }
        }
    }

    /// The next element that starts, or `None` if one ends first.
    fn next_child(&mut self) -> Result<Option<BytesStart<'static>>> {
        let mut buffer = Vec::new();
        loop {
            buffer.clear();
            match self.xml.read_event_into(&mut buffer).map_err(damaged)? {
                Event::Start(element) => return Ok(Some(element.into_owned())),
                Event::End(_) => return Ok(None),
                Event::Eof => return Err(damaged("its content is cut off")),
                _ => {}
            }
        }
    }

    fn skip(&mut self, element: &BytesStart<'_>) -> Result<()> {
        self.xml.read_to_end_into(element.name(), &mut Vec::new()).map(drop).map_err(damaged)
    }

    fn hold(&mut self, text_bytes: usize) -> Result<()> {
        self.held_bytes += OVERHEAD + text_bytes;
        if self.held_bytes > MAX_HELD_BYTES {
            let limit = MAX_HELD_BYTES >> 20;
            return Err(flaw(format!(
                "its cells take over {limit} MiB of memory; save it as xlsx"
            )));
        }
        Ok(())
    }

    fn table(&mut self) -> Result<Table> {
        let mut table = Table::default();
        let mut next_row = 0;
        let mut open_groups = 0_u64;
        loop {
            let Some(child) = self.next_child()? else {
                let Some(fewer) = open_groups.checked_sub(1) else { return Ok(table) };
                open_groups = fewer;
                continue;
            };
            match child.name().as_ref() {
                b"table:table-row" => {
                    let rows = advance(&mut next_row, &child, "table:number-rows-repeated")?;
                    let runs = self.row()?;
                    let width: u64 = runs.iter().map(|run| run.columns.len() as u64).sum();
                    self.cells = self.cells.saturating_add(width * rows.len() as u64);
                    if self.cells > MAX_CELLS {
                        return Err(flaw(format!(
                            "it has over {MAX_CELLS} cells that hold something"
                        )));
                    }
                    if width > 0 {
                        self.hold(0)?;
                        table.0.push((rows, runs.into()));
                    }
                }
                b"table:table-rows" | b"table:table-header-rows" | b"table:table-row-group" => {
                    open_groups += 1;
                }
                _ => self.skip(&child)?,
            }
        }
    }

    fn row(&mut self) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        let mut next_column = 0;
        while let Some(cell) = self.next_child()? {
            if !matches!(cell.name().as_ref(), b"table:table-cell" | b"table:covered-table-cell") {
                self.skip(&cell)?;
                continue;
            }
            let columns = advance(&mut next_column, &cell, "table:number-columns-repeated")?;
            let shown = self.paragraphs()?;
            if let Some((kind, text)) = cell_value(&cell, shown)? {
                self.hold(text.len())?;
                let more = |name| count(&cell, name).map(|spanned| spanned.saturating_sub(1));
                let span =
                    (more("table:number-rows-spanned")?, more("table:number-columns-spanned")?);
                runs.push(Run { columns, span, kind, text: text.into() });
            }
        }
        Ok(runs)
    }

    /// The text that a cell shows, without its comments and drawings. `None` if it has no paragraph.
    fn paragraphs(&mut self) -> Result<Option<String>> {
        let mut shown: Option<String> = None;
        while let Some(child) = self.next_child()? {
            if !matches!(child.name().as_ref(), b"text:p" | b"text:h") {
                self.skip(&child)?;
                continue;
            }
            if let Some(text) = &mut shown {
                text.push('\n');
            }
            self.paragraph(shown.get_or_insert_default())?;
        }
        Ok(shown)
    }

    fn paragraph(&mut self, text: &mut String) -> Result<()> {
        let mut buffer = Vec::new();
        let mut depth = 1_u64;
        while depth > 0 {
            buffer.clear();
            match self.xml.read_event_into(&mut buffer).map_err(damaged)? {
                Event::Text(piece) => text.push_str(&piece.xml10_content().map_err(damaged)?),
                Event::CData(piece) => text.push_str(&piece.xml10_content().map_err(damaged)?),
                Event::GeneralRef(name) => match name.resolve_char_ref().map_err(damaged)? {
                    Some(character) => text.push(character),
                    None => {
                        let known = resolve_xml_entity(&name.decode().map_err(damaged)?);
                        text.push_str(known.ok_or_else(|| damaged("it has an unknown entity"))?);
                    }
                },
                Event::Start(element) if element.name().as_ref() == b"office:annotation" => {
                    self.skip(&element)?;
                }
                Event::Start(element) => {
                    depth += 1;
                    match element.name().as_ref() {
                        b"text:s" => {
                            let spaces = count(&element, "text:c")? as usize;
                            text.push_str(&" ".repeat(spaces.min(MAX_TEXT_BYTES + 1)));
                        }
                        b"text:tab" => text.push('\t'),
                        b"text:line-break" => text.push('\n'),
                        _ => {}
                    }
                }
                Event::End(_) => depth -= 1,
                Event::Eof => return Err(damaged("its content is cut off")),
                _ => {}
            }
            if text.len() > MAX_TEXT_BYTES {
                return Err(flaw(format!("it has a text of over {} MiB", MAX_TEXT_BYTES >> 20)));
            }
        }
        Ok(())
    }
}

fn cell_value(cell: &BytesStart<'_>, shown: Option<String>) -> Result<Option<Value<'static>>> {
    let get = |name| attribute(cell, name);
    if get("calcext:value-type")?.as_deref() == Some("error") {
        let shown = shown.filter(|text| !text.is_empty());
        return Ok(Some((CellKind::Failed, shown.map_or("an error".into(), Into::into))));
    }
    let kind = get("office:value-type")?;
    let stored = match kind.as_deref() {
        Some("float" | "percentage" | "currency") => match get("office:value")? {
            Some(number) => Some(value::of_number(number.trim().parse().map_err(damaged)?)),
            None => None,
        },
        Some("boolean") => get("office:boolean-value")?.map(|truth| {
            let truth = truth.eq_ignore_ascii_case("true") || truth == "1";
            (CellKind::Literal, truth.to_string().into())
        }),
        // Days are counted from this one, so a time on it is a time of day.
        Some("date") => {
            get("office:date-value")?.map(|date| match date.strip_prefix("1899-12-30T") {
                Some(time) => (CellKind::Text, time.to_owned().into()),
                None => (CellKind::Date, date.into()),
            })
        }
        Some("time") => get("office:time-value")?.map(|time| match millis(&time) {
            Some(millis) => value::of_millis(millis),
            None => (CellKind::Failed, time.into()),
        }),
        _ => get("office:string-value")?.map(|text| (CellKind::Text, text.into())),
    };
    Ok(match stored.or_else(|| Some((CellKind::Text, shown?.into()))) {
        None if kind.is_none() && get("table:formula")?.is_some() => Some(value::UNCALCULATED),
        value => value.filter(|(_, text)| !text.is_empty()),
    })
}

/// The length of a duration such as `PT09H30M00S` or `-P1DT0.5S`.
fn millis(duration: &str) -> Option<f64> {
    let unsigned = duration.trim_start_matches('-');
    let parts = unsigned.strip_prefix('P')?;
    let (days, time) = parts.split_once('T').unwrap_or((parts, ""));
    let mut seconds = 0.0;
    for part in days.split_inclusive(char::is_alphabetic) {
        // Years and months have no fixed length.
        let number: f64 = part.trim_end_matches(char::is_alphabetic).parse().ok()?;
        seconds += (part.ends_with('D') || number == 0.0).then_some(number * 86_400.0)?;
    }
    for part in time.split_inclusive(['H', 'M', 'S']) {
        let (number, unit) = part.split_at_checked(part.len() - 1)?;
        let unit = match unit {
            "H" => 3600.0,
            "M" => 60.0,
            "S" => 1.0,
            _ => return None,
        };
        seconds += number.parse::<f64>().ok()? * unit;
    }
    Some(if unsigned == duration { seconds * 1000.0 } else { seconds * -1000.0 })
}
