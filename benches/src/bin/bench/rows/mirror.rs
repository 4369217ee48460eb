//! A mirror of a live index: its first copy, a catch-up, following, and the cut-over.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use es_pipe_benches::SEED;
use es_pipe_testkit::log_lines;
use serde_json::{Value, json};

use super::OURS;
use super::live_writer::{FOLLOWING, Writer, longest_waits};
use crate::bench::Bench;
use crate::meter::{self, Sample};
use crate::relay::Relay;
use crate::report::{Target, thousands};

const RACED_LOGS: usize = 200_000;
const LOGS: usize = 1_000_000;
const LIMIT_MIB: f64 = 128.0;
const REPORT: &str = "mirror-report.json";

pub(super) fn live_index(bench: &Bench) -> Result<()> {
    first_copy(bench)?;
    whole_move(bench, bench.scaled(LOGS))
}

pub(super) fn scaling(bench: &Bench) -> Result<()> {
    whole_move(bench, 10 * bench.scaled(LOGS))
}

fn first_copy(bench: &Bench) -> Result<()> {
    let cluster = bench.opensearch()?;
    let documents = bench.scaled(RACED_LOGS);
    let work = format!("A first mirror of {} logs", thousands(documents));
    let source = cluster.filled(bench, documents)?.url();
    let copy = |flags: &[&str]| {
        cluster.load(bench, documents, |index| {
            // Each makes its own target, as it would for a user.
            bench.runtime.block_on(index.server().ok("DELETE", index.name(), None));
            meter::measure(bench.es_pipe_with_checkpoint(&[&source, &index.url()])?.args(flags))
        })
    };
    let [mirror, plain] = bench.race(
        &work,
        [
            ("es-pipe `--mirror`", &|| copy(&["--mirror"])),
            ("A plain copy", &|| copy(&["--with-definitions"])),
        ],
    )?;
    let ratio = mirror.wall_seconds / plain.wall_seconds;
    bench.report.ratio(&work, "Its time ÷ a plain copy's", ratio, Target::AtMost(1.15));
    Ok(())
}

/// One move from start to end, which is long enough to do once.
fn whole_move(bench: &Bench, documents: usize) -> Result<()> {
    let server = bench.opensearch()?.server();
    let runtime = &bench.runtime;
    let report = &bench.report;
    let work = format!("A mirror of {} logs", thousands(documents));
    let from = server.index("old");
    let to = server.index("new");
    let relay = Relay::start(runtime, server.url())?;
    runtime.block_on(from.create(json!({})));
    runtime.block_on(from.load_with_ids(log_lines(SEED).take(documents).enumerate()));
    let mut writer = Writer::new(&from, documents);

    let [input, output] = [&from, &to].map(|index| format!("{}/{}", relay.url(), index.name()));
    let checkpoint = format!("{}.json", to.name());
    let mirror = |flags: &[&str]| -> Result<Command> {
        let mut command =
            bench.es_pipe(&[&input, &output, "--mirror", "--checkpoint", &checkpoint])?;
        command.args(["--report", REPORT]).args(flags);
        Ok(command)
    };
    let mut peak = Sample::default();
    let mut record = |step: &str, mut sample: Sample| {
        sample.wire_bytes = relay.take_bytes();
        peak.peak_mib = peak.peak_mib.max(sample.peak_mib);
        report.measurement(&work, &format!("{OURS}, {step}"), sample);
        sample.wire_bytes
    };

    let full = record("the first copy", meter::measure(&mut mirror(&[])?)?);
    runtime.block_on(writer.write(documents.div_ceil(200)))?;
    let share = 100.0 * record("a catch-up", meter::measure(&mut mirror(&[])?)?) / full;
    let measure = "Bytes of a catch-up after 0.5% changed ÷ a full copy's";
    report.finding(&work, measure, (share, 1, "%"), Target::AtMost(5.0));

    let mut follow = mirror(&["--follow"])?;
    let following = std::thread::spawn(move || meter::measure_for(FOLLOWING, &mut follow));
    let search = format!("{}/_count?q=_id:probe", to.name());
    let has_probe = async || server.ok("GET", &search, None).await["count"] == 1;
    let (_, [writes, deletes]) = runtime.block_on(async {
        tokio::try_join!(
            writer.write_until(|| following.is_finished()),
            longest_waits(&from, has_probe)
        )
    })?;
    record("following", following.join().map_err(|_| anyhow!("the meter failed"))??);
    for (what, wait, limit) in [("write", writes, 3.0), ("delete", deletes, 5.0)] {
        let measure = format!("The longest wait for a {what}, at 1,000 writes a second");
        report.finding(&work, &measure, (wait.as_secs_f64(), 1, " s"), Target::AtMost(limit));
    }

    let mut cut_over = mirror(&["--cut-over"])?;
    let cutting = std::thread::spawn(move || meter::measure(&mut cut_over));
    runtime.block_on(writer.write_until(|| cutting.is_finished()))?;
    record("the cut-over", cutting.join().map_err(|_| anyhow!("the meter failed"))??);
    let ended: Value = serde_json::from_slice(&fs::read(bench.folder().join(REPORT))?)?;
    let blocked =
        ended["mirror"]["blocked_seconds"].as_f64().context("no cut-over was reported")?;
    report.finding(
        &work,
        "Writes blocked at the cut-over",
        (blocked, 1, " s"),
        Target::AtMost(5.0),
    );
    report.memory(&work, peak, LIMIT_MIB);

    let ours = runtime.block_on(from.count());
    let theirs = runtime.block_on(to.count());
    ensure!(ours == theirs, "the source holds {ours} documents, and the target {theirs}");
    Ok(())
}
