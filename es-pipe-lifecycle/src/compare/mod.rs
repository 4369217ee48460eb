//! Comparing an output with its input, for every job.
//!
//! A document is known by its index, id and routing, and `content` says when two are the same. A
//! job either [looks each one up](Lookup) in an index, or reads both sides into [`Digest`]s and
//! [matches](Matching) those. Either way, what it finds goes to [`Differences`].
//!
//! Two indices with the same documents may still give other [`answers`].

pub mod answers;
mod content;
mod differences;
mod digest;
mod file;
mod lookup;
mod matching;
mod targets;

pub(crate) use content::hash as content_hash;
pub use differences::{Difference, DifferenceKind, Differences, DocumentName};
pub use digest::{Digest, Side};
pub use file::DifferenceFile;
pub use lookup::{Lookup, difference_from};
pub use matching::Matching;
pub use targets::Targets;
