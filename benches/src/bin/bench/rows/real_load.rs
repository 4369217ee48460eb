//! A load into a real cluster, which should be the only limit.

use std::process::Command;

use anyhow::Result;
use es_pipe_benches::{SEED, Shape};
use es_pipe_testkit::log_lines;

use super::{OURS, RESUMABLE};
use crate::bench::Bench;
use crate::cluster::{bodies, replay_ready};
use crate::meter::measure;
use crate::peers::{ESPIPE, espipe};
use crate::report::{Target, thousands};

pub(super) fn beside_replay(bench: &Bench) -> Result<()> {
    let logs = bench.workload(Shape::Logs, 100_000)?;
    let work = format!("{} logs into OpenSearch", thousands(logs.documents));
    let cluster = bench.opensearch()?;
    let ready: Vec<_> = bodies(log_lines(SEED).take(logs.documents)).collect();
    let run = |mut loader: Command| {
        cluster
            .load(bench, logs.documents, |index| measure(loader.arg(&logs.input).arg(index.url())))
    };
    let replay = || cluster.load(bench, logs.documents, |index| replay_ready(bench, index, &ready));

    let [ours, resumable, replay, peer] = bench.race(
        &work,
        [
            (OURS, &|| run(bench.es_pipe(&[])?)),
            (RESUMABLE, &|| run(bench.es_pipe_with_checkpoint(&[])?)),
            ("Replay on 3 connections", &replay),
            (ESPIPE, &|| run(espipe(bench, &[])?)),
        ],
    )?;
    let ours_over = ours.wall_seconds / replay.wall_seconds;
    let peer_over = peer.wall_seconds / replay.wall_seconds;
    bench.report.ratio(&work, "Our time ÷ the replay's", ours_over, Target::AtMost(1.15));
    bench.report.ratio(&work, "espipe's time ÷ the replay's", peer_over, Target::None);
    bench.report.checkpoint(&work, resumable, ours);
    Ok(())
}
