//! How the process was started: under which name, and with which arguments.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, CommandFactory, FromArgMatches};
use es_pipe::{EndpointOptions, Job, LoadData};

use crate::stray_urls;

/// The tool that the binary stands in for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Program {
    /// Our own name, or any that is not one of the others.
    EsPipe,
    Espipe,
    EsBulkLoader,
    Es2loki,
}

pub(crate) struct Invocation {
    program: Program,
    name: String,
    args: Vec<OsString>,
}

impl Invocation {
    pub(crate) fn from_env() -> Self {
        let mut args = std::env::args_os();
        let path = args.next().unwrap_or_default();
        let stem = Path::new(&path).file_stem().and_then(|stem| stem.to_str());
        let name = stem.unwrap_or("es-pipe").to_owned();
        let program = match name.as_str() {
            "espipe" => Program::Espipe,
            "es-bulk-loader" => Program::EsBulkLoader,
            "es2loki" => Program::Es2loki,
            _ => Program::EsPipe,
        };
        Self { program, name, args: args.collect() }
    }

    /// Reads `help`, `help COMMAND` and `version` as the flags that they stand for. Any more
    /// arguments, or a file of that name, make it a pipe.
    pub(crate) fn with_words_as_flags(mut self) -> Self {
        let words: Vec<_> = self.args.iter().map(|word| word.to_string_lossy()).collect();
        let flags = match Vec::from_iter(words.iter().map(|word| &**word))[..] {
            ["help"] => vec!["-h"],
            ["version"] => vec!["--version"],
            ["help", command @ ("load" | "migrate" | "status")] if !Path::new("help").exists() => {
                vec![command, "-h"]
            }
            _ => return self,
        };
        self.args = flags.into_iter().map(Into::into).collect();
        self
    }

    /// Moves the first argument into the name.
    pub(crate) fn into_subcommand(mut self) -> Self {
        self.name = format!("{} {}", self.name, self.args.remove(0).display());
        self
    }

    pub(crate) fn program(&self) -> Program {
        self.program
    }

    /// The command as the user typed it, such as `es-pipe load` or `es-bulk-loader`.
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The arguments after the name.
    pub(crate) fn args(&self) -> &[OsString] {
        &self.args
    }

    /// Parses the arguments. `Err` is the exit code, once the help or the mistake is printed.
    pub(crate) fn parse<T: CommandFactory + FromArgMatches>(&self) -> Result<(T, Given), ExitCode> {
        self.parse_with(T::command(), self.args.iter().cloned())
    }

    /// Like [`parse`](Self::parse), for a command that adjusts its flags or its arguments first.
    pub(crate) fn parse_with<T: FromArgMatches>(
        &self,
        command: Command,
        args: impl IntoIterator<Item = OsString>,
    ) -> Result<(T, Given), ExitCode> {
        let mut command = command
            .bin_name(&self.name)
            .display_name("es-pipe")
            .version(env!("CARGO_PKG_VERSION"))
            .max_term_width(100)
            .no_binary_name(true);
        let args = Vec::from_iter(args);
        let parsed = command.try_get_matches_from_mut(&args).and_then(|matches| {
            stray_urls::refuse_for_paths(&command, &matches)?;
            Ok((T::from_arg_matches(&matches)?, Given(matches)))
        });
        parsed.map_err(|error| {
            // With nowhere to print, the exit code still tells.
            let _ = stray_urls::print(&error, &args);
            ExitCode::from(if error.use_stderr() { 2 } else { 0 })
        })
    }
}

/// Which flags were typed, as against taken from a default or the environment.
pub(crate) struct Given(ArgMatches);

impl Given {
    /// Whether the flag with this id, its field's name, was typed.
    pub(crate) fn has(&self, id: &str) -> bool {
        self.0.value_source(id) == Some(ValueSource::CommandLine)
    }

    /// The value that was typed for the flag with this id.
    pub(crate) fn value(&self, id: &str) -> Option<String> {
        let mut values = self.0.get_raw(id).filter(|_| self.has(id))?;
        Some(values.next()?.to_string_lossy().into_owned())
    }

    /// The flags of the group `T` that were typed, without their dashes.
    pub(crate) fn flags_of<T: clap::Args>(&self) -> impl Iterator<Item = &'static str> + use<T> {
        let group = T::augment_args(Command::new(""));
        let typed = group.get_arguments().filter(|flag| self.has(flag.get_id().as_str()));
        // An option's name must outlive the job, and there are only as many as were typed.
        let name = |flag: &clap::Arg| Some(&*flag.get_long()?.to_owned().leak());
        typed.filter_map(name).collect::<Vec<_>>().into_iter()
    }

    /// Gives the job what the group `T` asks for. The job refuses it only if a flag was typed.
    pub(crate) fn option<T: clap::Args, O: EndpointOptions, J: TakesOptions>(
        &self,
        job: J,
        change: impl Change<O>,
    ) -> J {
        match self.flags_of::<T>().next() {
            Some(flag) => job.option(flag, change),
            None => job.preset(change),
        }
    }
}

/// What a group of flags does to an endpoint's options.
pub(crate) trait Change<T>: FnOnce(T) -> T + Clone + Send + Sync + 'static {}

impl<T, F: FnOnce(T) -> T + Clone + Send + Sync + 'static> Change<T> for F {}

/// A job, or the data of a load: each hands options on to its endpoints.
pub(crate) trait TakesOptions {
    fn option<O: EndpointOptions>(self, name: &'static str, change: impl Change<O>) -> Self;
    fn preset<O: EndpointOptions>(self, change: impl Change<O>) -> Self;
    fn allow_missing(self) -> Self;
}

impl TakesOptions for Job {
    fn option<O: EndpointOptions>(self, name: &'static str, change: impl Change<O>) -> Self {
        self.option(name, change)
    }

    fn preset<O: EndpointOptions>(self, change: impl Change<O>) -> Self {
        self.preset(change)
    }

    fn allow_missing(self) -> Self {
        self.allow_missing()
    }
}

impl TakesOptions for LoadData {
    fn option<O: EndpointOptions>(self, name: &'static str, change: impl Change<O>) -> Self {
        self.option(name, change)
    }

    fn preset<O: EndpointOptions>(self, change: impl Change<O>) -> Self {
        self.preset(change)
    }

    fn allow_missing(self) -> Self {
        self.allow_missing()
    }
}
