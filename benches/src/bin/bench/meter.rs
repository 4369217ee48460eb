//! Measuring one run of a program.
//!
//! The kernel reports peak memory only over all children so far, and a child starts with its
//! parent's peak. So each program runs under a fresh, small copy of this one: the meter.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

pub(crate) const SUBCOMMAND: &str = "--meter";

/// The variable that tells the meter after how many seconds to kill its program.
const DEADLINE: &str = "METER_DEADLINE";
/// Some peers retry for ever.
const USUAL_DEADLINE: Duration = Duration::from_secs(600);

const MAX_RSS_PER_MIB: f64 = if cfg!(target_os = "macos") { 1024.0 * 1024.0 } else { 1024.0 };

/// What one run cost.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub(crate) wall_seconds: f64,
    /// User and system time together.
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_mib: f64,
    /// The size of the request bodies, where the server tells.
    pub(crate) wire_bytes: f64,
}

impl Sample {
    /// The time since `began`, for work that this process does itself.
    pub(crate) fn since(began: Instant) -> Self {
        Self { wall_seconds: began.elapsed().as_secs_f64(), ..Self::default() }
    }

    /// The median of each figure.
    pub(crate) fn median(samples: &[Self]) -> Self {
        let median = |figure: fn(&Self) -> f64| {
            let mut figures: Vec<_> = samples.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
        };
        Self {
            wall_seconds: median(|sample| sample.wall_seconds),
            cpu_seconds: median(|sample| sample.cpu_seconds),
            peak_mib: median(|sample| sample.peak_mib),
            wire_bytes: median(|sample| sample.wire_bytes),
        }
    }
}

/// A command that runs `program` under the meter, with none of the caller's settings.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(SUBCOMMAND).arg(program).stdin(Stdio::null()).env_clear().env("TZ", "UTC");
    command.env(DEADLINE, USUAL_DEADLINE.as_secs().to_string());
    Ok(command)
}

/// Runs a [`command`] that must succeed.
pub(crate) fn measure(command: &mut Command) -> Result<Sample> {
    read(command, Some(0))
}

/// Runs a [`command`] that must finish with rejected records.
pub(crate) fn measure_with_rejects(command: &mut Command) -> Result<Sample> {
    read(command, Some(3))
}

/// Runs a [`command`] that must still be running after `time`, and kills it then.
pub(crate) fn measure_for(time: Duration, command: &mut Command) -> Result<Sample> {
    read(command.env(DEADLINE, time.as_secs().to_string()), None)
}

fn read(command: &mut Command, expected_code: Option<i32>) -> Result<Sample> {
    let output = command.output()?;
    let words: Vec<_> = command.get_args().skip(1).map(OsStr::to_string_lossy).collect();
    let printed = &output.stderr[output.stderr.len().saturating_sub(2000)..];
    let context =
        || format!("`{}` printed:\n{}", words.join(" "), String::from_utf8_lossy(printed));
    let (code, sample): (Option<i32>, _) =
        serde_json::from_slice(&output.stdout).with_context(context)?;
    let ending = code.map_or("a signal".to_owned(), |code| format!("exit code {code}"));
    ensure!(code == expected_code, "{}\nand ended with {ending}", context());
    Ok(sample)
}

/// The meter: runs its arguments, and prints their exit code and [`Sample`] as JSON.
pub(crate) fn main() -> Result<()> {
    let deadline = Duration::from_secs(env::var(DEADLINE)?.parse()?);
    let mut words = env::args_os().skip(2);
    let began = Instant::now();
    let mut program = Command::new(words.next().context("no program to measure")?);
    let mut child = program.args(words).stdout(io::stderr()).spawn()?;
    let pid = Pid::from_raw(child.id().cast_signed());
    std::thread::spawn(move || {
        std::thread::sleep(deadline);
        kill(pid, Signal::SIGKILL)
    });
    let status = child.wait()?;

    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let sample = Sample {
        wall_seconds: began.elapsed().as_secs_f64(),
        cpu_seconds: (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6,
        peak_mib: usage.max_rss() as f64 / MAX_RSS_PER_MIB,
        wire_bytes: 0.0,
    };
    Ok(serde_json::to_writer(io::stdout(), &(status.code(), sample))?)
}
