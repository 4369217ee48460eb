//! A piece of an input that is one record, or one whole document, and is not yet checked.

use bytes::Bytes;
use es_pipe_core::{Rejection, Result};

/// Takes each frame as it is found. An error ends the reading.
pub(super) type Emit<'a> = &'a mut dyn FnMut(Frame) -> Result<()>;

pub(super) struct Frame {
    pub(super) text: Bytes,
    pub(super) line: u64,
    pub(super) offset: u64,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Json,
    /// JSON with no line break after it, which its writer may not have finished.
    LastLine,
    /// The value of this key in a map that is split.
    Member(Box<str>),
    /// A search hit, with the document inside it.
    Hit,
    /// What follows this bulk action line.
    Bulk(Box<Bytes>),
    Document,
    Rejected(Rejection),
}

impl Frame {
    pub(super) fn rejected(self, reason: impl Into<String>) -> Self {
        Self { kind: Kind::Rejected(Rejection::of_text(self.text.clone(), reason)), ..self }
    }

    pub(super) fn is_json(&self) -> bool {
        matches!(self.kind, Kind::Json | Kind::LastLine)
    }
}
