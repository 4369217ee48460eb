//! Two sinks as one.

use std::fmt;
use std::sync::Mutex;

use async_trait::async_trait;
use futures::future::join;
use serde_json::{Value, json};

use super::branch::{Branch, Standing};
use crate::{Error, ErrorKind, Order, Outcome, Record, Resend, Result, Sink, SinkContext};
use crate::{SinkInfo, lock};

/// Writes each record to two sinks. A record is finished when both have it, and one that either
/// rejects is rejected, though the other keeps it. Nest tees for more sinks.
///
/// Each sink gets what it would get alone: its own order, limits, ids and saved state. A retry goes
/// only to the sink that failed, while the other waits for it. If both need an [`Order`], the tee
/// takes one request at a time.
///
/// ```
/// use es_pipe_core::{MemorySink, Pipeline, StreamSource, Tee};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let orders = StreamSource::from_values([serde_json::json!({ "order": 7 })]);
/// let live = MemorySink::new();
/// let archive = MemorySink::new();
/// let report = Pipeline::new(orders, Tee::new(live.clone(), archive.clone())).run().await?;
/// assert_eq!((report.written(), live.lines()), (1, archive.lines()));
/// # Ok(()) }
/// ```
///
/// In a checkpointed job, a sink that [saves its state](SinkContext::save_state) before it writes,
/// as Loki's does, cannot share a tee with one in [total order](Order::Total), such as a file. The
/// run fails with a [`Usage`](ErrorKind::Usage) error.
pub struct Tee {
    branches: [Branch; 2],
}

/// Attached to each record: the copy of each sink.
struct Copies([Mutex<Standing>; 2]);

impl Tee {
    /// A sink that writes to both. A record that both store counts as `first` says.
    pub fn new(first: impl Sink + 'static, second: impl Sink + 'static) -> Self {
        Self { branches: [Branch::new(Box::new(first)), Branch::new(Box::new(second))] }
    }

    fn orders(&self) -> [Order; 2] {
        self.branches.each_ref().map(|branch| branch.info.order())
    }

    /// A record's outcome, once both sinks have settled it.
    fn outcome(&self, Copies(copies): &Copies) -> Option<Outcome> {
        let first = lock(&copies[0]).outcome()?;
        let second = lock(&copies[1]).outcome()?;
        let [first_name, second_name] = self.branches.each_ref().map(|branch| branch.info.name());
        let alone = |name, why: &str| format!("{name}, but not the other sink, refused it: {why}");
        Some(match (first, second) {
            (Outcome::Rejected(first), Outcome::Rejected(second)) => {
                Outcome::Rejected(format!("{first_name}: {first}; {second_name}: {second}"))
            }
            (Outcome::Rejected(why), _) => Outcome::Rejected(alone(first_name, &why)),
            (_, Outcome::Rejected(why)) => Outcome::Rejected(alone(second_name, &why)),
            (Outcome::MaybeDuplicated, _) => Outcome::MaybeDuplicated,
            (Outcome::Skipped, second)
            | (_, second @ (Outcome::MaybeDuplicated | Outcome::InDoubt)) => second,
            (first, _) => first,
        })
    }
}

#[async_trait]
impl Sink for Tee {
    fn info(&self) -> SinkInfo {
        let [first, second] = self.branches.each_ref().map(|branch| &branch.info);
        let order = match self.orders() {
            [Order::Total, _] | [_, Order::Total] => Order::Total,
            [Order::Any, order] | [order, Order::Any] => order,
            // All records get one key. Unlike a total order, that lets a sink save while it writes.
            _ => Order::OneKeyPerRequest,
        };
        let resend = match (first.resend(), second.resend()) {
            (Resend::SafeWithId, _) | (_, Resend::SafeWithId) => Resend::SafeWithId,
            (Resend::Safe, Resend::Safe) => Resend::Safe,
            _ => Resend::Duplicates,
        };
        SinkInfo::new(format!("{} and {}", first.name(), second.name()))
            .with_identity(json!(["tee", first.identity(), second.identity()]).to_string())
            .with_order(order)
            .with_resend(resend)
            .with_deletes_through(&[first, second])
            .with_max_records(first.max_records().min(second.max_records()))
            .with_max_bytes(first.max_bytes().min(second.max_bytes()))
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let states: [Option<Value>; 2] = context.saved_state()?.unwrap_or_default();
        let is_total = self.orders().contains(&Order::Total);
        let saves_between_writes = is_total && context.job_token().is_some();
        for (branch, state) in self.branches.iter_mut().zip(states) {
            let mut own = context.clone().with_saved_state(state);
            own.cannot_save_in_write |= saves_between_writes && branch.info.order() != Order::Total;
            branch.sink.open(&own).await?;
            branch.info = branch.sink.info();
        }
        if !is_total && self.orders().contains(&Order::Total) {
            return Err(Error::usage("a sink in a tee must declare a total order before it opens"));
        }
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        let copies = self.branches.each_ref().map(|branch| branch.prepare(record.clone()));
        let key = match (self.orders(), &copies) {
            ([Order::Any, _], [_, copy]) | ([_, Order::Any], [copy, _]) => match copy {
                Standing::Waiting(copy) => copy.ordering_key(),
                _ => None,
            },
            _ => Some(0),
        };
        if let Some(key) = key {
            record.set_key(key);
        }
        let copies = Copies(copies.map(Mutex::new));
        let outcome = self.outcome(&copies);
        record.attach(copies);
        outcome
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let copies: Vec<&Copies> = (records.iter().map(Record::attachment).collect::<Option<_>>())
            .ok_or_else(|| Error::usage("a tee takes only records that it has prepared"))?;
        let [first, second] = [0, 1].map(|side| {
            self.branches[side].attempt(copies.iter().map(|copies| &copies.0[side]).collect())
        });
        let (first, second) = join(first, second).await;
        let fault = first?.or(second?);

        // Only a prefix is reported, so that the runner has no record to hold back and send again.
        let mut outcomes: Vec<_> = copies.iter().map_while(|copies| self.outcome(copies)).collect();
        match fault {
            None => {}
            Some(fault) if !outcomes.is_empty() => {
                outcomes.resize(records.len(), Outcome::retry(format!("{fault:#}")));
            }
            // The copies know which of them are in doubt, so the runner need not.
            Some(fault) if fault.kind() == ErrorKind::OutcomeUnknown => {
                return Err(fault.with_kind(ErrorKind::Unavailable));
            }
            Some(fault) => return Err(fault),
        }
        Ok(outcomes)
    }

    async fn flush(&self) -> Result<Option<Value>> {
        let [first, second] = self.branches.each_ref().map(|branch| branch.sink.flush());
        let (first, second) = join(first, second).await;
        Ok(Some(json!([first?, second?])))
    }

    async fn finish(&self) -> Result<()> {
        for branch in &self.branches {
            branch.sink.finish().await?;
        }
        Ok(())
    }

    async fn close(&self) -> Result<()> {
        let first = self.branches[0].sink.close().await;
        let second = self.branches[1].sink.close().await;
        first.and(second)
    }
}

impl fmt::Debug for Tee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, second] = self.branches.each_ref().map(|branch| branch.info.name());
        f.debug_tuple("Tee").field(&first).field(&second).finish()
    }
}
