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
