//! Checks that a source, sink or checkpoint store keeps its trait's contract. Call them from your
//! adapter's tests, on a Tokio runtime with timers enabled.
//!
//! Each check fails with an error that says which rule was broken, and how.
//!
//! ```
//! use es_pipe_core::{MemoryCheckpoint, contract};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
//! let store = MemoryCheckpoint::new();
//! contract::check_checkpoint(|| store.clone()).await?;
//!
//! let forgetful = contract::check_checkpoint(MemoryCheckpoint::new).await.unwrap_err();
//! assert!(forgetful.to_string().contains("a save is there for the next run"));
//! # Ok(()) }
//! ```

mod checkpoint;
mod rule;
mod sink;
mod source;
#[cfg(test)]
mod tests;

pub use checkpoint::check_checkpoint;
pub use sink::check_sink;
pub use source::check_source;
