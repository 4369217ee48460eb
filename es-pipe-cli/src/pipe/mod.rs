//! `es-pipe INPUT... OUTPUT`: any source to any sink.

mod answers;
mod backup_output;
mod changes;
mod file_output;
mod forgotten_output;
mod index_output;
mod job;
mod mirror;
mod mistakes;
mod output_mark;
mod way_back;

use std::process::ExitCode;

use clap::{Command, CommandFactory, Parser};
use es_pipe::Job;
use es_pipe::endpoints::{FileInput, IndexOutputOptions};
use es_pipe::sources::FileSourceBuilder;

use self::changes::ChangesArgs;
use self::forgotten_output::OutputFile;
use self::job::EndpointArgs;
use self::mirror::MirrorArgs;
use crate::help;
use crate::invocation::{Invocation, Program};
use crate::manual::ManualArgs;
use crate::query_input::Language;
use crate::run::{self, EXIT_CODES, LogLevel, RunArgs, VerifyArgs};

const ABOUT_PATHS: &str = "\
The inputs, and then the output

An input is a file, a folder, a glob, a URL, an index, a backup, or - for stdin.
With --query, it may be loki+http://HOST:PORT, or a postgres://, mysql:// or sqlite:// URL.
An output is an index, a file, a backup (FOLDER/), loki+http://HOST:PORT, or - for stdout.
A path may be in a bucket: s3://BUCKET/PATH, gs:// or az://.
An index is http(s)://HOST:PORT/INDEX, KNOWN-HOST:INDEX, env:/INDEX or .es:/INDEX.";

const COMMANDS: &str = "\
Commands, each with its own --help:
  load     Create, fill and replace an index, with its aliases and pipelines
  migrate  Move logs from Elasticsearch to Grafana Loki
  status   Show how far a job has come, or what a backup or snapshot repository holds";

/// Moves documents into, out of and between Elasticsearch, OpenSearch, files and Grafana Loki
#[derive(Parser)]
#[command(name = "es-pipe", arg_required_else_help = true)]
#[command(group = clap::ArgGroup::new("tracks_changes").args(["mirror", "changes"]))]
struct Cli {
    #[arg(value_name = "PATH", required = true, value_hint = clap::ValueHint::AnyPath)]
    #[arg(help = "The inputs, and then the output", long_help = ABOUT_PATHS)]
    paths: Vec<String>,

    /// Read and check the input, and send nothing
    #[arg(long)]
    dry_run: bool,

    /// Keep running until stopped: read logs as they grow, or take changes as they come with --mirror or --changes
    #[arg(long, conflicts_with = "cut_over")]
    follow: bool,

    /// Restore into an index that holds documents, empty a file, or replace one that looks like an input
    #[arg(long)]
    overwrite: bool,

    #[command(flatten)]
    verify: VerifyArgs,

    #[command(flatten)]
    manual: ManualArgs,

    #[command(flatten)]
    mirror: MirrorArgs,

    #[command(flatten)]
    changes: ChangesArgs,

    #[command(flatten)]
    endpoints: EndpointArgs,

    #[command(flatten)]
    run: RunArgs,
}

/// The command's flags and help, for the program called `name`.
fn command(name: &str, program: Program) -> Command {
    let usage = format!("{name} [OPTIONS] <INPUT>... <OUTPUT>");
    match program {
        Program::Espipe => {
            Cli::command().name("espipe").override_usage(usage).after_help(EXIT_CODES)
        }
        _ => Cli::command()
            .override_usage(format!("{usage}\n       {name} <load|migrate|status> [OPTIONS]"))
            .after_help(format!("{COMMANDS}\n\n{EXIT_CODES}")),
    }
}

pub(crate) fn main(invocation: &Invocation, subcommands: fn() -> Vec<Command>) -> ExitCode {
    let name = invocation.name();
    let program = invocation.program();
    let has_commands = program == Program::EsPipe;
    let first = invocation.args().first().and_then(|first| first.to_str()).filter(|_| has_commands);
    if let Some(advice) = first.and_then(|first| mistakes::mistyped_command(name, first)) {
        return run::refuse(advice);
    }
    let flags = help::PIPE.if_asked(command(name, program), name, invocation.args());
    let parsed = invocation.parse_with::<Cli>(flags, invocation.args().to_vec());
    let (mut cli, given) = match parsed {
        Ok(parsed) => parsed,
        Err(code) => return code,
    };
    let whole = || command(name, program).subcommands(subcommands());
    if let Some(code) = cli.manual.print_if_asked(invocation, whole) {
        return code;
    }
    if let Some(advice) = mistakes::late_command(name, &cli.paths[0]).filter(|_| has_commands) {
        return run::refuse(advice);
    }
    let Some((output, inputs @ [_, ..])) = cli.paths.split_last() else {
        return run::refuse(format!(
            "name an input and an output: `{name} INPUT... OUTPUT`, with - for stdin or stdout"
        ));
    };
    cli.run.log_level = cli.run.log_level.or_else(|| espipe_log_level(program));

    run::main(invocation, cli.run, async |session| {
        session.set_output(output);
        cli.verify.add_file(session);
        session.add_inputs(inputs)?;
        #[cfg(feature = "snapshots")]
        cli.mirror.keep_out_of_repositories(inputs, session).await?;
        let language = Language::of(inputs);
        let job =
            cli.endpoints.apply(Job::new(inputs.to_vec(), output), language, &given, session)?;
        let mut job =
            cli.verify.apply(session.apply(job), cli.dry_run, session).overwrite(cli.overwrite);
        if given.has("allow_missing") {
            job = job.preset(|index: IndexOutputOptions| index.allow_missing(true));
        }
        if session.program() == Program::Espipe {
            job = job.tune(|pipeline| pipeline.overwrite(true));
        }
        if cli.mirror.is_asked_for() {
            return cli
                .mirror
                .run(job, cli.follow, &cli.endpoints.file_input, &given, session)
                .await;
        }
        job = cli.changes.apply(job, cli.follow, cli.mirror.ledger.as_deref());
        if cli.follow {
            job = job.preset(|files: FileSourceBuilder| files.follow(true));
        }
        let plan = job.plan().await?;
        session.take_note_of(&plan)?;
        language.check_resumable(&plan, session)?;
        if let Some(input) = FileInput::of(plan.input()) {
            cli.endpoints.file_input.check(&input.files(), &given)?;
        }
        if cli.follow && !plan.input().is_endless() {
            return Err(mistakes::nothing_to_follow(language));
        }
        let Some(file) = OutputFile::of(&plan, inputs).filter(|_| !cli.verify.verify_only) else {
            return session.run(plan).await;
        };
        if !cli.overwrite {
            file.check_is_meant(cli.endpoints.file_output.has_format(), session).await?;
        }
        let result = session.run(plan).await;
        file.mark_if_written(&result, session);
        result
    })
}

/// `LOG_LEVEL` is a common name, so a value that is not one of ours was meant for something else.
fn espipe_log_level(program: Program) -> Option<LogLevel> {
    let level = std::env::var("LOG_LEVEL").ok();
    let level = level.and_then(|level| clap::ValueEnum::from_str(&level, true).ok());
    level.or((program == Program::Espipe).then_some(LogLevel::Warn))
}
