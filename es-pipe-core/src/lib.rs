//! Moves JSON documents from a [`Source`], through any [`Transform`]s, to a [`Sink`], and can resume
//! from a [`Checkpoint`]. You write the part that is particular to your store; a [`Pipeline`] does
//! the batching, concurrency, retries and accounting.
//!
//! ```
//! use es_pipe_core::{MemorySink, Pipeline, StreamSource};
//! use serde_json::json;
//!
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() -> es_pipe_core::Result<()> {
//!     let orders = StreamSource::from_values((1..=3).map(|n| json!({ "_id": n, "paid": n > 1 })));
//!     let report = Pipeline::new(orders, MemorySink::new())
//!         .filter(|order| order.get("paid").and_then(|paid| paid.as_bool()) == Some(true))
//!         .run()
//!         .await?;
//!     assert_eq!(report.to_string(), "3 read, 2 written, 1 filtered");
//!     Ok(())
//! }
//! ```
//!
//! Files, Elasticsearch, OpenSearch and Loki are in the crates `es-pipe-sources` and
//! `es-pipe-sinks`.
//!
//! # Guarantees
//!
//! These hold for any adapter that keeps its trait's contract.
//!
//! 1. **Everything is accounted for.** See [`Counts`]. `Ok` means nothing rejected or unfinished.
//! 2. **An outage is not a rejection.** It ends the run, and the checkpoint stays behind it.
//! 3. **Bytes in, bytes out.** A [`Record`] changes only if a transform changes it.
//! 4. **Input order wins** for one id, under concurrency and retries. See [`Order`].
//! 5. **Resume is exact** where the sink allows, and so is a resend. Otherwise delivery is at least
//!    once, with the possible duplicates counted. See [`Resend`].
//! 6. **Memory is bounded** by [`Pipeline::memory`].
//! 7. **Nothing is destroyed early.** A sink opens only after its source has, and
//!    [finishes](Sink::finish) only after the whole input.
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `contract` | checks to run on your own source, sink or checkpoint |
//! | `jq` | the transforms `Where` and `Jq`, which run programs in jq's language |
//! | `sqlite`, `postgres`, `mysql` | a checkpoint store in that database |

mod batch;
mod channel;
mod checkpoint;
#[cfg(feature = "contract")]
pub mod contract;
mod counts;
mod error;
mod json;
mod ledger;
mod memory;
mod mutex;
mod pipeline;
#[doc(hidden)]
pub mod plumbing;
mod record;
mod remedy;
mod report;
mod retry;
mod runner;
mod shard;
mod sink;
mod source;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
#[doc(hidden)]
pub mod sql_tls;
mod stream;
mod tee;
mod time;
pub mod transform;

/// Goes on each `impl` of [`Source`], [`Sink`] and [`Checkpoint`].
pub use async_trait::async_trait;
/// The shared buffer that records are slices of.
pub use bytes::Bytes;

pub use batch::Batch;
pub use channel::{ChannelSource, Receipt, Sender, channel};
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "mysql"))]
pub use checkpoint::SqlCheckpoint;
pub use checkpoint::{Checkpoint, Claim, JobKey, JobStatus, MemoryCheckpoint, Saved};
pub use checkpoint::{FileCheckpoint, file_or_database};
pub use counts::Counts;
pub use error::{Error, ErrorKind, Result};
pub use json::{Field, Members};
pub use memory::MemorySink;
pub use pipeline::Pipeline;
pub use record::{Action, Location, MetadataField, Record, Rejection};
pub use remedy::Remedy;
pub use report::{Event, Report, RunError};
pub use retry::RetryPolicy;
pub use shard::Shard;
pub use sink::{DryRun, Order, Outcome, Resend, Sink, SinkContext, SinkInfo};
pub use source::{Source, SourceContext, SourceInfo};
pub use stream::StreamSource;
pub use tee::Tee;
pub use time::Time;
pub use transform::{AsyncTransform, Transform};

use mutex::lock;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
