//! A table's rows, each with its text as it stands and its line.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use es_pipe_core::{Record, Rejection, Remedy, Result};
use memchr::{memchr_iter, memchr2};

use super::cells::Cells;
use super::options::{Manner, TableOptions};
use super::quotes::{self, Quotes};
use crate::files::complaint::{flaw, set_to};
use crate::files::frame::{Frame, Kind};
use crate::files::window::Window;

/// Excel's own limit, which also bounds what a row of delimiters can cost.
pub(super) const MAX_CELLS: usize = 16_384;

pub(super) struct Rows {
    reader: Reader,
    delimiter: u8,
    quoting: Option<bool>,
    inspects: bool,
    interprets: bool,
    /// The current row's.
    pub(super) cells: Cells,
}

impl Rows {
    pub(super) fn new(
        delimiter: u8,
        &TableOptions { quoting, .. }: &TableOptions,
        manner: Manner,
    ) -> Self {
        let reader =
            ReaderBuilder::new().delimiter(delimiter).quoting(quoting != Some(false)).build();
        let Manner { inspects, interprets, .. } = manner;
        Self { reader, delimiter, quoting, inspects, interprets, cells: Cells::new() }
    }

    /// The next row as it stands. `width` is the header's, once that is read.
    pub(super) fn next(
        &mut self,
        window: &mut Window,
        width: Option<usize>,
    ) -> Result<Option<Frame>> {
        if !skip_line_breaks(window)? {
            return Ok(None);
        }
        let quotes = match self.quoting {
            Some(false) => Quotes::Sound,
            _ => quotes::check(window, self.delimiter)?,
        };
        let row = match quotes {
            Quotes::SpanLines(length)
                if self.inspects
                    && self.quoting.is_none()
                    && width.is_some_and(|width| {
                        quotes::may_be_rows(&window.data()[..length], self.delimiter, width)
                    }) =>
            {
                let why = "these lines are either one row with a quoted cell, or several with stray quotes";
                Some(reject(take_row(window, length)?, why, &["on", "off"]))
            }
            Quotes::Sound | Quotes::SpanLines(_) => None,
            Quotes::Stray(at) => self.take_stray(window, Some(at), width)?,
            Quotes::NeverClosed => self.take_stray(window, None, width)?,
        };
        row.map_or_else(|| self.parse(window), Ok).map(Some)
    }

    /// Takes a row with a quote that is `closed_at` the wrong place, or never. `None` leaves it to
    /// the parser.
    #[cold]
    fn take_stray(
        &mut self,
        window: &mut Window,
        closed_at: Option<usize>,
        width: Option<usize>,
    ) -> Result<Option<Frame>> {
        let end = line_end(window, 0)?;
        if let Some(width) = width.filter(|_| self.interprets && end <= Record::MAX_BYTES)
            && quotes::split_escaped(&window.data()[..end], self.delimiter, width, &mut self.cells)
        {
            return take_row(window, end).map(Some);
        }
        let is_tabbed = self.delimiter == b'\t';
        let leaves_one_open = quotes::split_line(
            &window.data()[..end],
            self.delimiter,
            MAX_CELLS + 1,
            &mut self.cells,
        );
        if self.cells.count > MAX_CELLS || end > Record::MAX_BYTES {
            return Ok(None);
        }
        let Some(width) = width.filter(|_| leaves_one_open) else {
            let is_text = self.inspects && (closed_at.is_some() || is_tabbed);
            return is_text.then(|| take_row(window, end)).transpose();
        };
        let next =
            window.find(end, |data| data.iter().position(|byte| !matches!(byte, b'\r' | b'\n')))?;
        let is_followed_well = match next {
            Some(next) => {
                let next_end = line_end(window, next)?;
                quotes::is_a_row(&window.data()[next..next_end], self.delimiter, width)
            }
            // Without its line end, it may be a quoted cell that is cut off.
            None => end < window.data().len(),
        };
        let is_a_row = self.cells.count == width && is_followed_well;
        Ok(match closed_at {
            _ if is_a_row && is_tabbed && self.quoting.is_none() => Some(take_row(window, end)?),
            _ if is_a_row => Some(reject(
                take_row(window, end)?,
                "a cell opens with a quote, and does not end with one",
                &["off"],
            )),
            Some(at) => {
                let end = line_end(window, at)?;
                Some(reject(
                    take_row(window, end)?,
                    "a quote in these lines is not closed where its cell ends",
                    &["off"],
                ))
            }
            None => None,
        })
    }

    fn parse(&mut self, window: &mut Window) -> Result<Frame> {
        let Cells { text, ends, count, .. } = &mut self.cells;
        let mut read = 0;
        let mut written = 0;
        *count = 0;
        loop {
            let has_ended = window.byte(read)?.is_none();
            // A line break ends the last row, unless a quote is still open.
            let input = if has_ended { b"\n" } else { &window.data()[read..] };
            let (result, taken, given, cells) =
                self.reader.read_record(input, &mut text[written..], &mut ends[*count..]);
            read += if has_ended { 0 } else { taken };
            written += given;
            *count += cells;
            let refuse = |why: &str| {
                let error = flaw(format!("the row at line {} {why}", window.line));
                Err(if why.contains("quote") {
                    error.with_remedy(set_to("quoting", "off"))
                } else {
                    error
                })
            };
            match result {
                ReadRecordResult::Record | ReadRecordResult::End => break,
                _ if read > Record::MAX_BYTES => {
                    return refuse("is over 100 MiB long; is a quote left open?");
                }
                ReadRecordResult::OutputFull => {
                    text.resize((written * 2).min(Record::MAX_BYTES + 8), 0)
                }
                ReadRecordResult::OutputEndsFull if *count >= MAX_CELLS => {
                    return refuse(&format!("has over {MAX_CELLS} cells"));
                }
                ReadRecordResult::OutputEndsFull => ends.resize((*count * 2).min(MAX_CELLS), 0),
                ReadRecordResult::InputEmpty if has_ended => {
                    return refuse("is cut off: a quote is never closed");
                }
                ReadRecordResult::InputEmpty => {}
            }
        }
        take_with_line_end(window, read)
    }
}

fn line_end(window: &mut Window, from: usize) -> Result<usize> {
    Ok(window.find(from, |data| memchr2(b'\r', b'\n', data))?.unwrap_or(window.data().len()))
}

/// Takes `length` bytes, and the line end after them.
fn take_row(window: &mut Window, length: usize) -> Result<Frame> {
    take_with_line_end(window, window.data().len().min(length + 1))
}

fn take_with_line_end(window: &mut Window, length: usize) -> Result<Frame> {
    let is_lone_return =
        window.data()[..length].ends_with(b"\r") && window.byte(length)? != Some(b'\n');
    let mut row = window.frame(length);
    window.line += u64::from(is_lone_return);
    let last = row.text.iter().rposition(|byte| !matches!(byte, b'\r' | b'\n'));
    row.text.truncate(last.map_or(0, |last| last + 1));
    Ok(row)
}

fn reject(row: Frame, why: &str, quotings: &[&str]) -> Frame {
    let remedies = quotings.iter().map(|&value| Remedy::SetTo("quoting", value.into()));
    let rejection =
        remedies.fold(Rejection::of_text(row.text.clone(), why), Rejection::with_remedy);
    Frame { kind: Kind::Rejected(rejection), ..row }
}

/// `false` at the end of the input.
fn skip_line_breaks(window: &mut Window) -> Result<bool> {
    while let Some(first) = window.byte(0)? {
        if !matches!(first, b'\r' | b'\n') {
            return Ok(true);
        }
        let breaks = window.data().iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        window.take(breaks);
    }
    Ok(false)
}

/// How many lines end in `text`.
pub(super) fn lines_in(text: &[u8]) -> usize {
    memchr_iter(b'\n', text).count()
}
