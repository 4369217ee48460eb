//! What the side-by-side runs and the micro-benchmarks share: inputs, and a server that stores
//! nothing. docs/performance.md describes the method.

mod null_server;
mod tally;
mod workloads;

pub use null_server::{Manner, NullServer, Received};
pub use tally::Tally;
pub use workloads::{SEED, Shape, Workload};
