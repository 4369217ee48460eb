//! The project's own commands, run as `cargo xtask <COMMAND>`.

mod demo;
mod kubernetes;
mod lint;
mod release;
mod servers;
mod workspace;

use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Parser;

use servers::{Kind, Servers};
use workspace::{binary, cargo, run};

/// Builds, tests and measures es-pipe. docs/testing.md tells how to use servers of your own.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start real servers on loopback, and run every test
    Test {
        /// Passed to `cargo test`, such as a filter
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Load sample logs into a real server, and query them
    Demo,
    /// Start the test servers, print their variables, and wait for Ctrl-C
    Serve {
        /// Which servers [default: all]
        kinds: Vec<Kind>,
    },
    /// Check the dependencies' licences and sources, the CI script and the Helm chart
    Lint,
    /// Run the Helm chart's sharded Job against a real control plane, and kill one of its pods
    Kubernetes,
    /// Build each feature alone, package every crate, and install and run the binary
    Release,
    /// Measure es-pipe beside its peers
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Test { arguments } => test(&arguments),
        Task::Demo => demo::run(),
        Task::Lint => lint::run(),
        Task::Kubernetes => kubernetes::run(),
        Task::Release => release::run(),
        Task::Serve { kinds } => serve(&kinds),
        Task::Bench { arguments } => bench(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn test(arguments: &[String]) -> Result<()> {
    let servers = Servers::start_during(cargo(["test", "--workspace", "--no-run"]), &Kind::ALL)?;
    let mut tests = cargo(["test", "--workspace", "--no-fail-fast"]);
    tests.args(arguments).envs(servers.variables());
    run(tests)
}

fn serve(kinds: &[Kind]) -> Result<()> {
    let servers = Servers::start(if kinds.is_empty() { &Kind::ALL } else { kinds })?;
    for (variable, value) in servers.variables() {
        println!("export {variable}={value}");
    }
    eprintln!("Press Ctrl-C to stop the servers.");
    loop {
        std::thread::park();
    }
}

fn bench(arguments: &[String]) -> Result<()> {
    // Each is built alone, so that es-pipe has the features it ships with and none of the testkit's.
    let needs_no_build =
        |word: &String| ["--binary", "--help", "-h"].iter().any(|f| word.starts_with(f));
    if !arguments.iter().any(needs_no_build) {
        run(cargo(["build", "--release", "--package", "es-pipe-cli"]))?;
    }
    run(cargo(["build", "--release", "--package", "es-pipe-benches"]))?;
    let mut bench = Command::new(binary("release", "bench")?);
    bench.args(arguments);
    run(bench)
}
