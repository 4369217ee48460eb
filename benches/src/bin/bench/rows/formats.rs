//! Parquet and plain logs, from a file to a file.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use es_pipe_benches::{Shape, Tally, Workload};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::offline::{LOGS, write_file};
use super::{OURS, ten_times};
use crate::bench::Bench;
use crate::meter::{Sample, measure};
use crate::peers::{DUCKDB, duckdb};
use crate::report::{Target, thousands};

const LINES: &str = "out.ndjson";
const ROWS: &str = "out.parquet";
const FOLLOWED_LINES: u64 = 20;

pub(super) fn parquet(bench: &Bench) -> Result<()> {
    let logs = bench.workload(Shape::Logs, LOGS)?;
    let copy = |from: &str, to: &str| duckdb(bench, &format!("COPY (FROM '{from}') TO '{to}'"));
    // Each one's file is read back by the other.
    let checked =
        |sample: Sample, reader| write_file(bench, reader, LINES, logs.documents).map(|_| sample);
    let ours = || checked(measure(&mut bench.es_pipe(&[&logs.input, ROWS])?)?, copy(ROWS, LINES)?);
    // By default DuckDB takes its schema from a sample, which a later record may not fit.
    let whole = format!("COPY (FROM read_json('{}', sample_size=-1)) TO '{ROWS}'", logs.input);
    let peer = || checked(measure(&mut duckdb(bench, &whole)?)?, bench.es_pipe(&[ROWS, LINES])?);
    let work = format!("{} logs to Parquet", thousands(logs.documents));
    let [ours, peer] = beside_duckdb(bench, &work, &ours, &peer)?;
    let time = peer.wall_seconds / ours.wall_seconds;
    bench.report.ratio(&work, "DuckDB's time ÷ ours", time, Target::AtLeast(1.5));

    let logs = bench.workload(Shape::Logs, 5 * LOGS)?;
    measure(&mut copy(&logs.input, ROWS)?)?;
    let ours = || write_file(bench, bench.es_pipe(&[ROWS, LINES])?, LINES, logs.documents);
    let peer = || write_file(bench, copy(ROWS, LINES)?, LINES, logs.documents);
    beside_duckdb(bench, &format!("{} logs from Parquet", thousands(logs.documents)), &ours, &peer)
        .map(drop)
}

fn beside_duckdb(
    bench: &Bench,
    work: &str,
    ours: &dyn Fn() -> Result<Sample>,
    peer: &dyn Fn() -> Result<Sample>,
) -> Result<[Sample; 2]> {
    let [ours, peer] = bench.race(work, [(OURS, ours), (DUCKDB, peer)])?;
    let cpu = ours.cpu_seconds / peer.cpu_seconds;
    let memory = ours.peak_mib / peer.peak_mib;
    bench.report.ratio(work, "Our CPU ÷ DuckDB's", cpu, Target::AtMost(1.0));
    bench.report.ratio(work, "Our memory ÷ DuckDB's", memory, Target::AtMost(0.5));
    Ok([ours, peer])
}

pub(super) fn parquet_scaling(bench: &Bench) -> Result<()> {
    let there_and_back = |documents| -> Result<[Sample; 2]> {
        let logs = Workload::make(Shape::Logs, documents, bench.folder())?;
        let written = measure(&mut bench.es_pipe(&[&logs.input, ROWS])?)?;
        Ok([written, write_file(bench, bench.es_pipe(&[ROWS, LINES])?, LINES, documents)?])
    };
    ten_times(bench, "Writing Parquet", LOGS, |documents| Ok(there_and_back(documents)?[0]))?;
    ten_times(bench, "Reading Parquet", LOGS, |documents| Ok(there_and_back(documents)?[1]))
}

pub(super) fn lines(bench: &Bench) -> Result<()> {
    let logs = bench.workload(Shape::Logs, LOGS)?;
    let work = format!("{} lines of a plain log", thousands(logs.documents));
    let plain = || from_plain_log(bench, logs.documents);
    let json = || write_file(bench, bench.es_pipe(&[&logs.input, LINES])?, LINES, logs.documents);
    let [plain, json] = bench.race(&work, [(OURS, &plain), ("es-pipe, as NDJSON", &json)])?;
    let time = plain.wall_seconds / json.wall_seconds;
    bench.report.ratio(&work, "Time ÷ NDJSON's", time, Target::AtMost(1.0));
    ten_times(bench, "A plain log", LOGS, |documents| from_plain_log(bench, documents))
}

/// The same logs, with as many bytes, but with spaces for their quotes.
fn from_plain_log(bench: &Bench, documents: usize) -> Result<Sample> {
    let name = format!("plain-{documents}.log");
    if let Ok(file) = File::create_new(bench.folder().join(&name)) {
        let mut file = BufWriter::new(file);
        for line in es_pipe_testkit::log_lines(1).take(documents) {
            writeln!(file, "{}", line.replace('"', " "))?;
        }
        file.into_inner()?.sync_all()?;
    }
    let sample = measure(&mut bench.es_pipe(&[&name, LINES])?)?;
    let mut tally = Tally::default();
    for line in
        std::io::BufRead::lines(std::io::BufReader::new(File::open(bench.folder().join(LINES))?))
    {
        tally.add(line?.replace("sequence :", "sequence\":").as_bytes());
    }
    fs::remove_file(bench.folder().join(LINES))?;
    tally.expect(documents).map(|()| sample)
}

/// With a pattern for stack traces, a line must also wait to see if another continues it.
pub(super) fn follow(bench: &Bench) -> Result<()> {
    for (how, flags) in [("", &[][..]), (" with `--record-start`", &["--record-start", "^\\S"])] {
        let longest = bench.runtime.block_on(longest_delay(bench, flags))?;
        let work = format!("A followed log{how}");
        let figure = (longest.as_secs_f64(), 2, " s");
        bench.report.finding(&work, "Longest wait for a line", figure, Target::AtMost(1.0));
    }
    Ok(())
}

async fn longest_delay(bench: &Bench, flags: &[&str]) -> Result<Duration> {
    let path = bench.folder().join("followed.log");
    let mut log = File::create(&path)?;
    let mut command = tokio::process::Command::new(&bench.binary);
    command.arg(&path).args(["-", "--follow", "--quiet"]).args(flags).env_clear();
    let mut follower = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut shown = BufReader::new(follower.stdout.take().context("no stdout")?).lines();
    let mut longest = Duration::ZERO;
    for number in 0..=FOLLOWED_LINES {
        // Uneven, so that lines come at every moment between two looks.
        tokio::time::sleep(Duration::from_millis(number * 37 % 250)).await;
        log.write_all(format!("line {number}\n").as_bytes())?;
        let written = Instant::now();
        let line = tokio::time::timeout(Duration::from_secs(30), shown.next_line()).await??;
        ensure!(line == Some(format!(r#"{{"message":"line {number}"}}"#)), "{line:?} showed");
        // The first one waits for the program to start.
        longest = if number == 0 { longest } else { longest.max(written.elapsed()) };
    }
    follower.kill().await?;
    Ok(longest)
}
