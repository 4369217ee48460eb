//! The hot functions, and the runner's own cost. Run them with `cargo bench -p es-pipe-benches`.

mod adapters;
mod record;
mod runner;

use criterion::{criterion_group, criterion_main};
use es_pipe_benches::SEED;
use es_pipe_core::{Bytes, Record};

/// A request's worth.
const DOCUMENTS: usize = 5000;

criterion_group!(
    hot,
    record::parsing,
    record::using,
    adapters::transforms,
    adapters::sources,
    adapters::sinks,
    runner::idle_adapters
);
criterion_main!(hot);

fn lines() -> Vec<Bytes> {
    es_pipe_testkit::log_lines(SEED).take(DOCUMENTS).map(Bytes::from).collect()
}

fn records() -> Vec<Record> {
    lines().into_iter().map(|line| Record::parse(line).expect("a valid log")).collect()
}
