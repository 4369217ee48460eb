//! The requests in flight, and when the next may leave: concurrency, back-off and the rate limit.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::backoff::Backoff;
use super::concurrency::{Concurrency, Ticket};
use super::flight::{Flight, Verdict, fate};
use super::queue::{Limits, Queue};
use super::settings::{FOREVER, Observers, RunSettings};
use crate::ledger::Ledger;
use crate::{Error, ErrorKind, Event, Order, Outcome, Record, Result, Sink, SinkInfo};

pub(super) struct Traffic {
    pub(super) queue: Queue,
    sink: Arc<dyn Sink>,
    info: SinkInfo,
    settings: Arc<RunSettings>,
    attempts: JoinSet<Attempt>,
    /// Flights with more to send. They go before any new request.
    waiting: VecDeque<Flight>,
    concurrency: Concurrency,
    backoff: Backoff,
    /// When the rate limit lets the next request leave.
    next_slot: Instant,
    /// One more than the highest sequence handed to the sink.
    sent: u64,
}

pub(super) struct Attempt {
    flight: Flight,
    answer: Result<Vec<Outcome>>,
    ticket: Ticket,
    latency: Duration,
}

impl Traffic {
    pub(super) fn new(sink: Arc<dyn Sink>, settings: Arc<RunSettings>) -> Self {
        let info = sink.info();
        let limits = Limits {
            records: settings.request_records().min(info.max_records()),
            // Several requests must fit in the budget, or reading and sending would take turns.
            bytes: settings.batch_bytes.min(info.max_bytes()).min(settings.ledger_memory() / 4),
        };
        let ceiling = if info.order() == Order::Total { 1 } else { settings.max_requests };
        Self {
            queue: Queue::new(info.order(), limits),
            concurrency: Concurrency::new(ceiling, settings.fixed_concurrency),
            sink,
            info,
            settings,
            attempts: JoinSet::new(),
            waiting: VecDeque::new(),
            backoff: Backoff::new(),
            next_slot: Instant::now(),
            sent: 0,
        }
    }

    pub(super) fn is_total(&self) -> bool {
        self.info.order() == Order::Total
    }

    pub(super) fn sent(&self) -> u64 {
        self.sent
    }

    pub(super) fn is_idle(&self) -> bool {
        self.attempts.is_empty()
    }

    /// Whether the sink's state may be saved with the ledger's latest cut.
    pub(super) fn is_aligned_with(&self, ledger: &Ledger) -> bool {
        !self.is_total() || self.sent == ledger.cut_sequence()
    }

    /// When a wait that holds requests back ends.
    pub(super) fn held_until(&self) -> Instant {
        self.backoff.until.max(self.next_slot)
    }

    /// Sends what may leave now. A part-filled request leaves if it holds a sequence below `due`.
    pub(super) fn launch(&mut self, due: u64, ledger: &Ledger) {
        let now = Instant::now();
        while self.attempts.len() < self.concurrency.level() && self.held_until() <= now {
            let Some(flight) = self.waiting.pop_front().or_else(|| self.next_flight(due, ledger))
            else {
                return;
            };
            if let Some(rate) = self.settings.rate {
                let seconds = (flight.records().len() as f64 / rate).min(FOREVER.as_secs_f64());
                // A timer fires a little late, which must not add up over a run.
                let from = self.next_slot.max(now - Duration::from_millis(5));
                self.next_slot = from + Duration::from_secs_f64(seconds);
            }
            let ticket = self.concurrency.ticket(self.attempts.len() + 1);
            let sink = Arc::clone(&self.sink);
            let settings = Arc::clone(&self.settings);
            let attempt = async move {
                let started = Instant::now();
                let answer = settings.in_time("the output", sink.write(flight.records())).await;
                Attempt { flight, answer, ticket, latency: started.elapsed() }
            };
            self.attempts.spawn(attempt.in_current_span());
        }
    }

    fn next_flight(&mut self, due: u64, ledger: &Ledger) -> Option<Flight> {
        let mut request = self.queue.take(due)?;
        // A file can be saved only when what it holds ends at a cut, so requests end at one.
        if self.is_total()
            && let Some(cut) =
                ledger.last_cut_in(self.sent + 1..=self.sent + request.records.len() as u64)
        {
            self.queue.put_back(request.records.split_off((cut - self.sent) as usize));
        }
        let last = request.records.iter().map(Record::sequence).max();
        self.sent = self.sent.max(last? + 1);
        Some(Flight::new(request))
    }

    /// The next attempt to end, or `None` if there is none in flight.
    pub(super) async fn next_attempt(&mut self) -> Option<Result<Attempt>> {
        let joined = self.attempts.join_next().await?;
        Some(joined.map_err(|cause| Error::from(cause).context("the sink panicked")))
    }

    /// Enters what an attempt settled in the ledger, and keeps the rest for another.
    pub(super) fn land(
        &mut self,
        attempt: Attempt,
        ledger: &mut Ledger,
        observers: &Observers,
    ) -> Result<()> {
        let Attempt { mut flight, answer, ticket, latency } = attempt;
        let records = flight.records().len();
        let bytes = flight.records().iter().map(|record| record.json().len()).sum();
        let verdict = flight.judge(answer, &self.info, |record, outcome| {
            let sequence = record.sequence();
            let (counts, rejection) = fate(record, outcome);
            ledger.finish(sequence, counts, rejection);
        });
        let error = match &verdict {
            Verdict::Settled => {
                self.concurrency.succeeded(ticket, bytes, latency);
                None
            }
            Verdict::Halved(cause) => {
                if cause.kind() == ErrorKind::TooLarge {
                    self.queue.limits.bytes = self.queue.limits.bytes.min(bytes / 2);
                }
                Some(cause)
            }
            Verdict::Retry { cause, .. } => {
                self.concurrency.pushed_back(ticket);
                Some(cause)
            }
            Verdict::Fatal(cause) => Some(cause),
        };
        let concurrency = self.concurrency.level();
        observers.tell(Event::Attempt { records, bytes, latency, error, concurrency });

        let result = self.backoff.after_attempt(verdict, flight.failures, &self.settings);
        if flight.is_done() {
            self.queue.release(&flight.keys);
        } else {
            self.waiting.push_back(flight);
        }
        result
    }

    /// Abandons what is in flight, and says how many unfinished records may be stored twice.
    pub(super) async fn shut_down(&mut self) -> u64 {
        self.attempts.shutdown().await;
        self.waiting.iter().map(|flight| flight.maybe_duplicated(&self.info)).sum()
    }
}
