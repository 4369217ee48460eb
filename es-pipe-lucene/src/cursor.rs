//! Lucene's numbers and strings.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Error, Result, ensure};

/// Formats from Lucene 9 on are little-endian, but for their headers, footers and commits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Endian {
    Big,
    Little,
}

#[derive(Debug, Clone)]
pub(crate) struct Cursor<'a> {
    pub(crate) rest: &'a [u8],
    pub(crate) endian: Endian,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { rest: bytes, endian }
    }

    pub(crate) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..length).ok_or(Error::Truncated)
    }

    pub(crate) fn skip(&mut self, length: usize) -> Result<()> {
        self.take(length).map(drop)
    }

    pub(crate) fn byte(&mut self) -> Result<u8> {
        self.rest.split_off_first().copied().ok_or(Error::Truncated)
    }

    /// A number of at most 8 bytes.
    pub(crate) fn unsigned(&mut self, length: usize) -> Result<u64> {
        let bytes = self.take(length)?.iter();
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        Ok(match self.endian {
            Endian::Big => bytes.fold(0, append),
            Endian::Little => bytes.rev().fold(0, append),
        })
    }

    pub(crate) fn int(&mut self) -> Result<i32> {
        Ok(self.unsigned(4)? as i32)
    }

    pub(crate) fn long(&mut self) -> Result<i64> {
        Ok(self.unsigned(8)? as i64)
    }

    /// An `int` that may not be negative.
    pub(crate) fn count(&mut self) -> Result<u32> {
        u32::try_from(self.int()?).map_err(|_| Error::Damaged("a count is negative"))
    }

    /// An offset and a length.
    pub(crate) fn range(&mut self) -> Result<Range<u64>> {
        let start = self.unsigned(8)?;
        let end = start.checked_add(self.unsigned(8)?);
        Ok(start..end.ok_or(Error::Damaged("a length is too large"))?)
    }

    /// Seven bits to a byte, the lowest first.
    pub(crate) fn vlong(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(Error::Damaged("a number is too long"))
    }

    pub(crate) fn vint(&mut self) -> Result<u32> {
        u32::try_from(self.vlong()?).map_err(|_| Error::Damaged("a number is too large"))
    }

    /// Bytes that follow their own length.
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.vint()?;
        self.take(length as usize)
    }

    pub(crate) fn string(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| Error::Damaged("a string is not UTF-8"))
    }

    pub(crate) fn skip_strings(&mut self) -> Result<()> {
        (0..self.vint()?).try_for_each(|_| self.bytes().map(drop))
    }

    pub(crate) fn string_map(&mut self) -> Result<BTreeMap<String, String>> {
        (0..self.vint()?).map(|_| Ok((self.string()?.into(), self.string()?.into()))).collect()
    }
}

/// Number `index` of those that are packed in `bytes` with `bits` bits each.
pub(crate) fn packed(bytes: &[u8], bits: u8, index: u32, endian: Endian) -> Result<u64> {
    ensure(bits <= 64, "a packed number is too wide")?;
    let start = u64::from(index) * u64::from(bits);
    let end = start + u64::from(bits);
    let to_index = |offset: u64| usize::try_from(offset).map_err(|_| Error::Truncated);
    let holding = bytes.get(to_index(start / 8)?..to_index(end.div_ceil(8))?);
    let holding = holding.ok_or(Error::Truncated)?.iter();
    let append = |number: u128, byte: &u8| number << 8 | u128::from(*byte);
    let number = match endian {
        Endian::Big => holding.fold(0, append) >> (end.next_multiple_of(8) - end),
        Endian::Little => holding.rev().fold(0, append) >> (start % 8),
    };
    Ok((number & ((1 << bits) - 1)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_numbers_cross_bytes_in_either_order() {
        let read = |endian| [0, 1].map(|n| packed(&[0x12, 0x34, 0x56], 12, n, endian).unwrap());
        assert_eq!(read(Endian::Big), [0x123, 0x456]);
        assert_eq!(read(Endian::Little), [0x412, 0x563]);
        assert_eq!(packed(&[0x12, 0x34, 0x56], 12, 2, Endian::Big), Err(Error::Truncated));
    }
}
