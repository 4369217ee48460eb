//! Comparing an output with its input, and what that found.

use std::fmt;

use es_pipe_core::{Error, ErrorKind, Remedy, Result, async_trait};
use es_pipe_lifecycle::AnswerReport;
use es_pipe_lifecycle::compare::{DifferenceKind, Differences};
use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::reading::SecondReading;

/// Compares an output with a job's input. [`ReadBack`](crate::ReadBack) serves any output that can
/// be read; write your own where the output can answer more cheaply.
#[async_trait]
pub trait Verifier: Send + Sync {
    /// Compares, once the records have moved.
    ///
    /// # Errors
    /// If either side cannot be read. Differences are no error.
    async fn verify(&self, input: &SecondReading) -> Result<Verification>;
}

/// Whether an output holds what its input does. It prints as a summary for people, and serializes to
/// `is_same` and its [counts](Self::counts).
#[derive(Debug, Clone)]
pub struct Verification {
    is_same: bool,
    summary: String,
    counts: Vec<(&'static str, u64)>,
    answers: Option<AnswerReport>,
    remedies: Vec<Remedy>,
}

impl Verification {
    /// A verdict, and the words for it.
    pub fn new(is_same: bool, summary: impl fmt::Display) -> Self {
        Self {
            is_same,
            summary: summary.to_string(),
            counts: Vec::new(),
            answers: None,
            remedies: Vec::new(),
        }
    }

    pub(crate) fn of(found: &Differences) -> Self {
        Self::new(found.is_empty(), found)
            .with_count("missing", found.count(DifferenceKind::Missing))
            .with_count("different", found.count(DifferenceKind::Different))
            .with_count("extra", found.count(DifferenceKind::Extra))
    }

    /// Adds the verdict on the answers of indices whose documents are the same.
    pub(crate) fn with_answers(self, verdict: Result<AnswerReport>) -> Self {
        match verdict {
            Ok(answers) => Self { answers: Some(answers), ..self },
            Err(error) => Self {
                is_same: false,
                summary: format!("{}, but {error}", self.summary),
                remedies: error.remedies(),
                ..self
            },
        }
    }

    pub(crate) fn to_error(&self) -> Error {
        let error = Error::new(ErrorKind::Output, format!("not verified: {self}"));
        self.remedies.iter().cloned().fold(error, Error::with_remedy)
    }

    /// What two indices were found to answer the same, beyond holding the same documents.
    pub fn answers(&self) -> Option<&AnswerReport> {
        self.answers.as_ref()
    }

    /// Adds a count of one kind of difference.
    #[must_use]
    pub fn with_count(mut self, name: &'static str, count: u64) -> Self {
        self.counts.push((name, count));
        self
    }

    /// Whether nothing differs.
    pub fn is_same(&self) -> bool {
        self.is_same
    }

    /// Each kind of difference, and how many there are: `missing`, `different` and `extra` for
    /// documents, and `differing` and `not_yet_visible` for Loki.
    pub fn counts(&self) -> &[(&'static str, u64)] {
        &self.counts
    }
}

impl Serialize for Verification {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut members = serializer.serialize_map(Some(self.counts.len() + 1))?;
        members.serialize_entry("is_same", &self.is_same)?;
        self.counts.iter().try_for_each(|(name, count)| members.serialize_entry(name, count))?;
        members.end()
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)
    }
}
