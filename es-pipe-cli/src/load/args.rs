//! The flags of `load`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Command, CommandFactory, Parser};
use es_pipe_client::{ConnectionOptions, Credentials};
use es_pipe_core::{Error, Result, RetryPolicy};
use es_pipe_lifecycle::{DataAction, Enrich};

use super::data::DataArgs;
use super::syntax::{INHERITED, boolean, duration, integer};
use crate::connection::ConnectionArgs;
use crate::invocation::Given;
use crate::run::{EXIT_CODES, LogLevel, RunArgs};

const SYNTAX: &str = "\
Flags take one dash or two: -index x and --index=x are the same. A switch takes a value only after
an equals sign. A flag with a variable may also come from the environment, and any from -config;
the command line outranks the environment, which outranks the file.";

/// A load is not a job that resumes or shards: running it again converges.
const NOT_FOR_LOAD: [&str; 4] = ["checkpoint", "job", "start_over", "shard"];

/// Creates, fills and replaces an index, with its alias, pipelines, enrich policies and transforms
#[derive(Parser)]
#[command(name = "load", args_override_self = true, after_help = format!("{SYNTAX}\n\n{EXIT_CODES}"))]
pub(super) struct Cli {
    #[command(flatten)]
    pub(super) args: LoadArgs,

    #[command(flatten)]
    pub(super) run: RunArgs,
}

#[derive(clap::Args)]
pub(super) struct LoadArgs {
    /// File of flags, one `name=value` a line
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,

    /// The cluster's URL
    #[arg(long, value_name = "URL", default_value = "http://localhost:9200")]
    pub(super) url: String,

    /// The index, or with -alias, the alias
    #[arg(long, value_name = "NAME")]
    pub(super) index: Option<String>,

    /// Settings for a new index
    #[arg(long, value_name = "FILE")]
    pub(super) settings: Option<PathBuf>,

    /// Mappings for a new index, which an existing one must agree with
    #[arg(long, value_name = "FILE")]
    pub(super) mappings: Option<PathBuf>,

    /// Ingest pipelines by name; the first is a new index's default
    #[arg(long, value_name = "FILE")]
    pub(super) pipelines: Option<PathBuf>,

    /// Enrich policies by name
    #[arg(long, value_name = "FILE")]
    pub(super) policies: Option<PathBuf>,

    /// Transforms by id
    #[arg(long, value_name = "FILE")]
    pub(super) transforms: Option<PathBuf>,

    /// The documents: a file, a folder, a glob, a URL, an index, a backup, - for stdin, or with -query, a database or Loki
    #[arg(long, value_name = "INPUT")]
    pub(super) data: Option<String>,

    /// Add the data to the index
    #[arg(long)]
    add: bool,

    /// Delete every document, and then load the data
    #[arg(long)]
    flush: bool,

    /// Replace the index; with -alias, load a new generation and move the alias to it
    #[arg(long)]
    delete: bool,

    /// First delete the index, its generations and its declared resources
    #[arg(long)]
    pub(super) nuke: bool,

    /// Remove the old data with no trial load beside it first, and with no lock if none can be made
    #[arg(long)]
    pub(super) in_place: bool,

    /// Treat -index as an alias of generations named ALIAS-YYYYMMDDHHMMSS
    #[arg(long)]
    pub(super) alias: bool,

    /// Bring the declared pipelines, policies and transforms up to date
    #[arg(long)]
    pub(super) sync_managed: bool,

    /// With -alias, move it back to the generation that was live before
    #[arg(long)]
    pub(super) rollback: bool,

    /// With -alias, keep only this many generations, those live most recently; 0 keeps all
    #[arg(long, value_name = "COUNT", default_value = "0", value_parser = integer::<usize>)]
    pub(super) keep_last: usize,

    /// Execute every enrich policy, or with =NAMES, those
    #[arg(long, value_name = "NAMES", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enrich: Option<String>,

    /// Take each document's id from this field
    #[arg(long, value_name = "PATH")]
    id: Option<String>,

    /// Replicas of a new index; -1 takes them from -settings, or else from the number of nodes
    #[arg(long, value_name = "COUNT", default_value = "-1", value_parser = integer::<i32>, allow_negative_numbers = true)]
    pub(super) replicas: i32,

    /// Wait for each started transform's first checkpoint
    #[arg(long)]
    pub(super) wait_transforms: bool,

    /// The longest such wait
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = duration)]
    pub(super) wait_transforms_timeout: Duration,

    /// Fewest documents that may replace what is there; 0 also lets a sync create an empty index [default: 1]
    #[arg(long, value_name = "COUNT", value_parser = integer::<u64>)]
    pub(super) min_docs: Option<u64>,

    /// Largest share of the documents that a replacement may lose [default: 50%, of 100 or more]
    #[arg(long, value_name = "PERCENT", value_parser = crate::units::share)]
    pub(super) max_shrink: Option<f64>,

    /// Let a document replace one with its id from another index of the data, or from another folder
    #[arg(long)]
    pub(super) merge: bool,

    /// Let -add put a backup into an index that holds documents, over any newer ones with the same ids
    #[arg(long)]
    pub(super) overwrite: bool,

    /// Print the steps and check the data, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,

    /// Most documents in a request
    #[arg(long, value_name = "COUNT", default_value = "1000", value_parser = integer::<i64>)]
    batch: i64,

    /// Tries for a request that stores nothing
    #[arg(long, value_name = "COUNT", default_value = "4", value_parser = integer::<i32>)]
    bulk_retry_attempts: i32,

    /// First wait between them
    #[arg(long, value_name = "DURATION", default_value = "500ms", value_parser = duration)]
    bulk_retry_backoff_base: Duration,

    /// Longest wait between them
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    bulk_retry_backoff_max: Duration,

    /// User to log in as
    #[arg(long, value_name = "USER")]
    user: Option<String>,

    /// That user's password
    #[arg(long, value_name = "PASSWORD")]
    pass: Option<String>,

    /// Encoded API key
    #[arg(long = "apiKey", value_name = "KEY")]
    api_key: Option<String>,

    /// Accept any server certificate
    #[arg(long = "insecureSkipVerify")]
    insecure_skip_verify: bool,

    /// The same as --log-level
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    level: Option<LogLevel>,

    #[command(flatten)]
    pub(super) data_input: DataArgs,

    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(crate) fn command() -> Command {
    Cli::command().mut_args(|mut flag| {
        if matches!(flag.get_action(), ArgAction::SetTrue) {
            flag = flag
                .action(ArgAction::Set)
                .value_parser(boolean)
                .value_name("BOOL")
                .num_args(0..=1);
            flag = flag
                .require_equals(true)
                .default_missing_value("true")
                .default_value("false")
                .hide_default_value(true);
        }
        if let Some(name) = flag.get_long().filter(|name| INHERITED.contains(name)) {
            let help = format!(
                "{} [env: {}]",
                flag.get_help().unwrap_or_default(),
                super::setting::variable(name)
            );
            flag = flag.help(help);
        }
        let is_hidden = NOT_FOR_LOAD.contains(&flag.get_id().as_str());
        flag.hide(is_hidden)
    })
}

impl LoadArgs {
    /// Turns es-bulk-loader's settings into the runner's.
    pub(super) fn settle(&self, run: &mut RunArgs, given: &Given) -> Result<()> {
        if let Some(id) = NOT_FOR_LOAD.into_iter().find(|id| given.has(id)) {
            let flag = id.replace('_', "-");
            return Err(Error::usage(format!(
                "load takes no -{flag}: after a failure, run the same load again"
            )));
        }
        run.checkpoint = None;
        run.log_level = run.log_level.or(self.level);
        run.batch_size.get_or_insert(
            usize::try_from(self.batch).ok().filter(|&batch| batch > 0).unwrap_or(1000),
        );
        run.transforms.id_field = run.transforms.id_field.take().or(self.id.clone());
        Ok(())
    }

    pub(super) fn action(&self) -> Result<Option<DataAction>> {
        let all = [
            (self.add, DataAction::Add),
            (self.flush, DataAction::Flush),
            (self.delete, DataAction::Delete),
        ];
        let mut chosen =
            all.into_iter().filter_map(|(is_given, action)| is_given.then_some(action));
        match (chosen.next(), chosen.next()) {
            (action, None) => Ok(action),
            _ => Err(Error::usage("give only one of -add, -flush and -delete")),
        }
    }

    pub(super) fn enrich(&self) -> Enrich {
        let Some(text) = self.enrich.as_deref().map(str::trim) else { return Enrich::Off };
        let names = text.split(',').map(str::trim).filter(|name| !name.is_empty());
        match boolean(text) {
            Ok(false) => Enrich::Off,
            Err(_) if !text.is_empty() => Enrich::Only(names.map(Into::into).collect()),
            _ => Enrich::All,
        }
    }

    /// The number of tries is the limit, unless `-retry-for` sets one in time too.
    pub(super) fn retry_policy(&self, run: &RunArgs) -> RetryPolicy {
        let or = |wait: Duration, usual| {
            if wait.is_zero() { Duration::from_millis(usual) } else { wait }
        };
        let attempts =
            u32::try_from(self.bulk_retry_attempts).ok().filter(|&attempts| attempts > 0);
        RetryPolicy::default()
            .with_backoff(
                or(self.bulk_retry_backoff_base, 500),
                or(self.bulk_retry_backoff_max, 5000),
            )
            .with_max_attempts(attempts.unwrap_or(4))
            .with_patience(run.retry_for.unwrap_or(Duration::from_secs(24 * 3600)))
    }

    pub(super) fn connection(&self) -> Result<ConnectionOptions> {
        let mut options = self.connection.options();
        if self.insecure_skip_verify {
            options = options.with_insecure(true);
        }
        match (&self.user, &self.pass, &self.api_key) {
            (None, None, None) => Ok(options),
            (None, None, Some(key)) => Ok(options.with_credentials(Credentials::api_key(key))),
            (_, _, Some(_)) => Err(Error::usage("give -apiKey, or -user and -pass, but not both")),
            (Some(user), Some(pass), None) => {
                Ok(options.with_credentials(Credentials::basic(user, pass)))
            }
            _ => {
                tracing::warn!("no login is sent, since it needs both -user and -pass");
                Ok(options)
            }
        }
    }
}
