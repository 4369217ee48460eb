//! A source and a sink whose faults follow from a seed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::{Batch, Error, ErrorKind, Location, Order, Outcome, Record, Resend, Result, Sink};
use crate::{SinkContext, SinkInfo, Source, SourceContext, SourceInfo, async_trait, lock};

pub(super) fn number(record: &Record) -> u64 {
    record.get("n").and_then(|n| n.as_i64()).unwrap().cast_unsigned()
}

/// Records `{"n":0}` and on, in batches of ten. Only some batches have a position.
#[derive(Clone, Default)]
pub(super) struct Numbers {
    pub(super) end: u64,
    /// How many ids the records share, or 0 for none.
    pub(super) ids: u64,
    /// Every 17th line is not JSON.
    pub(super) has_bad_lines: bool,
    pub(super) next: Arc<Mutex<u64>>,
}

impl Numbers {
    pub(super) fn up_to(end: u64) -> Self {
        Self { end, ..Self::default() }
    }

    pub(super) fn is_bad(&self, n: u64) -> bool {
        self.has_bad_lines && n % 17 == 3
    }
}

#[async_trait]
impl Source for Numbers {
    fn info(&self) -> SourceInfo {
        SourceInfo::new("numbers").resumable(true)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        *lock(&self.next) = context.position("")?.unwrap_or(0);
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let start = *lock(&self.next);
        let end = self.end.min(start + 10);
        *lock(&self.next) = end;
        let mut batch = Batch::new();
        for n in start..end {
            let id = n.checked_rem(self.ids).map(|id| format!(r#","_id":{id}"#));
            let close = if self.is_bad(n) { "" } else { "}" };
            batch.parse(
                format!(r#"{{"n":{n}{}{close}"#, id.unwrap_or_default()),
                Location::new("n", n + 1),
            );
        }
        let batch = if end.is_multiple_of(30) && end < self.end { batch } else { batch.at(end) };
        Ok((start < end).then_some(batch))
    }
}

/// Keeps documents by id, as an index does. Clones share them.
#[derive(Clone)]
pub(super) struct Store {
    order: Order,
    /// How often an attempt, or a record in it, meets a passing fault.
    fault_rate: f64,
    pub(super) state: Arc<Mutex<Stored>>,
}

pub(super) struct Stored {
    random: fastrand::Rng,
    pub(super) by_id: BTreeMap<String, u64>,
    pub(super) without_id: Vec<u64>,
    pub(super) requests: Vec<Vec<Record>>,
}

impl Store {
    pub(super) fn new(order: Order, fault_rate: f64, seed: u64) -> Self {
        let state = Stored {
            random: fastrand::Rng::with_seed(seed),
            by_id: Default::default(),
            without_id: Default::default(),
            requests: Default::default(),
        };
        Self { order, fault_rate, state: Arc::new(Mutex::new(state)) }
    }

    pub(super) fn numbers(&self) -> Vec<u64> {
        let state = lock(&self.state);
        let mut all: Vec<_> = state.by_id.values().chain(&state.without_id).copied().collect();
        all.sort_unstable();
        all
    }
}

#[async_trait]
impl Sink for Store {
    fn info(&self) -> SinkInfo {
        SinkInfo::new("store").with_order(self.order).with_resend(Resend::SafeWithId)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let latency = lock(&self.state).random.u64(1..200);
        tokio::time::sleep(Duration::from_millis(latency)).await;
        let mut state = lock(&self.state);
        state.requests.push(records.to_vec());
        let fault = (state.random.f64() < self.fault_rate).then(|| state.random.u8(..4));
        match fault {
            Some(0) => return Err(Error::new(ErrorKind::Throttled, "busy")),
            Some(1) => return Err(Error::new(ErrorKind::Unavailable, "down")),
            Some(2) if records.len() > 1 => return Err(Error::new(ErrorKind::TooLarge, "large")),
            _ => {}
        }
        let store = |record: &Record| {
            if state.random.f64() < self.fault_rate / 4.0 {
                return Outcome::retry("queue full");
            }
            match record.id() {
                Some(id) => drop(state.by_id.insert(id.into(), number(record))),
                None => state.without_id.push(number(record)),
            }
            Outcome::Stored
        };
        let outcomes = records.iter().map(store).collect();
        match fault {
            Some(3) => Err(Error::new(ErrorKind::OutcomeUnknown, "no reply")),
            _ => Ok(outcomes),
        }
    }
}

/// Yields the batches that the function makes of the saved positions.
struct Scripted<F>(F, std::vec::IntoIter<Batch>);

pub(super) fn scripted(script: impl FnMut(&SourceContext) -> Vec<Batch> + Send) -> impl Source {
    Scripted(script, Vec::new().into_iter())
}

#[async_trait]
impl<F: FnMut(&SourceContext) -> Vec<Batch> + Send> Source for Scripted<F> {
    fn info(&self) -> SourceInfo {
        SourceInfo::new("scripted").resumable(true)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.1 = self.0(context).into_iter();
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        Ok(self.1.next())
    }
}

pub(super) fn batch_of(n: u64) -> Batch {
    Batch::from_iter([Record::parse(format!(r#"{{"n":{n}}}"#))])
}

/// Any sink, after a wait that makes kills land between its calls.
pub(super) struct Slow<S>(pub(super) S);

#[async_trait]
impl<S: Sink> Sink for Slow<S> {
    fn info(&self) -> SinkInfo {
        self.0.info()
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.0.open(context).await
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        tokio::time::sleep(Duration::from_millis(70)).await;
        self.0.write(records).await
    }

    async fn flush(&self) -> Result<Option<serde_json::Value>> {
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.0.flush().await
    }
}

/// A sink that answers every request with what the function gives.
pub(super) struct Answers<F>(pub(super) F);

#[async_trait]
impl<F: Fn(&[Record]) -> Result<Vec<Outcome>> + Send + Sync> Sink for Answers<F> {
    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        self.0(records)
    }
}
