//! A month of nightly backups of an index, of which 0.5% changes each day.

use std::fs;
use std::path::Path;

use anyhow::Result;
use es_pipe_benches::{Manner, NullServer, SEED, Tally};
use es_pipe_testkit::{log_lines, unique_name};
use serde_json::json;

use super::OURS;
use super::live_writer::Writer;
use super::memory::LIMIT_MIB;
use crate::bench::Bench;
use crate::meter::{Sample, measure};
use crate::relay::Relay;
use crate::report::{Target, thousands};

const LOGS: usize = 1_000_000;
const NIGHTS: usize = 30;

pub(super) fn thirty_nights(bench: &Bench) -> Result<()> {
    let server = bench.opensearch()?.server();
    let runtime = &bench.runtime;
    let report = &bench.report;
    let documents = bench.scaled(LOGS);
    let work = format!("{NIGHTS} nightly backups of {} logs", thousands(documents));
    let index = server.index("history");
    let relay = Relay::start(runtime, server.url())?;
    runtime.block_on(index.create(json!({})));
    runtime.block_on(index.load_with_ids(log_lines(SEED).take(documents).enumerate()));
    let mut writer = Writer::new(&index, documents);

    let input = format!("{}/{}", relay.url(), index.name());
    let [nightly, full] = ["nightly", "full"].map(|name| unique_name(name) + "/");
    let mut stored = 0.0;
    // The run, and the bytes that it added to the folder.
    let mut back_up = || -> Result<(Sample, f64)> {
        let mut sample = measure(&mut bench.es_pipe(&[&input, &nightly])?)?;
        sample.wire_bytes = relay.take_bytes();
        let before = stored;
        stored = bytes_in(&bench.folder().join(&nightly))? as f64;
        Ok((sample, stored - before))
    };
    let (first, first_stored) = back_up()?;
    report.measurement(&work, &format!("{OURS}, the first night"), first);
    let mut most_read = 0.0_f64;
    let mut most_stored = 0.0_f64;
    for night in 2..=NIGHTS {
        runtime.block_on(writer.write(documents.div_ceil(200)))?;
        let (sample, added) = back_up()?;
        most_read = most_read.max(sample.wire_bytes);
        most_stored = most_stored.max(added);
        if night == NIGHTS {
            report.measurement(&work, &format!("{OURS}, the last night"), sample);
            report.memory(&work, sample, LIMIT_MIB);
        }
    }
    for (how, share) in [
        ("to and from the cluster", most_read / first.wire_bytes),
        ("stored", most_stored / first_stored),
    ] {
        let what = format!("The most bytes {how} in a night after 0.5% changed ÷ the first's");
        report.finding(&work, &what, (100.0 * share, 1, "%"), Target::AtMost(3.0));
    }

    // A server that stores nothing leaves the reading as all that is measured.
    measure(&mut bench.es_pipe(&[&index.url(), &full])?)?;
    let export = unique_name("export") + ".ndjson";
    measure(&mut bench.es_pipe(&[&index.url(), &export])?)?;
    let restore = |folder: &str| {
        let server = NullServer::start(Manner::Answers)?;
        let sample = measure(&mut bench.es_pipe(&[folder, server.url(), "--no-definitions"])?)?;
        server
            .stop()
            .documents
            .expect_those_of(Tally::of_file(&bench.folder().join(&export))?)
            .map(|()| sample)
    };
    let [last, whole] = bench.race(
        &work,
        [
            ("es-pipe, a restore of the last point", &|| restore(&nightly)),
            ("es-pipe, a restore of a full backup", &|| restore(&full)),
        ],
    )?;
    let ratio = last.wall_seconds / whole.wall_seconds;
    report.ratio(&work, "The last point's restore ÷ a full backup's", ratio, Target::AtMost(1.5));
    [nightly, full]
        .iter()
        .try_for_each(|folder| Ok(fs::remove_dir_all(bench.folder().join(folder))?))
}

fn bytes_in(path: &Path) -> Result<u64> {
    match path.is_dir() {
        true => fs::read_dir(path)?.map(|entry| bytes_in(&entry?.path())).sum(),
        false => Ok(path.metadata()?.len()),
    }
}
