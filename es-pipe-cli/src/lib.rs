//! The `es-pipe` command, as functions that your own `main` can call.
//!
//! To move documents from your own code, use the `es-pipe` crate. This crate adds
//! only what a command needs: flags, progress, signals, a summary and an exit code. [`Migration`]
//! is `es-pipe migrate` with labels of your own.

mod connection;
mod dispatch;
mod file_input;
mod help;
mod index_input;
mod invocation;
mod load;
mod loki;
mod manual;
mod migrate;
mod pipe;
mod query_input;
#[cfg(feature = "snapshots")]
mod repository;
mod restore_points;
mod run;
mod status;
mod stray_urls;
mod units;
mod wording;

pub use dispatch::main;
pub use es_pipe_core::{Record, Time};
pub use es_pipe_sinks::{LabelExtractor, Labels};
pub use es_pipe_sources::SortKey;
pub use migrate::Migration;

/// A user's text file, decoded as its byte-order mark says, and otherwise as UTF-8. Errors call it `what`.
fn read_text(what: &str, path: &str) -> es_pipe::Result<String> {
    use es_pipe::Error;
    if es_pipe_client::store::scheme(path).is_some() {
        return Err(Error::usage(format!("the {what} needs a path on this machine, not a URL")));
    }
    let unreadable = |cause: &str| Error::usage(format!("cannot read the {what} {path}: {cause}"));
    let bytes = std::fs::read(path).map_err(|cause| unreadable(&cause.to_string()))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(unreadable("it is not UTF-8 text")),
    }
}
