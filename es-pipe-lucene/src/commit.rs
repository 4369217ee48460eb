//! `segments_N`, each segment's `.si`, and the table of a compound file.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::cursor::{Cursor, Endian};
use crate::envelope::{Header, SegmentId};
use crate::{Error, Result, ensure};

/// The segments of an index at one moment.
#[derive(Debug, Clone)]
pub struct Commit {
    /// In the index's own order.
    pub segments: Vec<Segment>,
    /// What the server noted with the commit, such as its sequence numbers.
    pub user_data: BTreeMap<String, String>,
}

/// A set of documents, numbered from 0, that share their files.
#[derive(Debug, Clone, Default)]
pub struct Segment {
    /// The start of its files' names.
    pub name: String,
    /// The name of the codec that wrote it.
    pub codec: String,
    /// The version of Lucene that wrote it.
    pub version: [u32; 3],
    /// How many documents it has, with the deleted ones.
    pub documents: u32,
    /// Whether the files that it began with are all inside its `.cfs`.
    pub is_compound: bool,
    /// What its formats have noted, such as the mode of compression.
    pub attributes: BTreeMap<String, String>,
    pub(crate) id: SegmentId,
    pub(crate) hard_deletes: u32,
    pub(crate) soft_deletes: u32,
    pub(crate) deletes_generation: i64,
    pub(crate) fields_generation: i64,
}

impl Commit {
    /// Reads a `segments_N`. `file_named` gives the `.si` files that it asks for.
    pub fn parse<'a>(file: &[u8], file_named: impl Fn(&str) -> Option<&'a [u8]>) -> Result<Self> {
        let (header, mut body) = Header::of_file(file, None)?;
        header.pick(&[("segments", 7..=10, ())])?;
        let format = header.version;
        // The writer's version, the first writer's, the commit's, and the counter for new names.
        (0..4).try_for_each(|_| body.vint().map(drop))?;
        body.skip(8)?;
        if format == 7 {
            body.skip(4)?
        } else {
            body.vlong().map(drop)?
        }
        let count = body.count()?;
        if count > 0 {
            // The version of the oldest segment.
            (0..3).try_for_each(|_| body.vint().map(drop))?;
        }
        let mut segments = Vec::new();
        for _ in 0..count {
            let mut segment = Segment::parse_entry(&mut body, format)?;
            let info = file_named(&segment.file("si"));
            segment.add_info(info.ok_or(Error::Damaged("one of its segments has no .si file"))?)?;
            segments.push(segment);
        }
        Ok(Self { segments, user_data: body.string_map()? })
    }
}

impl Segment {
    fn parse_entry(body: &mut Cursor<'_>, format: u32) -> Result<Self> {
        let mut segment = Self { name: body.string()?.into(), ..Self::default() };
        segment.id.copy_from_slice(body.take(size_of::<SegmentId>())?);
        segment.codec = body.string()?.into();
        segment.deletes_generation = body.long()?;
        segment.hard_deletes = body.count()?;
        segment.fields_generation = body.long()?;
        // The generation of doc values, which each field has for itself too.
        body.skip(8)?;
        if format >= 9 {
            segment.soft_deletes = body.count()?;
        }
        if format >= 10 && body.byte()? == 1 {
            body.skip(size_of::<SegmentId>())?;
        }
        // The files of updates, whose names follow from the generations.
        body.skip_strings()?;
        for _ in 0..body.count()? {
            body.skip(4)?;
            body.skip_strings()?;
        }
        Ok(segment)
    }

    fn add_info(&mut self, file: &[u8]) -> Result<()> {
        let (header, mut body) = Header::of_file(file, Some(&self.id))?;
        body.endian = header.pick(&[
            ("Lucene70SegmentInfo", 0..=0, Endian::Big),
            ("Lucene86SegmentInfo", 0..=0, Endian::Big),
            ("Lucene90SegmentInfo", 0..=0, Endian::Little),
        ])?;
        self.version = [body.count()?, body.count()?, body.count()?];
        if body.byte()? == 1 {
            // The version of the oldest segment that was merged into it.
            body.skip(12)?;
        }
        self.documents = body.count()?;
        self.is_compound = body.byte()? == 1;
        // Lucene 9.9 added a flag here, and kept the format's name and version.
        if self.version >= [9, 9, 0] {
            body.skip(1)?;
        }
        let _diagnostics = body.string_map()?;
        body.skip_strings()?;
        self.attributes = body.string_map()?;
        let deletes = self.hard_deletes + self.soft_deletes;
        ensure(deletes <= self.documents, "a segment has more deletes than documents")
    }

    /// How many of its documents are not deleted, by the commit's own count.
    pub fn live_documents(&self) -> u32 {
        self.documents.saturating_sub(self.hard_deletes + self.soft_deletes)
    }

    /// Whether some documents are deleted by a [field's](crate::Fields::soft_deletes) values.
    pub fn has_soft_deletes(&self) -> bool {
        self.soft_deletes > 0
    }

    /// The name of its file with this extension.
    pub fn file(&self, extension: &str) -> String {
        format!("{}.{extension}", self.name)
    }

    /// The name of the file that has its [`Fields`](crate::Fields).
    pub fn fields_file(&self) -> String {
        format!("{}.fnm", self.stem(self.fields_generation))
    }

    /// The name of the file that has its [hard deletes](crate::Deleted::hard), if it has any.
    pub fn live_docs_file(&self) -> Option<String> {
        (self.hard_deletes > 0).then(|| format!("{}.liv", self.stem(self.deletes_generation)))
    }

    /// A file that was written after the segment has its generation in its name, in base 36.
    pub(crate) fn stem(&self, generation: i64) -> String {
        if generation <= 0 {
            return self.name.clone();
        }
        let digit = |place| char::from_digit((generation / 36_i64.pow(place) % 36) as u32, 36);
        let digits: String = (0..=generation.ilog(36)).rev().filter_map(digit).collect();
        format!("{}_{digits}", self.name)
    }

    /// Reads its `.cfe`: where each file is inside its `.cfs`, by name.
    pub fn compound_table(&self, file: &[u8]) -> Result<BTreeMap<String, Range<u64>>> {
        let (header, mut body) = Header::of_file(file, Some(&self.id))?;
        body.endian = header.pick(&[
            ("Lucene50CompoundEntries", 0..=0, Endian::Big),
            ("Lucene90CompoundEntries", 0..=0, Endian::Little),
        ])?;
        ensure(self.name.len() <= 32, "a segment's name is too long")?;
        let count = body.vint()?;
        (0..count)
            .map(|_| Ok((format!("{}{}", self.name, body.string()?), body.range()?)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generation_is_written_in_base_36() {
        let segment = Segment { name: "_a".into(), ..Segment::default() };
        let stems = [-1, 1, 35, 36, 1297].map(|generation| segment.stem(generation));
        assert_eq!(stems, ["_a", "_a_1", "_a_z", "_a_10", "_a_101"]);
    }
}
