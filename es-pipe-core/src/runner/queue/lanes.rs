//! Requests of one key each. Every key has a lane, with at most one request in flight.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::request::{Limits, Request};
use crate::Record;

#[derive(Default)]
pub(super) struct Lanes {
    lanes: HashMap<u64, Lane>,
    /// Each idle lane's first sequence and key, so the oldest comes first.
    idle: BTreeSet<(u64, u64)>,
    /// Those of `idle` that can fill a request.
    full: BTreeSet<(u64, u64)>,
}

#[derive(Default)]
struct Lane {
    records: VecDeque<Record>,
    bytes: usize,
    in_flight: bool,
}

impl Lane {
    fn is_full(&self, limits: Limits) -> bool {
        self.records.len() >= limits.records || self.bytes >= limits.bytes
    }
}

impl Lanes {
    pub(super) fn extend(&mut self, records: Vec<Record>, limits: Limits) {
        for record in records {
            let key = record.ordering_key().unwrap_or_default();
            let lane = self.lanes.entry(key).or_default();
            let was_empty = lane.records.is_empty();
            let was_full = lane.is_full(limits);
            lane.bytes += record.json().len();
            lane.records.push_back(record);
            if !lane.in_flight && (was_empty || (!was_full && lane.is_full(limits))) {
                self.offer(key, limits);
            }
        }
    }

    /// Lists an idle lane as ready, or forgets it if it is empty.
    fn offer(&mut self, key: u64, limits: Limits) {
        let Some(lane) = self.lanes.get(&key) else { return };
        let Some(first) = lane.records.front().map(Record::sequence) else {
            self.lanes.remove(&key);
            return;
        };
        self.idle.insert((first, key));
        if lane.is_full(limits) {
            self.full.insert((first, key));
        }
    }

    pub(super) fn take(&mut self, due: u64, limits: Limits) -> Option<Request> {
        let overdue = self.idle.first().filter(|&&(first, _)| first < due);
        let chosen @ (_, key) = *overdue.or(self.full.first())?;
        self.idle.remove(&chosen);
        self.full.remove(&chosen);

        let lane = self.lanes.get_mut(&key)?;
        let mut request = Request { keys: vec![key], ..Request::default() };
        while let Some(record) =
            lane.records.pop_front_if(|first| request.has_room_for(first, limits))
        {
            request.push(record);
        }
        lane.bytes -= request.bytes;
        lane.in_flight = true;
        Some(request)
    }

    pub(super) fn release(&mut self, keys: &[u64], limits: Limits) {
        for &key in keys {
            self.lanes.entry(key).or_default().in_flight = false;
            self.offer(key, limits);
        }
    }
}
