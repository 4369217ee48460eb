//! Requests that mix keys. A record whose key is in another request waits aside for it.

use std::collections::{HashMap, VecDeque};

use super::request::{Limits, Request};
use crate::{Order, Record};

#[derive(Default)]
pub(super) struct Mixed {
    keyed: bool,
    distinct: bool,
    backlog: VecDeque<Record>,
    backlog_bytes: usize,
    /// The request being filled, and its number.
    next: Request,
    number: u64,
    holds: HashMap<u64, Hold>,
    /// Keys that no request holds any more, and whose records wait aside.
    freed: VecDeque<u64>,
}

struct Hold {
    request: u64,
    waiting: VecDeque<Record>,
}

impl Mixed {
    pub(super) fn new(order: Order) -> Self {
        let distinct = order == Order::PerKeyDistinct;
        Self { keyed: distinct || order == Order::PerKey, distinct, ..Self::default() }
    }

    pub(super) fn extend(&mut self, records: Vec<Record>) {
        self.backlog_bytes += records.iter().map(|record| record.json().len()).sum::<usize>();
        self.backlog.extend(records);
    }

    pub(super) fn put_back(&mut self, records: Vec<Record>) {
        for record in records.into_iter().rev() {
            self.backlog_bytes += record.json().len();
            self.backlog.push_front(record);
        }
    }

    pub(super) fn take(&mut self, due: u64, limits: Limits) -> Option<Request> {
        let is_full = self.fill_from_freed(limits) || self.fill_from_backlog(limits);
        let leaves = is_full
            || self.next.records.len() >= limits.records
            || self.next.oldest.is_some_and(|oldest| oldest < due);
        self.number += u64::from(leaves);
        leaves.then(|| std::mem::take(&mut self.next))
    }

    /// Returns whether a record was left for lack of room.
    fn fill_from_freed(&mut self, limits: Limits) -> bool {
        while let Some(&key) = self.freed.front() {
            if let Some(hold) = self.holds.get_mut(&key) {
                let next = &mut self.next;
                let before = hold.waiting.len();
                while let Some(record) =
                    hold.waiting.pop_front_if(|record| next.has_room_for(record, limits))
                {
                    next.push(record);
                    if self.distinct {
                        break;
                    }
                }
                if hold.waiting.len() == before {
                    return true;
                }
                hold.request = self.number;
                next.keys.push(key);
            }
            self.freed.pop_front();
        }
        false
    }

    /// Returns whether a record was left for lack of room.
    fn fill_from_backlog(&mut self, limits: Limits) -> bool {
        let next = &mut self.next;
        next.records
            .reserve(self.backlog.len().min(limits.records.saturating_sub(next.records.len())));
        while let Some(record) = self.backlog.pop_front_if(|first| next.has_room_for(first, limits))
        {
            self.backlog_bytes -= record.json().len();
            if let Some(key) = self.keyed.then(|| record.ordering_key()).flatten() {
                let mut is_first = false;
                let hold = self.holds.entry(key).or_insert_with(|| {
                    is_first = true;
                    Hold { request: self.number, waiting: VecDeque::new() }
                });
                if is_first {
                    next.keys.push(key);
                } else if self.distinct || hold.request != self.number || !hold.waiting.is_empty() {
                    hold.waiting.push_back(record);
                    continue;
                }
            }
            next.push(record);
        }
        !self.backlog.is_empty()
    }

    pub(super) fn release(&mut self, keys: &[u64]) {
        for key in keys {
            if let Some(hold) = self.holds.remove(key).filter(|hold| !hold.waiting.is_empty()) {
                self.holds.insert(*key, hold);
                self.freed.push_back(*key);
            }
        }
    }

    pub(super) fn is_stocked(&self, limits: Limits) -> bool {
        self.backlog.len() >= limits.records || self.backlog_bytes > limits.bytes
    }
}
