//! One request from its first attempt to its last: what each answer settles, and what goes again.

use std::collections::HashSet;

use super::queue::Request;
use crate::{
    Action, Counts, Error, ErrorKind, Order, Outcome, Record, Rejection, Resend, Result, SinkInfo,
};

pub(crate) struct Flight {
    /// What is left to send. Halving makes several pieces, and the last goes first.
    pieces: Vec<Vec<Record>>,
    pub(crate) keys: Vec<u64>,
    /// Attempts in a row that settled nothing.
    pub(super) failures: u32,
    unknown_outcomes: u32,
}

pub(crate) enum Verdict {
    /// The attempt settled all of its records.
    Settled,
    /// The piece was split in two, for a reason of this kind.
    Halved(Error),
    /// Some or all of the records go again after a wait.
    Retry {
        cause: Error,
        progressed: bool,
    },
    Fatal(Error),
}

impl Flight {
    pub(crate) fn new(request: Request) -> Self {
        Self { pieces: vec![request.records], keys: request.keys, failures: 0, unknown_outcomes: 0 }
    }

    /// The records of the next attempt.
    pub(crate) fn records(&self) -> &[Record] {
        self.pieces.last().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.pieces.is_empty()
    }

    pub(crate) fn into_unsettled(self) -> impl Iterator<Item = Record> {
        self.pieces.into_iter().flatten()
    }

    /// How many of the unsettled records more than one attempt may have stored.
    pub(super) fn maybe_duplicated(&self, sink: &SinkInfo) -> u64 {
        let doubtful = self.pieces.iter().flatten().filter(|record| may_duplicate(record, sink));
        if self.unknown_outcomes > 1 { doubtful.count() as u64 } else { 0 }
    }

    /// Takes in the sink's answer to [`records`](Self::records).
    pub(crate) fn judge(
        &mut self,
        answer: Result<Vec<Outcome>>,
        sink: &SinkInfo,
        mut settle: impl FnMut(Record, Outcome),
    ) -> Verdict {
        let mut records = self.pieces.pop().unwrap_or_default();
        let error = match answer {
            Ok(outcomes) if outcomes.len() == records.len() => {
                return self.apply(records, outcomes, sink, settle);
            }
            Ok(outcomes) => {
                let name = sink.name();
                let got = outcomes.len();
                let sent = records.len();
                let message = format!("{name} answered for {got} records when {sent} were sent");
                Error::new(ErrorKind::Output, message)
            }
            Err(error) => error,
        };
        if matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::BadRecord) {
            if records.len() > 1 {
                let second_half = records.split_off(records.len() / 2);
                self.pieces.extend([second_half, records]);
                return Verdict::Halved(error);
            }
            let outcomes = vec![Outcome::rejected(format!("{error:#}"))];
            return self.apply(records, outcomes, sink, &mut settle);
        }

        let is_unknown = error.kind() == ErrorKind::OutcomeUnknown;
        if is_unknown {
            self.unknown_outcomes += 1;
            records.iter_mut().for_each(Record::mark_replayed);
        }
        self.pieces.push(records);
        self.failures += 1;
        if error.kind().is_transient() && (!is_unknown || sink.can_resend_in_doubt()) {
            Verdict::Retry { cause: error, progressed: false }
        } else {
            Verdict::Fatal(error)
        }
    }

    fn apply(
        &mut self,
        records: Vec<Record>,
        outcomes: Vec<Outcome>,
        sink: &SinkInfo,
        mut settle: impl FnMut(Record, Outcome),
    ) -> Verdict {
        let sent = records.len();
        let mut is_unknown = false;
        let mut again = Vec::new();
        let mut reason = None;
        let mut held_back = HashSet::new();
        let key = |record: &Record| record.ordering_key().filter(|_| sink.order() != Order::Any);
        for (mut record, outcome) in records.into_iter().zip(outcomes) {
            if matches!(outcome, Outcome::Unconfirmed(_)) {
                record.mark_replayed();
                is_unknown = true;
            }
            match outcome {
                Outcome::Retry(why) | Outcome::Unconfirmed(why) => {
                    reason.get_or_insert(why);
                    held_back.extend(key(&record));
                    again.push(record);
                }
                // It overtook an earlier record of its key, so it must be applied after it again.
                _ if !held_back.is_empty()
                    && key(&record).is_some_and(|key| held_back.contains(&key)) =>
                {
                    if !matches!(outcome, Outcome::Rejected(_) | Outcome::Skipped) {
                        record.mark_replayed();
                    }
                    again.push(record);
                }
                Outcome::Stored if may_duplicate(&record, sink) => {
                    settle(record, Outcome::MaybeDuplicated);
                }
                outcome => settle(record, outcome),
            }
        }
        let progressed = again.len() < sent;
        self.failures = if progressed { 0 } else { self.failures };
        let Some(reason) = reason else { return Verdict::Settled };
        let message = format!("{} put off {} records: {reason}", sink.name(), again.len());
        self.pieces.push(again);
        self.failures += 1;
        self.unknown_outcomes += u32::from(is_unknown);
        if is_unknown && !sink.can_resend_in_doubt() {
            return Verdict::Fatal(Error::new(ErrorKind::OutcomeUnknown, message));
        }
        Verdict::Retry { cause: Error::new(ErrorKind::Throttled, message), progressed }
    }
}

fn may_duplicate(record: &Record, sink: &SinkInfo) -> bool {
    record.is_replayed()
        && match sink.resend() {
            Resend::Duplicates => true,
            Resend::SafeWithId => record.id().is_none(),
            Resend::Safe => false,
        }
}

/// What a final outcome adds to the counts and the rejects.
#[inline]
pub(super) fn fate(record: Record, outcome: Outcome) -> (Counts, Option<Rejection>) {
    let written = Counts { written: 1, ..Counts::NONE };
    let counts = match outcome {
        Outcome::Stored if record.action() == Some(Action::Delete) => {
            Counts { deleted: 1, ..written }
        }
        Outcome::Stored => written,
        Outcome::Overwritten => Counts { overwritten: 1, ..written },
        Outcome::MaybeDuplicated => Counts { maybe_duplicated: 1, ..written },
        Outcome::InDoubt => Counts { in_doubt: 1, ..written },
        Outcome::Skipped => Counts { filtered: 1, ..Counts::NONE },
        Outcome::Retry(reason) | Outcome::Unconfirmed(reason) | Outcome::Rejected(reason) => {
            let rejection = Rejection::of_record(record, reason);
            return (Counts { rejected: 1, ..Counts::NONE }, Some(rejection));
        }
    };
    (counts, None)
}
