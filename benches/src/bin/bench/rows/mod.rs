//! What is measured, against whom, and with which targets.

mod backup;
mod concurrency;
mod export;
mod feed;
mod formats;
mod history;
mod live_writer;
mod loaders;
mod loki;
mod many_indices;
mod memory;
mod mirror;
mod offline;
mod real_load;
mod snapshots;
mod sync;
mod transforms;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
use es_pipe_benches::Shape;

use crate::bench::Bench;
use crate::meter::Sample;
use crate::report::Target;

/// The names in the report of es-pipe's two usual entrants.
const OURS: &str = "es-pipe";
const RESUMABLE: &str = "es-pipe `--checkpoint`";

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Row {
    /// Logs from a file to a server that stores nothing, beside espipe
    File,
    /// The same beside Fluent Bit
    FluentBit,
    /// The same with -z, beside esbulk
    Esbulk,
    /// The same from stdin, beside espipe
    Stdin,
    /// The same from stdin, with -z
    StdinPlain,
    /// CSV, beside espipe
    Csv,
    /// A JSON array, beside espipe
    Array,
    /// Logs with an _id, beside espipe
    Ids,
    /// Markdown files, beside espipe
    Markdown,
    /// Many files of one log each, with a checkpoint and without
    SmallFiles,
    /// Filtering and reshaping from a file to a file, beside jq
    Transforms,
    /// Parquet to NDJSON and back, beside DuckDB
    Parquet,
    /// Both at ten times the size
    ParquetScaling,
    /// A plain log, beside NDJSON of the same size, and at ten times the size
    Lines,
    /// How soon a line of a followed log shows
    Follow,
    /// The cores used to read and check, and to write a .gz file
    Cores,
    /// Peak memory with documents of 200 KB
    LargeDocuments,
    /// Peak memory when the server never answers
    Stalled,
    /// Peak memory with a line of 300 MB
    LongLine,
    /// Peak memory with a JSON array of 2 GB
    LargeArray,
    /// Peak memory with the largest YAML file that is read
    LargeYaml,
    /// A load of ten times the size
    LoadScaling,
    /// Peak memory of a load of a hundred times the size, which needs 11 GB of disk
    LoadBound,
    /// Logs into a real OpenSearch, beside a replay of ready-made bodies
    Cluster,
    /// An index to a file, beside elasticdump
    Export,
    /// An index of several shards to a file, beside the best --slices
    ExportShards,
    /// Adaptive concurrency, beside the best fixed setting
    Concurrency,
    /// An export of ten times the size
    ExportScaling,
    /// A backup to S3, beside elasticdump and our export
    Backup,
    /// A restore from S3, beside our load of a file
    Restore,
    /// A backup and a restore of ten times the size
    BackupScaling,
    /// A cluster's own snapshot to a file, from a folder and from S3, beside our export
    Snapshot,
    /// The same at ten times the size
    SnapshotScaling,
    /// What a mirror that is seeded from a snapshot reads from its source
    SeededMirror,
    /// A backup's history: a night's bytes after 0.5% changed, and a restore of the 30th point
    History,
    /// A mirror of a live index: its first copy, a catch-up, following and the cut-over
    Mirror,
    /// The same at ten times the size
    MirrorScaling,
    /// A mirror of 300 indices that all take writes
    MirrorMany,
    /// How soon the changes of a busy index show in its feed
    Feed,
    /// A mirror of rows of PostgreSQL that have not changed, beside an export of them
    Sync,
    /// An index to a real Loki, beside es2loki
    Loki,
    /// A migration into thousands of streams, beside one into a few
    LokiStreams,
    /// A migration of ten times the size
    LokiScaling,
}

impl Row {
    pub(crate) fn measure(self, bench: &Bench) -> Result<()> {
        match self {
            Self::File => offline::file(bench),
            Self::FluentBit => loaders::beside_fluent_bit(bench),
            Self::Esbulk => loaders::beside_esbulk(bench),
            Self::Stdin => offline::stdin(bench),
            Self::StdinPlain => offline::stdin_plain(bench),
            Self::Csv => offline::format(bench, Shape::Csv),
            Self::Array => offline::format(bench, Shape::JsonArray),
            Self::Ids => offline::format(bench, Shape::LogsWithIds),
            Self::Markdown => offline::format(bench, Shape::MarkdownFiles),
            Self::SmallFiles => offline::small_files(bench),
            Self::Transforms => transforms::beside_jq(bench),
            Self::Parquet => formats::parquet(bench),
            Self::ParquetScaling => formats::parquet_scaling(bench),
            Self::Lines => formats::lines(bench),
            Self::Follow => formats::follow(bench),
            Self::Cores => offline::cores(bench),
            Self::LargeDocuments => memory::large_documents(bench),
            Self::Stalled => memory::stalled(bench),
            Self::LongLine => memory::long_line(bench),
            Self::LargeArray => memory::large_array(bench),
            Self::LargeYaml => memory::large_yaml(bench),
            Self::LoadScaling => offline::scaling(bench),
            Self::LoadBound => offline::memory_bound(bench),
            Self::Cluster => real_load::beside_replay(bench),
            Self::Export => export::beside_elasticdump(bench),
            Self::ExportShards => export::several_shards(bench),
            Self::Concurrency => concurrency::beside_fixed(bench),
            Self::ExportScaling => export::scaling(bench),
            Self::Backup => backup::beside_elasticdump(bench),
            Self::Restore => backup::restore(bench),
            Self::BackupScaling => backup::scaling(bench),
            Self::Snapshot => snapshots::beside_an_export(bench),
            Self::SnapshotScaling => snapshots::scaling(bench),
            Self::SeededMirror => snapshots::seeded_mirror(bench),
            Self::History => history::thirty_nights(bench),
            Self::Mirror => mirror::live_index(bench),
            Self::MirrorScaling => mirror::scaling(bench),
            Self::MirrorMany => many_indices::cut_over(bench),
            Self::Feed => feed::following(bench),
            Self::Sync => sync::unchanged_rows(bench),
            Self::Loki => loki::beside_es2loki(bench),
            Self::LokiStreams => loki::many_streams(bench),
            Self::LokiScaling => loki::scaling(bench),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// Compares `run` of `documents` with `run` of ten times as many, which is long enough to do once.
fn ten_times(
    bench: &Bench,
    job: &str,
    documents: usize,
    run: impl Fn(usize) -> Result<Sample>,
) -> Result<()> {
    let work = format!("{job} of ten times the size");
    let [small, large] = time_at_ten_times(bench, &work, documents, run)?;
    // It should not grow at all. The tenth allows for the difference between any two runs.
    let memory = large.peak_mib / small.peak_mib;
    bench.report.ratio(&work, "Growth in memory", memory, Target::AtMost(1.1));
    Ok(())
}

/// Compares only their times, and gives both samples.
fn time_at_ten_times(
    bench: &Bench,
    work: &str,
    documents: usize,
    run: impl Fn(usize) -> Result<Sample>,
) -> Result<[Sample; 2]> {
    let sizes = [bench.scaled(documents), 10 * bench.scaled(documents)];
    let names = sizes.map(|size| format!("{OURS}, {} logs", crate::report::thousands(size)));
    let [small] = bench.race(work, [(&names[0], &|| run(sizes[0]))])?;
    let large = run(sizes[1])?;
    bench.report.measurement(work, &names[1], large);
    let time = large.wall_seconds / small.wall_seconds;
    bench.report.ratio(work, "Growth in time", time, Target::AtMost(11.0));
    Ok([small, large])
}
