//! Filtering and reshaping, from a file to a file.

use std::cell::OnceCell;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use es_pipe_benches::Shape;

use super::OURS;
use super::offline::LOGS;
use crate::bench::Bench;
use crate::meter::measure;
use crate::peers::{JQ, jq};
use crate::report::{Target, thousands};

const OUTPUT: &str = "out.ndjson";
const STOCK: [&str; 6] = ["--rename", "message=text", "--drop", "agent", "--set", "env=prod"];
/// The same as [`STOCK`], but that `text` comes last.
const EDIT: &str = r#".text = .message | del(.message, .agent) | .env = "prod""#;
/// A program for which every member is parsed.
const WHOLE: &str = r#"with_entries(select(.key != "agent"))"#;
const TEST: &str = r#".log.level == "error""#;

pub(super) fn beside_jq(bench: &Bench) -> Result<()> {
    let logs = bench.workload(Shape::Logs, LOGS)?;
    let select = format!("select({TEST})");
    let cases: [(&str, &[&str], &str, [Target; 2]); 4] = [
        ("`--rename`, `--drop` and `--set`", &STOCK, EDIT, [7.0, 8.0].map(Target::AtLeast)),
        ("`--where` on one field", &["--where", TEST], &select, [4.0, 5.0].map(Target::AtLeast)),
        ("`--jq`", &["--jq", EDIT], EDIT, [1.5, 2.5].map(Target::AtLeast)),
        (
            "`--jq` on the whole record",
            &["--jq", WHOLE],
            WHOLE,
            [Target::AtLeast(1.5), Target::None],
        ),
    ];
    for (how, flags, program, [less_cpu, faster]) in cases {
        let work = format!("{} logs with {how}", thousands(logs.documents));
        let first_output = OnceCell::new();
        let run = |mut command: Command| {
            let sample = measure(&mut command)?;
            let output = take_output(bench)?;
            ensure!(!output.is_empty(), "nothing was written");
            ensure!(*first_output.get_or_init(|| output.clone()) == output, "the outputs differ");
            Ok(sample)
        };
        let [ours, peer] = bench.race(
            &work,
            [
                (OURS, &|| run(bench.es_pipe(&[&[&logs.input, OUTPUT], flags].concat())?)),
                (JQ, &|| run(jq(bench, &["-c", program, &logs.input], OUTPUT)?)),
            ],
        )?;
        let cpu = peer.cpu_seconds / ours.cpu_seconds;
        let time = peer.wall_seconds / ours.wall_seconds;
        bench.report.ratio(&work, "jq's CPU ÷ ours", cpu, less_cpu);
        bench.report.ratio(&work, "jq's time ÷ ours", time, faster);
    }
    Ok(())
}

/// For each line, a sum of its bytes' squares, which the order of its keys does not change.
fn take_output(bench: &Bench) -> Result<Vec<u64>> {
    let path = bench.folder().join(OUTPUT);
    let sum = |line: &str| line.bytes().map(|byte| u64::from(byte).pow(2)).sum();
    let sums = fs::read_to_string(&path)?.lines().map(sum).collect();
    fs::remove_file(path)?;
    Ok(sums)
}
