//! A load beside the loaders that no package has. Variables give their paths.

use std::path::PathBuf;

use anyhow::{Context, Result};
use es_pipe_benches::{NullServer, Shape, Workload};
use url::Url;

use super::OURS;
use super::offline::{LOGS, load, load_with};
use crate::bench::Bench;
use crate::chart::Bars;
use crate::meter::{Sample, measure};
use crate::report::{Target, thousands};

const PARSERS: &str = "parsers.conf";

struct Peer {
    name: &'static str,
    variable: &'static str,
    /// The flags that have es-pipe do the same work, and that work in words.
    our_flags: &'static [&'static str],
    how: &'static str,
    target: f64,
    arguments: fn(&Workload, &Url) -> Vec<String>,
}

pub(super) fn beside_fluent_bit(bench: &Bench) -> Result<()> {
    std::fs::write(bench.folder().join(PARSERS), "[PARSER]\n    Name json\n    Format json\n")?;
    let arguments = |logs: &Workload, server: &Url| {
        let line = format!(
            "--parser {PARSERS} \
             -i tail -p path={} -p parser=json -p read_from_head=on -p exit_on_eof=on \
             -o es -m * -p host=127.0.0.1 -p port={} -p index=logs -p compress=gzip \
             -p suppress_type_name=on -p buffer_size=false",
            logs.input,
            server.port().unwrap_or_default(),
        );
        Vec::from_iter(line.split(' ').map(String::from))
    };
    let peer = Peer {
        name: "Fluent Bit",
        variable: "ES_PIPE_BENCH_FLUENT_BIT",
        our_flags: &[],
        how: "with gzip",
        target: 9.0,
        arguments,
    };
    beside(bench, &peer)
}

pub(super) fn beside_esbulk(bench: &Bench) -> Result<()> {
    let arguments = |logs: &Workload, server: &Url| {
        let server = server.origin().ascii_serialization();
        ["-server", &server, "-index", "logs", &logs.input].map(String::from).to_vec()
    };
    let peer = Peer {
        name: "esbulk",
        variable: "ES_PIPE_BENCH_ESBULK",
        our_flags: &["-z"],
        how: "without gzip",
        target: 4.0,
        arguments,
    };
    beside(bench, &peer)
}

fn beside(bench: &Bench, peer: &Peer) -> Result<()> {
    let Peer { name, variable, how, .. } = *peer;
    let Some(path) = std::env::var_os(variable).map(PathBuf::from) else {
        bench.report.note(format!("{name} was not measured: set `{variable}` to its path."));
        return Ok(());
    };
    let path = path.canonicalize().with_context(|| format!("{variable} names no file"))?;
    let logs = bench.workload(Shape::Logs, LOGS)?;
    let work = format!("{} logs from a file, {how}", thousands(logs.documents));
    let ours = || load(bench.es_pipe(peer.our_flags)?, &logs.input, &logs);
    let run = |server: &NullServer| -> Result<Sample> {
        server.create_index();
        measure(bench.command(&path)?.args((peer.arguments)(&logs, &Url::parse(server.url())?)))
    };
    let [ours, theirs] = bench.race(&work, [(OURS, &ours), (name, &|| load_with(&logs, run))])?;
    let cpu = theirs.cpu_seconds / ours.cpu_seconds;
    bench.report.ratio(&work, &format!("{name}'s CPU ÷ ours"), cpu, Target::AtLeast(peer.target));
    bench.report.chart(Bars::new(&work, logs.bytes, ours, (name, theirs)));
    Ok(())
}
