//! Reads the live documents and stored fields of an index that Lucene 7 to 10 wrote.
//!
//! It does no I/O: the caller fetches the files that a type names, and passes their bytes in.
//!
//! 1. A [`Commit`] lists the [`Segment`]s.
//! 2. A segment's [`Fields`] give each field's number, and lead to its [`NumericValues`].
//! 3. [`Deleted`] says which documents to leave out.
//! 4. [`StoredFields`] cuts the largest file into [`Chunk`]s, which a [`Decompressor`] unpacks.
//!
//! No length in a file is trusted, and no input causes a panic. A file that is passed whole has its
//! checksum checked. For one that is read in ranges, keep a [`Checksum`].
//!
//! This crate is plumbing for `es-pipe-sources`, and may change in any release.

mod commit;
mod compression;
mod cursor;
mod deleted;
mod doc_values;
mod envelope;
mod fields;
#[cfg(test)]
mod fuzz;
mod stored;

pub use commit::{Commit, Segment};
pub use compression::Decompressor;
pub use deleted::Deleted;
pub use doc_values::NumericValues;
pub use envelope::{Checksum, FOOTER_BYTES, contents};
pub use fields::{Field, Fields};
pub use stored::{Chunk, StoredFields, stored_values};

/// Why a file cannot be read. It prints as what follows the file's name in a sentence.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The bytes end before what they describe.
    #[error("is damaged: it ends too early")]
    Truncated,
    /// The bytes break the format's rules.
    #[error("is damaged: {0}")]
    Damaged(&'static str),
    /// The file may be sound, but its format is not one of those here.
    #[error("uses {0}, which es-pipe cannot read")]
    Unsupported(String),
}

type Result<T> = std::result::Result<T, Error>;

fn ensure(holds: bool, flaw: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Damaged(flaw)) }
}
