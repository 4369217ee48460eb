//! What is printed: results on stdout, and on stderr log lines as text or JSON, above the progress
//! bar when there is one.

use std::fmt::{self, Write as _};
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use es_pipe::{Error, ErrorKind, Result};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::wording::flag;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone)]
pub(super) struct Console {
    format: LogFormat,
    bar: Arc<Mutex<Option<ProgressBar>>>,
}

impl Console {
    pub(super) fn new(format: LogFormat) -> Self {
        Self { format, bar: Arc::default() }
    }

    /// Sends `tracing` events here, unless the user's `main` has a subscriber of its own.
    pub(super) fn capture_logs(&self, level: LogLevel) {
        let ours = match level {
            LogLevel::Error => LevelFilter::ERROR,
            LogLevel::Warn => LevelFilter::WARN,
            LogLevel::Info => LevelFilter::INFO,
            LogLevel::Debug => LevelFilter::DEBUG,
            LogLevel::Trace => LevelFilter::TRACE,
        };
        // Below a warning, HTTP and SQL crates log headers and statements, which can hold secrets.
        let targets = Targets::new()
            .with_default(ours.min(LevelFilter::WARN))
            .with_target("sqlx", LevelFilter::OFF)
            .with_target("es_pipe", ours);
        let subscriber = tracing_subscriber::registry().with(self.clone()).with(targets);
        let _ = tracing::subscriber::set_global_default(subscriber);
    }

    pub(super) fn is_json(&self) -> bool {
        self.format == LogFormat::Json
    }

    pub(super) fn can_draw(&self) -> bool {
        let dumb = std::env::var_os("TERM").is_none_or(|term| term == "dumb");
        !self.is_json() && !dumb && io::stderr().is_terminal()
    }

    /// Replaces the bar that lines are printed above, and clears the old one.
    pub(super) fn set_bar(&self, bar: Option<ProgressBar>) {
        if let Some(old) = std::mem::replace(&mut *lock(&self.bar), bar) {
            old.finish_and_clear();
        }
    }

    /// Prints one line. In JSON it has `event` and the members of `details` too.
    pub(super) fn say(&self, level: LogLevel, event: &str, message: &str, details: Value) {
        let mut line = match self.format {
            LogFormat::Text => text_line(level, message),
            LogFormat::Json => json_line(level, event, message, details),
        };
        line.push('\n');
        // A closed stderr must not end the run.
        let print = || drop(io::stderr().write_all(line.as_bytes()));
        match &*lock(&self.bar) {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }
}

/// Writes to stdout. Unlike `print!`, it gives a closed pipe as the error that means exit 141.
pub(crate) fn print(text: impl fmt::Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    write!(stdout, "{text}").and_then(|()| stdout.flush()).map_err(|cause| {
        let is_closed = cause.kind() == io::ErrorKind::BrokenPipe;
        let kind = if is_closed { ErrorKind::OutputClosed } else { ErrorKind::Output };
        Error::new(kind, "cannot write to stdout").with_source(cause)
    })
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn text_line(level: LogLevel, message: &str) -> String {
    let prefix = match level {
        LogLevel::Error => "error: ",
        LogLevel::Warn => "warning: ",
        LogLevel::Info => "",
        LogLevel::Debug => "debug: ",
        LogLevel::Trace => "trace: ",
    };
    format!("{prefix}{}", printable(message))
}

/// Messages quote documents and file names, whose escape codes must not reach the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            out.extend(character.escape_default());
        } else {
            out.push(character);
        }
    }
    out
}

fn json_line(level: LogLevel, event: &str, message: &str, details: Value) -> String {
    #[derive(Serialize)]
    struct Line<'a> {
        time: jiff::Timestamp,
        level: LogLevel,
        event: &'a str,
        message: &'a str,
        #[serde(flatten)]
        details: Value,
    }
    let line = Line { time: jiff::Timestamp::now(), level, event, message, details };
    serde_json::to_string(&line).unwrap_or_default()
}

impl<S: tracing::Subscriber> Layer<S> for Console {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            tracing::Level::ERROR => LogLevel::Error,
            tracing::Level::WARN => LogLevel::Warn,
            tracing::Level::INFO => LogLevel::Info,
            tracing::Level::DEBUG => LogLevel::Debug,
            tracing::Level::TRACE => LogLevel::Trace,
        };
        let mut message = Message::default();
        event.record(&mut message);
        self.say(level, "log", message.0.trim_start(), Map::new().into());
    }
}

/// An event's message, followed by its other fields.
#[derive(Default)]
struct Message(String);

impl Visit for Message {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => self.0.insert_str(0, &format!("{value:?}")),
            // The library warns with the option that would change its choice, and that value.
            "set" => drop(write!(self.0, "; to change that, pass {}", flag(&format!("{value:?}")))),
            "to" => drop(write!(self.0, " {value:?}")),
            name => drop(write!(self.0, " {name}={value:?}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_in_a_message_are_shown_and_not_obeyed() {
        assert_eq!(text_line(LogLevel::Warn, "a\x1b[2Jb\r"), r"warning: a\u{1b}[2Jb\r");
    }
}
