//! A piece of an input that is one record, or one whole document, and is not yet checked.

use bytes::Bytes;
use es_pipe_core::{Record, Rejection, Result};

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
    /// A change line.
    Change,
    /// A document in MongoDB's Extended JSON.
    Mongo,
    /// A record of a plain log. Its last line may lack its end, or be the last one so far.
    Line {
        is_torn: bool,
        may_continue: bool,
    },
    Document,
    Rejected(Rejection),
}

impl Frame {
    pub(super) fn rejected(self, reason: impl Into<String>) -> Self {
        Self { kind: Kind::Rejected(Rejection::of_text(self.text.clone(), reason)), ..self }
    }

    /// Whether it ends the input, and would be longer if the writer had written on.
    #[inline]
    pub(super) fn may_grow(&self) -> bool {
        match self.kind {
            Kind::LastLine => Record::from_document(self.text.clone()).is_err(),
            Kind::Line { is_torn, may_continue } => is_torn || may_continue,
            _ => false,
        }
    }

    pub(super) fn is_json(&self) -> bool {
        matches!(self.kind, Kind::Json | Kind::LastLine)
    }
}

pub(super) fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"#") || line.starts_with(b"//")
}
