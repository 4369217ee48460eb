//! The flags of `migrate`, and the variables that stand for them.

use std::time::Duration;

use clap::{Command, CommandFactory, Parser};

use crate::connection::{ConnectionArgs, InputConnectionArgs};
use crate::index_input::IndexInputArgs;
use crate::loki::LokiArgs;
use crate::run::{EXIT_CODES, RunArgs, VerifyArgs};
use crate::units;

const DEFAULT_DATABASE: &str = "postgres://127.0.0.1:5432/postgres";
/// What a batch costs while it waits: its lines, their bookkeeping, and the pages read ahead.
const MEMORY_PER_BATCH: usize = 3;
const MEMORY: std::ops::RangeInclusive<usize> = 8 << 20..=1 << 30;

/// Each variable, and the id of the flag that it sets.
const VARIABLES: [(&str, &str); 22] = [
    ("ELASTIC_HOSTS", "elastic_hosts"),
    ("ELASTIC_USER", "elastic_user"),
    ("ELASTIC_PASSWORD", "elastic_password"),
    ("ELASTIC_API_KEY", "input_apikey"),
    ("ELASTIC_INDEX", "elastic_index"),
    ("ELASTIC_BATCH_SIZE", "page_size"),
    ("ELASTIC_TIMEOUT", "elastic_timeout"),
    ("ELASTIC_MAX_DATE", "until"),
    ("ELASTIC_TIMESTAMP_FIELD", "elastic_timestamp_field"),
    ("LOKI_URL", "loki_url"),
    ("LOKI_USERNAME", "loki_username"),
    ("LOKI_PASSWORD", "loki_password"),
    ("LOKI_BEARER_TOKEN", "loki_bearer_token"),
    ("LOKI_TENANT_ID", "loki_tenant_id"),
    ("LOKI_BATCH_SIZE", "loki_batch_size"),
    ("LOKI_POOL_LOAD_FACTOR", "loki_pool_load_factor"),
    ("LOKI_PUSH_MODE", "loki_push_mode"),
    ("LOKI_WAIT_TIMEOUT", "loki_wait_timeout"),
    ("STATE_MODE", "state_mode"),
    ("STATE_START_OVER", "start_over"),
    ("STATE_DB_URL", "state_db_url"),
    ("DRY_RUN", "dry_run"),
];

/// Moves logs from Elasticsearch or OpenSearch to Grafana Loki, each line once and at its own time
#[derive(Parser)]
#[command(name = "migrate", after_help = EXIT_CODES)]
pub(super) struct Cli {
    #[command(flatten)]
    pub(super) args: MigrateArgs,

    #[command(flatten)]
    pub(super) run: RunArgs,
}

#[derive(clap::Args)]
pub(super) struct MigrateArgs {
    /// The cluster's URLs, separated by commas; the next is tried when one fails
    #[arg(long, value_name = "URLS", default_value = "http://localhost:9200")]
    pub(super) elastic_hosts: String,

    /// User to log in to the cluster as
    #[arg(long, value_name = "USER")]
    pub(super) elastic_user: Option<String>,

    /// That user's password
    #[arg(long, value_name = "PASSWORD", allow_hyphen_values = true)]
    pub(super) elastic_password: Option<String>,

    /// Indices to read, which also name the job [default: all]
    #[arg(long, value_name = "PATTERN")]
    pub(super) elastic_index: Option<String>,

    /// Seconds to wait for a page
    #[arg(long, value_name = "DURATION", default_value = "120", value_parser = units::duration)]
    pub(super) elastic_timeout: Duration,

    /// Field that holds each line's time
    #[arg(long, visible_alias = "time-field", value_name = "PATH", default_value = "@timestamp")]
    pub(super) elastic_timestamp_field: String,

    /// Loki's URL
    #[arg(long, value_name = "URL", default_value = "http://localhost:3100")]
    pub(super) loki_url: String,

    /// User to log in to Loki as
    #[arg(long, value_name = "USER")]
    pub(super) loki_username: Option<String>,

    /// That user's password
    #[arg(long, value_name = "PASSWORD", allow_hyphen_values = true)]
    pub(super) loki_password: Option<String>,

    /// Pushes' worth of lines to queue, or 0 for as many as fit in 1GiB; --memory outranks it
    #[arg(long, value_name = "COUNT", default_value = "10")]
    loki_pool_load_factor: usize,

    /// Whether to save progress in --state-db-url; --checkpoint outranks both
    #[arg(long, value_name = "MODE", ignore_case = true, default_value = "none")]
    state_mode: StateMode,

    /// A postgres://, mysql:// or sqlite:// URL [default: postgres://127.0.0.1:5432/postgres]
    #[arg(long, value_name = "URL")]
    pub(super) state_db_url: Option<String>,

    /// Show sample lines, the streams and what Loki would refuse, and send nothing
    #[arg(long, value_parser = switch)]
    pub(super) dry_run: bool,

    #[command(flatten)]
    pub(super) verify: VerifyArgs,

    #[command(flatten)]
    pub(super) index_input: IndexInputArgs,

    #[command(flatten)]
    pub(super) loki: LokiArgs,

    #[command(flatten)]
    pub(super) connection: ConnectionArgs,

    #[command(flatten)]
    pub(super) input_connection: InputConnectionArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum StateMode {
    None,
    Db,
}

pub(crate) fn command() -> Command {
    let page_help = "Most documents in a page; pages shrink to fit --memory";
    let command = Cli::command()
        .mut_arg("page_size", |flag| {
            flag.visible_alias("elastic-batch-size").default_value("3000").help(page_help)
        })
        .mut_arg("until", |flag| flag.visible_alias("elastic-max-date"))
        .mut_arg("start_over", |flag| flag.visible_alias("state-start-over").value_parser(switch))
        .mut_arg("job", |flag| {
            flag.help("Name of the job in the checkpoint [default: --elastic-index]")
        });
    // Charts and Compose files set a variable to nothing to leave it unset.
    let is_blank =
        |variable: &str| std::env::var_os(variable).is_some_and(|value| value.is_empty());
    let variables = VARIABLES.into_iter().filter(|(variable, _)| !is_blank(variable));
    variables.fold(command, |command, (variable, id)| {
        command.mut_arg(id, |flag| flag.env(variable).hide_env_values(true))
    })
}

impl MigrateArgs {
    /// Turns es2loki's settings into the runner's.
    pub(super) fn settle(&self, run: &mut RunArgs) {
        if self.state_mode == StateMode::Db {
            run.checkpoint
                .get_or_insert(self.state_db_url.clone().unwrap_or(DEFAULT_DATABASE.into()));
        }
        run.start_over &= run.checkpoint.is_some();
        run.job = run.job.take().or(self.elastic_index.clone());
        let batches =
            if self.loki_pool_load_factor == 0 { usize::MAX } else { self.loki_pool_load_factor };
        let memory =
            batches.saturating_mul(self.loki.loki_batch_size).saturating_mul(MEMORY_PER_BATCH);
        run.memory.get_or_insert(memory.clamp(*MEMORY.start(), *MEMORY.end()));
    }
}

fn switch(text: &str) -> Result<bool, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        number => number.parse::<i64>().map(|number| number != 0).map_err(|_| "write 1 or 0"),
    }
}
