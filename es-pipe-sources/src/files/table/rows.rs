//! A table's rows, each with its text as it stands and its line.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use es_pipe_core::{Record, Result};
use memchr::memchr_iter;

use crate::files::flaw;
use crate::files::frame::Frame;
use crate::files::window::Window;

/// Excel's own limit, which also bounds what a row of delimiters can cost.
const MAX_CELLS: usize = 16_384;

pub(super) struct Rows {
    reader: Reader,
    /// The current row's cells, end to end.
    text: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
}

impl Rows {
    pub(super) fn new(delimiter: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter).build();
        Self { reader, text: vec![0; 4096], ends: vec![0; 64], count: 0 }
    }

    /// The next row as it stands. Its cells are then [`cells`](Self::cells).
    pub(super) fn next(&mut self, window: &mut Window) -> Result<Option<Frame>> {
        if !skip_line_breaks(window)? {
            return Ok(None);
        }
        let (mut read, mut written) = (0, 0);
        self.count = 0;
        loop {
            let has_ended = window.byte(read)?.is_none();
            // A line break ends the last row, unless a quote is still open.
            let input = if has_ended { b"\n" } else { &window.data()[read..] };
            let (result, taken, given, cells) = self.reader.read_record(
                input,
                &mut self.text[written..],
                &mut self.ends[self.count..],
            );
            read += if has_ended { 0 } else { taken };
            (written, self.count) = (written + given, self.count + cells);
            let refuse = |why: &str| Err(flaw(format!("the row at line {} {why}", window.line)));
            match result {
                ReadRecordResult::Record | ReadRecordResult::End => break,
                _ if read > Record::MAX_BYTES => {
                    return refuse("is over 100 MiB long; is a quote left open?");
                }
                ReadRecordResult::OutputFull => {
                    self.text.resize((written * 2).min(Record::MAX_BYTES + 8), 0)
                }
                ReadRecordResult::OutputEndsFull if self.count >= MAX_CELLS => {
                    return refuse(&format!("has over {MAX_CELLS} cells"));
                }
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.count * 2, 0),
                ReadRecordResult::InputEmpty if has_ended => {
                    return refuse("is cut off: a quote is never closed");
                }
                ReadRecordResult::InputEmpty => {}
            }
        }
        let is_lone_return =
            window.data()[..read].ends_with(b"\r") && window.byte(read)? != Some(b'\n');
        let mut row = window.frame(read);
        window.line += u64::from(is_lone_return);
        let length = row.text.iter().rposition(|byte| !matches!(byte, b'\r' | b'\n'));
        row.text.truncate(length.map_or(0, |last| last + 1));
        Ok(Some(row))
    }

    pub(super) fn len(&self) -> usize {
        self.count
    }

    /// The cell at `index`. A short row's missing cells are empty.
    #[inline]
    pub(super) fn cell(&self, index: usize) -> &[u8] {
        let start =
            index.checked_sub(1).and_then(|before| self.ends.get(before)).map_or(0, |&end| end);
        if index < self.count { &self.text[start..self.ends[index]] } else { &[] }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.count).map(|index| self.cell(index))
    }

    pub(super) fn is_blank(&self) -> bool {
        self.cells().all(|cell| cell.trim_ascii().is_empty())
    }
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
