//! Compares any two places that can be read, in little memory.

mod buckets;
mod read_back;
mod spool;

pub use read_back::ReadBack;
pub(crate) use spool::Spool;
