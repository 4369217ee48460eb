//! A mirror of a query whose rows have not changed.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use es_pipe_testkit::{TestIndex, launch, unique_name, variables};

use super::offline::write_file;
use crate::bench::Bench;
use crate::meter;
use crate::report::{Target, thousands};

const ROWS: usize = 1_000_000;
const LIMIT_MIB: f64 = 128.0;
const OUTPUT: &str = "rows.ndjson";

pub(super) fn unchanged_rows(bench: &Bench) -> Result<()> {
    let (url, _server) = match env::var(variables::POSTGRES) {
        Ok(url) => (url, None),
        Err(_) => {
            let server = launch::postgres(&bench.cache)?;
            (server.url().to_owned(), Some(server))
        }
    };
    let rows = bench.scaled(ROWS);
    let table = unique_name("orders").replace('-', "_");
    let create = format!(
        "create table {table} as select n as id, n % 5000 as customer, md5(n::text) as reference, \
         (n % 99991 / 100.0)::numeric(9, 2) as total, n % 7 = 0 as is_paid, \
         'Order ' || n || ', to be left at the door' as note, \
         timestamptz '2025-01-01' + n * interval '1 second' as updated_at \
         from generate_series(1, {rows}) n"
    );
    psql(bench, &url, &create)?;
    let query = format!(
        "select id as _id, id - 1 as sequence, customer, reference, total, is_paid, note, updated_at from {table}"
    );
    let result = race(bench, &url, &query, rows);
    psql(bench, &url, &format!("drop table {table}")).and(result)
}

fn race(bench: &Bench, url: &str, query: &str, rows: usize) -> Result<()> {
    let work = format!("A mirror of {} unchanged rows of PostgreSQL", thousands(rows));
    let index = bench.opensearch()?.server().index("orders");
    let checkpoint = format!("{}.json", index.name());
    let mirror = |flags: &[&str]| {
        let mut command = bench.es_pipe(&[url, &index.url(), "--query", query, "--mirror"])?;
        meter::measure(command.args(flags))
    };
    let with_checkpoint = || mirror(&["--checkpoint", &checkpoint]);
    let first = with_checkpoint()?;
    bench.report.measurement(&work, "es-pipe `--mirror`, the first copy", first);
    let held = bench.runtime.block_on(index.count());
    ensure!(held == rows as u64, "the index holds {held} of {rows} rows");

    let before = writes(bench, &index)?;
    let export =
        || write_file(bench, bench.es_pipe(&[url, OUTPUT, "--query", query])?, OUTPUT, rows);
    let [ours, _, exported] = bench.race(
        &work,
        [
            ("es-pipe `--mirror --checkpoint`", &with_checkpoint),
            ("es-pipe `--mirror`", &|| mirror(&[])),
            ("An export of the query", &export),
        ],
    )?;
    let written = (writes(bench, &index)? - before) as f64;
    bench.report.finding(&work, "Writes to the index", (written, 0, ""), Target::AtMost(0.0));
    let ratio = ours.wall_seconds / exported.wall_seconds;
    bench.report.ratio(&work, "Its time ÷ an export's", ratio, Target::AtMost(2.0));
    bench.report.memory(&work, ours, LIMIT_MIB);
    Ok(())
}

/// The documents that the index has ever stored or deleted.
fn writes(bench: &Bench, index: &TestIndex) -> Result<u64> {
    let path = format!("{}/_stats/indexing", index.name());
    let statistics = bench.runtime.block_on(index.server().ok("GET", &path, None));
    let count = |name: &str| statistics["_all"]["primaries"]["indexing"][name].as_u64();
    let counts = count("index_total").zip(count("delete_total"));
    counts.map(|(stored, deleted)| stored + deleted).context("the index has no statistics")
}

fn psql(bench: &Bench, url: &str, statement: &str) -> Result<()> {
    let program = launch::postgres_programs(&bench.cache)?.join("psql");
    let status = Command::new(program).args([url, "--quiet", "--command", statement]).status()?;
    ensure!(status.success(), "psql failed");
    Ok(())
}
