//! The ways in which a chunk of stored fields is compressed.

use std::fmt;
use std::ops::Range;

use flate2::{Decompress, FlushDecompress, Status};

use crate::cursor::Cursor;
use crate::{Chunk, Error, Result, ensure};

/// The stock formats cut a slice into 10 blocks after its dictionary.
const MOST_BLOCKS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Compression {
    Lz4,
    Lz4WithDictionary,
    Deflate,
    DeflateWithDictionary,
    Zstd,
}

/// What one call of a library unpacks.
#[derive(Debug, Clone)]
pub(crate) struct Block {
    /// Where it is in the chunk.
    packed: Range<usize>,
    /// Its length once it is unpacked.
    length: usize,
    /// Where its dictionary is in the unpacked chunk.
    dictionary: Range<usize>,
}

impl Compression {
    /// Steps over one compressed slice, and adds its blocks. `slice` is its place in the unpacked
    /// chunk, and `body` is what is left of `available` bytes from the chunk's start.
    pub(crate) fn find_blocks(
        self,
        body: &mut Cursor<'_>,
        available: usize,
        slice: Range<usize>,
        blocks: &mut Vec<Block>,
    ) -> Result<()> {
        let mut lengths = vec![slice.len()];
        if matches!(self, Self::Lz4WithDictionary | Self::DeflateWithDictionary) {
            lengths = dictionary_and_blocks(body, slice.len())?;
        }
        let mut sizes = Vec::new();
        if self == Self::Lz4WithDictionary {
            sizes = lengths.iter().map(|_| body.vint()).collect::<Result<_>>()?;
        }
        for (nth, &length) in lengths.iter().enumerate() {
            let size = match self {
                Self::Lz4 => lz4_size(body.clone(), length)?,
                Self::Lz4WithDictionary => sizes[nth] as usize,
                Self::Zstd if length == 0 => 0,
                _ => body.vint()? as usize,
            };
            ensure(size <= 2 * length + 64, "a compressed block is too long")?;
            let start = available - body.rest.len();
            body.skip(size)?;
            let dictionary = slice.start..slice.start + if nth == 0 { 0 } else { lengths[0] };
            if length > 0 {
                blocks.push(Block { packed: start..start + size, length, dictionary });
            }
        }
        Ok(())
    }
}

/// The unpacked lengths of a slice's dictionary, and then of its blocks.
fn dictionary_and_blocks(body: &mut Cursor<'_>, total: usize) -> Result<Vec<usize>> {
    let dictionary = body.vint()? as usize;
    let block = body.vint()? as usize;
    let mut left =
        total.checked_sub(dictionary).ok_or(Error::Damaged("a dictionary is too long"))?;
    let mut lengths = vec![dictionary];
    while left > 0 {
        ensure(lengths.len() <= MOST_BLOCKS, "a chunk has too many blocks")?;
        lengths.push(block.min(left));
        left -= block.min(left);
    }
    Ok(lengths)
}

/// The size of the LZ4 block that gives `length` bytes. The oldest format does not store it.
fn lz4_size(mut body: Cursor<'_>, length: usize) -> Result<usize> {
    let available = body.rest.len();
    let run = |body: &mut Cursor<'_>, nibble: u8| {
        let mut run = usize::from(nibble);
        let mut goes_on = nibble == 0xf;
        while goes_on && run <= length {
            let more = body.byte()?;
            run += usize::from(more);
            goes_on = more == 0xff;
        }
        ensure(run <= length, "a compressed block is too long").map(|()| run)
    };
    let mut given = 0;
    loop {
        let token = body.byte()?;
        let literals = run(&mut body, token >> 4)?;
        body.skip(literals)?;
        given += literals;
        if given >= length {
            return Ok(available - body.rest.len());
        }
        body.skip(2)?;
        given += run(&mut body, token & 0xf)? + 4;
    }
}

/// Unpacks chunks. Keep one for many, since its state is dear to make.
#[derive(Default)]
pub struct Decompressor {
    deflate: Option<Decompress>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Decompressor {
    /// Adds the chunk's documents to `output`. `bytes` are those that the chunk was found in.
    pub fn unpack(&mut self, chunk: &Chunk, bytes: &[u8], output: &mut Vec<u8>) -> Result<()> {
        let start = output.len();
        for block in &chunk.blocks {
            let packed = bytes.get(block.packed.clone()).ok_or(Error::Truncated)?;
            // It grows a block at a time, so that a false length costs little.
            let filled = output.len();
            output.resize(filled + block.length, 0);
            let (earlier, room) = output.split_at_mut(filled);
            let dictionary = &earlier[start..][block.dictionary.clone()];
            let length = match chunk.compression {
                Compression::Lz4 | Compression::Lz4WithDictionary => {
                    lz4_flex::block::decompress_into_with_dict(packed, room, dictionary).ok()
                }
                Compression::Deflate | Compression::DeflateWithDictionary => {
                    self.inflate(packed, room, dictionary)
                }
                Compression::Zstd => {
                    self.zstd.get_or_insert_default().decompress_to_buffer(packed, room).ok()
                }
            };
            ensure(length == Some(block.length), "a block cannot be decompressed")?;
        }
        Ok(())
    }

    fn inflate(&mut self, packed: &[u8], room: &mut [u8], dictionary: &[u8]) -> Option<usize> {
        let state = self.deflate.get_or_insert_with(|| Decompress::new(false));
        state.reset(false);
        if !dictionary.is_empty() {
            state.set_dictionary(dictionary).ok()?;
        }
        let status = state.decompress(packed, room, FlushDecompress::Finish).ok()?;
        (status == Status::StreamEnd).then_some(state.total_out() as usize)
    }
}

impl fmt::Debug for Decompressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decompressor").finish_non_exhaustive()
    }
}
