//! What surrounds a run, whichever command makes it: logs, progress, signals, the summary, the
//! report and the exit code.
//!
//! A command parses its flags, [`RunArgs`] among them, and hands its work to [`main`].

mod answers;
mod args;
mod console;
mod ending;
mod metrics;
mod metrics_server;
mod mirror;
mod programs;
mod progress;
mod report_file;
mod runtime;
mod session;
mod setup;
mod signals;
mod start;
mod summary;
mod transforms;

use std::fmt::Display;
use std::process::ExitCode;
use std::time::Duration;

use es_pipe::Result;

pub(crate) use args::RunArgs;
pub(crate) use console::{LogLevel, print, printable};
pub(crate) use ending::EXIT_CODES;
pub(crate) use mirror::describe_lag;
pub(crate) use mirror::shell_word;
pub(crate) use session::Session;
pub(crate) use setup::VerifyArgs;

use crate::invocation::Invocation;

/// Runs `work` on a new runtime. Its result, by the kind of its error, decides the exit code.
pub(crate) fn main(
    invocation: &Invocation,
    args: RunArgs,
    work: impl AsyncFnOnce(&Session) -> Result<()>,
) -> ExitCode {
    // A program allocates so often that its threads would queue for a shared heap.
    if !args.transforms.has_program() {
        runtime::tune_heaps();
    }
    let session = Session::new(invocation.program(), args);
    let result = runtime::start().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(async {
            session.start().await?;
            work(&session).await
        });
        // Tasks get to drop their temporary files, but a read of an idle stdin never returns.
        runtime.shutdown_timeout(Duration::from_millis(250));
        result
    });
    session.end(result.as_ref().err()).into()
}

/// Prints a usage error that comes before any [`Session`], and gives its exit code.
pub(crate) fn refuse(message: impl Display) -> ExitCode {
    let console = console::Console::new(console::LogFormat::Text);
    console.say(LogLevel::Error, "error", &format!("{message:#}"), serde_json::Value::Null);
    ending::Outcome::Usage.exit_code().into()
}
