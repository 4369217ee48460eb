//! Brings an index's mappings and settings, and the templates and pipelines that it uses, to another
//! cluster, vendor or version.

mod belongings;
mod dialect;
mod index;

pub(crate) use belongings::{Belonging, Belongings, Kept};
pub use dialect::Crossing;
pub(crate) use dialect::Notes;
pub(crate) use index::{Definition, create_stream};
