//! Comparing an output with its input.

mod differences;

pub use differences::DifferenceFile;
