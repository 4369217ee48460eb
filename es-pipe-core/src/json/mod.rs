//! Reading JSON in place, without building a tree.

mod field;
mod scan;

pub(crate) use field::unescape;
pub use field::{Field, Members};
pub(crate) use scan::{MAX_DEPTH, Member, check_object};

/// Appends `text` to `out` as a JSON string.
pub(crate) fn push_string(out: &mut Vec<u8>, text: &str) {
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}
