//! A page's repetition levels, which say where its lists begin.
//!
//! The library decodes those only for whole rows, and a few bytes can make a row of any length.

use std::io;

use bytes::{Buf, Bytes};
use es_pipe_core::Result;
use parquet::basic::Encoding;
use parquet::column::page::Page;

use super::column::damaged;
use super::thrift::varint;

/// Runs of one level, and runs of levels that are packed into `width` bits each.
#[derive(Default)]
pub(super) struct Repetitions {
    bytes: Bytes,
    width: u32,
    left_in_run: u64,
    /// `None` in a packed run.
    repeated: Option<i16>,
    bits: u32,
    bit_count: u32,
}

impl Repetitions {
    /// Takes them out of `page`, which is then that of a column with no lists. `most` is above 0.
    pub(super) fn take(page: &mut Page, most: i16) -> Result<Self> {
        let mut levels = Self { width: most.ilog2() + 1, ..Self::default() };
        let (buf, length) = match page {
            Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => {
                let length = buf.try_get_u32_le().map_err(damaged)?;
                (buf, length.into())
            }
            // The oldest files have one packed run, with no header.
            Page::DataPage { buf, num_values, .. } => {
                levels.left_in_run = u64::from(*num_values);
                (buf, (levels.left_in_run * u64::from(levels.width)).div_ceil(8))
            }
            Page::DataPageV2 { buf, rep_levels_byte_len, .. } => {
                (buf, std::mem::take(rep_levels_byte_len).into())
            }
            Page::DictionaryPage { .. } => return Ok(levels),
        };
        if length > buf.len() as u64 {
            return Err(damaged("a page is shorter than its levels"));
        }
        levels.bytes = buf.split_to(length as usize);
        Ok(levels)
    }

    pub(super) fn read(&mut self, count: usize, out: &mut Vec<i16>) -> Result<()> {
        for _ in 0..count {
            out.push(self.next().map_err(damaged)?);
        }
        Ok(())
    }

    #[inline]
    fn next(&mut self) -> io::Result<i16> {
        while self.left_in_run == 0 {
            self.start_run()?;
        }
        self.left_in_run -= 1;
        if let Some(level) = self.repeated {
            return Ok(level);
        }
        while self.bit_count < self.width {
            self.bits |= u32::from(self.bytes.try_get_u8()?) << self.bit_count;
            self.bit_count += 8;
        }
        let level = self.bits & ((1 << self.width) - 1);
        self.bits >>= self.width;
        self.bit_count -= self.width;
        Ok(level as i16)
    }

    fn start_run(&mut self) -> io::Result<()> {
        let header = varint(|| Ok(self.bytes.try_get_u8()?))?;
        if header & 1 == 1 {
            self.left_in_run = (header >> 1).saturating_mul(8);
            self.repeated = None;
        } else {
            self.left_in_run = header >> 1;
            let level = self.bytes.try_get_uint_le(self.width.div_ceil(8) as usize)?;
            self.repeated = Some(level as i16);
        }
        Ok(())
    }
}
