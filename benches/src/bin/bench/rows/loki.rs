//! An index to a real Loki. Each run writes as a tenant of its own.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use es_pipe_benches::Shape;
use es_pipe_testkit::unique_name;
use serde_json::Value;

use super::export::LOGS;
use super::memory::LIMIT_MIB;
use super::{OURS, RESUMABLE, ten_times};
use crate::bench::Bench;
use crate::chart::Bars;
use crate::meter::{Sample, measure};
use crate::peers::{ES2LOKI, es2loki};
use crate::report::{Target, thousands};

/// Not the tests' variable, since their Loki has its stock limits.
const VARIABLE: &str = "ES_PIPE_BENCH_LOKI_URL";

/// Both programs put this label on every line.
const COUNT_QUERY: &str = r#"sum(count_over_time({imported="yes"}[2h]))"#;

/// Their values make about 4,600 combinations.
const MANY_LABELS: [&str; 5] = [
    "host=host.name",
    "service=service.name",
    "level=log.level",
    "method=http.request.method",
    "status=http.response.status_code",
];

pub(super) fn beside_es2loki(bench: &Bench) -> Result<()> {
    let Some(loki) = Loki::named(bench)? else { return Ok(()) };
    let logs = bench.workload(Shape::Logs, LOGS)?;
    let work = format!("{} logs from Elasticsearch to Loki", thousands(logs.documents));
    let run = |program| loki.migrate(program, logs.documents);
    let plain = || run(bench.es_pipe(&["migrate"])?);
    plain().context("warming up")?;

    let [ours, resumable, peer] = bench.race(
        &work,
        [
            (OURS, &plain),
            (RESUMABLE, &|| run(bench.es_pipe_with_checkpoint(&["migrate"])?)),
            (ES2LOKI, &|| run(es2loki(bench)?)),
        ],
    )?;
    let cpu = peer.cpu_seconds / ours.cpu_seconds;
    let time = peer.wall_seconds / ours.wall_seconds;
    bench.report.ratio(&work, "es2loki's CPU ÷ ours", cpu, Target::AtLeast(12.0));
    bench.report.ratio(&work, "es2loki's time ÷ ours", time, Target::AtLeast(2.5));
    bench.report.memory(&work, ours, LIMIT_MIB);
    bench.report.checkpoint(&work, resumable, ours);
    bench.report.chart(Bars::new(&work, logs.bytes, ours, (ES2LOKI, peer)));
    Ok(())
}

pub(super) fn many_streams(bench: &Bench) -> Result<()> {
    let Some(loki) = Loki::named(bench)? else { return Ok(()) };
    let logs = bench.scaled(LOGS);
    let work = format!("{} logs into thousands of Loki streams", thousands(logs));
    let run = |labels: &[&str]| {
        let mut migrate = bench.es_pipe(&["migrate"])?;
        migrate.args(labels.iter().flat_map(|label| ["--label", label]));
        loki.migrate(migrate, logs)
    };
    let [many, few] = bench
        .race(&work, [(OURS, &|| run(&MANY_LABELS)), ("es-pipe, into one stream", &|| run(&[]))])?;
    let time = many.wall_seconds / few.wall_seconds;
    bench.report.ratio(&work, "Time ÷ that into one stream", time, Target::AtMost(2.5));
    bench.report.memory(&work, many, LIMIT_MIB);
    Ok(())
}

pub(super) fn scaling(bench: &Bench) -> Result<()> {
    let Some(loki) = Loki::named(bench)? else { return Ok(()) };
    ten_times(bench, "A migration", LOGS, |logs| loki.migrate(bench.es_pipe(&["migrate"])?, logs))
}

struct Loki<'a> {
    bench: &'a Bench,
    url: String,
}

impl<'a> Loki<'a> {
    fn named(bench: &'a Bench) -> Result<Option<Self>> {
        let Ok(url) = std::env::var(VARIABLE) else {
            bench
                .report
                .note(format!("Loki was not measured: set `{VARIABLE}` to a real one's URL."));
            return Ok(None);
        };
        let loki = Self { bench, url: url.trim_end_matches('/').to_owned() };
        let build = loki.get("status/buildinfo", "bench", &[])?;
        let version = build["version"].as_str().filter(|version| !version.is_empty());
        bench.report.note(format!("Server: Loki {}.", version.unwrap_or("of unknown version")));
        Ok(Some(loki))
    }

    fn migrate(&self, mut program: Command, documents: usize) -> Result<Sample> {
        let cluster = self.bench.elasticsearch()?;
        let index = cluster.filled(self.bench, documents)?;
        let tenant = unique_name("bench");
        ensure!(
            self.lines(&tenant)? == 0,
            "Loki does not keep tenants apart: see benches/loki.yaml"
        );
        let sample = measure(program.envs([
            ("ELASTIC_HOSTS", cluster.url()),
            ("ELASTIC_INDEX", index.name()),
            ("LOKI_URL", &self.url),
            ("LOKI_TENANT_ID", &tenant),
        ]))?;
        let lines = self.lines(&tenant)?;
        ensure!(lines == documents, "Loki holds {lines} of {documents} lines");
        Ok(sample)
    }

    fn lines(&self, tenant: &str) -> Result<usize> {
        let answer = self.get("query", tenant, &[("query", COUNT_QUERY)])?;
        Ok(answer["data"]["result"][0]["value"][1].as_str().unwrap_or("0").parse()?)
    }

    fn get(&self, endpoint: &str, tenant: &str, query: &[(&str, &str)]) -> Result<Value> {
        let url = format!("{}/loki/api/v1/{endpoint}", self.url);
        let request = self.bench.http.get(url).query(query);
        self.bench.runtime.block_on(async {
            let reply = request.header("x-scope-orgid", tenant).send().await?;
            Ok(reply.error_for_status()?.json().await?)
        })
    }
}
