//! Compares any two places that can be read, in little memory.

mod buckets;
mod digest;
mod matching;
mod read_back;

pub use read_back::ReadBack;
