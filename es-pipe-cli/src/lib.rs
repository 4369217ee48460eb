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
mod units;
mod wording;

pub use dispatch::main;
pub use es_pipe_core::{Record, Time};
pub use es_pipe_sinks::{LabelExtractor, Labels};
pub use es_pipe_sources::SortKey;
pub use migrate::Migration;

/// A user's text file, decoded as its byte-order mark says, and otherwise as UTF-8.
fn read_text(path: &str) -> std::io::Result<String> {
    match encoding_rs::UTF_8.decode(&std::fs::read(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(std::io::Error::other("it is not UTF-8 text")),
    }
}
