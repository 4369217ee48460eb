//! The inner source's requests to be told of delivery, held until its last record has arrived.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use es_pipe_core::{Batch, Location, Rejection};

use crate::lock;

#[derive(Default)]
pub(super) struct Notices {
    held: Vec<Notice>,
    /// Of all the batches delivered so far.
    rejections: Arc<Mutex<Vec<Rejection>>>,
}

type Notify = Box<dyn FnOnce(&[Rejection]) + Send>;

struct Notice {
    /// The mutex keeps the source `Sync`.
    notify: Mutex<Option<Notify>>,
    /// The lines of each input that the batch held, which tell its rejections from the others'.
    lines: HashMap<String, RangeInclusive<u64>>,
}

fn input_and_line(location: &Location) -> (&str, u64) {
    (location.input().unwrap_or_default(), location.line().unwrap_or_default())
}

impl Notice {
    fn covers(&self, rejection: &Rejection) -> bool {
        let (input, line) = input_and_line(rejection.location());
        self.lines.get(input).is_some_and(|lines| lines.contains(&line))
    }
}

impl Notices {
    /// Takes over the request of a batch whose records go into the sort.
    pub(super) fn hold(&mut self, batch: &mut Batch) {
        let Some(notify) = batch.take_on_delivered() else { return };
        let mut lines = HashMap::<String, RangeInclusive<u64>>::new();
        let of_records = batch.records().map(|record| record.location());
        for location in of_records.chain(batch.rejections().map(Rejection::location)) {
            let (input, line) = input_and_line(location);
            match lines.get_mut(input) {
                Some(known) => *known = line.min(*known.start())..=line.max(*known.end()),
                None => drop(lines.insert(input.to_owned(), line..=line)),
            }
        }
        self.held.push(Notice { notify: Mutex::new(Some(Box::new(notify))), lines });
    }

    /// Has the rejections of an outgoing batch kept, if anyone will ask for them.
    pub(super) fn watch(&self, batch: Batch) -> Batch {
        if self.held.is_empty() {
            return batch;
        }
        let kept = Arc::clone(&self.rejections);
        batch.on_delivered(move |rejections| lock(&kept).extend_from_slice(rejections))
    }

    /// Answers every request once `last` is delivered. A rejection that cannot be traced to a batch
    /// goes to all of them, so that none takes its records for stored.
    pub(super) fn answer_after(&mut self, last: Batch) -> Batch {
        let last = self.watch(last);
        let Self { held, rejections } = std::mem::take(self);
        if held.is_empty() {
            return last;
        }
        last.on_delivered(move |_| {
            let rejections = std::mem::take(&mut *lock(&rejections));
            let is_traced = |rejection| held.iter().any(|notice| notice.covers(rejection));
            let traced: Vec<_> = rejections.iter().map(is_traced).collect();
            for notice in held {
                let own = rejections.iter().zip(&traced);
                let own = own.filter(|&(rejection, &traced)| !traced || notice.covers(rejection));
                let own: Vec<_> = own.map(|(rejection, _)| rejection.clone()).collect();
                if let Some(notify) = lock(&notice.notify).take() {
                    notify(&own);
                }
            }
        })
    }
}

impl std::fmt::Debug for Notices {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Notices").field("held", &self.held.len()).finish_non_exhaustive()
    }
}
