//! A sliding view of an input, from whose front frames are split without a copy.

use std::io::{self, Read};

use bytes::{Bytes, BytesMut};
use es_pipe_core::{Record, Rejection, Result};
use memchr::{memchr, memchr_iter, memchr2};

use super::frame::{Frame, Kind};
use super::unpack::{Stream, read_error};

/// How much of a file must have no line feed before its carriage returns are taken for line ends.
const LINE_END_SAMPLE: usize = 16 << 10;

pub(super) struct Window<'a> {
    reader: Stream<'a>,
    /// Data up to `filled`, and then room for more.
    buffer: BytesMut,
    filled: usize,
    chunk: usize,
    has_ended: bool,
    /// Each carriage return is read as a line feed.
    returns_end_lines: bool,
    /// Where the data starts.
    pub(super) offset: u64,
    pub(super) line: u64,
}

impl<'a> Window<'a> {
    /// Reads `chunk` bytes at a time, but starts with less for an input known to be short.
    pub(super) fn new(reader: Stream<'a>, chunk: usize, expected: Option<u64>) -> Self {
        let first = expected.map_or(chunk, |length| length.min(chunk as u64) as usize + 16);
        let buffer = BytesMut::zeroed(first);
        Self {
            reader,
            buffer,
            filled: 0,
            chunk,
            has_ended: false,
            returns_end_lines: false,
            offset: 0,
            line: 1,
        }
    }

    #[inline]
    pub(super) fn data(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    /// Adds to the data. `false` at the end of the input.
    pub(super) fn fill(&mut self) -> Result<bool> {
        if self.filled == self.buffer.len() {
            let room =
                self.filled.min(Record::MAX_BYTES.saturating_sub(self.filled)).max(self.chunk);
            let mut larger = BytesMut::zeroed(self.filled + room);
            larger[..self.filled].copy_from_slice(self.data());
            self.buffer = larger;
        }
        while !self.has_ended {
            match self.reader.read(&mut self.buffer[self.filled..]) {
                Ok(0) => self.has_ended = true,
                Ok(length) => {
                    self.filled += length;
                    self.replace_returns(self.filled - length);
                    return Ok(true);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(read_error(error)),
            }
        }
        Ok(false)
    }

    /// From here on, takes carriage returns for line ends if the input opens with no other kind.
    pub(super) fn accept_lone_returns(&mut self, is_stream: bool) -> Result<()> {
        let is_line_feed = |&byte: &u8| byte == b'\n';
        let has_lone_return =
            |data: &[u8]| memchr(b'\r', data).is_some_and(|at| at + 1 < data.len());
        // A stream may stay silent, so its first line must do.
        while self.filled < LINE_END_SAMPLE
            && !self.data().iter().any(is_line_feed)
            && !(is_stream && memchr2(b'\r', b'}', self.data()).is_some())
            && self.fill()?
        {}
        let sample = &self.data()[..self.filled.min(LINE_END_SAMPLE)];
        // An editor may have added a line feed at the very end.
        let sample = if is_stream { sample } else { sample.trim_ascii_end() };
        self.returns_end_lines = has_lone_return(sample) && !sample.iter().any(is_line_feed);
        self.replace_returns(0);
        Ok(())
    }

    fn replace_returns(&mut self, from: usize) {
        if self.returns_end_lines {
            let returns = self.buffer[from..self.filled].iter_mut().filter(|byte| **byte == b'\r');
            returns.for_each(|byte| *byte = b'\n');
        }
    }

    /// The offset of the first thing that `search` finds from `from` on, reading as far as that
    /// needs. `None` at the end of the input, or past the length of the longest record.
    #[inline]
    pub(super) fn find(
        &mut self,
        mut from: usize,
        search: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<Option<usize>> {
        loop {
            if let Some(at) = search(&self.data()[from..]) {
                return Ok(Some(from + at));
            }
            from = self.filled;
            if self.is_overfull() || !self.fill()? {
                return Ok(None);
            }
        }
    }

    fn is_overfull(&self) -> bool {
        // One more, for the carriage return after a record of the greatest length.
        self.filled > Record::MAX_BYTES + 1
    }

    /// The byte at `at`, reading as far as that needs.
    #[inline]
    pub(super) fn byte(&mut self, at: usize) -> Result<Option<u8>> {
        while at >= self.filled && self.fill()? {}
        Ok(self.data().get(at).copied())
    }

    /// Drops spaces and line breaks, and gives the byte after them.
    #[inline]
    pub(super) fn skip_space(&mut self) -> Result<Option<u8>> {
        while let Some(first) = self.byte(0)? {
            if !first.is_ascii_whitespace() {
                return Ok(Some(first));
            }
            self.take(self.filled - self.data().trim_ascii_start().len());
        }
        Ok(None)
    }

    pub(super) fn take(&mut self, length: usize) -> Bytes {
        self.line += memchr_iter(b'\n', &self.buffer[..length]).count() as u64;
        self.split(length)
    }

    #[inline]
    fn split(&mut self, length: usize) -> Bytes {
        self.filled -= length;
        self.offset += length as u64;
        self.buffer.split_to(length).freeze()
    }

    pub(super) fn frame(&mut self, length: usize) -> Frame {
        let line = self.line;
        let offset = self.offset;
        Frame { text: self.take(length), line, offset, kind: Kind::Json }
    }

    /// Where the line that holds `from` ends, without its line feed. `None` if that is too far to hold.
    #[inline]
    pub(super) fn line_end(&mut self, from: usize) -> Result<Option<usize>> {
        let end = self.find(from, |data| memchr(b'\n', data))?;
        Ok(end.or((!self.is_overfull()).then_some(self.filled)))
    }

    /// Takes the first line, whose [`line_end`](Self::line_end) is `length`.
    #[inline]
    pub(super) fn take_line(&mut self, length: Option<usize>) -> Result<Frame> {
        let line = self.line;
        let offset = self.offset;
        let Some(length) = length else { return self.skip_long_line() };
        let is_ended = length < self.filled;
        let mut text = self.split(length + usize::from(is_ended));
        text.truncate(text.trim_ascii_end().len());
        self.line += 1;
        Ok(Frame { text, line, offset, kind: if is_ended { Kind::Json } else { Kind::LastLine } })
    }

    #[cold]
    fn skip_long_line(&mut self) -> Result<Frame> {
        self.skip_long(|data| memchr(b'\n', data))
    }

    /// Drops the data up to the end that `find_end` finds, and rejects it as too long.
    pub(super) fn skip_long(
        &mut self,
        mut find_end: impl FnMut(&[u8]) -> Option<usize>,
    ) -> Result<Frame> {
        let line = self.line;
        let offset = self.offset;
        let text = Bytes::copy_from_slice(&self.data()[..self.filled.min(1024)]);
        loop {
            let end = find_end(self.data());
            self.take(end.unwrap_or(self.filled));
            if end.is_some() || !self.fill()? {
                let kind = Kind::Rejected(Rejection::too_long(&text, self.offset - offset));
                return Ok(Frame { text, line, offset, kind });
            }
        }
    }

    /// Reads all that is left, unless it passes `limit`.
    pub(super) fn take_all(mut self, limit: usize) -> Result<Option<Bytes>> {
        while self.filled <= limit {
            if !self.fill()? {
                return Ok(Some(self.split(self.filled)));
            }
        }
        Ok(None)
    }
}
