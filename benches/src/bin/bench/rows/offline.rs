//! Loads into a server that stores nothing, where the client's own cost is all there is.

use std::fs::{self, File};
use std::process::Command;

use anyhow::{Result, ensure};
use es_pipe_benches::{Manner, NullServer, Shape, Tally, Workload};
use serde_json::Value;

use super::{OURS, RESUMABLE, ten_times};
use crate::bench::{Bench, Entrant};
use crate::chart::Bars;
use crate::floor::Floor;
use crate::meter::{Sample, measure};
use crate::peers::{ESPIPE, espipe};
use crate::report::{Target, thousands};

pub(super) const LOGS: usize = 200_000;
const PAGES: usize = 5000;

pub(super) fn file(bench: &Bench) -> Result<()> {
    let logs = bench.workload(Shape::Logs, LOGS)?;
    let work = format!("{} logs from a file", thousands(logs.documents));
    let (ours, peer) = race_files(bench, &work, &logs, &[], 11.0)?;
    let wire = ours.wire_bytes / peer.wire_bytes;
    bench.report.ratio(&work, "Our bytes on the wire ÷ espipe's", wire, Target::AtMost(1.3));
    bench.report.memory(&work, ours, 64.0);
    bench.report.cores(&work, ours);

    let floor = floor(bench, &logs)?;
    let per_gigabyte = |seconds| seconds / (logs.bytes as f64 / 1e9);
    bench.report.note(format!(
        "The floor, in CPU seconds per GB of logs: {:.2} to check the JSON, and {:.2} to gzip it.",
        per_gigabyte(floor.check),
        per_gigabyte(floor.gzip),
    ));
    above_floor(bench, &work, floor.check + floor.gzip, ours, peer);
    Ok(())
}

pub(super) fn stdin(bench: &Bench) -> Result<()> {
    race_stdin(bench, "from stdin", &[], 4.0, |floor| floor.check + floor.gzip)
}

pub(super) fn stdin_plain(bench: &Bench) -> Result<()> {
    race_stdin(bench, "from stdin with `-z`", &["-z"], 5.0, |floor| floor.check)
}

pub(super) fn format(bench: &Bench, shape: Shape) -> Result<()> {
    let (what, documents, espipe_flags, target): (_, _, &[_], _) = match shape {
        Shape::Csv => ("rows of CSV", LOGS, &[], 3.0),
        Shape::JsonArray => ("logs in a JSON array", LOGS, &["--split", "/"], 3.0),
        Shape::MarkdownFiles => ("Markdown files", PAGES, &[], 1.0),
        _ => ("logs with `_id`", LOGS, &[], 3.0),
    };
    let workload = bench.workload(shape, documents)?;
    let work = format!("{} {what}", thousands(workload.documents));
    race_files(bench, &work, &workload, espipe_flags, target).map(drop)
}

/// No server takes a share of the machine here.
pub(super) fn cores(bench: &Bench) -> Result<()> {
    const OUTPUT: &str = "out.ndjson.gz";
    const REPORT: &str = "report.json";
    let logs = bench.workload(Shape::Logs, LOGS)?;
    let check = || {
        let flags = ["--dry-run", "--report", REPORT, &logs.input, OUTPUT];
        let sample = measure(&mut bench.es_pipe(&flags)?)?;
        let report: Value = serde_json::from_slice(&fs::read(bench.folder().join(REPORT))?)?;
        ensure!(report["read"] == logs.documents, "the dry run's report is {report}");
        Ok(sample)
    };
    let write =
        || write_file(bench, bench.es_pipe(&[&logs.input, OUTPUT])?, OUTPUT, logs.documents);
    let jobs: [Entrant<'_>; 2] = [("with `--dry-run`", &check), ("to a `.gz` file", &write)];
    for (how, run) in jobs {
        let work = format!("{} logs {how}", thousands(logs.documents));
        let [ours] = bench.race(&work, [(OURS, run)])?;
        bench.report.cores(&work, ours);
    }
    Ok(())
}

pub(super) fn small_files(bench: &Bench) -> Result<()> {
    let documents = bench.scaled(LOGS);
    let folder = bench.folder().join("small");
    fs::create_dir(&folder)?;
    for (number, log) in es_pipe_testkit::log_lines(1).take(documents).enumerate() {
        fs::write(folder.join(format!("{number}.ndjson")), log + "\n")?;
    }
    let files = Workload { input: "small/*.ndjson".into(), documents, bytes: 0 };
    let work = format!("{} files of one log", thousands(documents));
    let run = |loader| load(loader, &files.input, &files);
    let [plain, resumable] = bench.race(
        &work,
        [
            (OURS, &|| run(bench.es_pipe(&[])?)),
            (RESUMABLE, &|| run(bench.es_pipe_with_checkpoint(&[])?)),
        ],
    )?;
    let ratio = resumable.cpu_seconds / plain.cpu_seconds;
    bench.report.ratio(&work, "CPU with a checkpoint ÷ without", ratio, Target::AtMost(1.25));
    bench.report.memory(&work, resumable, 128.0);
    Ok(fs::remove_dir_all(folder)?)
}

pub(super) fn scaling(bench: &Bench) -> Result<()> {
    ten_times(bench, "A load", LOGS, |documents| {
        let logs = Workload::make(Shape::Logs, documents, bench.folder())?;
        load(bench.es_pipe(&[])?, &logs.input, &logs)
    })
}

/// By ten times the size every buffer has filled, so from there on memory must stay level.
pub(super) fn memory_bound(bench: &Bench) -> Result<()> {
    const WORK: &str = "A load of a hundred times the size";
    let run = |times: usize| {
        let logs = bench.workload(Shape::Logs, times * LOGS)?;
        let sample = load(bench.es_pipe(&[])?, &logs.input, &logs)?;
        let name = format!("{OURS}, {} logs", thousands(logs.documents));
        bench.report.measurement(WORK, &name, sample);
        fs::remove_file(bench.folder().join(&logs.input))?;
        anyhow::Ok(sample)
    };
    let tenfold = run(10)?;
    let hundredfold = run(100)?;
    let growth = hundredfold.peak_mib / tenfold.peak_mib;
    bench.report.ratio(WORK, "Growth in memory from ten times", growth, Target::AtMost(1.1));
    bench.report.memory(WORK, hundredfold, 128.0);
    Ok(())
}

/// Runs a loader, and checks that each document reached the server once.
pub(super) fn load(mut loader: Command, input: &str, workload: &Workload) -> Result<Sample> {
    load_with(workload, |server| measure(loader.args([input, server.url()])))
}

/// The same for a loader that `run` points at the server.
pub(super) fn load_with(
    workload: &Workload,
    run: impl FnOnce(&NullServer) -> Result<Sample>,
) -> Result<Sample> {
    let server = NullServer::start(Manner::Answers)?;
    let sample = run(&server)?;
    let received = server.stop();
    received.documents.expect(workload.documents)?;
    Ok(Sample { wire_bytes: received.wire_bytes as f64, ..sample })
}

/// Runs a program that writes `output`, and checks that each document is there once.
pub(super) fn write_file(
    bench: &Bench,
    mut program: Command,
    output: &str,
    documents: usize,
) -> Result<Sample> {
    let sample = measure(&mut program)?;
    let path = bench.folder().join(output);
    let tally = Tally::of_file(&path)?;
    fs::remove_file(path)?;
    tally.expect(documents)?;
    Ok(sample)
}

/// Returns our sample and espipe's.
fn race_files(
    bench: &Bench,
    work: &str,
    workload: &Workload,
    espipe_flags: &[&str],
    target: f64,
) -> Result<(Sample, Sample)> {
    let run = |loader| load(loader, &workload.input, workload);
    let [ours, resumable, peer] = bench.race(
        work,
        [
            (OURS, &|| run(bench.es_pipe(&[])?)),
            (RESUMABLE, &|| run(bench.es_pipe_with_checkpoint(&[])?)),
            (ESPIPE, &|| run(espipe(bench, espipe_flags)?)),
        ],
    )?;
    beside_espipe(bench, work, workload, (ours, peer), target);
    bench.report.checkpoint(work, resumable, ours);
    Ok((ours, peer))
}

fn race_stdin(
    bench: &Bench,
    how: &str,
    flags: &[&str],
    target: f64,
    least_cpu: fn(Floor) -> f64,
) -> Result<()> {
    let logs = bench.workload(Shape::Logs, LOGS)?;
    let work = format!("{} logs {how}", thousands(logs.documents));
    let run = |mut loader: Command| {
        loader.stdin(File::open(bench.folder().join(&logs.input))?);
        load(loader, "-", &logs)
    };
    let [ours, peer] = bench.race(
        &work,
        [(OURS, &|| run(bench.es_pipe(flags)?)), (ESPIPE, &|| run(espipe(bench, flags)?))],
    )?;
    beside_espipe(bench, &work, &logs, (ours, peer), target);
    above_floor(bench, &work, least_cpu(floor(bench, &logs)?), ours, peer);
    Ok(())
}

fn beside_espipe(bench: &Bench, work: &str, input: &Workload, pair: (Sample, Sample), target: f64) {
    let (ours, peer) = pair;
    let ratio = peer.cpu_seconds / ours.cpu_seconds;
    bench.report.ratio(work, "espipe's CPU ÷ ours", ratio, Target::AtLeast(target));
    bench.report.chart(Bars::new(work, input.bytes, ours, (ESPIPE, peer)));
}

fn floor(bench: &Bench, logs: &Workload) -> Result<Floor> {
    Floor::measure(&fs::read_to_string(bench.folder().join(&logs.input))?)
}

fn above_floor(bench: &Bench, work: &str, floor: f64, ours: Sample, peer: Sample) {
    bench.report.ratio(work, "Our CPU ÷ the floor", ours.cpu_seconds / floor, Target::None);
    bench.report.ratio(work, "espipe's CPU ÷ the floor", peer.cpu_seconds / floor, Target::None);
}
