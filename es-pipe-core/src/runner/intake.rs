//! Turns a source's batch into a ledger entry and the records to send. Runs on a blocking thread.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures::{FutureExt, Stream, StreamExt, stream};
use sha2::{Digest, Sha256};

use super::Transforms;
use super::flight::fate;
use super::job::Job;
use crate::ledger::{Entry, Mark};
use crate::record::DerivedId;
use crate::{Batch, Outcome, Record, Rejection, Resend, Result, Sink, Source, Transform, lock};

/// What even an empty batch is charged, so that a run of them is bounded too.
const ENTRY_MEMORY: usize = 512;

pub(super) struct Prepared {
    pub(super) entry: Entry,
    pub(super) records: Vec<Record>,
    pub(super) unreadable: Vec<crate::batch::Unreadable>,
    /// The batch starts a stretch that may have to be undone, so what precedes it is saved first.
    pub(super) needs_save_before: bool,
}

pub(super) struct Intake {
    transforms: Transforms,
    sink: Arc<dyn Sink>,
    sequence: u64,
    numbering: Option<Numbering>,
}

/// Where each record stands in a checkpointed job.
struct Numbering {
    /// The job's token, if the sink wants ids derived from it.
    token: Option<String>,
    read_in: HashMap<String, u64>,
    read: u64,
    reach: u64,
    /// The last batch's partition, if it gave a position that is not provisional.
    firm_in: Option<String>,
}

impl Numbering {
    fn leaves_firm_ground(&mut self, batch: &Batch) -> bool {
        let is_provisional = batch.position.as_ref().map(|position| position.provisional);
        let firm_in = (is_provisional == Some(false)).then(|| batch.partition.clone());
        let before = std::mem::replace(&mut self.firm_in, firm_in);
        before.is_some_and(|before| is_provisional.unwrap_or(before != batch.partition))
    }
}

impl Intake {
    pub(super) fn new(transforms: Transforms, sink: Arc<dyn Sink>, job: Option<&Job>) -> Self {
        let numbering = job.map(|job| {
            let partitions = job.progress().partitions.iter();
            Numbering {
                token: (sink.info().resend() == Resend::SafeWithId).then(|| job.token().into()),
                read_in: partitions.map(|(name, saved)| (name.clone(), saved.read)).collect(),
                read: job.progress().counts.read,
                reach: job.reach(),
                firm_in: None,
            }
        });
        Self { transforms, sink, sequence: 0, numbering }
    }

    /// The source's batches, prepared. Nothing is read until the stream is polled.
    /// Those that are ready together share a trip to a blocking thread, until they hold `trip` bytes.
    pub(super) fn stream(
        self,
        source: &mut dyn Source,
        trip: usize,
    ) -> impl Stream<Item = Result<Prepared>> {
        let reads = stream::try_unfold(source, async |source| {
            Ok(source.read().await?.map(|batch| (batch, source)))
        });
        let trips = stream::unfold(Some((self, reads.boxed().fuse())), move |state| async move {
            let (mut intake, mut reads) = state?;
            let mut batches = vec![reads.next().await?];
            let mut memory = memory_of(&batches[0], trip);
            // A read that is not ready stays in the stream, so none is cancelled here.
            while memory < trip
                && let Some(batch) = reads.next().now_or_never().flatten()
            {
                memory += memory_of(&batch, trip);
                batches.push(batch);
            }
            let work = tokio::task::spawn_blocking(move || {
                let prepared = batches.into_iter().map(|batch| Ok(intake.prepare(batch?)));
                (prepared.collect::<Vec<_>>(), intake)
            });
            Some(match work.await {
                Ok((prepared, intake)) => (prepared, Some((intake, reads))),
                Err(panic) => (vec![Err(panic.into())], None),
            })
        });
        trips.flat_map(stream::iter)
    }

    fn prepare(&mut self, batch: Batch) -> Prepared {
        let len = batch.len() as u64;
        let needs_save_before =
            self.numbering.as_mut().is_some_and(|numbering| numbering.leaves_firm_ground(&batch));
        let mut entry = Entry {
            work: batch.work.unwrap_or(len),
            on_delivered: batch.on_delivered,
            ..Entry::default()
        };
        entry.counts.read = len;
        entry.counts.rejected_inputs = batch.unreadable.len() as u64;

        let (mut ids, mut replayed) = (None, 0);
        if let Some(numbering) = &mut self.numbering {
            let read = numbering.read_in.entry(batch.partition.clone()).or_default();
            ids = numbering.token.as_ref().map(|token| Ids::new(token, &batch.partition, *read));
            replayed = numbering.reach.saturating_sub(numbering.read);
            *read += len;
            numbering.read += len;
            let (partition, position) = (batch.partition, batch.position);
            entry.mark = Some(Mark { partition, read: *read, position });
        }

        let transforms = Arc::clone(&self.transforms);
        let mut chain = Chain { transforms: &mut lock(&transforms), next: vec![], out: vec![] };
        let mut records = Vec::with_capacity(batch.items.len());
        let (mut made, mut memory_in) = (Vec::new(), 0);
        for (number, item) in (0..).zip(batch.items) {
            memory_in += item.as_ref().map_or_else(Rejection::footprint, Record::footprint);
            entry.counts.bytes += item.as_ref().map_or(0, |record| record.json().len() as u64);
            if let Err(rejection) = item.and_then(|record| chain.apply(record, &mut made)) {
                entry.counts.rejected += 1;
                entry.rejections.push(rejection);
                continue;
            }
            entry.counts.filtered += u64::from(made.is_empty());
            entry.counts.emitted += made.len().saturating_sub(1) as u64;
            for (copy, mut record) in made.drain(..).enumerate() {
                if let Some(ids) = ids.as_ref().filter(|_| record.id().is_none()) {
                    record.set_derived_id(ids.derive(number), copy);
                }
                if number < replayed {
                    record.mark_replayed();
                }
                self.offer(record, &mut records, &mut entry);
            }
        }
        entry.end = self.sequence;
        entry.remaining = records.len();
        entry.memory = ENTRY_MEMORY + memory_in.max(records.iter().map(Record::footprint).sum());
        Prepared { entry, records, unreadable: batch.unreadable, needs_save_before }
    }

    #[inline]
    fn offer(&mut self, mut record: Record, records: &mut Vec<Record>, entry: &mut Entry) {
        record.set_sequence(self.sequence);
        match self.sink.prepare(&mut record) {
            None | Some(Outcome::Retry(_)) => {
                self.sequence += 1;
                records.push(record);
            }
            Some(outcome) => {
                let (counts, rejection) = fate(record, outcome);
                entry.counts += counts;
                entry.rejections.extend(rejection);
            }
        }
    }
}

/// Counted only as far as `enough`.
fn memory_of(batch: &Result<Batch>, enough: usize) -> usize {
    let mut memory = ENTRY_MEMORY;
    for item in batch.iter().flat_map(|batch| &batch.items) {
        memory += item.as_ref().map_or_else(Rejection::footprint, Record::footprint);
        if memory >= enough {
            break;
        }
    }
    memory
}

/// The transforms, with buffers for what passes between them.
struct Chain<'a> {
    transforms: &'a mut [Box<dyn Transform>],
    next: Vec<Record>,
    out: Vec<Record>,
}

impl Chain<'_> {
    /// Fills `made` with what `record` becomes. An error rejects the record as it was read, so that
    /// its entry can go through the same transforms again.
    #[inline]
    fn apply(&mut self, record: Record, made: &mut Vec<Record>) -> Result<(), Rejection> {
        if self.transforms.is_empty() {
            made.push(record);
            return Ok(());
        }
        made.push(record.clone());
        if let Err(error) = self.apply_each(made) {
            [made, &mut self.next, &mut self.out].into_iter().for_each(Vec::clear);
            return Err(Rejection::of_record(record, format!("{error:#}")));
        }
        for new in made.iter_mut().filter(|new| new.location().input().is_none()) {
            new.set_location(record.location().clone());
        }
        Ok(())
    }

    fn apply_each(&mut self, made: &mut Vec<Record>) -> Result<()> {
        for transform in &mut *self.transforms {
            for record in made.drain(..) {
                transform.apply(record, &mut self.out)?;
                self.next.append(&mut self.out);
            }
            std::mem::swap(made, &mut self.next);
        }
        Ok(())
    }
}

/// The ids of one batch. They are stored in users' indices, so the recipe can never change.
struct Ids {
    /// Its first twelve characters are set.
    template: DerivedId,
    first: u64,
}

impl Ids {
    fn new(token: &str, partition: &str, first: u64) -> Self {
        let hash = Sha256::digest(format!("{token}\0{partition}"));
        let mut template = DerivedId::default();
        let _ = URL_SAFE_NO_PAD.encode_slice(&hash[..9], &mut template);
        Self { template, first }
    }

    /// A shared prefix and a rising number are what Lucene looks up fastest.
    fn derive(&self, number: u64) -> DerivedId {
        let mut id = self.template;
        let _ =
            URL_SAFE_NO_PAD.encode_slice(&(self.first + number).to_be_bytes()[2..], &mut id[12..]);
        id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derived_ids_keep_their_recipe() {
        let ids = Ids::new("0123456789abcdef", "a.ndjson", 60);
        let id = |copy| {
            let mut record = Record::parse("{}").unwrap();
            record.set_derived_id(ids.derive(4), copy);
            record.id().filter(|_| record.has_derived_id()).unwrap().to_owned()
        };
        assert_eq!([id(0), id(2)], ["mf3HfhzkXl-BAAAAAABA", "mf3HfhzkXl-BAAAAAABA.2"]);
    }
}
