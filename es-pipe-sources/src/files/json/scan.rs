//! Finds where a value ends, a buffer at a time. Whether it is valid is checked later.

use es_pipe_core::{Record, Result};

use crate::files::frame::Frame;
use crate::files::window::Window;

#[derive(Default)]
pub(super) struct Scan {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    /// At the top level, a line that opens an object where none can stand starts the next value.
    recovers: bool,
    starts_line: bool,
    last_token: u8,
}

pub(super) enum Step {
    Ends(usize),
    /// The value is not whole, and nothing from this offset on belongs to it.
    Breaks(usize),
    TooLong,
}

impl Scan {
    pub(super) fn top_level() -> Self {
        Self { recovers: true, ..Self::default() }
    }

    /// Measures the value at the window's front.
    pub(super) fn measure(self, window: &mut Window) -> Result<Step> {
        self.measure_from(window, 0)
    }

    /// Measures from the window's front to the end of the value that starts at `scanned`.
    pub(super) fn measure_from(mut self, window: &mut Window, mut scanned: usize) -> Result<Step> {
        loop {
            match self.feed(&window.data()[scanned..]) {
                Some(Ok(end)) => return Ok(Step::Ends(scanned + end)),
                Some(Err(end)) => return Ok(Step::Breaks(scanned + end)),
                None => scanned = window.data().len(),
            }
            if scanned > Record::MAX_BYTES {
                return Ok(Step::TooLong);
            }
            if !window.fill()? {
                return Ok(Step::Breaks(scanned));
            }
        }
    }

    /// Drops the value at the window's front, whatever its size. `false` if it is not whole.
    pub(super) fn skip(mut self, window: &mut Window) -> Result<bool> {
        loop {
            if let Some(end) = self.feed(window.data()) {
                window.take(end.unwrap_or_else(|end| end));
                return Ok(end.is_ok());
            }
            window.take(window.data().len());
            if !window.fill()? {
                return Ok(false);
            }
        }
    }

    pub(super) fn skip_long(mut self, window: &mut Window) -> Result<Frame> {
        window.skip_long(|data| self.feed(data).map(|end| end.unwrap_or_else(|end| end)))
    }

    /// The offset in `data` at which the value ends, or else breaks, if it does.
    fn feed(&mut self, data: &[u8]) -> Option<Result<usize, usize>> {
        let mut at = 0;
        while at < data.len() {
            if self.in_string {
                at += usize::from(std::mem::take(&mut self.is_escaped));
                at += data[at..].iter().position(|&byte| matches!(byte, b'"' | b'\\' | b'\n'))?;
                match data[at] {
                    b'\\' => self.is_escaped = true,
                    b'\n' if self.recovers => return Some(Err(at)),
                    b'\n' => {}
                    _ if self.depth == 0 => return Some(Ok(at + 1)),
                    _ => self.in_string = false,
                }
                at += 1;
                continue;
            }
            let byte = data[at];
            match byte {
                b'"' => self.in_string = true,
                b'{' if self.recovers
                    && self.starts_line
                    && !matches!(self.last_token, b',' | b'[' | b':') =>
                {
                    return Some(Err(at));
                }
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' | b',' | ..=b' ' if self.depth == 0 => return Some(Ok(at)),
                b'}' | b']' if self.depth == 1 => return Some(Ok(at + 1)),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            self.starts_line = byte == b'\n';
            if byte > b' ' {
                self.last_token = byte;
            }
            at += 1;
        }
        None
    }
}
