//! Turns transformed batches into the ledger's entries and the records to send. Runs on a blocking
//! thread.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, stream};

use super::deletes;
use super::flight::fate;
use super::job::ClaimedJob;
use super::numbering::{Ids, Numbering};
use super::settings::RunSettings;
use super::trip::{BATCH_MEMORY, Results, Trip, footprint};
use crate::batch::Unreadable;
use crate::ledger::OpenBatch;
use crate::{Batch, Outcome, Record, Resend, Result, Sink, SinkInfo};

pub(super) struct Prepared {
    pub(super) batch: OpenBatch,
    pub(super) records: Vec<Record>,
    pub(super) unreadable: Vec<Unreadable>,
    pub(super) needs_save_before: bool,
    pub(super) is_awaited: bool,
}

pub(super) struct Intake {
    sink: Arc<dyn Sink>,
    info: SinkInfo,
    sequence: u64,
    numbering: Option<Numbering>,
    /// For the records without an id, where there is no job to number them.
    run_ids: Option<Ids>,
}

impl Intake {
    pub(super) fn new(
        sink: Arc<dyn Sink>,
        job: Option<&ClaimedJob>,
        settings: &RunSettings,
    ) -> Self {
        let info = sink.info();
        let derives_ids = info.resend() == Resend::SafeWithId;
        let numbering = job.map(|job| Numbering::new(job, derives_ids));
        let run_ids = (derives_ids && settings.derives_ids && job.is_none()).then(Ids::of_one_run);
        Self { sink, info, sequence: 0, numbering, run_ids }
    }

    /// The batches of `trips`, prepared. Nothing is read until the stream is polled.
    pub(super) fn stream(
        self,
        trips: BoxStream<'_, Result<Trip>>,
    ) -> impl Stream<Item = Result<Prepared>> {
        let prepared = stream::unfold(Some((self, trips)), |state| async move {
            let (mut intake, mut trips) = state?;
            let (batches, mut results) = match trips.next().await? {
                Ok(trip) => trip.into_parts(),
                Err(error) => return Some((vec![Err(error)], None)),
            };
            let work = crate::plumbing::spawn_blocking(move || {
                let prepared = batches.into_iter().map(|batch| intake.prepare(batch, &mut results));
                (prepared.collect::<Vec<_>>(), intake)
            });
            Some(match work.await {
                Ok((prepared, intake)) => (prepared, Some((intake, trips))),
                Err(panic) => (vec![Err(panic.into())], None),
            })
        });
        prepared.flat_map(stream::iter)
    }

    fn prepare(&mut self, batch: Batch, results: &mut Results) -> Result<Prepared> {
        let len = batch.len() as u64;
        let place = self.numbering.as_mut().map(|numbering| numbering.place(&batch));
        let mut open = OpenBatch {
            work: batch.work.unwrap_or(len),
            on_delivered: batch.on_delivered,
            ..OpenBatch::default()
        };
        open.counts.read = len;
        open.counts.rejected_inputs = batch.unreadable.len() as u64;

        let mut records = Vec::with_capacity(batch.items.len());
        let mut made = Vec::new();
        let mut memory_in = 0;
        for (number, item) in (0..).zip(batch.items) {
            memory_in += footprint(&item);
            open.counts.bytes += item.as_ref().map_or(0, |record| record.json().len() as u64);
            if let Err(rejection) = results.of_next(item, &mut made) {
                open.counts.rejected += 1;
                open.rejections.push(rejection);
                continue;
            }
            open.counts.filtered += u64::from(made.is_empty());
            open.counts.emitted += made.len().saturating_sub(1) as u64;
            for (copy, mut record) in made.drain(..).enumerate() {
                if let Some(place) = &place {
                    place.stamp(&mut record, number, copy)?;
                } else if let Some(ids) = self.run_ids.as_ref().filter(|_| record.id().is_none()) {
                    record.set_derived_id(ids.derive(self.sequence), 0);
                }
                self.offer(record, &mut records, &mut open)?;
            }
        }
        open.end = self.sequence;
        open.remaining = records.len();
        open.memory = BATCH_MEMORY + memory_in.max(records.iter().map(Record::footprint).sum());
        let needs_save_before = place.as_ref().is_some_and(|place| place.needs_save_before);
        open.mark = place.and_then(|place| place.mark);
        let unreadable = batch.unreadable;
        let is_awaited = batch.is_awaited;
        Ok(Prepared { batch: open, records, unreadable, needs_save_before, is_awaited })
    }

    #[inline]
    fn offer(
        &mut self,
        mut record: Record,
        records: &mut Vec<Record>,
        batch: &mut OpenBatch,
    ) -> Result<()> {
        record.set_sequence(self.sequence);
        let settled = self.sink.prepare(&mut record).filter(Outcome::is_final);
        deletes::check_record(&record, settled.as_ref(), &self.info)?;
        match settled {
            None => {
                self.sequence += 1;
                records.push(record);
            }
            Some(outcome) => {
                let (counts, rejection) = fate(record, outcome);
                batch.counts += counts;
                batch.rejections.extend(rejection);
            }
        }
        Ok(())
    }
}
