//! The level of concurrency that es-pipe finds, beside the best that a user could have set.

use std::time::Duration;

use anyhow::{Context, Result};
use es_pipe_benches::Shape;
use es_pipe_testkit::launch::SearchServer;
use es_pipe_testkit::{Fault, Proxy};

use super::OURS;
use crate::bench::Bench;
use crate::cluster::Cluster;
use crate::meter::measure;
use crate::report::{Target, thousands};

const LOGS: usize = 50_000;
/// A hundred requests, so that there is time to adapt.
const BATCH_SIZE: usize = 500;
const FIXED_LEVELS: [&str; 5] = ["1", "2", "4", "8", "16"];

pub(super) fn beside_fixed(bench: &Bench) -> Result<()> {
    let healthy = bench.opensearch()?;
    compare(bench, "A healthy server", healthy, None)?;
    compare(bench, "A server 50 ms away", healthy, Some(Duration::from_millis(50)))?;
    let cramped = SearchServer::main().setting("thread_pool.write.queue_size", 1);
    compare(bench, "A server with a write queue of 1", &Cluster::start(bench, cramped)?, None)
}

fn compare(bench: &Bench, server: &str, cluster: &Cluster, delay: Option<Duration>) -> Result<()> {
    let logs = bench.workload(Shape::Logs, LOGS)?;
    let batch_size = bench.scaled(BATCH_SIZE).to_string();
    let work =
        &format!("{server}: {} logs, `--batch-size {batch_size}`", thousands(logs.documents));
    let run = |flags: &[&str]| {
        let proxy =
            delay.map(|delay| Proxy::start(cluster.url(), move |_| Fault::DelayBefore(delay)));
        cluster.load(bench, logs.documents, |index| {
            let url = proxy.as_ref().map_or_else(|| index.url(), |proxy| proxy.url_of(index));
            measure(bench.es_pipe(flags)?.args(["--batch-size", &batch_size, &logs.input, &url]))
        })
    };
    let fixed = |level: &str| run(&["--fixed-concurrency", "--max-requests", level]);

    // One run of each level picks the best, which is then measured afresh: its first was lucky.
    let mut trials = Vec::new();
    for level in FIXED_LEVELS {
        let seconds = fixed(level)?.wall_seconds;
        eprintln!("  {work}, fixed at {level}: {seconds:.2} s");
        trials.push((level, seconds));
    }
    let (level, _) = trials.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).context("no levels")?;

    let name = format!("{OURS} fixed at {level}");
    let [adaptive, best] = bench.race(work, [(OURS, &|| run(&[])), (&name, &|| fixed(level))])?;
    let measure = format!("Adaptive time ÷ the best fixed level's ({level})");
    bench.report.ratio(work, &measure, adaptive.wall_seconds / best.wall_seconds, Target::None);
    Ok(())
}
