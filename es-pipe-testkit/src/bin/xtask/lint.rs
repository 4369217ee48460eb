//! Checks of what is not Rust code.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result, ensure};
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
    check_command_is_light()?;
    check_maps_are_left_alone()?;
    let scripts = [".ci/run", ".ci/package", "api/released/refresh"];
    run_quietly(tool(&cache, "shellcheck", "shellcheck")?.args(scripts))?;

    run_quietly(&mut tool(&cache, "actionlint", "actionlint")?)?;
    check_chart(&cache)?;
    println!("The dependencies, the CI scripts, the workflows and the chart are in order.");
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

fn check_chart(cache: &Cache) -> Result<()> {
    let render = |action: &[&str], values: &Value| {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, values.to_string())?;
        let output =
            helm(cache)?.args(action).args([CHART, "--values"]).arg(file.path()).output()?;
        let [out, errors] = [output.stdout, output.stderr].map(String::from_utf8);
        ensure!(output.status.success(), "helm failed on {values}: {}{}", out?, errors?);
        Ok(out?)
    };
    for values in chart_variants() {
        render(&["lint", "--strict"], &values)?;
        render(&["template"], &values)?;
    }
    let pipe =
        |flags: &[&str]| json!({ "command": "pipe", "args": ([&["a", "b"], flags].concat()) });
    for (values, retries) in [
        (json!({}), 0),
        (json!({ "backoffLimit": 2 }), 2),
        (json!({ "postgresql": { "enabled": true } }), 6),
        (json!({ "env": { "STATE_MODE": "none" } }), 0),
        (json!({ "secretEnv": { "ES_PIPE_CHECKPOINT": { "name": "a", "key": "b" } } }), 6),
        (json!({ "envFrom": [{ "secretRef": { "name": "a" } }] }), 6),
        (pipe(&["--checkpoint", "goes-with-the-pod.json"]), 0),
        (pipe(&["--checkpoint=postgres://state/jobs"]), 6),
        (pipe(&["--mirror"]), 6),
        (json!({ "command": "load", "args": ["-index", "a", "-delete"] }), 6),
        (json!({ "command": "load", "args": ["-index", "a", "-add"] }), 0),
        (json!({ "command": "load", "files": { "load.conf": "add=true\nid=sku" } }), 6),
    ] {
        let is_right =
            render(&["template"], &values)?.contains(&format!("backoffLimit: {retries}"));
        ensure!(is_right, "the chart should retry {retries} times with {values}");
    }
    Ok(())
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

/// One line for each crate that a program gets with these arguments: its name, version and features.
fn dependencies(arguments: &[&str]) -> Result<String> {
    let mut tree = cargo(["tree", "--edges=normal,build", "--prefix=none", "--format={p} {f}"]);
    let tree = tree.args(arguments).output()?;
    ensure!(tree.status.success(), "cargo tree failed: {}", String::from_utf8_lossy(&tree.stderr));
    Ok(String::from_utf8(tree.stdout)?)
}

fn check_maps_are_left_alone() -> Result<()> {
    const OTHER_FEATURES: &str =
        "--features=buckets,contexts,contract,jq,mysql,parquet,postgres,snapshots,sqlite";
    let tree = dependencies(&["--package=es-pipe", OTHER_FEATURES])?;
    let serde_json = tree.lines().find(|line| line.starts_with("serde_json "));
    let serde_json = serde_json.context("es-pipe does not depend on serde_json")?;
    for feature in ["arbitrary_precision", "float_roundtrip", "preserve_order"] {
        ensure!(
            !serde_json.contains(feature),
            "es-pipe turns on {feature} in its host's serde_json"
        );
    }
    Ok(())
}

fn check_command_is_light() -> Result<()> {
    const MOST_CRATES: usize = 340;
    let tree = dependencies(&["--package=es-pipe-cli"])?;
    let name_and_version = |line| Vec::from_iter(str::split(line, ' ').take(2));
    let count = tree.lines().map(name_and_version).collect::<BTreeSet<_>>().len();
    ensure!(
        count <= MOST_CRATES,
        "the command is built from {count} crates, over {MOST_CRATES}; after `cargo update`, run \
         `cargo update idna_adapter --precise 1.1.0`, since later versions bring ICU's crates"
    );
    Ok(())
}

fn check_core_is_light() -> Result<()> {
    for line in dependencies(&["--package=es-pipe-core"])?.lines() {
        let name = line.split(' ').next().unwrap_or_default();
        let is_heavy = ["cc", "http", "hyper", "reqwest", "rustls", "sqlx"].contains(&name)
            || name.ends_with("-sys");
        ensure!(!is_heavy, "es-pipe-core depends on {name} by default");
    }
    Ok(())
}
