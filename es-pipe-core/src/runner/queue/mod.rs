//! Records waiting to be sent, grouped into requests that keep the sink's order. No I/O.

mod lanes;
mod mixed;

use self::lanes::Lanes;
use self::mixed::Mixed;
use crate::{Order, Record};

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) records: usize,
    pub(super) bytes: usize,
}

/// Records to send together, and the keys that no other request may hold until it is done.
#[derive(Default)]
pub(super) struct Request {
    pub(super) records: Vec<Record>,
    pub(super) keys: Vec<u64>,
    bytes: usize,
}

impl Request {
    fn has_room_for(&self, record: &Record, limits: Limits) -> bool {
        self.records.is_empty()
            || (self.records.len() < limits.records
                && self.bytes + record.json().len() <= limits.bytes)
    }

    fn push(&mut self, record: Record) {
        self.bytes += record.json().len();
        self.records.push(record);
    }
}

pub(super) struct Queue {
    pub(super) limits: Limits,
    kind: Kind,
}

enum Kind {
    Mixed(Mixed),
    Lanes(Lanes),
}

impl Queue {
    pub(super) fn new(order: Order, limits: Limits) -> Self {
        let kind = match order {
            Order::OneKeyPerRequest => Kind::Lanes(Lanes::default()),
            _ => Kind::Mixed(Mixed::new(order)),
        };
        Self { limits, kind }
    }

    pub(super) fn extend(&mut self, records: Vec<Record>) {
        match &mut self.kind {
            Kind::Mixed(mixed) => mixed.extend(records),
            Kind::Lanes(lanes) => lanes.extend(records, self.limits),
        }
    }

    /// A request that is full, or that holds a sequence below `due`.
    pub(super) fn take(&mut self, due: u64) -> Option<Request> {
        match &mut self.kind {
            Kind::Mixed(mixed) => mixed.take(due, self.limits),
            Kind::Lanes(lanes) => lanes.take(due, self.limits),
        }
    }

    /// Returns the tail of the request just taken. Only for [`Order::Total`].
    pub(super) fn put_back(&mut self, records: Vec<Record>) {
        if let Kind::Mixed(mixed) = &mut self.kind {
            mixed.put_back(records);
        }
    }

    pub(super) fn release(&mut self, keys: &[u64]) {
        match &mut self.kind {
            Kind::Mixed(mixed) => mixed.release(keys),
            Kind::Lanes(lanes) => lanes.release(keys, self.limits),
        }
    }

    /// Whether two full requests wait, so that reading further would only use memory.
    pub(super) fn is_stocked(&self) -> bool {
        match &self.kind {
            Kind::Mixed(mixed) => mixed.is_stocked(self.limits),
            Kind::Lanes(_) => false,
        }
    }
}
