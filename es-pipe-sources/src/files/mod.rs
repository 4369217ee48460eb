//! Records out of files, stdin and URLs.
//!
//! `discover` turns arguments into inputs. On a thread of its own, `reader` opens each `input` and
//! has its format cut it into `frame`s. The `packer` numbers and bundles those, and `convert` makes
//! batches of them on all cores.

mod builder;
mod convert;
mod discover;
mod document;
#[cfg(feature = "http")]
mod download;
mod exports;
mod format;
mod frame;
mod input;
mod json;
mod origin;
mod packer;
mod position;
mod reader;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod window;

pub use builder::FileSourceBuilder;
pub use discover::Policy;
pub use format::Format;
pub use source::FileSource;
pub use table::{CellType, EmptyCells};

use es_pipe_core::{Error, ErrorKind};

const NOT_UTF8: &str = "not valid UTF-8; name the encoding, as in --encoding windows-1252";

/// A fault of one input. The reader adds its name, and goes on if there are others.
fn flaw(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, reason)
}

/// Appends `text` as a JSON string.
fn push_string(out: &mut Vec<u8>, text: &str) {
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}
