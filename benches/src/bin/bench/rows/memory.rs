//! Inputs and servers that would fill the memory of a loader that had no budget.

use std::time::Duration;

use anyhow::{Result, ensure};
use es_pipe_benches::{Manner, NullServer, Shape, Workload};

use super::OURS;
use super::offline::{LOGS, load};
use crate::bench::Bench;
use crate::meter::{Sample, measure_for, measure_with_rejects};
use crate::report::thousands;

pub(super) const LIMIT_MIB: f64 = 128.0;
const LOGS_IN_TWO_GIGABYTES: usize = 3_850_000;
const LONG_LINE_BYTES: usize = 300_000_000;
/// At any scale, the line must be over the limit of 100 MiB.
const SHORTEST_LONG_LINE: usize = 101 << 20;
const LONG_LINE_LIMIT_MIB: f64 = 256.0;
/// Long enough to read the whole input several times over.
const STALL: Duration = Duration::from_secs(5);

pub(super) fn large_documents(bench: &Bench) -> Result<()> {
    let input = bench.workload(Shape::LargeDocuments, 1500)?;
    let kilobytes = input.bytes / input.documents as u64 / 1000;
    let work = format!("{} documents of {kilobytes} KB", thousands(input.documents));
    load_once(bench, &work, &input)
}

pub(super) fn large_array(bench: &Bench) -> Result<()> {
    let input = bench.workload(Shape::JsonArray, LOGS_IN_TWO_GIGABYTES)?;
    load_once(bench, &format!("A JSON array of {:.1} GB", input.bytes as f64 / 1e9), &input)
}

pub(super) fn long_line(bench: &Bench) -> Result<()> {
    let bytes = bench.scaled(LONG_LINE_BYTES).max(SHORTEST_LONG_LINE);
    let input = bench.workload(Shape::LogsAroundALongLine(bytes), 10_000)?;
    let server = NullServer::start(Manner::Answers)?;
    let sample = measure_with_rejects(&mut bench.es_pipe(&[&input.input, server.url()])?)?;
    server.stop().documents.expect(input.documents)?;
    let work = format!("A line of {} MB among logs", bytes / 1_000_000);
    report(bench, &work, sample, LONG_LINE_LIMIT_MIB);
    Ok(std::fs::remove_file(bench.folder().join(&input.input))?)
}

/// One map at both limits, of entries and of size.
pub(super) fn large_yaml(bench: &Bench) -> Result<()> {
    let entries = (1..bench.scaled(700_000)).map(|n| format!("key-{n:016}: value-{n:018}\n"));
    let text: String = std::iter::once("sequence: 0\n".to_owned()).chain(entries).collect();
    let input = Workload { input: "large.yml".into(), documents: 1, bytes: text.len() as u64 };
    std::fs::write(bench.folder().join(&input.input), text)?;
    let sample = load(bench.es_pipe(&[])?, &input.input, &input)?;
    report(bench, &format!("A YAML file of {} MiB", input.bytes >> 20), sample, 512.0);
    Ok(())
}

pub(super) fn stalled(bench: &Bench) -> Result<()> {
    // More than the limit, so that a loader which reads on regardless cannot pass.
    let logs = bench.workload(Shape::Logs, 10 * LOGS)?;
    let server = NullServer::start(Manner::Stalls)?;
    let sample = measure_for(STALL, &mut bench.es_pipe(&[&logs.input, server.url()])?)?;
    let wire_bytes = server.stop().wire_bytes as f64;
    ensure!(wire_bytes > 0.0, "es-pipe sent nothing within {STALL:?}");
    report(bench, "A server that never answers", Sample { wire_bytes, ..sample }, LIMIT_MIB);
    Ok(())
}

fn load_once(bench: &Bench, work: &str, input: &Workload) -> Result<()> {
    report(bench, work, load(bench.es_pipe(&[])?, &input.input, input)?, LIMIT_MIB);
    Ok(std::fs::remove_file(bench.folder().join(&input.input))?)
}

pub(super) fn report(bench: &Bench, work: &str, sample: Sample, limit_mib: f64) {
    bench.report.measurement(work, OURS, sample);
    bench.report.memory(work, sample, limit_mib);
}
