//! Writes rejections to their sink, and knows its state at the ledger's latest cut.

use serde_json::Value;

use super::backoff::Backoff;
use super::flight::Flight;
use super::queue::{Limits, Queue};
use super::settings::RunSettings;
use crate::{Error, ErrorKind, Order, Outcome, Rejection, Result, Sink};

pub(super) struct Rejects<'a> {
    sink: &'a dyn Sink,
    settings: &'a RunSettings,
    /// The sink's state at the latest cut, unless `is_stale`.
    state: Option<Value>,
    is_stale: bool,
    is_past_cut: bool,
    sequence: u64,
}

impl<'a> Rejects<'a> {
    pub(super) fn new(sink: &'a dyn Sink, settings: &'a RunSettings) -> Self {
        Self { sink, settings, state: None, is_stale: true, is_past_cut: false, sequence: 0 }
    }

    /// Writes what is left of the rejections before a new cut.
    pub(super) async fn write_up_to_cut(&mut self, rejections: &[Rejection]) -> Result<()> {
        self.is_stale |= self.is_past_cut || !rejections.is_empty();
        self.is_past_cut = false;
        self.write(rejections).await
    }

    pub(super) async fn write_past_cut(&mut self, rejections: &[Rejection]) -> Result<()> {
        if !rejections.is_empty() {
            self.state_at_cut().await?;
            self.is_past_cut = true;
        }
        self.write(rejections).await
    }

    /// Makes the rejections up to the latest cut durable.
    pub(super) async fn state_at_cut(&mut self) -> Result<Option<Value>> {
        if self.is_stale {
            self.state = self.settings.in_time("the rejects", self.sink.flush()).await?;
            self.is_stale = false;
        }
        Ok(self.state.clone())
    }

    /// Makes all of them durable, and completes the output if no later run continues it.
    pub(super) async fn close(&self, is_final: bool) -> Result<()> {
        if self.is_stale || self.is_past_cut {
            self.settings.in_time("the rejects", self.sink.flush()).await?;
        }
        if is_final {
            self.settings.in_time("the rejects", self.sink.finish()).await?;
        }
        Ok(())
    }

    async fn write(&mut self, rejections: &[Rejection]) -> Result<()> {
        let info = self.sink.info();
        let mut refusal = None;
        let mut settle = |outcome| {
            if let Outcome::Rejected(reason) = outcome {
                refusal = Some(reason);
            }
        };
        let mut entries: Vec<_> = rejections.iter().map(Rejection::to_entry).collect();
        entries.retain_mut(|entry| {
            entry.set_sequence(self.sequence);
            self.sequence += 1;
            self.sink.prepare(entry).filter(Outcome::is_final).map(&mut settle).is_none()
        });

        let bytes = self.settings.batch_bytes.min(info.max_bytes());
        let limits = Limits { records: self.settings.batch_size.min(info.max_records()), bytes };
        let order = if info.order() == Order::Any { Order::Total } else { info.order() };
        let mut queue = Queue::new(order, limits);
        let mut backoff = Backoff::new();
        queue.extend(entries);
        while let Some(mut flight) = queue.take(u64::MAX).map(Flight::new) {
            while !flight.is_done() {
                if flight.failures > 0 {
                    tokio::time::sleep_until(backoff.until).await;
                }
                let write = self.sink.write(flight.records());
                let answer = self.settings.in_time("the rejects", write).await;
                let verdict = flight.judge(answer, &info, |_, outcome| settle(outcome));
                backoff.after_attempt(verdict, flight.failures, self.settings)?;
            }
            queue.release(&flight.keys);
        }
        refusal.map_or(Ok(()), |reason| {
            let message = format!("{} cannot keep a rejected record: {reason}", info.name());
            Err(Error::new(ErrorKind::Output, message))
        })
    }
}
