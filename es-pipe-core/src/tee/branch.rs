//! One of a tee's sinks, which gets its own copy of each record under its own rules.

use std::collections::HashMap;
use std::sync::Mutex;

use futures::future::join_all;

use crate::runner::{Flight, Limits, Queue, Verdict};
use crate::{Error, ErrorKind, Order, Outcome, Record, Resend, Result, Sink, SinkInfo, lock};

/// How many requests a sink gets at once, where its order splits the tee's request into many.
const SIDE_BY_SIDE: usize = 8;

pub(super) struct Branch {
    pub(super) sink: Box<dyn Sink>,
    pub(super) info: SinkInfo,
}

/// How one sink's copy of a record stands. It outlasts an attempt, so that a retry for the other
/// sink sends this one nothing again.
pub(super) enum Standing {
    Waiting(Record),
    /// Found at the start of an attempt, this means that the one before was cancelled.
    Sending(Record),
    Settled(Outcome),
}

impl Standing {
    pub(super) fn outcome(&self) -> Option<Outcome> {
        if let Self::Settled(outcome) = self { Some(outcome.clone()) } else { None }
    }
}

impl Branch {
    pub(super) fn new(sink: Box<dyn Sink>) -> Self {
        Self { info: sink.info(), sink }
    }

    pub(super) fn prepare(&self, mut copy: Record) -> Standing {
        if self.info.resend() != Resend::SafeWithId {
            copy.clear_derived_id();
        }
        match self.sink.prepare(&mut copy).filter(Outcome::is_final) {
            Some(outcome) => Standing::Settled(outcome),
            None => Standing::Waiting(copy),
        }
    }

    /// Sends the copies that are not settled, up to the first fault that calls for a wait, which it
    /// gives. `Err` ends the run.
    pub(super) async fn attempt(&self, copies: Vec<&Mutex<Standing>>) -> Result<Option<Error>> {
        let (records, copies) = self.take_unsettled(copies)?;
        let limits = Limits { records: self.info.max_records(), bytes: self.info.max_bytes() };
        let mut queue = Queue::new(self.info.order(), limits);
        queue.extend(records);
        let at_once = if self.info.order() == Order::Total { 1 } else { SIDE_BY_SIDE };
        let set = |record: &Record, standing| {
            if let Some(copy) = copies.get(&record.sequence()) {
                *lock(copy) = standing;
            }
        };

        let mut fault = None;
        while fault.is_none() {
            let requests = std::iter::from_fn(|| queue.take(u64::MAX)).take(at_once);
            let mut flights: Vec<_> = requests.map(Flight::new).collect();
            if flights.is_empty() {
                break;
            }
            let sends = flights.iter_mut().map(|flight| self.send(flight, &set));
            for ended in join_all(sends.collect::<Vec<_>>()).await {
                fault = fault.or(ended?);
            }
            for flight in flights {
                queue.release(&flight.keys);
                // These know whether they are replays by now.
                flight.into_unsettled().for_each(|it| set(&it, Standing::Waiting(it.clone())));
            }
        }
        for mut copy in copies.values().map(|copy| lock(copy)) {
            if let Standing::Sending(never_sent) = &*copy {
                *copy = Standing::Waiting(never_sent.clone());
            }
        }
        Ok(fault)
    }

    /// The records to send, and where each one's standing is, by its sequence.
    fn take_unsettled<'a>(&self, copies: Vec<&'a Mutex<Standing>>) -> Result<Unsettled<'a>> {
        let mut records = Vec::new();
        let mut by_sequence = HashMap::new();
        for copy in copies {
            let mut standing = lock(copy);
            let record = match &mut *standing {
                Standing::Settled(_) => continue,
                Standing::Waiting(record) => record.clone(),
                Standing::Sending(record) if self.info.can_resend_in_doubt() => {
                    record.mark_replayed();
                    record.clone()
                }
                Standing::Sending(_) => {
                    let message = format!("{} did not end a write in time", self.info.name());
                    return Err(Error::new(ErrorKind::Output, message));
                }
            };
            if by_sequence.insert(record.sequence(), copy).is_some() {
                return Err(Error::usage("a tee takes only records that a pipeline has numbered"));
            }
            *standing = Standing::Sending(record.clone());
            records.push(record);
        }
        Ok((records, by_sequence))
    }

    async fn send(
        &self,
        flight: &mut Flight,
        set: &(impl Fn(&Record, Standing) + Sync),
    ) -> Result<Option<Error>> {
        while !flight.is_done() {
            let answer = self.sink.write(flight.records()).await;
            let settle = |record, outcome| set(&record, Standing::Settled(outcome));
            match flight.judge(answer, &self.info, settle) {
                Verdict::Settled | Verdict::Halved(_) => {}
                Verdict::Retry { cause, .. } => return Ok(Some(cause)),
                // The runner would try again after a kind that is transient.
                Verdict::Fatal(error) if error.kind().is_transient() => {
                    return Err(error.with_kind(ErrorKind::Output));
                }
                Verdict::Fatal(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

type Unsettled<'a> = (Vec<Record>, HashMap<u64, &'a Mutex<Standing>>);
