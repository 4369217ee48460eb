//! Tells quotes that enclose a cell from stray ones, which would swallow the rows after them.

use es_pipe_core::{Record, Result};
use memchr::{memchr, memchr2, memchr3};

use super::cells::Cells;
use crate::files::window::Window;

pub(super) enum Quotes {
    /// Each quote that opens a cell is closed at that cell's end.
    Sound,
    /// The same, and a cell holds a line break. The row is this long.
    SpanLines(usize),
    /// One is closed inside a cell, at this offset.
    Stray(usize),
    NeverClosed,
}

/// Looks at the row at the window's front.
#[inline]
pub(super) fn check(window: &mut Window, delimiter: u8) -> Result<Quotes> {
    let mut at = 0;
    let mut spans_lines = false;
    loop {
        let found = window.find(at, |data| memchr3(b'"', b'\n', b'\r', data))?;
        let Some(open) = found.filter(|&found| window.data()[found] == b'"') else {
            let length = found.unwrap_or(window.data().len());
            return Ok(if spans_lines { Quotes::SpanLines(length) } else { Quotes::Sound });
        };
        at = open + 1;
        if open > 0 && window.data()[open - 1] != delimiter {
            continue;
        }
        loop {
            let Some(close) = window.find(at, |data| memchr(b'"', data))? else {
                return Ok(Quotes::NeverClosed);
            };
            at = close + 1;
            if window.byte(at)? != Some(b'"') {
                break;
            }
            at += 1;
        }
        spans_lines |= memchr2(b'\n', b'\r', &window.data()[open..at]).is_some();
        while delimiter != b' ' && at <= Record::MAX_BYTES && window.byte(at)? == Some(b' ') {
            at += 1;
        }
        if window.byte(at)?.is_some_and(|next| ![delimiter, b'\n', b'\r'].contains(&next)) {
            return Ok(Quotes::Stray(at));
        }
    }
}

/// Splits one line, and takes each quote that does not enclose a cell for text. Gives whether a
/// cell opens with a quote that nothing in the line closes. It stops after `most` cells.
pub(super) fn split_line(mut line: &[u8], delimiter: u8, most: usize, cells: &mut Cells) -> bool {
    let mut leaves_one_open = false;
    cells.clear();
    while cells.count < most {
        let quoted = line.strip_prefix(b"\"").map(unquote);
        leaves_one_open |= matches!(quoted, Some(None));
        let is_whole =
            |(_, after): &(_, &[u8])| after.first().is_none_or(|&next| next == delimiter);
        if let Some((cell, after)) = quoted.flatten().filter(is_whole) {
            cells.push(&cell);
            line = after;
        } else {
            let (cell, after) = line.split_at(memchr(delimiter, line).unwrap_or(line.len()));
            cells.push(cell);
            line = after;
        }
        let Some(rest) = line.get(1..) else { break };
        line = rest;
    }
    leaves_one_open
}

/// The text up to the first quote that is not doubled, and what follows that.
fn unquote(mut text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut cell = Vec::new();
    loop {
        let (before, after) = text.split_at(memchr(b'"', text)?);
        cell.extend_from_slice(before);
        let Some(rest) = after.strip_prefix(b"\"\"") else { return Some((cell, &after[1..])) };
        cell.push(b'"');
        text = rest;
    }
}

/// Splits one line as Spark writes it, with a backslash before each quote or backslash in a quoted
/// cell. Gives whether the line has such a quote, and `width` cells that are sound when read so.
pub(super) fn split_escaped(line: &[u8], delimiter: u8, width: usize, cells: &mut Cells) -> bool {
    let mut has_escaped_quote = false;
    let mut bytes = line.iter().copied().peekable();
    cells.clear();
    while cells.count < width {
        let mut cell = Vec::new();
        if bytes.next_if_eq(&b'"').is_some() {
            loop {
                match bytes.next() {
                    None => return false,
                    Some(b'"') => break,
                    Some(b'\\') => {
                        let escaped = bytes.next_if(|next| matches!(next, b'"' | b'\\'));
                        has_escaped_quote |= escaped == Some(b'"');
                        cell.push(escaped.unwrap_or(b'\\'));
                    }
                    Some(byte) => cell.push(byte),
                }
            }
        } else {
            cell.extend(std::iter::from_fn(|| bytes.next_if(|&next| next != delimiter)));
        }
        cells.push(&cell);
        match bytes.next() {
            None => return has_escaped_quote && cells.count == width,
            Some(next) if next == delimiter => {}
            Some(_) => return false,
        }
    }
    false
}

/// Whether the line, taken alone, is a row of `width` cells. A comma in prose parts none.
pub(super) fn is_a_row(line: &[u8], delimiter: u8, width: usize) -> bool {
    let mut cells = Cells::new();
    split_line(line, delimiter, width * 2 + 64, &mut cells);
    let is_prose = |cell: &&[u8]| delimiter != b'\t' && cell.starts_with(b" ");
    cells.count - cells.iter().skip(1).filter(is_prose).count() == width
}

/// Whether one row's text reads as well as several rows.
pub(super) fn may_be_rows(text: &[u8], delimiter: u8, width: usize) -> bool {
    let lines = text.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
    let mut fits = lines.map(|line| is_a_row(line, delimiter, width));
    // Few cells hold two tabs, so there one more such line is enough.
    let is_rare = delimiter == b'\t' && width > 2;
    width > 1
        && fits.next() == Some(true)
        && if is_rare { fits.any(|it| it) } else { fits.all(|it| it) }
}
