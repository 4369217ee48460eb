//! Where a record was read.

use std::fmt;
use std::sync::Arc;

/// An input's name and a line in it. The default is unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Location {
    input: Option<Arc<str>>,
    line: u64,
}

impl Location {
    /// Line `line` of `input`, from 1. An input without lines may number its records, or pass 0.
    ///
    /// Clone one `Arc<str>` for all of an input's records to save an allocation each.
    pub fn new(input: impl Into<Arc<str>>, line: u64) -> Self {
        Self { input: Some(input.into()), line }
    }

    /// The input's name.
    pub fn input(&self) -> Option<&str> {
        self.input.as_deref()
    }

    /// The line, from 1.
    pub fn line(&self) -> Option<u64> {
        (self.line > 0).then_some(self.line)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.input().unwrap_or("the input"))?;
        self.line().map_or(Ok(()), |line| write!(f, ", line {line}"))
    }
}
