//! Batches that were ready together, and so go through the transforms together.

use std::collections::BTreeMap;

use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};

use super::deletes::as_changes;
use crate::{Batch, Record, Rejection, Result, Source};

/// What even an empty batch is charged, so that a run of them is bounded too.
pub(super) const BATCH_MEMORY: usize = 512;

pub(super) struct Trip {
    /// As they were read, since an error rejects a record as it was then. Its entry can so go
    /// through the same transforms again.
    batches: Vec<Batch>,
    /// `None` until a transform has run.
    made: Option<Vec<Made>>,
}

/// A record that the transforms have made so far, or why they failed.
pub(super) struct Made {
    /// The number in the trip of the item that it comes from.
    pub(super) origin: usize,
    pub(super) result: Result<Record, String>,
}

pub(super) fn footprint(item: &Result<Record, Rejection>) -> usize {
    item.as_ref().map_or_else(Rejection::footprint, Record::footprint)
}

/// The source's batches, in trips of about `bytes`.
pub(super) fn read(source: &mut dyn Source, bytes: usize) -> impl Stream<Item = Result<Trip>> {
    let gives_deletes = source.info().gives_deletes();
    let reads = stream::try_unfold(source, async |source| {
        Ok(source.read().await?.map(|batch| (batch, source)))
    });
    let reads = reads.map_ok(move |batch| if gives_deletes { as_changes(batch) } else { batch });
    let trips = stream::unfold(reads.boxed().fuse(), move |mut reads| async move {
        let mut batches = Vec::new();
        let mut memory = 0;
        let mut failure = None;
        let mut next: Option<Result<Batch>> = Some(reads.next().await?);
        while let Some(read) = next.take() {
            match read {
                Ok(batch) => {
                    memory += memory_up_to(&batch, bytes);
                    batches.push(batch);
                    // A read that is not ready stays in the stream, so none is cancelled here.
                    next = (memory < bytes).then(|| reads.next().now_or_never()?).flatten();
                }
                Err(error) => failure = Some(Err(error)),
            }
        }
        let trip = (!batches.is_empty()).then_some(Ok(Trip { batches, made: None }));
        Some((stream::iter(trip.into_iter().chain(failure)), reads))
    });
    trips.flatten()
}

fn memory_up_to(batch: &Batch, enough: usize) -> usize {
    let mut memory = BATCH_MEMORY;
    for item in &batch.items {
        memory += footprint(item);
        if memory >= enough {
            break;
        }
    }
    memory
}

impl Trip {
    /// How many items were read.
    pub(super) fn len(&self) -> usize {
        self.batches.iter().map(Batch::len).sum()
    }

    /// What the next transform works on, in order.
    pub(super) fn take_made(&mut self) -> Vec<Made> {
        self.made.take().unwrap_or_else(|| {
            let mut made = Vec::with_capacity(self.len());
            let items = self.batches.iter().flat_map(|batch| &batch.items).enumerate();
            made.extend(items.filter_map(|(origin, item)| {
                Some(Made { origin, result: Ok(item.as_ref().ok()?.clone()) })
            }));
            made
        })
    }

    /// Of an item that failed anywhere, only the first failure is kept.
    pub(super) fn set_made(&mut self, mut made: Vec<Made>) {
        let mut failures = BTreeMap::new();
        for (at, made) in made.iter().enumerate().filter(|(_, made)| made.result.is_err()) {
            failures.entry(made.origin).or_insert(at);
        }
        if !failures.is_empty() {
            let mut places = 0..;
            made.retain(|made| {
                let at = places.next();
                failures.get(&made.origin).is_none_or(|&failure| at == Some(failure))
            });
        }
        self.made = Some(made);
    }

    pub(super) fn into_parts(self) -> (Vec<Batch>, Results) {
        (self.batches, Results { made: self.made.map(Vec::into_iter), origin: 0 })
    }
}

/// What became of each item of a trip.
pub(super) struct Results {
    made: Option<std::vec::IntoIter<Made>>,
    origin: usize,
}

impl Results {
    /// Fills `out` with what `item`, the trip's next, has become.
    #[inline]
    pub(super) fn of_next(
        &mut self,
        item: Result<Record, Rejection>,
        out: &mut Vec<Record>,
    ) -> Result<(), Rejection> {
        let Some(made) = &mut self.made else { return item.map(|record| out.push(record)) };
        let origin = self.origin;
        self.origin += 1;
        let record = item?;
        let own = made.as_slice().iter().take_while(|made| made.origin == origin).count();
        for made in made.take(own) {
            match made.result {
                Ok(new) => out.push(new.located_like(&record)),
                Err(reason) => return Err(Rejection::of_record(record, reason)),
            }
        }
        Ok(())
    }
}
