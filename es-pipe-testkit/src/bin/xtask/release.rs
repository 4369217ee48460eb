//! What must work before a release, and takes too long for every change.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace::{self, cargo, root};

pub(crate) fn run() -> Result<()> {
    let metadata: Value = serde_json::from_slice(
        &cargo(["metadata", "--no-deps", "--format-version=1"]).output()?.stdout,
    )?;
    let packages = metadata["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|package| package["publish"].is_null());
    let (mut package, mut crates) = (cargo(["package", "--no-verify"]), Vec::new());
    for published in packages {
        let name = published["name"].as_str().unwrap_or_default();
        let features = published["features"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(feature, _)| feature.as_str());
        for feature in features.filter(|&feature| feature != "default").chain([""]) {
            let mut check =
                cargo(["check", "--no-default-features", "--package", name, "--features", feature]);
            check.arg("--quiet");
            println!("Checking {name} with [{feature}]");
            workspace::run(check)?;
        }
        package.args(["--package", name]);
        crates
            .push((name, format!("{name}-{}", published["version"].as_str().unwrap_or_default())));
    }
    workspace::run(package)?;

    let (folder, target) = (
        tempfile::tempdir()?,
        Path::new(metadata["target_directory"].as_str().context("no target folder")?),
    );
    let mut from_packages = cargo(["install", "--debug"]);
    for (name, versioned) in &crates {
        let mut unpack = Command::new("tar");
        unpack
            .arg("-xzf")
            .arg(target.join(format!("package/{versioned}.crate")))
            .current_dir(&folder);
        workspace::run(unpack)?;
        let path = folder.path().join(versioned);
        ensure!(
            ["README.md", "LICENSE-MIT", "LICENSE-APACHE"]
                .iter()
                .all(|file| path.join(file).is_file()),
            "{name} lacks a README or a licence"
        );
        match *name {
            "es-pipe-cli" => from_packages.arg("--path").arg(path),
            _ => from_packages.arg("--config").arg(format!("patch.crates-io.{name}.path={path:?}")),
        };
    }
    let from_git = cargo([
        "install",
        "--debug",
        "--locked",
        "es-pipe-cli",
        "--git",
        &format!("file://{}", root().display()),
    ]);
    for mut install in [from_packages, from_git] {
        let home = tempfile::tempdir()?;
        install
            .current_dir(&home)
            .arg("--root")
            .arg(home.path())
            .arg("--target-dir")
            .arg(target.join("installs"));
        workspace::run(install)?;
        try_out(home.path())?;
    }
    println!(
        "Every feature builds alone, and the binary installs and runs from its packages and from Git."
    );
    Ok(())
}

fn try_out(home: &Path) -> Result<()> {
    std::fs::write(home.join("in.csv"), "n\n1\n")?;
    let output =
        Command::new(home.join("bin/es-pipe")).args(["in.csv", "-"]).current_dir(home).output()?;
    ensure!(
        output.status.success() && output.stdout == b"{\"n\":\"1\"}\n",
        "the installed binary gave {output:?}"
    );
    Ok(())
}
