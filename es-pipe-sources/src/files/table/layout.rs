//! Works out a table's delimiter and header from its first rows.

use std::io::Cursor;

use es_pipe_core::Result;

use super::TableOptions;
use super::rows::{Rows, lines_in};
use crate::files::window::Window;
use crate::files::{Format, flaw};

const SAMPLE_BYTES: usize = 64 << 10;
const SAMPLE_ROWS: usize = 50;
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

pub(super) struct Layout {
    pub(super) delimiter: u8,
    pub(super) header_line: u64,
    pub(super) skips_title: bool,
}

/// The shape of a row that is not blank.
struct Shape {
    line: u64,
    cells: usize,
    filled: usize,
    starts_filled: bool,
    /// Each cell after the first starts with a space, as the parts of a sentence do.
    is_prose: bool,
}

/// How well one delimiter explains the sample.
struct Reading {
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
) -> Result<Layout> {
    // A stream may stay silent, so its header and one row must do.
    let is_enough = |data: &[u8]| data.len() >= SAMPLE_BYTES || (is_stream && lines_in(data) >= 2);
    while !is_enough(window.data()) && window.fill()? {}
    let declared = take_sep_line(window);
    let sample = &window.data()[..window.data().len().min(SAMPLE_BYTES)];
    let read =
        |delimiter| read(shapes(sample, window.line, delimiter), delimiter, options.header_line);
    if let Some(delimiter) = options.delimiter.or(declared) {
        return Ok(read(delimiter).layout);
    }

    let usual = if format == Format::Tsv { b'\t' } else { b',' };
    let mut readings: Vec<_> =
        DELIMITERS.into_iter().map(read).filter(|reading| reading.width > 1).collect();
    // A delimiter that splits the first row outranks one that takes that row for a title.
    let rank = |reading: &Reading| (reading.fit >= 50, !reading.layout.skips_title, reading.fit);
    readings.sort_by_key(|reading| std::cmp::Reverse((rank(reading), reading.width)));
    let tab = readings.iter().position(|reading| reading.layout.delimiter == b'\t');
    match (&readings[..], tab.filter(|_| format == Format::Tsv)) {
        ([], _) => Ok(read(usual).layout),
        (_, Some(tab)) => Ok(readings.swap_remove(tab).layout),
        ([best, second, ..], _) if rank(best) == rank(second) && best.width == second.width => {
            let [best, second] = [best, second].map(|reading| char::from(reading.layout.delimiter));
            Err(flaw(format!(
                "both {best:?} and {second:?} could be its delimiter; pass --delimiter"
            )))
        }
        _ => Ok(readings.swap_remove(0).layout),
    }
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

fn shapes(sample: &[u8], first_line: u64, delimiter: u8) -> Vec<Shape> {
    let mut window = Window::new(Box::new(Cursor::new(sample.to_vec())), sample.len() + 1, None);
    window.line = first_line;
    let (mut rows, mut shapes) = (Rows::new(delimiter), Vec::new());
    while let (Ok(Some(row)), true) = (rows.next(&mut window), shapes.len() < SAMPLE_ROWS) {
        let is_filled = |cell: &[u8]| !cell.trim_ascii().is_empty();
        if !rows.is_blank() {
            shapes.push(Shape {
                line: row.line,
                cells: rows.len(),
                filled: rows.cells().filter(|cell| is_filled(cell)).count(),
                starts_filled: is_filled(rows.cell(0)),
                is_prose: rows.cells().skip(1).all(|cell| cell.starts_with(b" ")),
            });
        }
    }
    shapes
}

fn read(shapes: Vec<Shape>, delimiter: u8, header_line: Option<u64>) -> Reading {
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
        None => under_title().unwrap_or(0),
    };
    let row = shapes.get(header);
    Reading {
        layout: Layout {
            delimiter,
            header_line: header_line.or(row.map(|row| row.line)).unwrap_or(1),
            skips_title: header_line.is_none() && header > 0,
        },
        width: row.map_or(0, |row| row.cells),
        fit: fit(header).unwrap_or(100),
    }
}
