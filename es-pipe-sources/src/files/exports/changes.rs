//! Telling change lines from documents that only look like them.

use es_pipe_core::Record;

use crate::files::frame::Frame;

/// How much a line says for being a change line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// A delete with `op` after its `_id`, which is also how the document `{"op":"delete"}` is exported.
    Possible,
    /// A delete that names no index.
    Likely,
    Certain,
}

/// `None` if the frame is no change line.
pub(super) fn likeness(frame: &Frame) -> Option<Likeness> {
    let change = Record::from_change_line(frame.text.clone()).ok()?;
    // No server stores a document with a `_source` of its own.
    Some(match (change.is_delete(), opens_with_op(frame), change.index()) {
        (false, ..) | (true, true, Some(_)) => Likeness::Certain,
        (true, true, None) => Likeness::Likely,
        (true, false, _) => Likeness::Possible,
    })
}

/// Whether a frame among documents can hardly be anything but a change line.
#[inline]
pub(super) fn is_stray(frame: &Frame) -> bool {
    // Many records start with a field named `op`, which must cost little.
    let starts = [&br#"{"op":"index","_i"#[..], br#"{"op":"delete","_i"#];
    starts.iter().any(|start| frame.text.starts_with(start))
        && frame.is_json()
        && likeness(frame) == Some(Likeness::Certain)
}

fn opens_with_op(frame: &Frame) -> bool {
    let members = frame.text.strip_prefix(b"{").unwrap_or_default();
    members.trim_ascii_start().starts_with(br#""op""#)
}
