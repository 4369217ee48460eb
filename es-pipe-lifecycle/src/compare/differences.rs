//! What a comparison finds: the counts, the first few names, and every line of the file.

use std::fmt;

use es_pipe_core::Record;
use serde::{Deserialize, Serialize};

use super::DifferenceFile;

/// A message names this many documents of each kind of difference.
const DOCUMENTS_NAMED: usize = 10;
/// A message names this many fields of each document.
const FIELDS_NAMED: usize = 3;

/// One document on which the two sides differ. As JSON, it is a line of a [`DifferenceFile`].
#[derive(Debug, Serialize)]
pub struct Difference {
    #[serde(rename = "difference")]
    pub kind: DifferenceKind,
    #[serde(flatten)]
    pub document: DocumentName,
    /// The fields that differ, if both sides have the document.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DifferenceKind {
    /// Only the input has it.
    Missing,
    Different,
    /// Only the output has it.
    Extra,
}

/// What a user needs to find a document again.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DocumentName {
    #[serde(rename = "_index", skip_serializing_if = "Option::is_none")]
    index: Option<String>,
    #[serde(rename = "_id", skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(rename = "_routing", skip_serializing_if = "Option::is_none")]
    routing: Option<String>,
    /// The file and line of a record that has no id.
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<String>,
}

impl DocumentName {
    pub fn of(record: &Record, index: Option<&str>) -> Self {
        Self {
            index: index.map(Into::into),
            id: record.id().map(Into::into),
            routing: record.routing().map(Into::into),
            record: record.id().is_none().then(|| record.location().to_string()),
        }
    }
}

impl Difference {
    pub fn new(kind: DifferenceKind, document: DocumentName) -> Self {
        Self { kind, document, fields: Vec::new() }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DocumentName { index, id, routing, record } = &self.document;
        match id {
            Some(id) => write!(f, "{id:?}")?,
            None => f.write_str(record.as_deref().unwrap_or_default())?,
        }
        if let Some(routing) = routing {
            write!(f, " with routing {routing:?}")?;
        }
        if let Some(index) = index {
            write!(f, " in {index}")?;
        }
        if !self.fields.is_empty() {
            let first = self.fields.iter().take(FIELDS_NAMED);
            let first: Vec<_> = first.map(|path| path.escape_debug().to_string()).collect();
            write!(f, " ({})", list(&first, self.fields.len() as u64))?;
        }
        Ok(())
    }
}

/// Collects the differences of one comparison. It prints as the verdict.
#[derive(Debug, Default)]
pub struct Differences {
    same: u64,
    /// One for each [`DifferenceKind`], in its order.
    tallies: [Tally; 3],
    file: Option<DifferenceFile>,
}

#[derive(Debug, Default)]
struct Tally {
    count: u64,
    first: Vec<String>,
}

impl Differences {
    pub fn new(file: Option<DifferenceFile>) -> Self {
        Self { file, ..Self::default() }
    }

    pub fn add_same(&mut self, documents: u64) {
        self.same += documents;
    }

    pub fn add(&mut self, difference: &Difference) {
        let tally = &mut self.tallies[difference.kind as usize];
        tally.count += 1;
        if tally.first.len() < DOCUMENTS_NAMED {
            tally.first.push(difference.to_string());
        }
        if let Some(file) = &self.file {
            file.add(difference);
        }
    }

    /// Adds differences that a count shows, but whose documents are not known.
    pub fn add_unnamed(&mut self, kind: DifferenceKind, documents: u64) {
        self.tallies[kind as usize].count += documents;
    }

    pub fn same(&self) -> u64 {
        self.same
    }

    pub fn count(&self, kind: DifferenceKind) -> u64 {
        self.tallies[kind as usize].count
    }

    pub fn is_empty(&self) -> bool {
        self.tallies.iter().all(|tally| tally.count == 0)
    }

    /// A line for each kind of difference that was found. Each begins with its line break.
    pub fn details(&self) -> String {
        let kinds = ["missing from the output", "different", "only in the output"];
        let mut lines = String::new();
        for (Tally { count, first }, kind) in self.tallies.iter().zip(kinds) {
            if *count > 0 {
                lines += &format!("\n{count} {kind}: {}", list(first, *count));
            }
        }
        lines
    }
}

impl fmt::Display for Differences {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let same = self.same;
        if self.is_empty() {
            return write!(f, "{same} of {same} documents are the same on both sides");
        }
        write!(f, "the output differs from the input{}", self.details())?;
        write!(f, "\n{same} the same on both sides")
    }
}

/// The `first` few of `total` items.
fn list(first: &[String], total: u64) -> String {
    let more = (total > first.len() as u64).then_some("…");
    Vec::from_iter(first.iter().map(String::as_str).chain(more)).join(", ")
}
