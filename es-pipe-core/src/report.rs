//! What a run tells its caller, while it lasts and when it ends.

use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::{Counts, Error, ErrorKind, Rejection, Remedy};

/// What a run has done.
///
/// With a checkpoint, the counts go back to where the job started or last finished, so they are
/// the same however often it was interrupted. It serializes to a flat object of its counts.
#[derive(Debug, Clone, Default)]
pub struct Report {
    pub(crate) counts: Counts,
    pub(crate) resumed_from: Option<Counts>,
    pub(crate) earlier: Option<Counts>,
    pub(crate) files: Option<u64>,
    pub(crate) fraction: Option<f64>,
    pub(crate) elapsed: Duration,
    pub(crate) notes: Vec<String>,
}

impl Report {
    /// Every count.
    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    /// See [`Counts::read`].
    pub fn read(&self) -> u64 {
        self.counts.read()
    }

    /// See [`Counts::written`].
    pub fn written(&self) -> u64 {
        self.counts.written()
    }

    /// See [`Counts::filtered`].
    pub fn filtered(&self) -> u64 {
        self.counts.filtered()
    }

    /// See [`Counts::rejected`].
    pub fn rejected(&self) -> u64 {
        self.counts.rejected()
    }

    /// See [`Counts::unfinished`].
    pub fn unfinished(&self) -> u64 {
        self.counts.unfinished()
    }

    /// The part of the counts that interrupted runs had saved, if this run continued one.
    pub fn resumed_from(&self) -> Option<&Counts> {
        self.resumed_from.as_ref()
    }

    /// What the job had done when it last finished, if it has finished before. This is not part of
    /// the counts.
    pub fn finished_before(&self) -> Option<&Counts> {
        self.earlier.as_ref()
    }

    /// How many files the input has, if it is made of files.
    pub fn files(&self) -> Option<u64> {
        self.files
    }

    /// How much of this run's work is done, from 0 to 1, if the source knows its total.
    pub fn fraction_done(&self) -> Option<f64> {
        self.fraction
    }

    /// How long this run has taken.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// What the sink wants the user to know, such as ranges that may be stored twice.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Flat<'a> {
            #[serde(flatten)]
            counts: Counts,
            unfinished: u64,
            files: Option<u64>,
            seconds: f64,
            resumed_from: Option<Counts>,
            finished_before: Option<Counts>,
            notes: &'a [String],
        }
        let flat = Flat {
            counts: self.counts,
            unfinished: self.unfinished(),
            files: self.files,
            seconds: self.elapsed.as_secs_f64(),
            resumed_from: self.resumed_from,
            finished_before: self.earlier,
            notes: &self.notes,
        };
        flat.serialize(serializer)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} read, {} written", self.read(), self.written())?;
        let others = [
            (self.filtered(), "filtered"),
            (self.rejected(), "rejected"),
            (self.unfinished(), "unfinished"),
            (self.counts.maybe_duplicated, "maybe stored twice"),
            (self.counts.in_doubt, "in doubt"),
        ];
        let mut shown = others.into_iter().filter(|&(count, _)| count > 0);
        shown.try_for_each(|(count, name)| write!(f, ", {count} {name}"))
    }
}

/// A run that did not deliver everything: why, and what it did do.
///
/// The kind is [`Rejected`](ErrorKind::Rejected) if the run reached the end with rejections, and
/// [`Stopped`](ErrorKind::Stopped) if it was asked to stop.
pub struct RunError {
    error: Error,
    report: Box<Report>,
}

impl RunError {
    pub(crate) fn new(error: Error, report: Report) -> Self {
        Self { error, report: Box::new(report) }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }

    /// The error that ended the run.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// What the run did.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The error and the report.
    pub fn into_parts(self) -> (Error, Report) {
        (self.error, *self.report)
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}; {}", self.error, self.report)
    }
}

impl std::error::Error for RunError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

impl From<RunError> for Error {
    fn from(run: RunError) -> Self {
        run.error
    }
}

/// Something that happened in a run. See [`Pipeline::observe`](crate::Pipeline::observe).
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The report so far, about ten times a second and once at the end.
    Progress(&'a Report),
    /// A record was rejected. These come in input order.
    Rejected(&'a Rejection),
    /// A whole input could not be read.
    #[non_exhaustive]
    InputRejected {
        /// Its name.
        input: &'a str,
        /// Why it could not be read.
        reason: &'a str,
        /// The changes of options that would mend that.
        remedies: &'a [Remedy],
    },
    /// The sink answered one request.
    #[non_exhaustive]
    Attempt {
        /// The records in the request.
        records: usize,
        /// Their bytes of document text.
        bytes: usize,
        /// How long the sink took.
        latency: Duration,
        /// Why the request failed, or part of it must be sent again.
        error: Option<&'a Error>,
        /// How many requests the runner now allows at once.
        concurrency: usize,
    },
}
