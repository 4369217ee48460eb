//! Sinks for objects in a bucket. They are plumbing for the `es-pipe` crate, and no part of the API.

mod file;
mod staged;
mod upload;

pub use self::file::ObjectSink;
pub use self::staged::{Staged, also_an_input};
