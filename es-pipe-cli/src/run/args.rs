//! The flags that every command that moves records shares.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use es_pipe_core::Shard;

use super::console::{LogFormat, LogLevel};
use super::transforms::TransformArgs;
use crate::units;

const PACING: &str = "Speed and memory";
const FAULTS: &str = "Faults";
const RESUME: &str = "Resume and shards";
const REPORTING: &str = "Reporting";

// `None` leaves the runner's default. A command sets its own with `get_or_insert`, and changes a
// flag's help or variable with `Command::mut_arg`.
#[derive(clap::Args, Default)]
pub(crate) struct RunArgs {
    #[command(flatten)]
    pub(crate) transforms: TransformArgs,

    /// Most documents in a request [default: 5000; 500 for several files]
    #[arg(long, value_name = "COUNT", value_parser = units::count, help_heading = PACING)]
    pub(crate) batch_size: Option<usize>,

    /// Most bytes in a request, before compression [default: 5MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size, help_heading = PACING)]
    pub(crate) batch_bytes: Option<usize>,

    /// Most requests in flight [default: 16]
    #[arg(long, value_name = "COUNT", value_parser = units::count, help_heading = PACING)]
    pub(crate) max_requests: Option<usize>,

    /// Keep --max-requests in flight, instead of adapting to the server
    #[arg(long, help_heading = PACING)]
    pub(crate) fixed_concurrency: bool,

    /// Budget for documents in memory; it outranks the counts [default: 32MiB]
    #[arg(long, value_name = "SIZE", value_parser = units::size, help_heading = PACING)]
    pub(crate) memory: Option<usize>,

    /// Most documents a second
    #[arg(long, value_name = "COUNT", value_parser = rate, help_heading = PACING)]
    pub(crate) rate: Option<f64>,

    /// Give up when nothing has succeeded for this long [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = units::duration, help_heading = FAULTS)]
    pub(crate) retry_for: Option<Duration>,

    /// File for rejected records [default: a new file in the working folder]
    #[arg(long, value_name = "FILE", help_heading = FAULTS)]
    pub(crate) rejects: Option<PathBuf>,

    /// Stop once more records than this are rejected
    #[arg(long, value_name = "COUNT", help_heading = FAULTS)]
    pub(crate) max_rejects: Option<u64>,

    /// Save progress in a file, or at a sqlite://, postgres:// or mysql:// URL, and continue from it
    #[arg(long, value_name = "FILE|URL", help_heading = RESUME)]
    #[arg(env = "ES_PIPE_CHECKPOINT", hide_env_values = true)]
    pub(crate) checkpoint: Option<String>,

    /// Name of the job in the checkpoint, so that one holds many [default: default]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    #[arg(help_heading = RESUME)]
    pub(crate) job: Option<String>,

    /// Forget the job's saved progress and begin again
    #[arg(long, help_heading = RESUME)]
    pub(crate) start_over: bool,

    /// Do share I of N, with I from 0, while other processes do the rest
    #[arg(long, value_name = "I/N", help_heading = RESUME)]
    pub(crate) shard: Option<Shard>,

    /// Write the counts and the outcome to this file as JSON, however the run ends
    #[arg(long, value_name = "FILE", help_heading = REPORTING)]
    pub(crate) report: Option<PathBuf>,

    /// Print only warnings and errors: no progress and no summary
    #[arg(short, long, help_heading = REPORTING)]
    pub(crate) quiet: bool,

    /// How much to log [default: info]
    #[arg(long, value_name = "LEVEL", ignore_case = true, help_heading = REPORTING)]
    pub(crate) log_level: Option<LogLevel>,

    /// Form of what goes to stderr; json is one object a line
    #[arg(long, value_name = "FORMAT", ignore_case = true, help_heading = REPORTING)]
    #[arg(value_enum, default_value_t)]
    pub(crate) log_format: LogFormat,

    /// Serve Prometheus metrics at this address, such as 127.0.0.1:9090, or :9090 for all
    #[arg(long, value_name = "ADDR", value_parser = address, help_heading = REPORTING)]
    pub(crate) metrics: Option<SocketAddr>,
}

impl RunArgs {
    pub(super) fn level(&self) -> LogLevel {
        self.log_level.unwrap_or(if self.quiet { LogLevel::Warn } else { LogLevel::Info })
    }
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.trim().trim_end_matches("/s").parse().ok();
    rate.filter(|rate: &f64| rate.is_finite() && *rate > 0.0)
        .ok_or("write a number of documents a second above 0, such as 1000")
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let full = match text.rsplit_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        Some(_) => text.to_owned(),
        None => format!("127.0.0.1:{text}"),
    };
    full.parse().map_err(|_| "write an IP address and a port, such as 127.0.0.1:9090")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_stays_on_loopback() {
        let listens = |text| address(text).unwrap().to_string();
        assert_eq!(listens("9090"), "127.0.0.1:9090");
        assert_eq!(listens("localhost:9090"), "127.0.0.1:9090");
        assert_eq!(listens(":9090"), "0.0.0.0:9090");
        assert_eq!(listens("[::1]:9090"), "[::1]:9090");
        assert!(address("localhost").is_err());
    }
}
