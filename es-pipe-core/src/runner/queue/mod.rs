//! Records waiting to be sent, grouped into requests that keep the sink's order. No I/O.

mod lanes;
mod mixed;
mod request;

use self::lanes::Lanes;
use self::mixed::Mixed;
pub(crate) use self::request::{Limits, Request};
use crate::{Order, Record};

pub(crate) struct Queue {
    pub(crate) limits: Limits,
    kind: Kind,
}

enum Kind {
    Mixed(Mixed),
    Lanes(Lanes),
}

impl Queue {
    pub(crate) fn new(order: Order, limits: Limits) -> Self {
        let kind = match order {
            Order::OneKeyPerRequest => Kind::Lanes(Lanes::default()),
            _ => Kind::Mixed(Mixed::new(order)),
        };
        Self { limits, kind }
    }

    pub(crate) fn extend(&mut self, records: Vec<Record>) {
        match &mut self.kind {
            Kind::Mixed(mixed) => mixed.extend(records),
            Kind::Lanes(lanes) => lanes.extend(records, self.limits),
        }
    }

    /// A request that is full, or that holds a sequence below `due`.
    pub(crate) fn take(&mut self, due: u64) -> Option<Request> {
        match &mut self.kind {
            Kind::Mixed(mixed) => mixed.take(due, self.limits),
            Kind::Lanes(lanes) => lanes.take(due, self.limits),
        }
    }

    /// Returns the tail of the request just taken. Only for [`Order::Total`].
    pub(crate) fn put_back(&mut self, records: Vec<Record>) {
        if let Kind::Mixed(mixed) = &mut self.kind {
            mixed.put_back(records);
        }
    }

    pub(crate) fn release(&mut self, keys: &[u64]) {
        match &mut self.kind {
            Kind::Mixed(mixed) => mixed.release(keys),
            Kind::Lanes(lanes) => lanes.release(keys, self.limits),
        }
    }

    /// Whether a full request waits, so that reading further would only use memory.
    pub(crate) fn is_stocked(&self) -> bool {
        match &self.kind {
            Kind::Mixed(mixed) => mixed.is_stocked(self.limits),
            Kind::Lanes(_) => false,
        }
    }
}
