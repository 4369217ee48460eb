//! An index to a file.

use anyhow::Result;
use es_pipe_benches::Shape;

use super::memory::LIMIT_MIB;
use super::offline::write_file;
use super::{OURS, RESUMABLE, ten_times};
use crate::bench::Bench;
use crate::chart::Bars;
use crate::cluster::bare_scroll;
use crate::peers::{ELASTICDUMP, elasticdump};
use crate::report::{Target, thousands};

pub(super) const LOGS: usize = 100_000;
const OUTPUT: &str = "export.ndjson";
/// Enough for the JVM to compile its search code.
pub(super) const WARM_UP_RUNS: usize = 3;

pub(super) fn beside_elasticdump(bench: &Bench) -> Result<()> {
    let logs = bench.workload(Shape::Logs, LOGS)?;
    let work = format!("{} logs from OpenSearch to a file", thousands(logs.documents));
    let index = bench.opensearch()?.filled(bench, logs.documents)?;
    let url = index.url();
    let run = |program| write_file(bench, program, OUTPUT, logs.documents);
    let plain = || run(bench.es_pipe(&[&url, OUTPUT])?);
    let dump = || {
        let mut dump = elasticdump(bench)?;
        dump.args([&format!("--input={url}"), &format!("--output={OUTPUT}"), "--limit=5000"]);
        run(dump)
    };
    for _ in 0..WARM_UP_RUNS {
        plain()?;
    }

    let [ours, resumable, scroll, peer] = bench.race(
        &work,
        [
            (OURS, &plain),
            (RESUMABLE, &|| run(bench.es_pipe_with_checkpoint(&[&url, OUTPUT])?)),
            ("A bare scroll", &|| bare_scroll(bench, &index, logs.documents)),
            (ELASTICDUMP, &dump),
        ],
    )?;
    let ratio = peer.wall_seconds / ours.wall_seconds;
    bench.report.ratio(&work, "elasticdump's time ÷ ours", ratio, Target::AtLeast(4.0));
    let over_scroll = ours.wall_seconds / scroll.wall_seconds;
    bench.report.ratio(&work, "Our time ÷ a bare scroll's", over_scroll, Target::None);
    bench.report.memory(&work, ours, LIMIT_MIB);
    bench.report.checkpoint(&work, resumable, ours);
    bench.report.chart(Bars::new(&work, logs.bytes, ours, (ELASTICDUMP, peer)));
    Ok(())
}

pub(super) fn several_shards(bench: &Bench) -> Result<()> {
    const SHARDS: u32 = 4;
    let documents = bench.scaled(2 * LOGS);
    let work = format!("{} logs from {SHARDS} shards to a file", thousands(documents));
    let index = bench.opensearch()?.sharded(bench, documents, SHARDS)?;
    let url = index.url();
    let run = |flags: &[&str]| {
        write_file(bench, bench.es_pipe(&[&[&url, OUTPUT], flags].concat())?, OUTPUT, documents)
    };
    for _ in 0..WARM_UP_RUNS {
        run(&[])?;
    }
    let [ours, sliced @ ..] = bench.race(
        &work,
        [
            (OURS, &|| run(&[])),
            ("es-pipe `--slices 1`", &|| run(&["--slices", "1"])),
            ("es-pipe `--slices 2`", &|| run(&["--slices", "2"])),
            ("es-pipe `--slices 4`", &|| run(&["--slices", "4"])),
            ("es-pipe `--slices 8`", &|| run(&["--slices", "8"])),
        ],
    )?;
    let best = sliced.iter().map(|sample| sample.wall_seconds).fold(f64::INFINITY, f64::min);
    let time = ours.wall_seconds / best;
    bench.report.ratio(&work, "Time ÷ that with the best `--slices`", time, Target::AtMost(1.1));
    Ok(())
}

/// Reads Elasticsearch, so as to share the large index with the migration.
pub(super) fn scaling(bench: &Bench) -> Result<()> {
    let cluster = bench.elasticsearch()?;
    let run = |documents| {
        let url = cluster.filled(bench, documents)?.url();
        write_file(bench, bench.es_pipe(&[&format!("es+{url}"), OUTPUT])?, OUTPUT, documents)
    };
    for _ in 0..WARM_UP_RUNS {
        run(bench.scaled(LOGS))?;
    }
    ten_times(bench, "An export", LOGS, run)
}
