//! `es-pipe status`: how far the jobs in a checkpoint have come, or a backup's restore points.

use std::fmt::Write;
use std::process::ExitCode;

use es_pipe::checkpoint::{MirrorStatus, checkpoint_name, open_checkpoint};
use es_pipe_core::{Error, ErrorKind, JobStatus, Result};
use serde_json::{Value, json};

use crate::invocation::Invocation;
use crate::restore_points;
use crate::run::{self, RunArgs, printable};
use crate::units::grouped;

/// A state may claim any number of shards, and those that have not started are listed too.
const MOST_SHARDS_LISTED: u32 = 10_000;

/// Shows each shard's progress and whether each job is done, a backup's restore points, or a repository's snapshots
#[derive(clap::Parser)]
#[command(name = "status")]
pub(crate) struct Cli {
    /// A checkpoint's file, or its sqlite://, postgres:// or mysql:// URL; or the folder of a backup or a snapshot repository
    #[arg(env = "ES_PIPE_CHECKPOINT", hide_env_values = true)]
    checkpoint: String,

    /// Show only this job
    #[arg(long, value_name = "NAME")]
    job: Option<String>,

    /// List the indices of this snapshot [default: the latest]
    #[arg(long, value_name = "TIME|NAME", conflicts_with = "job")]
    at: Option<String>,

    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub(crate) fn main(invocation: &Invocation) -> ExitCode {
    match invocation.parse::<Cli>() {
        Ok((cli, _)) => run::main(invocation, RunArgs::default(), async |session| {
            session.unless_stopped(show(&cli)).await
        }),
        Err(code) => code,
    }
}

async fn show(cli: &Cli) -> Result<()> {
    let at = cli.at.as_deref().map(es_pipe::At::from);
    #[cfg(feature = "snapshots")]
    if cli.job.is_none()
        && let Some(status) = es_pipe::repository_status(&cli.checkpoint, at.as_ref()).await?
    {
        return match cli.json {
            true => run::print(format_args!("{:#}\n", crate::repository::to_json(&status))),
            false => run::print(crate::repository::to_table(&status)),
        };
    }
    if at.is_some() {
        return Err(Error::usage("--at applies only to a snapshot repository; leave it out"));
    }
    if cli.job.is_none()
        && let Some(points) = es_pipe::restore_points(&cli.checkpoint).await?
    {
        return match cli.json {
            true => run::print(format_args!("{:#}\n", restore_points::to_json(&points))),
            false => run::print(restore_points::to_table(&points)),
        };
    }
    let store = open_checkpoint(&cli.checkpoint)?;
    let mut keys = store.jobs().await?;
    // Another job's state may be damaged, or from a newer version.
    keys.retain(|key| cli.job.as_ref().is_none_or(|name| key.name() == name));
    keys.sort();
    let mut all = Vec::new();
    for key in keys {
        all.extend(JobStatus::of(&*store, key).await?);
    }
    if all.is_empty() {
        let store = checkpoint_name(&cli.checkpoint);
        let named = cli.job.as_ref().map(|name| format!(" named {name:?}"));
        let message = format!(
            "{store} holds no job{}; check the name, or wait for the job to start",
            named.unwrap_or_default()
        );
        return Err(Error::new(ErrorKind::Checkpoint, message));
    }
    let mut jobs: Vec<_> =
        all.chunk_by(|a, b| a.key().name() == b.key().name()).map(Job::new).collect();
    for job in &mut jobs {
        job.mirror = MirrorStatus::of(&*store, job.first.key()).await?;
    }
    match cli.json {
        true => run::print(format_args!(
            "{:#}\n",
            json!({ "version": 1, "jobs": jobs.iter().map(Job::to_json).collect::<Vec<_>>() })
        )),
        false => run::print(jobs.iter().map(Job::to_table).collect::<Vec<_>>().join("\n")),
    }
}

struct Job<'a> {
    first: &'a JobStatus,
    /// `None` for a shard that has not started.
    shards: Vec<Option<&'a JobStatus>>,
    mirror: Option<MirrorStatus>,
}

impl<'a> Job<'a> {
    fn new(saved: &'a [JobStatus]) -> Self {
        // After a start-over with another number of shards, the newest save is the truth.
        let first =
            saved.iter().max_by_key(|status| status.saved_at().unix_nanos()).unwrap_or(&saved[0]);
        let mut shards = vec![None; first.shards().min(MOST_SHARDS_LISTED) as usize];
        for status in saved.iter().filter(|status| status.shards() == first.shards()) {
            shards
                .get_mut(status.key().shard() as usize)
                .into_iter()
                .for_each(|slot| *slot = Some(status));
        }
        Self { first, shards, mirror: None }
    }

    fn is_done(&self) -> bool {
        self.shards.iter().all(|shard| shard.is_some_and(JobStatus::is_finished))
    }

    fn to_json(&self) -> Value {
        let shard = |(index, status): (usize, &Option<&JobStatus>)| {
            let mut shard = json!(status.map(JobStatus::counts).unwrap_or_default());
            shard["shard"] = index.into();
            shard["state"] = state(*status).into();
            shard["fraction_done"] = status.and_then(JobStatus::fraction_done).into();
            shard["saved_at"] = status.map(|status| status.saved_at().to_string()).into();
            shard
        };
        let mut job = json!({
            "job": self.first.key().name(),
            "done": self.is_done(),
            "input": self.first.input(),
            "output": self.first.output(),
            "shards": self.shards.iter().enumerate().map(shard).collect::<Vec<_>>(),
        });
        if let Some(mirror) = &self.mirror {
            job["mirror"] = json!(mirror.lag());
            job["mirror"]["cut_over"] = mirror.is_cut_over().into();
            job["mirror"]["blocked"] = mirror.blocked().into();
        }
        job
    }

    fn to_table(&self) -> String {
        let first = self.first;
        let verdict = if self.is_done() { "done" } else { "not done" };
        let mut table = printable(&format!(
            "job {} ({verdict}): {} to {}\n",
            first.key().name(),
            first.input(),
            first.output()
        ));
        let mut row = |cells: [String; 7]| {
            let [shard, state, part, written, filtered, rejected, saved] = cells;
            let line = format!(
                "{shard:<7} {state:<12} {part:>8} {written:>13} {filtered:>11} {rejected:>9}  {saved}"
            );
            let _ = writeln!(table, "{}", line.trim_end());
        };
        row(["SHARD", "STATE", "PROGRESS", "WRITTEN", "FILTERED", "REJECTED", "SAVED"]
            .map(Into::into));
        for (index, &status) in self.shards.iter().enumerate() {
            let counts = status.map(JobStatus::counts).unwrap_or_default();
            let [written, filtered, rejected] =
                [counts.written(), counts.filtered(), counts.rejected()]
                    .map(|count| grouped(count).to_string());
            let part = status
                .and_then(JobStatus::fraction_done)
                .map(|part| format!("{}%", (part * 100.0).floor()));
            let saved = status.map(|status| format!("{:.0}", status.saved_at().timestamp()));
            let shard = format!("{index}/{}", first.shards());
            row([
                shard,
                state(status).into(),
                part.unwrap_or_default(),
                written,
                filtered,
                rejected,
                saved.unwrap_or_default(),
            ]);
        }
        table.extend(self.mirror.iter().map(describe_mirror));
        table
    }
}

fn describe_mirror(mirror: &MirrorStatus) -> String {
    let state =
        if mirror.is_cut_over() { "cut over".into() } else { run::describe_lag(mirror.lag()) };
    printable(&match mirror.blocked().join(", ") {
        none if none.is_empty() => format!("mirror: {state}\n"),
        blocked => format!("mirror: {state}; it has blocked writes to {blocked}\n"),
    })
}

fn state(status: Option<&JobStatus>) -> &'static str {
    status.map_or(
        "not_started",
        |status| if status.is_finished() { "finished" } else { "unfinished" },
    )
}
