//! The documents of a segment that a search does not see.

use crate::cursor::Endian;
use crate::envelope::Header;
use crate::{Result, Segment, ensure};

/// A bit for each document, as far as the last deleted one.
///
/// A hard delete is in the segment's `.liv`. A soft delete, which is what the servers mostly make,
/// is a value in a field.
#[derive(Debug, Clone, Default)]
pub struct Deleted(Vec<u64>);

impl Deleted {
    /// Reads the segment's [`live_docs_file`](Segment::live_docs_file).
    pub fn hard(segment: &Segment, file: &[u8]) -> Result<Self> {
        let (header, mut body) = Header::of_file(file, Some(&segment.id))?;
        body.endian = header.pick(&[
            ("Lucene50LiveDocs", 0..=0, Endian::Big),
            ("Lucene90LiveDocs", 0..=0, Endian::Little),
        ])?;
        let word = |first: u32| {
            let used = (segment.documents - first).min(64);
            Ok(!body.unsigned(8)? & u64::MAX >> (64 - used))
        };
        (0..segment.documents).step_by(64).map(word).collect::<Result<_>>().map(Self)
    }

    /// Adds a document.
    pub fn insert(&mut self, document: u32) {
        let word = document as usize / 64;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (document % 64);
    }

    /// Whether the document is deleted.
    pub fn contains(&self, document: u32) -> bool {
        self.0.get(document as usize / 64).is_some_and(|word| word >> (document % 64) & 1 == 1)
    }

    /// Fails unless there are as many as the commit says.
    pub fn check(&self, segment: &Segment) -> Result<()> {
        let found: u64 = self.0.iter().map(|word| u64::from(word.count_ones())).sum();
        let counted = segment.documents - segment.live_documents();
        ensure(found == u64::from(counted), "its deletes are not as many as its commit says")
    }
}
