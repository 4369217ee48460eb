//! A sliding view of an input, from whose front frames are split without a copy.

use std::io::{self, Read};

use bytes::{Bytes, BytesMut};
use es_pipe_core::{Record, Rejection, Result};
use memchr::{memchr, memchr_iter};

use super::frame::{Frame, Kind};
use super::input::read_error;

pub(super) struct Window {
    reader: Box<dyn Read>,
    /// Data up to `filled`, and then room for more.
    buffer: BytesMut,
    filled: usize,
    chunk: usize,
    has_ended: bool,
    /// Where the data starts.
    pub(super) offset: u64,
    pub(super) line: u64,
}

impl Window {
    /// Reads `chunk` bytes at a time, but starts with less for an input known to be short.
    pub(super) fn new(reader: Box<dyn Read>, chunk: usize, expected: Option<u64>) -> Self {
        let first = expected.map_or(chunk, |length| length.min(chunk as u64) as usize + 16);
        let buffer = BytesMut::zeroed(first);
        Self { reader, buffer, filled: 0, chunk, has_ended: false, offset: 0, line: 1 }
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
                    return Ok(true);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(read_error(error)),
            }
        }
        Ok(false)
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
        let (line, offset) = (self.line, self.offset);
        Frame { text: self.take(length), line, offset, kind: Kind::Json }
    }

    /// The length of the first line without its line feed, or `None` if it is too long to hold.
    #[inline]
    pub(super) fn line_length(&mut self) -> Result<Option<usize>> {
        let mut searched = 0;
        loop {
            if let Some(at) = memchr(b'\n', &self.data()[searched..]) {
                return Ok(Some(searched + at));
            }
            searched = self.filled;
            // One more, for the carriage return after a record of the greatest length.
            if searched > Record::MAX_BYTES + 1 {
                return Ok(None);
            }
            if !self.fill()? {
                return Ok(Some(searched));
            }
        }
    }

    /// Takes the first line, whose [`line_length`](Self::line_length) is `length`.
    #[inline]
    pub(super) fn take_line(&mut self, length: Option<usize>) -> Result<Frame> {
        let (line, offset) = (self.line, self.offset);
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
        let (line, offset) = (self.line, self.offset);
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
