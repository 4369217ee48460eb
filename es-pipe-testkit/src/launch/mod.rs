//! Installs real servers into a cache outside the checkout, and runs them on loopback.

mod cache;
mod daemon;
mod file_realm;
mod kubernetes;
mod port;
mod s3;
mod search;
mod security;
mod sql;

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use cache::Cache;
pub use daemon::Running;
pub use kubernetes::ControlPlane;
pub use port::free_port;
pub use s3::s3;
pub use search::SearchServer;
pub use sql::{mysql, postgres, postgres_programs};

/// Runs a command quietly, and shows what it printed only if it fails.
pub fn run_quietly(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed ({}):\n{}\n{}",
        output.status,
        last_lines(&output.stdout),
        last_lines(&output.stderr)
    );
    Ok(())
}

fn last_lines(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(40)..].join("\n")
}
