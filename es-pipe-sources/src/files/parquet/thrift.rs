//! A walk through Thrift's compact encoding, in which the footer and the pages' headers are written.
//!
//! The library acts on these as it parses them, so limits must be checked beforehand.

use std::io::{self, Read};

pub(super) const I32: u8 = 5;
const STRUCT: u8 = 12;
const MAX_DEPTH: usize = 32;

pub(super) struct Field<'a> {
    /// The ids of the fields that hold it, and then its own.
    pub(super) path: &'a [i64],
    pub(super) kind: u8,
    /// Where its header is.
    pub(super) offset: u64,
    /// Its value if that is a whole number, and otherwise 0.
    pub(super) number: i64,
}

/// Gives `visit` each field of the struct that `bytes` start with, and returns the struct's length.
pub(super) fn walk(bytes: impl Read, visit: impl FnMut(Field<'_>)) -> io::Result<u64> {
    let mut walk = Walk { bytes, visit, offset: 0, path: Vec::new() };
    walk.value(STRUCT, 0)?;
    Ok(walk.offset)
}

/// Seven bits to a byte, the lowest first.
pub(super) fn varint(mut next_byte: impl FnMut() -> io::Result<u8>) -> io::Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = next_byte()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(io::Error::other("a number is too long"))
}

struct Walk<R, V> {
    bytes: R,
    visit: V,
    offset: u64,
    path: Vec<i64>,
}

impl<R: Read, V: FnMut(Field<'_>)> Walk<R, V> {
    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.bytes.read_exact(&mut byte)?;
        self.offset += 1;
        Ok(byte[0])
    }

    fn signed(&mut self) -> io::Result<i64> {
        let zigzag = varint(|| self.byte())?;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    fn skip(&mut self, length: u64) -> io::Result<()> {
        let skipped = io::copy(&mut self.bytes.by_ref().take(length), &mut io::sink())?;
        self.offset += skipped;
        if skipped == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn value(&mut self, kind: u8, depth: usize) -> io::Result<i64> {
        match kind {
            _ if depth > MAX_DEPTH => return Err(io::Error::other("a header is nested too deep")),
            // A boolean or a byte.
            1..=3 => self.skip(1)?,
            4..=6 => return self.signed(),
            // A double, and a UUID.
            7 => self.skip(8)?,
            13 => self.skip(16)?,
            // Bytes or text.
            8 => varint(|| self.byte()).and_then(|length| self.skip(length))?,
            // A list or a set.
            9 | 10 => {
                let header = self.byte()?;
                let count = match header >> 4 {
                    15 => varint(|| self.byte())?,
                    few => few.into(),
                };
                for _ in 0..count {
                    self.value(header & 15, depth + 1)?;
                }
            }
            STRUCT => self.fields(depth + 1)?,
            _ => return Err(io::Error::other("a header has a field of an unknown type")),
        }
        Ok(0)
    }

    fn fields(&mut self, depth: usize) -> io::Result<()> {
        let mut id = 0_i64;
        loop {
            let offset = self.offset;
            let header = self.byte()?;
            let kind = header & 15;
            id = match header >> 4 {
                _ if kind == 0 => return Ok(()),
                0 => self.signed()?,
                step => id.saturating_add(step.into()),
            };
            self.path.push(id);
            // A boolean field has its value in its header.
            let number = if kind <= 2 { 0 } else { self.value(kind, depth)? };
            (self.visit)(Field { path: &self.path, kind, offset, number });
            self.path.pop();
        }
    }
}
