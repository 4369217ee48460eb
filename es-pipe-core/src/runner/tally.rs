//! The report, as it stands while a run lasts.

use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::job::ClaimedJob;
use crate::ledger::Ledger;
use crate::source::Expected;
use crate::{Counts, Report, lock};

pub(super) struct Tally {
    started: Instant,
    /// The counts that the present pass started from.
    base: Counts,
    report: Report,
    /// Which record or input was the first to be rejected in this run, and why.
    pub(super) first_rejected: Option<String>,

    pub(super) expected: Arc<Mutex<Expected>>,
}

impl Tally {
    pub(super) fn start() -> Self {
        Self {
            started: Instant::now(),
            base: Default::default(),
            report: Default::default(),
            first_rejected: None,
            expected: Default::default(),
        }
    }

    /// Starts a pass from the job's saved counts.
    pub(super) fn resume(&mut self, job: &ClaimedJob) {
        self.base = job.progress().counts;
        self.report.counts = self.base;
        self.report.resumed_from = (self.base != Counts::NONE).then_some(self.base);
        self.report.earlier = job.earlier();
    }

    pub(super) fn base(&self) -> Counts {
        self.base
    }

    /// The share of this pass's work that `work` is.
    pub(super) fn fraction(&self, work: u64) -> Option<f64> {
        let total = lock(&self.expected).work?;
        Some(if work >= total { 1.0 } else { work as f64 / total as f64 })
    }

    pub(super) fn update(&mut self, ledger: &Ledger) {
        self.report.counts = self.base;
        self.report.counts += ledger.totals();
        self.report.fraction = self.fraction(ledger.work_done());
    }

    /// Counts unfinished records that more than one attempt may have stored.
    pub(super) fn add_maybe_duplicated(&mut self, records: u64) {
        self.report.counts.maybe_duplicated += records;
    }

    pub(super) fn add_notes(&mut self, notes: Vec<String>) {
        self.report.notes.extend(notes);
    }

    pub(super) fn report(&self) -> Report {
        let files = lock(&self.expected).files;
        Report { elapsed: self.started.elapsed(), files, ..self.report.clone() }
    }
}
