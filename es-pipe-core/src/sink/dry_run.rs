//! A sink's checks without its writes.

use async_trait::async_trait;

use super::{Order, Outcome, Resend, Sink, SinkInfo};
use crate::{Record, Result};

/// Runs a sink's [`prepare`](Sink::prepare) on each record, and never opens or writes to it.
/// Records that pass count as filtered.
#[derive(Debug)]
pub struct DryRun<S>(S);

impl<S: Sink> DryRun<S> {
    /// Wraps `sink`.
    pub fn new(sink: S) -> Self {
        Self(sink)
    }
}

#[async_trait]
impl<S: Sink> Sink for DryRun<S> {
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        Ok(vec![Outcome::Skipped; records.len()])
    }

    /// The identity differs, so that a dry run can never move a real job's checkpoint.
    fn info(&self) -> SinkInfo {
        let real = self.0.info();
        SinkInfo::new(real.name())
            .with_identity(format!("dry run of {}", real.identity()))
            .with_order(Order::Any)
            .with_resend(Resend::Safe)
            .with_deletes_through(&[&real])
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.0.prepare(record).or(Some(Outcome::Skipped))
    }
}
