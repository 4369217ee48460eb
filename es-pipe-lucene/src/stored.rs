//! A segment's `.fdt`: compressed chunks of documents, one after another.
//!
//! Each chunk shows where it ends, so the file is read in order, without its index.

use std::ops::Range;

use crate::compression::{Block, Compression};
use crate::cursor::{Cursor, Endian, packed};
use crate::envelope::Header;
use crate::{Error, Result, Segment, ensure};

/// The stock formats put at most 4,096 documents in a chunk.
const MOST_DOCUMENTS: u32 = 1 << 14;
/// A chunk holds at least one whole document, which a server may store twice.
const LONGEST_CHUNK: usize = 512 << 20;
/// A long chunk is compressed in slices. The stock formats' are from 14 to 600 KiB.
const SLICES: Range<usize> = 1 << 10..4 << 20;

/// How one segment's documents are stored.
#[derive(Debug, Clone)]
pub struct StoredFields {
    /// The offset of the first chunk.
    pub start: usize,
    compression: Compression,
    endian: Endian,
    slice_length: usize,
    /// How many flags share a number with a chunk's count of documents.
    flags: u32,
    documents: u32,
}

/// Some documents that are compressed together.
#[derive(Debug, Clone)]
pub struct Chunk {
    /// Their numbers.
    pub documents: Range<u32>,
    /// Its length in the file.
    pub size: usize,
    /// Each document's length once it is unpacked.
    lengths: Vec<u32>,
    pub(crate) compression: Compression,
    pub(crate) blocks: Vec<Block>,
}

impl StoredFields {
    /// So many bytes of a `.fdt` are enough for [`parse`](Self::parse).
    pub const HEADER_BYTES: u64 = 512;

    /// Reads the start of the segment's `.fdt`, and its `.fdm`, which old segments lack.
    pub fn parse(segment: &Segment, start: &[u8], metadata: Option<&[u8]>) -> Result<Self> {
        use Compression::*;
        let (header, mut body) = Header::of_start(start, Some(&segment.id))?;
        let (compression, endian) = header.pick(&[
            ("Lucene50StoredFieldsFastData", 1..=4, (Lz4, Endian::Big)),
            ("Lucene50StoredFieldsHighData", 1..=4, (Deflate, Endian::Big)),
            ("Lucene87StoredFieldsFastData", 3..=4, (Lz4WithDictionary, Endian::Big)),
            ("Lucene87StoredFieldsHighData", 3..=4, (DeflateWithDictionary, Endian::Big)),
            ("Lucene90StoredFieldsFastData", 1..=1, (Lz4WithDictionary, Endian::Little)),
            ("Lucene90StoredFieldsHighData", 1..=1, (DeflateWithDictionary, Endian::Little)),
            ("ZstdStoredFields814", 1..=1, (Zstd, Endian::Little)),
        ])?;
        // The little-endian formats began their versions again, from the last of the others.
        let version = if endian == Endian::Little { 4 } else { header.version };
        let slice_length = if version < 3 {
            let length = body.vint()?;
            let _packing_version = body.vint()?;
            length
        } else {
            let metadata = metadata.ok_or(Error::Damaged("its segment has no .fdm file"))?;
            Header::of_file(metadata, Some(&segment.id))?.1.vint()?
        } as usize;
        ensure(SLICES.contains(&slice_length), "its chunks have no possible length")?;
        Ok(Self {
            start: start.len() - body.rest.len(),
            compression,
            endian,
            slice_length,
            flags: if version < 4 { 1 } else { 2 },
            documents: segment.documents,
        })
    }

    /// The chunk at the start of `bytes`, which must begin with document `first`. `None` if it goes
    /// on past them. Nothing is unpacked yet.
    pub fn chunk(&self, bytes: &[u8], first: u32) -> Result<Option<Chunk>> {
        match self.whole_chunk(bytes, first) {
            Err(Error::Truncated) => Ok(None),
            chunk => chunk.map(Some),
        }
    }

    fn whole_chunk(&self, bytes: &[u8], first: u32) -> Result<Chunk> {
        let mut body = Cursor::new(bytes, self.endian);
        ensure(body.vint()? == first, "a chunk does not follow the one before it")?;
        let token = body.vint()?;
        let count = token >> self.flags;
        let most = MOST_DOCUMENTS.min(self.documents.saturating_sub(first));
        ensure((1..=most).contains(&count), "a chunk has no possible number of documents")?;
        let _field_counts = numbers(&mut body, count)?;
        let lengths = numbers(&mut body, count)?;
        let total: u64 = lengths.iter().copied().map(u64::from).sum();
        if total > LONGEST_CHUNK as u64 {
            return Err(Error::Unsupported("a document of more than 512 MiB".into()));
        }

        let total = total as usize;
        let is_sliced = token & 1 == 1;
        let step = if is_sliced { self.slice_length } else { 2 * SLICES.end };
        ensure(is_sliced || total <= step, "a chunk is too long")?;
        let mut blocks = Vec::new();
        // Documents with no stored field make a chunk of one empty slice.
        for start in (0..total.max(1)).step_by(step) {
            let slice = start..total.min(start + step);
            self.compression.find_blocks(&mut body, bytes.len(), slice, &mut blocks)?;
        }
        Ok(Chunk {
            documents: first..first + count,
            size: bytes.len() - body.rest.len(),
            lengths,
            compression: self.compression,
            blocks,
        })
    }
}

/// One number for each of a chunk's documents.
fn numbers(body: &mut Cursor<'_>, count: u32) -> Result<Vec<u32>> {
    let bits = if count == 1 { 0 } else { body.byte()? };
    if bits == 0 {
        return Ok(vec![body.vint()?; count as usize]);
    }
    let is_old = body.endian == Endian::Big;
    ensure(
        bits <= 32 && (is_old || matches!(bits, 8 | 16 | 32)),
        "a chunk's numbers are too wide",
    )?;
    let bytes = body.take((count as usize * usize::from(bits)).div_ceil(8))?;
    // In a full group of 128, the first numbers have the top bits of each long, and so on down.
    let per_long = 64 / u32::from(bits);
    let longs = 128 / per_long;
    let place = |n: u32| match n % 128 {
        _ if is_old || n >= count - count % 128 => n,
        nth => n - nth + nth % longs * per_long + (per_long - 1 - nth / longs),
    };
    (0..count).map(|n| Ok(packed(bytes, bits, place(n), body.endian)? as u32)).collect()
}

impl Chunk {
    /// Its length once it is unpacked.
    pub fn unpacked_size(&self) -> usize {
        self.lengths.iter().map(|&length| length as usize).sum()
    }

    /// Each document's number, and its place in the unpacked chunk.
    pub fn places(&self) -> impl Iterator<Item = (u32, Range<usize>)> {
        let places = self.lengths.iter().scan(0, |end, &length| {
            let start = *end;
            *end += length as usize;
            Some(start..*end)
        });
        self.documents.clone().zip(places)
    }
}

/// Calls `visit` with the field's number and the value, for each string or binary field of an
/// unpacked document. Numbers are stepped over.
pub fn stored_values<'a>(document: &'a [u8], mut visit: impl FnMut(u64, &'a [u8])) -> Result<()> {
    let mut body = Cursor::new(document, Endian::Big);
    while !body.rest.is_empty() {
        let token = body.vlong()?;
        match token & 7 {
            0 | 1 => visit(token >> 3, body.bytes()?),
            2 => drop(body.vint()?),
            // The first byte of a float, a long or a double says how much follows.
            kind => match (kind, body.byte()?) {
                (3, 0xff) | (5, 0xfe) => body.skip(4)?,
                (5, 0xff) => body.skip(8)?,
                (3 | 5, 0x80..) => {}
                (3, _) => body.skip(3)?,
                (5, _) => body.skip(7)?,
                (4, first) if first & 0x20 == 0 => {}
                (4, _) => drop(body.vlong()?),
                _ => return Err(Error::Damaged("a stored field is of no known type")),
            },
        }
    }
    Ok(())
}
