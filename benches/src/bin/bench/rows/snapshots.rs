//! A cluster's own snapshot to a file, from a folder and from S3, and as the seed of a mirror.

use anyhow::{Context, Result, ensure};
use es_pipe_benches::SEED;
use es_pipe_testkit::{Server, TestRepository, log_lines};
use serde_json::json;

use super::backup::S3;
use super::export::WARM_UP_RUNS;
use super::live_writer::Writer;
use super::offline::write_file;
use super::{OURS, RESUMABLE, time_at_ten_times};
use crate::bench::Bench;
use crate::meter::{Sample, measure};
use crate::relay::Relay;
use crate::report::{Target, thousands};

const LOGS: usize = 100_000;
const MIRRORED_LOGS: usize = 200_000;
const LIMIT_MIB: f64 = 128.0;
const OUTPUT: &str = "snapshot.ndjson";

fn snapshot_of_logs(bench: &Bench, documents: usize) -> Result<TestRepository> {
    let index = bench.opensearch()?.filled(bench, documents)?;
    let repository = bench.runtime.block_on(index.server().repository(json!({})));
    bench.runtime.block_on(repository.take("logs", index.name()));
    Ok(repository)
}

/// With no folder for temporary files, a run that wants one fails.
fn read(bench: &Bench, repository: &TestRepository, documents: usize) -> Result<Sample> {
    let mut es_pipe = bench.es_pipe(&[&repository.address(""), OUTPUT])?;
    es_pipe.env("TMPDIR", bench.folder().join("no-such-folder"));
    write_file(bench, es_pipe, OUTPUT, documents)
}

/// All that the server has used since it started.
fn cpu_seconds(bench: &Bench, server: &Server) -> Result<f64> {
    // It keeps the figure for a second.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let stats = bench.runtime.block_on(server.ok("GET", "_nodes/stats/process", None));
    let node = stats["nodes"].as_object().and_then(|nodes| nodes.values().next());
    let millis = node.and_then(|node| node["process"]["cpu"]["total_in_millis"].as_f64());
    Ok(millis.context("the server does not tell its CPU time")? / 1000.0)
}

pub(super) fn beside_an_export(bench: &Bench) -> Result<()> {
    let documents = bench.scaled(LOGS);
    let work = format!("A snapshot of {} logs to a file", thousands(documents));
    let index = bench.opensearch()?.filled(bench, documents)?;
    let repository = snapshot_of_logs(bench, documents)?;
    let s3 = S3::start(bench)?;
    for (name, bytes) in repository.files() {
        bench.runtime.block_on(s3.bucket.put(&name, bytes));
    }
    let run = |program| write_file(bench, program, OUTPUT, documents);
    let from_s3 = || {
        let mut es_pipe = bench.es_pipe(&[&s3.bucket.address(""), OUTPUT])?;
        es_pipe.envs(s3.bucket.variables());
        run(es_pipe)
    };
    let export = || -> Result<Sample> {
        let before = cpu_seconds(bench, index.server())?;
        let mut sample = run(bench.es_pipe(&[&index.url(), OUTPUT])?)?;
        sample.cpu_seconds += cpu_seconds(bench, index.server())? - before;
        Ok(sample)
    };
    (0..WARM_UP_RUNS).try_for_each(|_| export().map(drop))?;

    let folder = repository.address("");
    let [ours, resumable, bucket, export] = bench.race(
        &work,
        [
            (OURS, &|| read(bench, &repository, documents)),
            (RESUMABLE, &|| run(bench.es_pipe_with_checkpoint(&[&folder, OUTPUT])?)),
            ("es-pipe, from S3", &from_s3),
            ("Our export, with the server's CPU", &export),
        ],
    )?;
    let report = &bench.report;
    let time = export.wall_seconds / ours.wall_seconds;
    report.ratio(&work, "Our export's time ÷ ours", time, Target::AtLeast(2.5));
    let cpu = export.cpu_seconds / ours.cpu_seconds;
    report.ratio(&work, "Our export's CPU, with the server's, ÷ ours", cpu, Target::AtLeast(3.0));
    let remote = bucket.wall_seconds / ours.wall_seconds;
    report.ratio(&work, "Time from S3 ÷ from a folder", remote, Target::AtMost(1.5));
    report.memory(&work, ours, LIMIT_MIB);
    report.checkpoint(&work, resumable, ours);
    Ok(())
}

pub(super) fn scaling(bench: &Bench) -> Result<()> {
    let work = "A snapshot of ten times the size";
    let [_, large] = time_at_ten_times(bench, work, LOGS, |documents| {
        read(bench, &snapshot_of_logs(bench, documents)?, documents)
    })?;
    bench.report.memory(work, large, LIMIT_MIB);
    Ok(())
}

pub(super) fn seeded_mirror(bench: &Bench) -> Result<()> {
    let server = bench.opensearch()?.server();
    let runtime = &bench.runtime;
    let documents = bench.scaled(MIRRORED_LOGS);
    let work = format!("A seeded mirror of {} logs", thousands(documents));
    let from = server.index("old");
    runtime.block_on(from.create(json!({})));
    runtime.block_on(from.load_with_ids(log_lines(SEED).take(documents).enumerate()));
    let repository = runtime.block_on(server.repository(json!({})));
    runtime.block_on(repository.take("logs", from.name()));
    let mut writer = Writer::new(&from, documents);
    runtime.block_on(writer.write(documents.div_ceil(200)))?;

    // Only the source is behind the relay.
    let relay = Relay::start(runtime, server.url())?;
    let input = format!("{}/{}", relay.url(), from.name());
    let mirror = |name: &str, flags: &[&str]| -> Result<f64> {
        let to = server.index("new");
        let mut es_pipe = bench.es_pipe_with_checkpoint(&[&input, &to.url(), "--mirror"])?;
        let mut sample = measure(es_pipe.args(flags))?;
        sample.wire_bytes = relay.take_bytes();
        bench.report.measurement(&work, name, sample);
        let [ours, theirs] = [&from, &to].map(|index| runtime.block_on(index.count()));
        ensure!(ours == theirs, "the source holds {ours} documents, and the target {theirs}");
        Ok(sample.wire_bytes)
    };
    let full = mirror("es-pipe `--mirror`", &[])?;
    let seeded = mirror("es-pipe `--mirror --seed`", &["--seed", &repository.address("")])?;
    let measure = "Bytes from the source after 0.5% changed ÷ a full copy's";
    bench.report.finding(&work, measure, (100.0 * seeded / full, 1, "%"), Target::AtMost(5.0));
    Ok(())
}
