//! Checks of what is not Rust code.

use std::process::Command;

use anyhow::{Result, ensure};
use es_pipe_testkit::launch::{Cache, run_quietly};
use serde_json::{Value, json};

use crate::workspace::{self, cargo, root};

pub(crate) const CHART: &str = "deploy/helm/es-pipe";

pub(crate) fn run() -> Result<()> {
    let cache = Cache::open()?;
    let mut deny = tool(&cache, "cargo-deny", "cargo-deny")?;
    deny.args(["--all-features", "check", "licenses", "sources"]);
    workspace::run(deny)?;
    check_core_is_light()?;
    run_quietly(tool(&cache, "shellcheck", "shellcheck")?.arg(".ci/run"))?;

    let file = tempfile::NamedTempFile::new()?;
    for values in chart_variants() {
        std::fs::write(&file, values.to_string())?;
        for action in [&["lint", "--strict"][..], &["template"]] {
            run_quietly(helm(&cache)?.args(action).args([CHART, "--values"]).arg(file.path()))?;
        }
    }
    println!("The core's dependencies, the CI script and the chart are in order.");
    Ok(())
}

fn tool(cache: &Cache, program: &str, package: &str) -> Result<Command> {
    let mut command = Command::new(cache.conda(program, &[package])?.join("bin").join(program));
    command.current_dir(root());
    Ok(command)
}

pub(crate) fn helm(cache: &Cache) -> Result<Command> {
    tool(cache, "helm", "kubernetes-helm")
}

/// Between them, these reach every template.
pub(crate) fn chart_variants() -> [Value; 4] {
    [
        json!({}),
        json!({ "env": { "ELASTIC_INDEX": "logs-*", "LOKI_BATCH_SIZE": 1_048_576 }, "postgresql": { "enabled": true }, "shards": 4 }),
        json!({ "command": "load", "args": ["-config", "/config/load.conf"], "files": { "load.conf": "index=a" }, "schedule": "0 3 * * *" }),
        json!({ "command": "pipe", "args": ["a", "b"], "shards": 2, "schedule": "@daily", "metrics": { "enabled": true } }),
    ]
}

fn check_core_is_light() -> Result<()> {
    let tree = cargo(["tree", "--package=es-pipe-core", "--edges=normal,build", "--prefix=none"])
        .output()?;
    ensure!(tree.status.success(), "cargo tree failed: {}", String::from_utf8_lossy(&tree.stderr));
    for line in String::from_utf8(tree.stdout)?.lines() {
        let name = line.split(' ').next().unwrap_or_default();
        let is_heavy = ["cc", "http", "hyper", "reqwest", "rustls", "sqlx"].contains(&name)
            || name.ends_with("-sys");
        ensure!(!is_heavy, "es-pipe-core depends on {name} by default");
    }
    Ok(())
}
