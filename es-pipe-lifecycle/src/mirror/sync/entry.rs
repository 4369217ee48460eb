//! What a comparison keeps of a document. Its bytes are a part of the ledger's format.

use std::io::{self, BufRead, Read};

use es_pipe_client::cluster::search::Key;
use es_pipe_core::Record;
use es_pipe_sources::external_sort::{ExternalSort, Sorted, read_u64};
use xxhash_rust::xxh3::xxh3_64;

use crate::compare::content_hash;

/// The length of a text that is not there.
const NO_TEXT: u32 = u32::MAX;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) key: Key,
    /// A hash of the document, which is never 0. `None` for a delete, and for a document of the
    /// target that cannot be read whole.
    pub(super) content: Option<u64>,
    /// Where a record of the input is in the spool.
    pub(super) offset: u64,
    /// That record is a later state of its document, and so is meant to replace an earlier one.
    pub(super) is_change: bool,
}

impl Entry {
    pub(super) fn of(record: &Record, offset: u64) -> Self {
        let content = (!record.is_delete()).then(|| (content_hash(record.root()) as u64).max(1));
        Self { key: Key::of(record), content, offset, is_change: record.is_change() }
    }

    /// Both sides are joined in the order of this hash.
    pub(super) fn order(&self) -> i64 {
        xxh3_64(self.key.id.as_bytes()).cast_signed()
    }

    pub(super) fn add_to(&self, sort: &mut ExternalSort, key: i64) -> io::Result<()> {
        sort.add(key, |out| {
            self.write(out);
            out.extend(self.offset.to_le_bytes());
            out.push(self.is_change.into());
        })
    }

    pub(super) fn pop(sorted: &mut Sorted) -> io::Result<Option<Self>> {
        let Some((_, item)) = sorted.pop()? else { return Ok(None) };
        let mut rest = &item[..];
        let Some(entry) = Self::read(&mut rest)? else { return Ok(None) };
        let offset = read_u64(&mut rest)?;
        Ok(Some(Self { offset, is_change: rest == [1], ..entry }))
    }

    /// Writes what a ledger keeps of it.
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.content.unwrap_or(0).to_le_bytes());
        write_text(Some(self.key.id.as_bytes()), out);
        write_text(self.key.routing.as_ref().map(String::as_bytes), out);
    }

    /// `None` at the end.
    pub(super) fn read(reader: &mut impl BufRead) -> io::Result<Option<Self>> {
        if reader.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let content = Some(read_u64(reader)?).filter(|&hash| hash != 0);
        let id = read_text(reader)?.unwrap_or_default();
        let routing = read_text(reader)?;
        Ok(Some(Self { key: Key { id, routing }, content, offset: 0, is_change: false }))
    }
}

/// No text is longer than a record, so its length fits four bytes.
pub(super) fn write_text(text: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend(text.map_or(NO_TEXT, |text| text.len() as u32).to_le_bytes());
    out.extend(text.unwrap_or_default());
}

pub(super) fn read_text(reader: &mut impl Read) -> io::Result<Option<String>> {
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    if length == NO_TEXT {
        return Ok(None);
    }
    if length as usize > Record::MAX_BYTES {
        return Err(io::Error::other("the file is damaged"));
    }
    let mut text = vec![0; length as usize];
    reader.read_exact(&mut text)?;
    String::from_utf8(text).map(Some).map_err(io::Error::other)
}
