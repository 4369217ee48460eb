//! Chooses the command, by the program's name and then by the first argument.

use std::process::ExitCode;

use clap::CommandFactory;

use crate::invocation::{Invocation, Program};
use crate::migrate::{self, Migration};
use crate::{load, pipe, status};

/// Runs the whole `es-pipe` command on this process's arguments, and returns its exit code.
///
/// It starts an async runtime and handles signals, so call it from a plain `fn main`.
pub fn main() -> ExitCode {
    let invocation = Invocation::from_env().with_words_as_flags();
    match invocation.program() {
        Program::Espipe => pipe::main(&invocation, Vec::new),
        Program::EsBulkLoader => load::main(&invocation),
        Program::Es2loki => Migration::with_flags_only().run(&invocation),
        Program::EsPipe => match invocation.args().first().and_then(|first| first.to_str()) {
            Some("load") => load::main(&invocation.into_subcommand()),
            Some("migrate") => Migration::with_flags_only().run(&invocation.into_subcommand()),
            Some("status") => status::main(&invocation.into_subcommand()),
            _ => pipe::main(&invocation, subcommands),
        },
    }
}

/// The commands that the first argument can name, for completions and the man page.
fn subcommands() -> Vec<clap::Command> {
    vec![load::command(), migrate::command(), status::Cli::command()]
}
