//! Works out a table's delimiter and header from its first rows.

use es_pipe_core::{Remedy, Result};

use super::cells::Cells;
use super::header::{self, Look};
use super::options::{Manner, TableOptions};
use super::rows::{Rows, lines_in};
use crate::files::complaint::flaw;
use crate::files::format::Format;
use crate::files::window::Window;

const SAMPLE_BYTES: usize = 64 << 10;
pub(super) const SAMPLE_ROWS: usize = 50;
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

pub(super) struct Layout {
    pub(super) delimiter: u8,
    pub(super) header_line: u64,
    pub(super) skips_title: bool,
    /// No option says where the names are, and the line that should hold them looks like the rest.
    pub(super) header_is_data: bool,
}

/// The shape of a row that is not blank.
pub(super) struct Shape {
    line: u64,
    cells: usize,
    filled: usize,
    starts_filled: bool,
    /// Each cell after the first starts with a space, as the parts of a sentence do.
    is_prose: bool,
    /// Its cells are 0, 1, 2 and so on, as a data frame names columns that have no name.
    counts_columns: bool,
    looks: Vec<Look>,
}

impl Shape {
    pub(super) fn of(line: u64, cells: &Cells) -> Self {
        let looks: Vec<_> = cells.iter().map(Look::of).collect();
        Self {
            line,
            cells: cells.count,
            filled: looks.iter().filter(|&&look| look != Look::Empty).count(),
            starts_filled: looks.first().is_some_and(|&look| look != Look::Empty),
            is_prose: cells.iter().skip(1).all(|cell| cell.starts_with(b" ")),
            counts_columns: cells.count > 1
                && cells
                    .iter()
                    .zip(0..)
                    .all(|(cell, n): (_, u32)| cell == n.to_string().as_bytes()),
            looks,
        }
    }
}

/// How well one delimiter explains the sample.
struct Candidate {
    layout: Layout,
    width: usize,
    /// The share of rows under the header that are as wide as it, in percent.
    fit: usize,
}

pub(super) fn find(
    window: &mut Window,
    is_stream: bool,
    format: Format,
    options: &TableOptions,
    manner: Manner,
) -> Result<Layout> {
    // A stream may stay silent, so its header and one row must do.
    let is_enough = |data: &[u8]| data.len() >= SAMPLE_BYTES || (is_stream && lines_in(data) >= 2);
    while !is_enough(window.data()) && window.fill()? {}
    let declared = take_sep_line(window);
    let sample = &window.data()[..window.data().len().min(SAMPLE_BYTES)];
    let read = |delimiter| {
        read(shapes(sample, window.line, Rows::new(delimiter, options, manner)), delimiter, options)
    };
    if let Some(delimiter) = options.delimiter.or(declared) {
        return Ok(read(delimiter).layout);
    }

    let usual = if format == Format::Tsv { b'\t' } else { b',' };
    let mut candidates: Vec<_> =
        DELIMITERS.into_iter().map(read).filter(|candidate| candidate.width > 1).collect();
    let is_as_named =
        |candidate: &Candidate| Some(candidate.width) == options.columns.as_ref().map(Vec::len);
    if candidates.iter().any(is_as_named)
        || options.columns.as_ref().is_some_and(|names| names.len() == 1)
    {
        candidates.retain(is_as_named);
    }
    // A delimiter that splits the first row outranks one that takes that row for a title.
    let rank =
        |candidate: &Candidate| (candidate.fit >= 50, !candidate.layout.skips_title, candidate.fit);
    candidates.sort_by_key(|candidate| std::cmp::Reverse((rank(candidate), candidate.width)));
    let tab = candidates.iter().position(|candidate| candidate.layout.delimiter == b'\t');
    match (&candidates[..], tab.filter(|_| format == Format::Tsv)) {
        ([], _) => Ok(read(usual).layout),
        (_, Some(tab)) => Ok(candidates.swap_remove(tab).layout),
        ([best, second, ..], _) if rank(best) == rank(second) && best.width == second.width => {
            let [best, second] =
                [best, second].map(|candidate| char::from(candidate.layout.delimiter));
            Err(flaw(format!("both {best:?} and {second:?} could be its delimiter"))
                .with_remedy(Remedy::Set("delimiter")))
        }
        _ => Ok(candidates.swap_remove(0).layout),
    }
}

/// A spreadsheet's rows have no end, so each counts as long as the longest.
#[cfg(feature = "sheets")]
pub(super) fn of_sheet(mut shapes: Vec<Shape>, options: &TableOptions) -> Layout {
    let width = shapes.iter().map(|row| row.cells).max().unwrap_or_default();
    shapes.iter_mut().for_each(|row| (row.cells, row.is_prose) = (width.max(3), false));
    // People typed its text, so as between semicolons, a point may be for thousands.
    read(shapes, b';', options).layout
}

/// Excel's `sep=;` on the first line.
fn take_sep_line(window: &mut Window) -> Option<u8> {
    let length = window.data().iter().position(|byte| matches!(byte, b'\r' | b'\n'))?;
    let line = &window.data()[..length];
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let (name, [delimiter, padding @ ..]) = line.split_at_checked(4)? else { return None };
    let delimiter = *delimiter;
    let is_sep = name.eq_ignore_ascii_case(b"sep=")
        && padding.iter().all(|&byte| byte == delimiter || byte == b'"');
    is_sep.then(|| window.take(length)).map(|_| delimiter)
}

fn shapes(sample: &[u8], first_line: u64, mut rows: Rows) -> Vec<Shape> {
    let mut window = Window::new(Box::new(sample), sample.len() + 1, None);
    window.line = first_line;
    let mut shapes = Vec::new();
    while let (Ok(Some(row)), true) = (rows.next(&mut window, None), shapes.len() < SAMPLE_ROWS) {
        if !rows.cells.is_blank() {
            shapes.push(Shape::of(row.line, &rows.cells));
        }
    }
    shapes
}

fn read(shapes: Vec<Shape>, delimiter: u8, options: &TableOptions) -> Candidate {
    let header_line = options.header_line;
    let fit = |header: usize| {
        let below = shapes.get(header + 1..).unwrap_or_default();
        let fitting = below.iter().filter(|row| row.cells == shapes[header].cells).count();
        (fitting * 100).checked_div(below.len())
    };
    let under_title = || {
        // A lone name in the second of two columns is a header over an unnamed index.
        let is_title = |row: &Shape| {
            (row.filled == 1 && (row.starts_filled || row.cells > 2))
                || (row.cells > 1 && row.is_prose)
        };
        let header = shapes.iter().position(|row| !is_title(row)).filter(|&header| header > 0)?;
        let is_wider = shapes[..header].iter().all(|title| title.filled < shapes[header].filled);
        (is_wider && fit(header)? >= 80).then_some(header)
    };
    let header = match header_line {
        Some(line) => shapes.iter().position(|row| row.line >= line).unwrap_or(shapes.len()),
        None if options.columns.is_some() => 0,
        None => under_title().unwrap_or(0),
    };
    let row = shapes.get(header);
    let below: Vec<_> = shapes.iter().skip(header + 1).map(|row| &*row.looks).collect();
    let is_data = row.is_some_and(|row| !row.counts_columns && header::is_data(&row.looks, &below));
    Candidate {
        layout: Layout {
            delimiter,
            header_line: header_line.or(row.map(|row| row.line)).unwrap_or(1),
            skips_title: header_line.is_none() && header > 0,
            header_is_data: is_data && header_line.is_none() && options.columns.is_none(),
        },
        width: row.map_or(0, |row| row.cells),
        fit: fit(header).unwrap_or(100),
    }
}
