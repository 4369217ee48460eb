//! The doc values of one numeric field: which documents have one, and what it is.
//!
//! The metadata of all fields is in one file with no table, so the others' entries are stepped over.

use std::ops::Range;

use crate::cursor::{Cursor, Endian, packed};
use crate::envelope::Header;
use crate::{Error, Field, Fields, Result, Segment, ensure};

/// Documents are listed in blocks of this many numbers.
const BLOCK: u32 = 1 << 16;
/// A block with more documents than this has a bit for each number.
const LONGEST_LIST: u32 = 4095;

/// Where one field's numbers are in its data file, and how they are packed.
#[derive(Debug, Clone)]
pub struct NumericValues {
    /// The bytes that [`for_each_document`](Self::for_each_document) needs.
    pub documents: Range<u64>,
    /// The bytes that [`values`](Self::values) needs.
    pub values: Range<u64>,
    count: u32,
    segment_documents: u32,
    /// The length of the table that comes before a block's bits.
    rank_bytes: usize,
    packing: Packing,
    bits: u8,
    least: i64,
    factor: i64,
    endian: Endian,
}

#[derive(Debug, Clone)]
enum Packing {
    /// Multiples of the factor, above the least value.
    Plain,
    /// Places in this table.
    Table(Vec<i64>),
    /// Like `Plain`, in blocks of this many that each have their own width and least value.
    Blocks(u32),
}

impl NumericValues {
    /// Finds `field` in the first of its [files](Field::doc_values_files).
    pub fn find(segment: &Segment, fields: &Fields, field: &Field, file: &[u8]) -> Result<Self> {
        let (header, mut body) = Header::of_file(file, Some(&segment.id))?;
        let format = header.pick(&[
            ("Lucene70DocValuesMetadata", 0..=0, 70),
            ("Lucene80DocValuesMetadata", 0..=2, 80),
            ("Lucene90DocValuesMetadata", 0..=0, 90),
        ])?;
        if format >= 90 {
            body.endian = Endian::Little;
        }
        let mut entries = Entries { body, format, version: header.version };
        loop {
            let number = u32::try_from(entries.body.int()?);
            let next = fields.numbered(number.map_err(|_| Error::Damaged("it lacks a field"))?)?;
            let kind = entries.body.byte()?;
            if next.has_skip_index {
                entries.body.skip(40)?;
            }
            if next.number != field.number {
                entries.skip(kind, next)?;
                continue;
            }
            ensure(kind == 0, "a field is not numeric")?;
            let found = entries.numeric()?;
            ensure(found.count <= segment.documents, "a field has more values than documents")?;
            let is_listed = !found.documents.is_empty();
            let is_all_or_none = found.count == 0 || found.count == segment.documents;
            ensure(is_listed || is_all_or_none, "a field does not list its documents")?;
            return Ok(Self { segment_documents: segment.documents, ..found });
        }
    }

    /// Whether every document of the segment has a value.
    pub fn is_dense(&self) -> bool {
        self.count == self.segment_documents
    }

    /// No value is less than this, if none is negative.
    pub fn lower_bound(&self) -> i64 {
        self.least
    }

    /// Calls `visit` with each document that has a value, in rising order.
    pub fn for_each_document(&self, bytes: &[u8], mut visit: impl FnMut(u32)) -> Result<()> {
        if self.documents.is_empty() {
            (0..self.count).for_each(visit);
            return Ok(());
        }
        let mut body = Cursor::new(bytes, self.endian);
        let mut found = 0;
        let mut allowed = 0..self.segment_documents;
        while found < self.count {
            let first = body.unsigned(2)? as u32 * BLOCK;
            let length = body.unsigned(2)? as u32 + 1;
            let mut add = |offset: u32| {
                ensure(allowed.contains(&(first + offset)), "its documents are out of order")?;
                allowed.start = first + offset + 1;
                found += 1;
                visit(first + offset);
                Ok(())
            };
            if length <= LONGEST_LIST {
                (0..length).try_for_each(|_| add(body.unsigned(2)? as u32))?;
            } else if length == BLOCK {
                (0..BLOCK).try_for_each(add)?;
            } else {
                body.skip(self.rank_bytes)?;
                for start in (0..BLOCK).step_by(64) {
                    let word = body.unsigned(8)?;
                    let mut set = (0..64).filter(|bit| word >> bit & 1 == 1);
                    set.try_for_each(|bit| add(start + bit))?;
                }
            }
        }
        ensure(found == self.count, "a field lists more documents than it has values")
    }

    /// A function from `n` to the value of the `n`th document that has one.
    pub fn values<B: AsRef<[u8]>>(&self, bytes: B) -> Result<impl Fn(u32) -> Result<i64> + use<B>> {
        // Each block's width, least value and offset.
        let mut blocks = vec![(self.bits, self.least, 0)];
        let mut block_length = u32::MAX;
        if let Packing::Blocks(length) = self.packing {
            blocks.clear();
            block_length = length;
            let mut body = Cursor::new(bytes.as_ref(), self.endian);
            for _ in 0..self.count.div_ceil(length) {
                let bits = body.byte()?;
                let least = body.long()?;
                let size = if bits == 0 { 0 } else { body.count()? };
                blocks.push((bits, least, bytes.as_ref().len() - body.rest.len()));
                body.skip(size as usize)?;
            }
        }
        let Self { count, packing, factor, endian, .. } = self.clone();
        Ok(move |n: u32| {
            ensure(n < count, "a document has no value")?;
            let (bits, least, offset) = blocks[(n / block_length) as usize];
            let number = packed(&bytes.as_ref()[offset..], bits, n % block_length, endian)?;
            match &packing {
                Packing::Table(table) => {
                    let value = usize::try_from(number).ok().and_then(|place| table.get(place));
                    value.copied().ok_or(Error::Damaged("a value is not in its table"))
                }
                _ => Ok((number as i64).wrapping_mul(factor).wrapping_add(least)),
            }
        })
    }
}

struct Entries<'a> {
    body: Cursor<'a>,
    format: u32,
    version: u32,
}

impl Entries<'_> {
    /// Where the documents that have a value are listed, and the length of a block's rank table.
    fn documents(&mut self) -> Result<(Range<u64>, usize)> {
        // A negative offset stands for all documents or none, and comes with no length.
        let listed = self.body.range()?;
        let listed = if listed.is_empty() { 0..0 } else { listed };
        if self.format == 70 {
            return Ok((listed, 0));
        }
        self.body.skip(2)?;
        match self.body.byte()? {
            0xff => Ok((listed, 0)),
            power @ 7..=15 => Ok((listed, 1024 >> (power - 7))),
            _ => Err(Error::Damaged("a rank table has no possible size")),
        }
    }

    /// For another field, `count` may have been cut to fit.
    fn numeric_with_count(&mut self) -> Result<(NumericValues, u64)> {
        let (documents, rank_bytes) = self.documents()?;
        let count = self.body.unsigned(8)?;
        let packing = match self.body.int()? {
            -1 => Packing::Plain,
            size @ 0..=256 => {
                Packing::Table((0..size).map(|_| self.body.long()).collect::<Result<_>>()?)
            }
            shift @ -32..=-2 => Packing::Blocks(1 << (-2 - shift)),
            _ => return Err(Error::Damaged("a table of values has no possible size")),
        };
        let found = NumericValues {
            documents,
            rank_bytes,
            packing,
            count: u32::try_from(count).unwrap_or(u32::MAX),
            bits: self.body.byte()?,
            least: self.body.long()?,
            factor: self.body.long()?,
            values: self.body.range()?,
            segment_documents: 0,
            endian: self.body.endian,
        };
        if self.format > 70 {
            self.body.skip(8)?;
        }
        Ok((found, count))
    }

    fn numeric(&mut self) -> Result<NumericValues> {
        Ok(self.numeric_with_count()?.0)
    }

    fn skip(&mut self, kind: u8, field: &Field) -> Result<()> {
        match kind {
            0 => self.numeric().map(drop),
            1 => self.skip_binary(field),
            2 => self.skip_sorted(),
            3 if self.body.byte()? == 0 => self.skip_sorted(),
            3 => self.skip_sorted_set(),
            4 => self.skip_sorted_numeric(),
            _ => Err(Error::Damaged("a field's doc values are of no known type")),
        }
    }

    fn skip_binary(&mut self, field: &Field) -> Result<()> {
        let mode = field.attributes.get("Lucene80DocValuesFormat.mode");
        let is_compressed = match (self.format, self.version) {
            (80, 1) => true,
            (80, 2) => mode.is_some_and(|mode| mode == "BEST_COMPRESSION"),
            _ => false,
        };
        self.body.skip(16)?;
        self.documents()?;
        let documents = self.body.count()?;
        let shortest = self.body.int()?;
        let longest = self.body.int()?;
        if !(is_compressed && documents > 0) && shortest >= longest {
            return Ok(());
        }
        self.body.skip(8)?;
        let mut addresses = u64::from(documents) + 1;
        if is_compressed {
            addresses = self.body.vint()?.into();
            self.body.vint()?;
            self.body.vint()?;
        }
        self.skip_addresses(addresses)
    }

    fn skip_sorted(&mut self) -> Result<()> {
        if self.format >= 90 {
            self.numeric()?;
        } else {
            self.documents()?;
            self.body.skip(4 + 1 + 16)?;
        }
        self.skip_terms()
    }

    fn skip_sorted_set(&mut self) -> Result<()> {
        if self.format >= 90 {
            self.skip_sorted_numeric()?;
        } else {
            self.documents()?;
            self.body.skip(1 + 16)?;
            let documents = self.body.count()?;
            self.body.skip(8)?;
            self.skip_addresses(u64::from(documents) + 1)?;
        }
        self.skip_terms()
    }

    fn skip_sorted_numeric(&mut self) -> Result<()> {
        let (_, values) = self.numeric_with_count()?;
        let documents = u64::from(self.body.count()?);
        if documents == values {
            return Ok(());
        }
        self.body.skip(8)?;
        self.skip_addresses(documents + 1)
    }

    fn skip_terms(&mut self) -> Result<()> {
        /// Stands in place of the shift for blocks of 64 terms in LZ4, which are all there is later.
        const COMPRESSED: u32 = 6 << 16 | 1;
        let terms = self.body.vlong()?;
        let code = if self.format >= 90 { COMPRESSED } else { self.body.count()? };
        let shift = self.body.count()?;
        self.skip_monotonic(blocks(terms, if code == COMPRESSED { 6 } else { code })?, shift)?;
        self.body.skip(if code == COMPRESSED { 8 + 32 } else { 4 + 32 })?;
        let index_shift = self.body.count()?;
        self.skip_monotonic(blocks(terms, index_shift)? + 1, shift)?;
        self.body.skip(32)
    }

    fn skip_addresses(&mut self, count: u64) -> Result<()> {
        let shift = self.body.vint()?;
        self.skip_monotonic(count, shift)?;
        self.body.skip(8)
    }

    /// A rising sequence has 21 bytes of metadata for each block.
    fn skip_monotonic(&mut self, count: u64, shift: u32) -> Result<()> {
        (0..blocks(count, shift)?).try_for_each(|_| self.body.skip(21))
    }
}

/// How many blocks of `1 << shift` it takes to hold `count`.
fn blocks(count: u64, shift: u32) -> Result<u64> {
    let length = 1_u64.checked_shl(shift).ok_or(Error::Damaged("a block is too long"))?;
    Ok(count.div_ceil(length))
}
