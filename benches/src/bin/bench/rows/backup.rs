//! An index to a backup on a real S3 server, and back.

use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use es_pipe_benches::{Manner, NullServer};
use es_pipe_testkit::launch::{self, Running};
use es_pipe_testkit::{TestBucket, unique_name, variables};

use super::export::{LOGS, WARM_UP_RUNS};
use super::memory::LIMIT_MIB;
use super::offline::write_file;
use super::{OURS, RESUMABLE, time_at_ten_times};
use crate::bench::Bench;
use crate::meter::{Sample, measure};
use crate::peers::{ELASTICDUMP, elasticdump};
use crate::report::{Target, thousands};

const EXPORT: &str = "backup.ndjson.gz";

pub(super) struct S3<'a> {
    bench: &'a Bench,
    pub(super) bucket: TestBucket,
    _running: Option<Running>,
}

impl<'a> S3<'a> {
    pub(super) fn start(bench: &'a Bench) -> Result<Self> {
        if env::var_os(variables::S3).is_some() {
            return Ok(Self { bench, bucket: TestBucket::shared(), _running: None });
        }
        let running = launch::s3(&bench.cache)?;
        Ok(Self { bench, bucket: TestBucket::at(running.url()), _running: Some(running) })
    }

    fn measure(&self, mut program: Command) -> Result<Sample> {
        measure(program.envs(self.bucket.variables()))
    }

    /// Runs what writes to `address`, and counts what is there outside the measured time.
    fn write(&self, program: Command, address: &str, documents: usize) -> Result<Sample> {
        let sample = self.measure(program)?;
        self.check(address, documents).map(|()| sample)
    }

    fn check(&self, address: &str, documents: usize) -> Result<()> {
        let mut reader = self.bench.es_pipe(&[address, "check.ndjson"])?;
        reader.envs(self.bucket.variables());
        write_file(self.bench, reader, "check.ndjson", documents).map(drop)
    }

    /// A backup of this many logs in `folder`, which it replaces.
    fn back_up(&self, mut es_pipe: Command, folder: &str, documents: usize) -> Result<Sample> {
        let index = self.bench.opensearch()?.filled(self.bench, documents)?;
        let address = self.bucket.address(folder);
        es_pipe.args([&index.url(), &address, "--with-definitions", "--full", "--keep-last", "1"]);
        self.write(es_pipe, &address, documents)
    }
}

pub(super) fn beside_elasticdump(bench: &Bench) -> Result<()> {
    let s3 = S3::start(bench)?;
    let documents = bench.scaled(LOGS);
    let work = format!("{} logs from OpenSearch to S3", thousands(documents));
    let url = bench.opensearch()?.filled(bench, documents)?.url();
    let backup = || s3.back_up(bench.es_pipe(&[])?, "nightly/", documents);
    let export = || {
        let sample = s3.write(bench.es_pipe(&[&url, EXPORT])?, EXPORT, documents)?;
        Ok(fs::remove_file(bench.folder().join(EXPORT)).map(|()| sample)?)
    };
    let dump = || {
        let mut dump = elasticdump(bench)?;
        let address = s3.bucket.address(&(unique_name("dump") + ".ndjson.gz"));
        let [endpoint, region, id, secret, _] = s3.bucket.variables().map(|(_, value)| value);
        dump.args([&format!("--input={url}"), &format!("--output={address}"), "--limit=5000"]);
        dump.args(["--s3Endpoint", endpoint, "--s3Region", region, "--s3ForcePathStyle=true"]);
        dump.args(["--s3AccessKeyId", id, "--s3SecretAccessKey", secret, "--s3Compress=true"]);
        s3.write(dump, &address, documents)
    };
    (0..WARM_UP_RUNS).try_for_each(|_| backup().map(drop))?;

    let [ours, resumable, export, peer] = bench.race(
        &work,
        [
            (OURS, &backup),
            (RESUMABLE, &|| s3.back_up(bench.es_pipe_with_checkpoint(&[])?, "nightly/", documents)),
            ("es-pipe, to a local `.ndjson.gz`", &export),
            (ELASTICDUMP, &dump),
        ],
    )?;
    let report = &bench.report;
    let seconds = ours.wall_seconds;
    report.ratio(
        &work,
        "elasticdump's time ÷ ours",
        peer.wall_seconds / seconds,
        Target::AtLeast(4.0),
    );
    report.ratio(
        &work,
        "Our time ÷ our export's",
        seconds / export.wall_seconds,
        Target::AtMost(1.25),
    );
    report.memory(&work, ours, LIMIT_MIB);
    report.checkpoint(&work, resumable, ours);
    Ok(())
}

pub(super) fn restore(bench: &Bench) -> Result<()> {
    let s3 = S3::start(bench)?;
    let documents = bench.scaled(LOGS);
    let cluster = bench.opensearch()?;
    let work = format!("{} logs from S3 into OpenSearch", thousands(documents));
    let backup = s3.bucket.address("nightly/");
    s3.back_up(bench.es_pipe(&[])?, "nightly/", documents)?;
    // The file has the same ids, which cost the server more than none.
    s3.measure(bench.es_pipe(&[&backup, EXPORT])?)?;
    let load = |input: &str| {
        cluster.load(bench, documents, |index| s3.measure(bench.es_pipe(&[input, &index.url()])?))
    };

    let [ours, file] = bench.race(
        &work,
        [(OURS, &|| load(&backup)), ("es-pipe, from a local `.ndjson.gz`", &|| load(EXPORT))],
    )?;
    let ratio = ours.wall_seconds / file.wall_seconds;
    bench.report.ratio(&work, "Our time ÷ our load's", ratio, Target::AtMost(1.25));
    bench.report.memory(&work, ours, LIMIT_MIB);
    Ok(fs::remove_file(bench.folder().join(EXPORT))?)
}

/// Memory grows until the parts are full, so only its limit is a target.
pub(super) fn scaling(bench: &Bench) -> Result<()> {
    let s3 = S3::start(bench)?;
    let [_, large] =
        time_at_ten_times(bench, "A backup of ten times the size", LOGS, |documents| {
            s3.back_up(bench.es_pipe(&[])?, &format!("{documents}/"), documents)
        })?;
    bench.report.memory("A backup of ten times the size", large, LIMIT_MIB);
    let [_, large] =
        time_at_ten_times(bench, "A restore of ten times the size", LOGS, |documents| {
            let server = NullServer::start(Manner::Answers)?;
            let backup = s3.bucket.address(&format!("{documents}/"));
            let sample =
                s3.measure(bench.es_pipe(&[&backup, server.url(), "--no-definitions"])?)?;
            server.stop().documents.expect(documents).map(|()| sample)
        })?;
    bench.report.memory("A restore of ten times the size", large, LIMIT_MIB);
    Ok(())
}
