//! The tally behind every report.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// How many records met each fate.
///
/// `read + emitted = written + filtered + rejected + unfinished` always holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub(crate) read: u64,
    pub(crate) emitted: u64,
    pub(crate) written: u64,
    pub(crate) filtered: u64,
    pub(crate) rejected: u64,
    pub(crate) overwritten: u64,
    pub(crate) deleted: u64,
    pub(crate) maybe_duplicated: u64,
    pub(crate) in_doubt: u64,
    pub(crate) rejected_inputs: u64,
    pub(crate) bytes: u64,
}

impl Counts {
    pub(crate) const NONE: Self = Self {
        read: 0,
        emitted: 0,
        written: 0,
        filtered: 0,
        rejected: 0,
        overwritten: 0,
        deleted: 0,
        maybe_duplicated: 0,
        in_doubt: 0,
        rejected_inputs: 0,
        bytes: 0,
    };

    /// Records read from the source, unreadable ones included.
    pub fn read(&self) -> u64 {
        self.read
    }

    /// Extra records made by transforms that turned one into several.
    pub fn emitted(&self) -> u64 {
        self.emitted
    }

    /// Records that the sink stored.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// Records that a transform or the sink left out on purpose.
    pub fn filtered(&self) -> u64 {
        self.filtered
    }

    /// Records that could not be read, transformed or stored.
    pub fn rejected(&self) -> u64 {
        self.rejected
    }

    /// Records that were read and are not known to have met any other fate.
    pub fn unfinished(&self) -> u64 {
        (self.read + self.emitted).saturating_sub(self.written + self.filtered + self.rejected)
    }

    /// Of the written, those that replaced a document with the same id.
    pub fn overwritten(&self) -> u64 {
        self.overwritten
    }

    /// Of the written, the deletes, whether or not each found a document.
    pub fn deleted(&self) -> u64 {
        self.deleted
    }

    /// Records that were sent again when an earlier attempt may have stored them, to a sink that
    /// then keeps both. It is an upper bound.
    pub fn maybe_duplicated(&self) -> u64 {
        self.maybe_duplicated
    }

    /// Of the written, those that were [in doubt](crate::Outcome::InDoubt).
    pub fn in_doubt(&self) -> u64 {
        self.in_doubt
    }

    /// Whole inputs, such as files, that could not be read. They count as no record.
    pub fn rejected_inputs(&self) -> u64 {
        self.rejected_inputs
    }

    /// Bytes of document text read.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.emitted += other.emitted;
        self.written += other.written;
        self.filtered += other.filtered;
        self.rejected += other.rejected;
        self.overwritten += other.overwritten;
        self.deleted += other.deleted;
        self.maybe_duplicated += other.maybe_duplicated;
        self.in_doubt += other.in_doubt;
        self.rejected_inputs += other.rejected_inputs;
        self.bytes += other.bytes;
    }
}
