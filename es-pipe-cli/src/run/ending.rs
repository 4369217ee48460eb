//! How a run ended: the exit code, the report and the last lines.

use std::time::Duration;

use es_pipe_core::{Error, ErrorKind, Report};
use serde_json::{Map, Value, json};

use super::console::{LogLevel, print, printable};
use super::session::{REJECTS_NAMED, Session, State};
use super::signals::Signal;
use super::summary::{Summary, Target};
use crate::invocation::Program;
use crate::units::grouped;
use crate::wording::explained;

pub(crate) const EXIT_CODES: &str = "\
Exit codes:
  0  everything arrived    2  bad usage               129, 130, 143  stopped by a signal
  1  the run failed        3  records were rejected   141            stdout's reader went away";

/// Of the `--report` format. Members are added without changing it.
const REPORT_VERSION: u64 = 1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    Failed,
    Usage,
    Rejected,
    Stopped(Signal),
    OutputClosed,
}

impl Outcome {
    /// A signal counts only if it is why the work ended: a run that was complete anyway is done,
    /// and one that failed while draining has failed.
    pub(super) fn of(error: Option<&Error>, signal: Option<Signal>) -> Self {
        match (error.map(Error::kind), signal) {
            (None, _) => Self::Done,
            (Some(ErrorKind::Usage), _) => Self::Usage,
            (Some(ErrorKind::Rejected), _) => Self::Rejected,
            (Some(ErrorKind::Stopped | ErrorKind::OutputClosed), Some(signal)) => {
                Self::Stopped(signal)
            }
            (Some(ErrorKind::OutputClosed), None) => Self::OutputClosed,
            _ => Self::Failed,
        }
    }

    pub(super) fn exit_code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Rejected => 3,
            Self::Stopped(Signal::HangUp) => 129,
            Self::Stopped(Signal::Interrupt) => 130,
            Self::OutputClosed => 141,
            Self::Stopped(Signal::Terminate) => 143,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Usage => "usage",
            Self::Rejected => "rejected",
            Self::Stopped(_) => "stopped",
            Self::OutputClosed => "output_closed",
        }
    }
}

impl Session {
    /// Writes the report, says how the run ended, and returns the exit code.
    pub(super) fn end(&self, error: Option<&Error>) -> u8 {
        let mut state = self.state();
        if let Some(code) = state.ended {
            return code;
        }
        let mut outcome = Outcome::of(error, self.signal());
        let description = describe(outcome, error, &state);
        // A report that would replace another of the run's files is what ended the run.
        let report_file =
            state.report_file.as_ref().filter(|_| state.files.check_option("report").is_ok());
        let unwritten = report_file.and_then(|file| file.write(&description).err());
        if unwritten.is_some() && outcome == Outcome::Done {
            outcome = Outcome::of(unwritten.as_ref(), None);
        }
        state.ended = Some(outcome.exit_code());
        self.console().set_bar(None);
        if outcome != Outcome::OutputClosed {
            self.summarize(outcome, &state, description);
            self.explain(outcome, error, &state);
            self.explain(Outcome::Failed, unwritten.as_ref(), &State::default());
        }
        outcome.exit_code()
    }

    /// Ends the process, even if nobody reads what it has to say.
    pub(super) async fn exit_at_once(self) {
        let error = Error::new(ErrorKind::Stopped, "stopped without waiting for replies");
        let code = Outcome::of(Some(&error), self.signal()).exit_code();
        let ending = tokio::task::spawn_blocking(move || self.end(Some(&error)));
        let told = tokio::time::timeout(Duration::from_secs(1), ending).await;
        std::process::exit(told.ok().and_then(Result::ok).unwrap_or(code).into());
    }

    fn summarize(&self, outcome: Outcome, state: &State, description: Value) {
        if state.rejects_seen > REJECTS_NAMED {
            let more = grouped(state.rejects_seen - REJECTS_NAMED);
            self.say(LogLevel::Warn, "log", &format!("rejected {more} more"), json!({}));
        }
        if let Some(path) = rejects_path(state) {
            let message =
                format!("the rejected records are in {path}, which can be mended and loaded");
            self.say(LogLevel::Warn, "log", &message, json!({}));
        }
        let Some(report) = &state.report else { return };
        for note in report.notes() {
            self.say(LogLevel::Warn, "log", note, json!({}));
        }
        let has_begun = report.read() > 0 || !matches!(outcome, Outcome::Failed | Outcome::Usage);
        if self.args().quiet || !has_begun {
            return;
        }
        let target = &state.target;
        let dry_run = state.dry_run;
        let as_espipe = self.program() == Program::Espipe && !self.console().is_json();
        let shortfall = match outcome {
            Outcome::Failed | Outcome::Usage => Some("but the run failed"),
            Outcome::Stopped(_) if !as_espipe => Some("and was stopped"),
            _ => None,
        };
        let is_done = outcome == Outcome::Done;
        let summary = Summary { report, target, dry_run, is_done, shortfall };
        if as_espipe && *target != Target::Stdout && outcome != Outcome::Failed {
            // The documents have arrived, whether or not anyone reads this.
            let _ = print(format_args!("{}\n", printable(&summary.headline())));
        } else {
            self.console().say(LogLevel::Info, "summary", &summary.to_string(), description);
        }
    }

    fn explain(&self, outcome: Outcome, error: Option<&Error>, state: &State) {
        let Some(error) = error else { return };
        let mut message = explained(error);
        if let Some(report) = state.report.as_ref().filter(|r| self.args().quiet && r.read() > 0) {
            message += &format!(" ({report})");
        }
        let is_resumable = self.args().checkpoint.is_some() && !state.dry_run;
        if matches!(outcome, Outcome::Stopped(_)) && is_resumable {
            message += "; the same command continues the job";
        }
        let details = json!({ "exit_code": outcome.exit_code() });
        self.console().say(LogLevel::Error, "error", &message, details);
    }
}

/// The members of the report file, which the JSON summary has too.
fn describe(outcome: Outcome, error: Option<&Error>, state: &State) -> Value {
    let mut members = Map::from_iter([
        ("version".into(), REPORT_VERSION.into()),
        ("outcome".into(), outcome.name().into()),
        ("exit_code".into(), outcome.exit_code().into()),
        ("error".into(), error.map(explained).into()),
        ("dry_run".into(), state.dry_run.into()),
        ("rejects_file".into(), rejects_path(state).into()),
    ]);
    members.extend(counts(state.report.as_ref().unwrap_or(&Report::default())));
    members.extend(state.report_members.clone());
    members.into()
}

fn rejects_path(state: &State) -> Option<String> {
    let has_any =
        state.rejects_seen > 0 || state.report.as_ref().is_some_and(|report| report.rejected() > 0);
    if let Some(object) = &state.rejects_object {
        return has_any.then(|| object.clone());
    }
    let path = state.rejects.as_ref().filter(|_| has_any)?.path()?;
    Some(path.strip_prefix(".").unwrap_or(&path).display().to_string())
}

pub(super) fn counts(report: &Report) -> Map<String, Value> {
    match serde_json::to_value(report) {
        Ok(Value::Object(members)) => members,
        _ => Map::new(),
    }
}
