//! A move of many indices that all take writes: its requests, and how long it blocks the writers.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use es_pipe_benches::SEED;
use es_pipe_testkit::{Proxy, Server, TestIndex, log_lines, unique_name};
use serde_json::{Value, json};

use super::OURS;
use crate::bench::Bench;
use crate::meter;
use crate::report::Target;

const INDICES: usize = 300;
const LOGS_IN_EACH: usize = 20;
const REPORT: &str = "many-report.json";

pub(super) fn cut_over(bench: &Bench) -> Result<()> {
    let server = bench.opensearch()?.server();
    let runtime = &bench.runtime;
    let report = &bench.report;
    let count = bench.scaled(INDICES).max(2);
    let work = format!("A mirror of {count} indices that all take writes");
    let prefix = unique_name("many");
    let side =
        |side| Vec::from_iter((0..count).map(|n| server.adopt(&format!("{side}{prefix}-{n}"))));
    let sources = side("");
    let targets = side("new-");
    for index in &sources {
        runtime.block_on(index.create(json!({ "settings": { "number_of_replicas": 0 } })));
        runtime.block_on(index.load_with_ids(log_lines(SEED).take(LOGS_IN_EACH).enumerate()));
    }

    let proxy = Proxy::passing(server.url());
    let input = format!("{}/{prefix}-*", proxy.url());
    let output = format!("{}/new-{{_index}}", proxy.url());
    let checkpoint = format!("{prefix}.json");
    let mirror = || {
        bench.es_pipe(&[
            &input,
            &output,
            "--mirror",
            "--checkpoint",
            &checkpoint,
            "--report",
            REPORT,
        ])
    };
    let finding = |measure: &str, requests: usize, limit| {
        report.finding(&work, measure, (requests as f64, 0, ""), Target::AtMost(limit));
    };
    report.measurement(&work, &format!("{OURS}, the first copy"), meter::measure(&mut mirror()?)?);
    let before = proxy.requests().len();
    report.measurement(&work, &format!("{OURS}, nothing to do"), meter::measure(&mut mirror()?)?);
    finding("Requests of a run with nothing to do", proxy.requests().len() - before, 50.0);

    let mut cut_over = mirror()?;
    cut_over.arg("--cut-over");
    let cutting = std::thread::spawn(move || meter::measure(&mut cut_over));
    runtime.block_on(write_until(server, &sources, || cutting.is_finished()));
    let sample = cutting.join().map_err(|_| anyhow!("the meter failed"))??;
    report.measurement(&work, &format!("{OURS}, the cut-over"), sample);
    let requests = proxy.requests();
    let blocked = requests.iter().skip_while(|request| !request.path.ends_with("/_block/write"));
    finding("Requests under the block", blocked.count(), 600.0);
    let ended: Value = serde_json::from_slice(&fs::read(bench.folder().join(REPORT))?)?;
    let seconds =
        ended["mirror"]["blocked_seconds"].as_f64().context("no cut-over was reported")?;
    report.finding(&work, "Writes blocked", (seconds, 1, " s"), Target::AtMost(10.0));

    for (from, to) in sources.iter().zip(&targets) {
        let counts = [from, to].map(|index| runtime.block_on(index.count()));
        ensure!(counts[0] == counts[1], "{} and its target hold {counts:?} documents", from.name());
    }
    Ok(())
}

/// Each second, adds a document to each index and deletes its oldest. The block refuses the last.
async fn write_until(server: &Server, indices: &[TestIndex], is_over: impl Fn() -> bool) {
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    for (oldest, line) in
        log_lines(SEED).take(LOGS_IN_EACH).collect::<Vec<_>>().iter().cycle().enumerate()
    {
        ticks.tick().await;
        if is_over() {
            break;
        }
        let operations = |index: &TestIndex| {
            let key = |id: usize| json!({ "_index": index.name(), "_id": id.to_string() });
            let new = json!({ "index": key(oldest + LOGS_IN_EACH) });
            format!("{new}\n{line}\n{}\n", json!({ "delete": key(oldest) }))
        };
        let body = indices.iter().map(operations).collect();
        server.request_text("POST", "_bulk?filter_path=errors", Some(body)).await;
    }
}
