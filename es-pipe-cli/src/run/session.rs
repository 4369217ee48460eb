//! One command's run, from its first log line to its exit code.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use es_pipe_core::{Error, Event, Report, Result, RetryPolicy};
use es_pipe_sinks::{JobFiles, RejectsFile};
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use super::args::RunArgs;
use super::console::{Console, LogLevel, lock};
use super::metrics::Metrics;
use super::report_file::ReportFile;
use super::signals::Signal;
use super::summary::Target;
use crate::invocation::Program;
use crate::wording::advice;

/// Any more are only counted, and written to the rejects file.
pub(super) const REJECTS_NAMED: u64 = 5;
const RETRIES_TOLD_EVERY: Duration = Duration::from_secs(10);

/// Clones share one session.
#[derive(Clone)]
pub(crate) struct Session(Arc<Shared>);

struct Shared {
    program: Program,
    args: RunArgs,
    console: Console,
    signal: watch::Sender<Option<Signal>>,
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// The latest, once a pipeline has begun.
    pub(super) report: Option<Report>,
    /// A mirror runs many pipelines, so this takes the place of their reports.
    pub(super) mirror: Option<es_pipe::lifecycle::MirrorReport>,
    pub(super) report_file: Option<ReportFile>,
    pub(super) report_members: Map<String, Value>,
    pub(super) target: Target,
    pub(super) dry_run: bool,
    pub(super) files: JobFiles,
    pub(super) rejects: Option<RejectsFile>,
    /// Where they go instead, if that is in a bucket.
    pub(super) rejects_object: Option<String>,
    pub(super) rejects_seen: u64,
    pub(super) retry_told_at: Option<Instant>,
    pub(super) metrics: Metrics,
    /// The exit code, once the ending is told.
    pub(super) ended: Option<u8>,
}

impl Session {
    pub(super) fn new(program: Program, args: RunArgs) -> Self {
        let console = Console::new(args.log_format);
        console.capture_logs(args.level());
        let signal = watch::Sender::new(None);
        let mut files = JobFiles::of_shard(args.shard.unwrap_or_default());
        files.set("report", args.report.as_ref());
        files.set("rejects", args.rejects.as_ref());
        files.set_checkpoint(args.checkpoint.as_deref());
        let state = Mutex::new(State { files, ..State::default() });
        Self(Arc::new(Shared { program, args, console, signal, state }))
    }

    pub(crate) fn args(&self) -> &RunArgs {
        &self.0.args
    }

    pub(crate) fn program(&self) -> Program {
        self.0.program
    }

    /// What `--retry-for` asks for, also for requests that the runner does not see.
    pub(crate) fn retry_policy(&self) -> RetryPolicy {
        let policy = RetryPolicy::default();
        let patience = self.args().retry_for.unwrap_or(policy.patience());
        policy.with_patience(patience)
    }

    /// Names the output in the summary, which tells new documents from overwritten ones. The name
    /// must hold no secret.
    pub(crate) fn set_index_target(&self, name: impl Into<String>) {
        self.state().target = Target::Index(name.into());
    }

    /// A dry run leaves the checkpoint alone, and makes a rejects file only if one is named.
    pub(crate) fn set_dry_run(&self) {
        self.state().dry_run = true;
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.state().dry_run
    }

    /// Names files that the run reads. It fails if one of the run's files has two uses.
    pub(crate) fn add_inputs(&self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Result<()> {
        let mut state = self.state();
        state.files.add_inputs(paths);
        state.files.check()
    }

    /// Names a snapshot repository that the run reads. It fails if `ledger` or one of the run's
    /// files is inside it.
    #[cfg(feature = "snapshots")]
    pub(crate) fn add_repository(&self, folder: &str, ledger: Option<&Path>) -> Result<()> {
        let mut state = self.state();
        state.files.add_repository(folder);
        state.files.set("ledger", ledger);
        state.files.check()
    }

    /// Names the file that the records go to, for the next [`add_inputs`](Self::add_inputs) to check.
    pub(crate) fn set_output(&self, path: impl AsRef<Path>) {
        self.state().files.set_output(path);
    }

    /// Adds a member to the `--report` file and the JSON summary.
    pub(crate) fn add_to_report(&self, name: &str, value: impl Into<Value>) {
        self.state().report_members.insert(name.into(), value.into());
    }

    /// Completes at the first SIGINT, SIGTERM or SIGHUP.
    pub(crate) fn stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut signal = self.0.signal.subscribe();
        async move { drop(signal.wait_for(Option::is_some).await) }
    }

    /// Drops `work` at a signal. For steps with nothing to drain, such as connecting.
    pub(crate) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        es_pipe_core::plumbing::unless_stopped(self.stopped(), work).await
    }

    pub(super) fn console(&self) -> &Console {
        &self.0.console
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    pub(super) fn signal(&self) -> Option<Signal> {
        *self.0.signal.borrow()
    }

    pub(super) fn set_signal(&self, signal: Signal) {
        self.0.signal.send_replace(Some(signal));
    }

    /// Prints a line unless it is below `--log-level`.
    pub(super) fn say(&self, level: LogLevel, event: &str, message: &str, details: Value) {
        if level <= self.args().level() {
            self.console().say(level, event, message, details);
        }
    }

    pub(super) fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::Progress(_) if self.state().mirror.is_some() => {}
            Event::Progress(report) => self.state().report = Some(report.clone()),
            Event::Rejected(rejection) => {
                let place = rejection.location();
                let reason = rejection.reason();
                let details =
                    json!({ "input": place.input(), "line": place.line(), "reason": reason });
                let seen = {
                    let mut state = self.state();
                    state.rejects_seen += 1;
                    state.rejects_seen
                };
                if seen <= REJECTS_NAMED {
                    let message = format!("rejected {rejection}{}", advice(rejection.remedies()));
                    self.say(LogLevel::Warn, "rejected", &message, details);
                }
            }
            // No rejects file has these, so each is named.
            Event::InputRejected { input, reason, remedies, .. } => {
                let details = json!({ "input": input, "reason": reason });
                let message = format!("skipped {input}: {reason}{}", advice(remedies));
                self.say(LogLevel::Warn, "skipped", &message, details);
            }
            Event::Attempt { bytes, latency, error, concurrency, .. } => {
                self.state().metrics.count_request(bytes, latency, error, concurrency);
                error
                    .filter(|error| error.kind().is_transient())
                    .inspect(|error| self.tell_of_retry(error));
            }
            _ => {}
        }
    }

    /// Now and then, so that a run that stands still says why.
    fn tell_of_retry(&self, error: &Error) {
        let mut state = self.state();
        let now = Instant::now();
        if state.retry_told_at.is_none_or(|at| now - at >= RETRIES_TOLD_EVERY) {
            state.retry_told_at = Some(now);
            drop(state);
            self.say(LogLevel::Info, "retry", &format!("trying again: {error:#}"), json!({}));
        }
    }
}
