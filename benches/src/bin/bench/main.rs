//! Measures es-pipe beside its peers, and prints the ratios beside their targets as Markdown.
//!
//! Run it with `cargo xtask bench`. docs/performance.md describes the method.

mod bench;
mod chart;
mod cluster;
mod floor;
mod meter;
mod peers;
mod relay;
mod report;
mod rows;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use bench::Bench;
use rows::Row;

/// Measures es-pipe beside its peers, and prints the results as Markdown.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// What to measure [default: everything]
    rows: Vec<Row>,
    /// How many times to run each program; the median counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Multiplies the size of every workload; the targets are meant for 1
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// The es-pipe to measure [default: the one built with this program]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Where to draw the chart [default: docs/performance.svg, after a run of everything]
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

fn main() -> Result<()> {
    if std::env::args_os().nth(1).is_some_and(|word| word == meter::SUBCOMMAND) {
        return meter::main();
    }
    let options = Options::parse();
    ensure!(options.scale > 0.0 && options.scale <= 100.0, "--scale must be above 0, up to 100");
    let binary = match options.binary {
        Some(path) => std::path::absolute(path)?,
        None => std::env::current_exe()?.with_file_name("es-pipe"),
    };
    let bench = Bench::new(binary, options.scale, options.runs)?;
    let everything = options.rows.is_empty();

    let mut failures = 0;
    for row in if everything { Row::value_variants() } else { &options.rows } {
        let began = Instant::now();
        if let Err(error) = row.measure(&bench) {
            failures += 1;
            eprintln!("{row} failed: {error:#}");
            bench.report.note(format!("**The row `{row}` failed**, so its figures are missing."));
        }
        eprintln!("{row} took {} s", began.elapsed().as_secs());
    }
    println!("{}", bench.report.markdown());

    let complete = everything && options.scale == 1.0 && failures == 0;
    let in_docs = || Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("docs/performance.svg");
    if let Some(path) = options.chart.or_else(|| complete.then(in_docs)) {
        std::fs::write(&path, chart::svg(&bench.report.bars()))?;
        eprintln!("Drew {}", path.display());
    }
    ensure!(failures == 0, "{failures} of the rows failed");
    Ok(())
}
