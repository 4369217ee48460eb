//! Reads a row group whose pages do not fit in memory side by side.
//!
//! One column after another is decoded into a temporary file, as small blocks. Rows are then put
//! together with one block of each column in memory.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::rc::Rc;

use bytes::{Buf, BufMut, TryGetError};
use es_pipe_core::Result;

use super::column::{Column, Entries, Levels};
use super::pages::Pages;
use super::spelling::Value;

/// One block of each column, together.
const BLOCKS_BYTES: usize = 8 << 20;

pub(super) fn columns(all_pages: &[Pages]) -> Result<Vec<Column>> {
    let block_bytes = (BLOCKS_BYTES / all_pages.len().max(1)).clamp(256, 64 << 10);
    let file = Rc::new(tempfile::tempfile()?);
    let mut out = BufWriter::new(&*file);
    let mut encoder = snap::raw::Encoder::new();
    let mut block = Vec::new();
    let mut places = Vec::new();
    for pages in all_pages {
        let start = out.stream_position()?;
        let mut column = Column::new(pages.about.column_descr_ptr(), pages.open()?)?;
        while !column.has_ended() {
            block.put_i16(column.definition());
            block.put_i16(column.repetition());
            put_value(column.value(), &mut block);
            column.skip()?;
            if block.len() >= block_bytes || column.has_ended() {
                let packed = encoder.compress_vec(&block).map_err(io::Error::from)?;
                out.write_all(&(packed.len() as u32).to_le_bytes())?;
                out.write_all(&packed)?;
                block.clear();
            }
        }
        places.push(start..out.stream_position()?);
    }
    out.flush()?;
    let open = |(pages, unread): (&Pages, Range<u64>)| {
        let spilled =
            Spilled { file: Rc::clone(&file), unread, block: Vec::new(), values: Vec::new() };
        Column::new(pages.about.column_descr_ptr(), Box::new(spilled))
    };
    all_pages.iter().zip(places).map(open).collect()
}

/// A letter for its type, and then its bytes.
fn put_value(value: Option<Value<'_>>, block: &mut Vec<u8>) {
    let mut put = |letter: u8, bytes: &[u8]| {
        block.push(letter);
        block.extend_from_slice(bytes);
    };
    match value {
        None => put(b'-', &[]),
        Some(Value::Bool(truth)) => put(b'?', &[truth.into()]),
        Some(Value::Int32(number)) => put(b'i', &number.to_be_bytes()),
        Some(Value::Int64(number)) => put(b'l', &number.to_be_bytes()),
        Some(Value::Int96(parts)) => put(b't', parts.map(u32::to_be_bytes).as_flattened()),
        Some(Value::Float(number)) => put(b'f', &number.to_be_bytes()),
        Some(Value::Double(number)) => put(b'd', &number.to_be_bytes()),
        Some(Value::Bytes(bytes)) => {
            put(b'b', &(bytes.len() as u32).to_be_bytes());
            block.extend_from_slice(bytes);
        }
    }
}

fn take_value<'a>(block: &mut &'a [u8]) -> Result<Option<Value<'a>>, TryGetError> {
    Ok(Some(match block.try_get_u8()? {
        b'?' => Value::Bool(block.try_get_u8()? != 0),
        b'i' => Value::Int32(block.try_get_i32()?),
        b'l' => Value::Int64(block.try_get_i64()?),
        b't' => Value::Int96([block.try_get_u32()?, block.try_get_u32()?, block.try_get_u32()?]),
        b'f' => Value::Float(block.try_get_f32()?),
        b'd' => Value::Double(block.try_get_f64()?),
        b'b' => {
            let requested = block.try_get_u32()? as usize;
            let available = block.len();
            Value::Bytes(block.split_off(..requested).ok_or(TryGetError { requested, available })?)
        }
        _ => return Ok(None),
    }))
}

struct Spilled {
    file: Rc<File>,
    unread: Range<u64>,
    block: Vec<u8>,
    /// Where each is in the block.
    values: Vec<u32>,
}

impl Spilled {
    fn read_block(&mut self, levels: &mut Levels) -> io::Result<()> {
        let mut file = &*self.file;
        let mut length = [0; 4];
        file.seek(SeekFrom::Start(self.unread.start))?;
        file.read_exact(&mut length)?;
        let mut packed = vec![0; u32::from_le_bytes(length) as usize];
        file.read_exact(&mut packed)?;
        self.unread.start += (length.len() + packed.len()) as u64;
        self.block = snap::raw::Decoder::new().decompress_vec(&packed)?;
        let mut rest = &self.block[..];
        while !rest.is_empty() {
            levels.definitions.push(rest.try_get_i16()?);
            levels.repetitions.push(rest.try_get_i16()?);
            let start = self.block.len() - rest.len();
            if take_value(&mut rest)?.is_some() {
                self.values.push(start as u32);
            }
        }
        Ok(())
    }
}

impl Entries for Spilled {
    fn read(&mut self, levels: &mut Levels) -> Result<usize> {
        self.values.clear();
        if !self.unread.is_empty() {
            self.read_block(levels)?;
        }
        Ok(levels.definitions.len())
    }

    fn get(&self, index: usize) -> Option<Value<'_>> {
        take_value(&mut &self.block[*self.values.get(index)? as usize..]).ok().flatten()
    }
}
