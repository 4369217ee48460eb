//! The feed of a busy index: how soon a change shows, and in how much memory.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};

use anyhow::{Result, anyhow};
use es_pipe_benches::SEED;
use es_pipe_testkit::log_lines;
use serde_json::json;

use super::OURS;
use super::live_writer::{FOLLOWING, Writer, longest_waits};
use crate::bench::Bench;
use crate::meter;
use crate::report::{Target, thousands};

const LOGS: usize = 1_000_000;

pub(super) fn following(bench: &Bench) -> Result<()> {
    let documents = bench.scaled(LOGS);
    let work = format!("The feed of {} logs", thousands(documents));
    let runtime = &bench.runtime;
    let index = bench.opensearch()?.server().index("feed");
    runtime.block_on(index.create(json!({})));
    runtime.block_on(index.load_with_ids(log_lines(SEED).take(documents).enumerate()));
    let output = format!("{}.ndjson", index.name());
    let checkpoint = format!("{}.json", index.name());
    let feed = || {
        bench.es_pipe_appending_to(
            &output,
            &[&index.url(), "-", "--changes", "--checkpoint", &checkpoint],
        )
    };

    let first = meter::measure(&mut feed()?)?;
    bench.report.measurement(&work, &format!("{OURS}, the first run"), first);

    let mut lines = BufReader::new(File::open(bench.folder().join(&output))?);
    lines.seek(SeekFrom::End(0))?;
    let mut line = String::new();
    let mut is_there = false;
    let has_probe = async || {
        while lines.read_line(&mut line).is_ok() && line.ends_with('\n') {
            if line.contains(r#""_id":"probe""#) {
                is_there = line.contains(r#""op":"index""#);
            }
            line.clear();
        }
        is_there
    };
    let mut follow = feed()?;
    follow.arg("--follow");
    let following = std::thread::spawn(move || meter::measure_for(FOLLOWING, &mut follow));
    let mut writer = Writer::new(&index, documents);
    let (_, [writes, deletes]) = runtime.block_on(async {
        let writing = writer.write_until(|| following.is_finished());
        tokio::try_join!(writing, longest_waits(&index, has_probe))
    })?;
    let mut sample = following.join().map_err(|_| anyhow!("the meter failed"))??;
    bench.report.measurement(&work, &format!("{OURS}, following"), sample);
    for (what, wait, limit) in [("write", writes, 2.0), ("delete", deletes, 3.0)] {
        let measure = format!("The longest wait for a {what}, at 1,000 writes a second");
        bench.report.finding(&work, &measure, (wait.as_secs_f64(), 1, " s"), Target::AtMost(limit));
    }
    sample.peak_mib = sample.peak_mib.max(first.peak_mib);
    bench.report.memory(&work, sample, 128.0);
    Ok(())
}
