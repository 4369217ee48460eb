//! What the workspace's tests share: real servers on loopback, a proxy that injects faults,
//! doubles for servers that cannot be had, and sample data.
//!
//! `cargo xtask test` starts the servers and names them in environment variables. The helpers here
//! panic when something is wrong, as a test would.
//!
//! ```no_run
//! use es_pipe_testkit::{Fault, Proxy, Server};
//!
//! # async fn example() {
//! let server = Server::shared();
//! let index = server.index("throttled");
//! let proxy = Proxy::start(server.url(), |request| match request.bulk_number() {
//!     Some(0) => Fault::status(429),
//!     _ => Fault::Pass,
//! });
//! // Load 100 documents into `proxy.url_of(&index)`, then:
//! assert_eq!(index.count().await, 100);
//! # }
//! ```

mod bucket;
mod elastic;
mod index;
pub mod launch;
mod logs;
mod loki;
mod proxy;
mod repository;
mod server;
mod sigv4;
mod user;
pub mod variables;

pub use bucket::TestBucket;
pub use elastic::FullCluster;
pub use index::{Document, TestIndex};
pub use logs::{log_lines, logs, logs_ndjson};
pub use loki::{LokiLine, LokiSetup, TestLoki, now_nanos};
pub use proxy::{BulkItem, Fault, PostgresTls, Proxy, ProxyBuilder, Reply, Request};
pub use repository::TestRepository;
pub use server::{Server, unique_name};
pub use user::User;
pub use variables::{mysql_url, postgres_url};

use proptest::test_runner::{Config, RngSeed};

/// Settings for a property test that tries the same `cases` on every run.
///
/// Set `PROPTEST_RNG_SEED` to a number to try others.
pub fn seeded(cases: u32) -> Config {
    let defaults = Config::default();
    let rng_seed = match defaults.rng_seed {
        RngSeed::Random => RngSeed::Fixed(1),
        chosen => chosen,
    };
    Config { cases, rng_seed, failure_persistence: None, ..defaults }
}
