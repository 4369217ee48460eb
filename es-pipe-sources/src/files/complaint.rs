//! What is wrong with an input, and what the user can do about it.

use bytes::Bytes;
use es_pipe_core::{Error, ErrorKind, Rejection, Remedy};

use super::options::Options;

pub(super) const NOT_UTF8: &str = "not valid UTF-8, but perhaps windows-1252";
pub(super) const NAME_THE_ENCODING: Remedy = Remedy::Set("encoding");
pub(super) const REPLACE_BAD_BYTES: Remedy = Remedy::Set("replace_bad_bytes");

/// Rejects a record that is not text. Another encoding is offered only if it could be right.
pub(super) fn reject_bytes(text: Bytes, reason: impl Into<String>, options: &Options) -> Rejection {
    let has_utf8 = text.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
    if has_utf8 || options.follows {
        return Rejection::of_text(text, "it has a NUL, or a byte that is not valid UTF-8")
            .with_remedy(REPLACE_BAD_BYTES);
    }
    Rejection::of_text(text, reason).with_remedy(NAME_THE_ENCODING).with_remedy(REPLACE_BAD_BYTES)
}

/// A fault of one input. The reader adds its name, and goes on if there are others.
pub(super) fn flaw(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, reason)
}

pub(super) fn set_to(option: &'static str, value: &str) -> Remedy {
    Remedy::SetTo(option, value.into())
}

/// Gives a rejection the error's words and remedies. `reject` makes one from the reason.
pub(super) fn rejection(error: &Error, reject: impl FnOnce(String) -> Rejection) -> Rejection {
    error.remedies().into_iter().fold(reject(error.to_string()), Rejection::with_remedy)
}

/// Warns of a choice that was made for the user, and says which option makes another.
pub(super) fn advise(message: &str, option: &str, value: &str) {
    tracing::warn!(set = %option, to = %value, "{message}");
}
