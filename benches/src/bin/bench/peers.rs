//! The programs that we compare with, installed from their packages into the cache.

use std::env;
use std::process::Command;

use anyhow::Result;
use es_pipe_testkit::launch::run_quietly;

use crate::bench::Bench;

pub(crate) const ESPIPE: &str = "espipe 0.7.0";
pub(crate) const ELASTICDUMP: &str = "elasticdump 6.125.1";
pub(crate) const JQ: &str = "jq 1.8.2";
pub(crate) const DUCKDB: &str = "DuckDB 1.5.1";
pub(crate) const ES2LOKI: &str = "es2loki 0.1.6";

pub(crate) fn espipe(bench: &Bench, flags: &[&str]) -> Result<Command> {
    let folder = bench.cache.install(&ESPIPE.replace(' ', "-"), |folder| {
        let package = ESPIPE.replace(' ', "@");
        run_quietly(
            Command::new("cargo").args(["install", "--locked", &package, "--root"]).arg(folder),
        )
    })?;
    let mut command = bench.command(folder.join("bin/espipe"))?;
    command.args(flags);
    Ok(command)
}

pub(crate) fn elasticdump(bench: &Bench) -> Result<Command> {
    let folder = bench.cache.install(&ELASTICDUMP.replace(' ', "-"), |folder| {
        bench.cache.create_environment(folder, &["nodejs=22"])?;
        let path = format!("{}:{}", folder.join("bin").display(), env::var("PATH")?);
        run_quietly(
            (Command::new(folder.join("bin/npm")).env("PATH", path))
                .args(["install", "--global", "--ignore-scripts", &ELASTICDUMP.replace(' ', "@")])
                .arg("--prefix")
                .arg(folder),
        )
    })?;
    let mut command = bench.command(folder.join("bin/node"))?;
    command.arg(folder.join("bin/elasticdump"));
    Ok(command)
}

/// Writes to `output`, by way of a shell that it replaces.
pub(crate) fn jq(bench: &Bench, arguments: &[&str], output: &str) -> Result<Command> {
    let folder = bench.cache.conda(&JQ.replace(' ', "-"), &[&JQ.replace(' ', "=")])?;
    let mut command = bench.command("/bin/sh")?;
    command.args(["-c", r#"exec "$@" > "$0""#, output]).arg(folder.join("bin/jq")).args(arguments);
    Ok(command)
}

pub(crate) fn duckdb(bench: &Bench, statement: &str) -> Result<Command> {
    let package = DUCKDB.replace("DuckDB ", "duckdb-cli=");
    let folder = bench.cache.conda(&package.replace('=', "-"), &[&package])?;
    let mut command = bench.command(folder.join("bin/duckdb"))?;
    command.args(["-bail", "-c", statement]);
    Ok(command)
}

pub(crate) fn es2loki(bench: &Bench) -> Result<Command> {
    let folder = bench.cache.install(&ES2LOKI.replace(' ', "-"), |folder| {
        bench.cache.create_environment(folder, &["python=3.10", "pip"])?;
        run_quietly(
            Command::new(folder.join("bin/python"))
                .args(["-m", "pip", "install", &ES2LOKI.replace(' ', "==")])
                // It does not start with later ones.
                .args(["protobuf<5", "tortoise-orm<0.20"]),
        )
    })?;
    let mut command = bench.command(folder.join("bin/python"))?;
    command.args(["-m", "es2loki"]);
    Ok(command)
}
