//! What a job tells its caller when it ends.

use std::fmt;

use es_pipe_core::{Error, ErrorKind, Remedy, Report};
use serde::Serialize;

use crate::verification::Verification;

/// What a [`Job`](crate::Job) has done.
///
/// It serializes to the members of its [`Report`], if records moved, with `verify` and `preview`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct JobReport {
    #[serde(flatten)]
    pub(crate) moved: Option<Report>,
    #[serde(rename = "verify")]
    pub(crate) verification: Option<Verification>,
    pub(crate) preview: Option<String>,
}

impl JobReport {
    /// How many records were written.
    pub fn written(&self) -> u64 {
        self.moved.as_ref().map_or(0, Report::written)
    }

    /// The report of the pass that moved the records, or of the dry run, if one began.
    pub fn moved(&self) -> Option<&Report> {
        self.moved.as_ref()
    }

    /// How the two sides compare, if they were compared.
    pub fn verification(&self) -> Option<&Verification> {
        self.verification.as_ref()
    }

    /// What the output has to show of a dry run, such as Loki's streams.
    pub fn preview(&self) -> Option<&str> {
        self.preview.as_deref()
    }
}

impl fmt::Display for JobReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.moved, &self.verification) {
            (Some(moved), Some(found)) => write!(f, "{moved}; {found}"),
            (Some(moved), None) => moved.fmt(f),
            (None, Some(found)) => found.fmt(f),
            (None, None) => f.write_str("nothing was read"),
        }
    }
}

/// A job that did not succeed: why, and what it did do.
///
/// The kind is [`Rejected`](ErrorKind::Rejected) if it reached the end with rejections, and
/// [`Output`](ErrorKind::Output) if the two sides differ, which the report's
/// [`verification`](JobReport::verification) then tells.
pub struct JobError {
    error: Error,
    report: Box<JobReport>,
}

impl JobError {
    pub(crate) fn new(error: Error, report: JobReport) -> Self {
        Self { error, report: Box::new(report) }
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }

    /// The changes of options that may help.
    pub fn remedies(&self) -> Vec<Remedy> {
        self.error.remedies()
    }

    /// The error that ended the job.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// What the job did.
    pub fn report(&self) -> &JobReport {
        &self.report
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl fmt::Debug for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}; {}", self.error, self.report)
    }
}

impl std::error::Error for JobError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        Self::new(error, JobReport::default())
    }
}

impl From<JobError> for Error {
    fn from(job: JobError) -> Self {
        job.error
    }
}
