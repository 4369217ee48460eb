//! Reading JSON in place, without building a tree.

mod cursor;
mod field;
mod scan;

pub use cursor::Cursor;
pub(crate) use field::unescape;
pub use field::{Field, Members};
pub(crate) use scan::{MAX_DEPTH, Member, check_object};

/// Appends `text` to `out` as a JSON string.
#[inline]
pub fn push_string(out: &mut Vec<u8>, text: &str) {
    // With no early exit, this is checked many bytes at a time.
    let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    if text.bytes().fold(false, |found, byte| found | is_special(byte)) {
        // Writing a string to a vector cannot fail.
        let _ = serde_json::to_writer(out, text);
        return;
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}
