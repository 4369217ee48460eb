//! One command's run, from its first log line to its exit code.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use es_pipe_core::{Error, ErrorKind, Event, Pipeline, Report, Result, RetryPolicy};
use es_pipe_sinks::RejectsFile;
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use super::console::{Console, LogLevel};
use super::metrics::Metrics;
use super::report_file::ReportFile;
use super::signals::{Signal, Signals};
use super::summary::Target;
use super::{RunArgs, lock, progress};
use crate::invocation::Program;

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
    pub(super) report_file: Option<ReportFile>,
    pub(super) report_members: Map<String, Value>,
    pub(super) target: Target,
    pub(super) dry_run: bool,
    pub(super) inputs: Vec<PathBuf>,
    pub(super) rejects: Option<RejectsFile>,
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
        let (signal, state) = (watch::Sender::new(None), Mutex::default());
        Self(Arc::new(Shared { program, args, console, signal, state }))
    }

    pub(super) async fn start(&self) -> Result<()> {
        tokio::spawn(self.clone().handle_signals(Signals::listen()?));
        if let Some(path) = &self.args().report {
            self.state().report_file = Some(ReportFile::check(path, self.args().shard)?);
        }
        if let Some(address) = self.args().metrics {
            super::metrics::serve(address, self.clone()).await?;
        }
        tokio::spawn(progress::show(self.clone()));
        Ok(())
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

    /// Names the output in the summary. The name must hold no secret.
    pub(crate) fn set_target(&self, name: impl Into<String>) {
        self.state().target = Target::Other(name.into());
    }

    /// The same for an index, whose summary tells new documents from overwritten ones.
    pub(crate) fn set_index_target(&self, name: impl Into<String>) {
        self.state().target = Target::Index(name.into());
    }

    pub(crate) fn set_data_on_stdout(&self) {
        self.state().target = Target::Stdout;
    }

    /// A dry run leaves the checkpoint alone, and makes a rejects file only if one is named.
    pub(crate) fn set_dry_run(&self) {
        self.state().dry_run = true;
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.state().dry_run
    }

    /// Names local files that the run reads, so that neither the report nor the rejects go there.
    pub(crate) fn add_inputs(&self, paths: impl IntoIterator<Item: Into<PathBuf>>) -> Result<()> {
        let paths: Vec<PathBuf> = paths.into_iter().map(Into::into).collect();
        self.keep_report_off(&paths)?;
        self.state().inputs.extend(paths);
        Ok(())
    }

    /// A usage error if the report, the rejects or the checkpoint would be written over `output`.
    pub(crate) fn keep_own_files_off(&self, output: &Path) -> Result<()> {
        self.keep_report_off(&[output.into()])?;
        let args = self.args();
        let own = [
            ("--rejects", args.rejects.as_deref()),
            ("--checkpoint", args.checkpoint.as_deref().map(Path::new)),
        ];
        let is_output =
            |path: &Path| std::path::absolute(path).ok() == std::path::absolute(output).ok();
        match own.into_iter().find(|(_, path)| path.is_some_and(is_output)) {
            Some((flag, _)) => {
                Err(Error::usage(format!("{flag} names the output; name another file")))
            }
            None => Ok(()),
        }
    }

    /// A usage error, and no report, if `--report` names one of these files.
    fn keep_report_off(&self, paths: &[PathBuf]) -> Result<()> {
        match self.state().report_file.take_if(|file| file.is_one_of(paths)) {
            Some(_) => {
                Err(Error::usage("--report names an input or the output; name another file"))
            }
            None => Ok(()),
        }
    }

    /// Adds a member to the `--report` file and the JSON summary.
    pub(crate) fn add_to_report(&self, name: &str, value: impl Into<Value>) {
        self.state().report_members.insert(name.into(), value.into());
    }

    /// Completes at the first SIGINT or SIGTERM.
    pub(crate) fn stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut signal = self.0.signal.subscribe();
        async move { drop(signal.wait_for(Option::is_some).await) }
    }

    /// Drops `work` at a signal. For steps with nothing to drain, such as connecting.
    pub(crate) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            () = self.stopped() => Err(Error::new(ErrorKind::Stopped, "stopped before the end")),
            result = work => result,
        }
    }

    /// [Configures](Self::configure) the pipeline and runs it.
    pub(crate) async fn run(&self, pipeline: Pipeline) -> Result<Report> {
        self.run_as_it_is(self.configure(pipeline)?).await
    }

    pub(crate) async fn run_as_it_is(&self, pipeline: Pipeline) -> Result<Report> {
        let result = pipeline.run().await;
        let report = result.as_ref().unwrap_or_else(|error| error.report());
        self.state().report = Some(report.clone());
        Ok(result?)
    }

    /// Reports what `--verify` found, which is an error unless both sides agree.
    pub(crate) fn verified(
        &self,
        agree: bool,
        details: Value,
        findings: impl std::fmt::Display,
    ) -> Result<()> {
        self.add_to_report("verify", details);
        if !agree {
            return Err(Error::new(ErrorKind::Output, format!("not verified: {findings}")));
        }
        tracing::info!("Verified: {findings}");
        Ok(())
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

    /// Prints a line unless it is below `--log-level`.
    pub(super) fn say(&self, level: LogLevel, event: &str, message: &str, details: Value) {
        if level <= self.args().level() {
            self.console().say(level, event, message, details);
        }
    }

    pub(super) fn observe(&self, event: &Event<'_>) {
        match *event {
            Event::Progress(report) => self.state().report = Some(report.clone()),
            Event::Rejected(rejection) => {
                let (place, reason) = (rejection.location(), rejection.reason());
                let details =
                    json!({ "input": place.input(), "line": place.line(), "reason": reason });
                let seen = {
                    let mut state = self.state();
                    state.rejects_seen += 1;
                    state.rejects_seen
                };
                if seen <= REJECTS_NAMED {
                    self.say(LogLevel::Warn, "rejected", &format!("rejected {rejection}"), details);
                }
            }
            // No rejects file has these, so each is named.
            Event::InputRejected { input, reason, .. } => {
                let details = json!({ "input": input, "reason": reason });
                self.say(LogLevel::Warn, "skipped", &format!("skipped {input}: {reason}"), details);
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
        let (mut state, now) = (self.state(), Instant::now());
        if state.retry_told_at.is_none_or(|at| now - at >= RETRIES_TOLD_EVERY) {
            state.retry_told_at = Some(now);
            drop(state);
            self.say(LogLevel::Info, "retry", &format!("trying again: {error:#}"), json!({}));
        }
    }

    async fn handle_signals(self, mut signals: Signals) {
        let first = signals.next().await;
        self.0.signal.send_replace(Some(first));
        let session = self.clone();
        // A stderr that nobody reads must not keep us from the second signal.
        tokio::task::spawn_blocking(move || {
            let advice = "finishing what is in flight; a second signal exits at once";
            session.say(
                LogLevel::Warn,
                "signal",
                &format!("{}: {advice}", first.name()),
                json!({}),
            );
        });
        self.0.signal.send_replace(Some(signals.next().await));
        self.exit_at_once().await;
    }
}
