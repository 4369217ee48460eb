//! `es-pipe migrate`: logs from Elasticsearch to Loki, with es2loki's environment.

mod args;

use std::process::ExitCode;
use std::sync::Arc;

use es_pipe::{
    Client, ConnectionOptions, Credentials, IndexSource, Job, LabelExtractor, Result, SortKey,
    Target,
};
use serde_json::Value;

pub(crate) use self::args::command;
use self::args::{Cli, MigrateArgs};
use crate::help;
use crate::invocation::{Given, Invocation};
use crate::run::{self, Session};

/// `es-pipe migrate`, with your own [`LabelExtractor`]. It reads the same variables and flags, and
/// has the same checkpoints, progress, signals and exit codes.
///
/// ```no_run
/// use es_pipe_cli::{Labels, Migration, Record};
///
/// fn labels(log: &Record) -> Option<Labels> {
///     Some(Labels::new().with("job", "logs").with_field("node", log.get("host.name")))
/// }
///
/// fn main() -> std::process::ExitCode {
///     Migration::new(labels).main()
/// }
/// ```
#[must_use = "a migration does nothing until its `main` is called"]
pub struct Migration {
    extractor: Option<Arc<dyn LabelExtractor>>,
    sort: Vec<SortKey>,
    search_after: Vec<Value>,
}

impl Migration {
    /// A migration whose labels `extractor` decides. Label flags add to them.
    pub fn new(extractor: impl LabelExtractor + 'static) -> Self {
        Self { extractor: Some(Arc::new(extractor)), ..Self::with_flags_only() }
    }

    pub(crate) fn with_flags_only() -> Self {
        Self { extractor: None, sort: Vec::new(), search_after: Vec::new() }
    }

    /// Reads in this order, unless `--sort` is given. The default is the time field, and then
    /// `log.offset`. Lines must still come in order of time, give or take Loki's window.
    pub fn sort(mut self, keys: impl IntoIterator<Item = SortKey>) -> Self {
        self.sort = keys.into_iter().collect();
        self
    }

    /// Starts after these values of the sort's first keys.
    pub fn search_after(mut self, values: impl IntoIterator<Item: Into<Value>>) -> Self {
        self.search_after = values.into_iter().map(Into::into).collect();
        self
    }

    /// Runs on this process's arguments and environment, and returns the exit code.
    ///
    /// It starts an async runtime and handles signals, so call it from a plain
    /// `fn main`.
    pub fn main(self) -> ExitCode {
        self.run(&Invocation::from_env())
    }

    pub(crate) fn run(self, invocation: &Invocation) -> ExitCode {
        let flags = help::MIGRATE.if_asked(command(), invocation.name(), invocation.args());
        let (Cli { args, mut run }, given) =
            match invocation.parse_with(flags, invocation.args().to_vec()) {
                Ok(parsed) => parsed,
                Err(code) => return code,
            };
        args.settle(&mut run);
        run::main(invocation, run, async |session| self.migrate(&args, &given, session).await)
    }

    async fn migrate(self, args: &MigrateArgs, given: &Given, session: &Session) -> Result<()> {
        args.verify.add_file(session);
        let index = args.elastic_index.as_deref().unwrap_or("*");
        let time_field = &args.elastic_timestamp_field;
        let elastic = args.input_connection.apply(ConnectionOptions::default());
        let elastic = elastic.with_timeout(args.connection.timeout.unwrap_or(args.elastic_timeout));
        let elastic = with_login(elastic, "ELASTIC", &args.elastic_user, &args.elastic_password);
        let client = Client::new(&Target::cluster(&args.elastic_hosts)?, &elastic)?;

        let mut sort = self.sort;
        if sort.is_empty() {
            sort = [time_field.as_str(), "log.offset"].map(SortKey::ascending).into();
        }
        let builder = args.index_input.change()?(IndexSource::builder(client, index).sort(sort));
        let source = builder.time_field(time_field).search_after(self.search_after).build()?;
        session.unless_stopped(warn_about_state(args, session)).await?;

        let url = args.loki_url.trim();
        let loki = format!("loki+{}{url}", if url.contains("://") { "" } else { "http://" });
        let job = Job::new(source, loki).time_field(time_field).connection(|_| {
            with_login(args.connection.options(), "LOKI", &args.loki_username, &args.loki_password)
        });
        let job = session.apply(args.loki.apply(job, given, self.extractor)?);
        let plan = args.verify.apply(job, args.dry_run, session).plan().await?;
        session.take_note_of(&plan)?;
        session.run(plan).await
    }
}

impl std::fmt::Debug for Migration {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Migration").field("sort", &self.sort).finish_non_exhaustive()
    }
}

fn with_login(
    options: ConnectionOptions,
    side: &str,
    user: &Option<String>,
    password: &Option<String>,
) -> ConnectionOptions {
    match (user, password) {
        (Some(user), Some(password)) => {
            return options.with_credentials(Credentials::basic(user, password));
        }
        (None, None) => {}
        _ => tracing::warn!(
            "the {side} login is not used, since it needs both a user and a password"
        ),
    }
    options
}

async fn warn_about_state(args: &MigrateArgs, session: &Session) -> Result<()> {
    if session.args().checkpoint.is_none() && args.state_db_url.is_some() {
        tracing::warn!(
            "STATE_DB_URL is set but STATE_MODE is none, so progress is not saved; set it to db"
        );
    }
    // If the database cannot be read, the run will say so.
    #[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
    if let Some(checkpoint) = &session.args().checkpoint
        && let Ok(database) = es_pipe::checkpoint::SqlCheckpoint::new(checkpoint)
        && let Ok(Some(time)) =
            database.es2loki_position(args.elastic_index.as_deref().unwrap_or_default()).await
    {
        tracing::warn!(
            "es2loki saved a position at {time} in this database. It is left alone and not used, as \
             es2loki saves only its first batch; to skip what it moved, pass --since"
        );
    }
    Ok(())
}
