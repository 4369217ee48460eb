//! Why a load failed, and how far it came.

use std::fmt;

use es_pipe_core::{Error, ErrorKind, Result};

use super::report::LoadReport;
use super::step::{Op, Step};

/// The part of a [`Load`](crate::Load) that failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LoadErrorKind {
    /// The options or a definition make no sense. No request was made.
    InvalidOptions,
    /// An index or its alias could not be changed, or its mapping has drifted.
    IndexOperation,
    /// A pipeline, an enrich policy or a transform could not be changed.
    ManagedResource,
    /// The data could not be read or stored, there was too little, or some was rejected.
    BulkFailure,
    /// An enrich policy could not be executed.
    EnrichExecution,
    /// The run itself: the cluster could not be observed, or the run was stopped.
    Run,
}

impl LoadErrorKind {
    pub(super) fn of(step: &Step) -> Self {
        match step.0 {
            Op::ReadData
            | Op::TryData(_)
            | Op::Load(_)
            | Op::Count { .. }
            | Op::CheckUnwritten { .. } => Self::BulkFailure,
            Op::ExecutePolicy { .. } => Self::EnrichExecution,
            Op::Lock { .. }
            | Op::CheckAlone { .. }
            | Op::CountOld { .. }
            | Op::BlockWrites { .. }
            | Op::CheckIndex { .. }
            | Op::CheckAliases { .. }
            | Op::DeleteIndex { .. }
            | Op::Flush { .. }
            | Op::CreateIndex { .. }
            | Op::CreateGeneration { .. }
            | Op::KeepAsGeneration { .. }
            | Op::Refresh { .. }
            | Op::MoveAlias(_)
            | Op::Prune { .. }
            | Op::PruneUnfinished { .. } => Self::IndexOperation,
            _ => Self::ManagedResource,
        }
    }
}

/// A load that did not do all it was asked to: why, and what it did do.
///
/// A load that took every step but had documents rejected fails too, with a [cause](Self::error) of
/// kind [`Rejected`](es_pipe_core::ErrorKind::Rejected).
pub struct LoadError {
    kind: LoadErrorKind,
    error: Error,
    report: Box<LoadReport>,
}

impl LoadError {
    pub(super) fn new(kind: LoadErrorKind, error: Error) -> Self {
        Self { kind, error, report: Box::default() }
    }

    pub(super) fn with_report(mut self, report: LoadReport) -> Self {
        *self.report = report;
        self
    }

    /// The part that failed.
    pub fn kind(&self) -> LoadErrorKind {
        self.kind
    }

    /// The cause, whose own kind tells a refused login from an outage, and so on.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// What the load did before it failed, and the steps that are left.
    pub fn report(&self) -> &LoadReport {
        &self.report
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

/// Readable, because this is what `fn main() -> Result<(), LoadError>` prints.
impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#} ({:?})", self.error, self.kind)
    }
}

impl std::error::Error for LoadError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}

impl From<LoadError> for Error {
    fn from(load: LoadError) -> Self {
        load.error
    }
}

/// The cluster is not in the state that a step needs, or did not reach the one it asked for.
pub(crate) fn refused<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::Output, message))
}
