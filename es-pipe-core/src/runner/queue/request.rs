//! One request's records, and its limits.

use crate::Record;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) records: usize,
    pub(crate) bytes: usize,
}

/// Records to send together, and the keys that no other request may hold until it is done.
#[derive(Default)]
pub(crate) struct Request {
    pub(crate) records: Vec<Record>,
    pub(crate) keys: Vec<u64>,
    pub(super) bytes: usize,
    /// The lowest sequence of its records.
    pub(super) oldest: Option<u64>,
}

impl Request {
    pub(super) fn has_room_for(&self, record: &Record, limits: Limits) -> bool {
        self.records.is_empty()
            || (self.records.len() < limits.records
                && self.bytes + record.json().len() <= limits.bytes)
    }

    pub(super) fn push(&mut self, record: Record) {
        self.bytes += record.json().len();
        self.oldest = Some(self.oldest.unwrap_or(u64::MAX).min(record.sequence()));
        self.records.push(record);
    }
}
