//! Has `cargo test` compile and run the Rust code in the manual.

#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/changes.md")]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/loki.md")]
#[doc = include_str!("../../docs/sync.md")]
#[cfg(doctest)]
struct Manual;
