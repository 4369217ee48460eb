//! Gives `--query` and its kin to the kind of input that there is, since each has its own language.

use es_pipe::sources::LokiSourceBuilder;
use es_pipe::{Error, JobPlan, Result};

use crate::index_input::IndexInputArgs;
use crate::invocation::{Given, TakesOptions};
use crate::run::Session;

const LOKI_FLAGS: [&str; 5] = ["query", "since", "until", "page-size", "allow-missing"];
const SQL_FLAGS: [&str; 3] = ["query", "sort", "allow-missing"];

#[derive(clap::Args)]
#[command(next_help_heading = "Input from Loki")]
pub(crate) struct LokiInputArgs {
    /// Tenant to read, sent as X-Scope-OrgID
    #[arg(long, value_name = "ID")]
    input_tenant: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    LogQl,
    Sql,
    Search,
}

impl Language {
    pub(crate) fn of(inputs: &[String]) -> Self {
        let scheme = inputs.iter().find_map(|input| input.split_once("://")).unwrap_or_default().0;
        match &*scheme.to_ascii_lowercase() {
            "loki+http" | "loki+https" => Self::LogQl,
            "postgres" | "postgresql" | "mysql" | "mariadb" | "sqlite" => Self::Sql,
            _ => Self::Search,
        }
    }

    pub(crate) fn apply<J: TakesOptions>(
        self,
        job: J,
        (args, loki): (&IndexInputArgs, &LokiInputArgs),
        given: &Given,
    ) -> Result<J> {
        let tenant = loki.input_tenant.clone();
        let job =
            given.option::<LokiInputArgs, _, _>(job, |loki: LokiSourceBuilder| match tenant {
                Some(tenant) => loki.tenant(tenant),
                None => loki,
            });
        let refuse_all_but = |flags: &[&str], input: &str| {
            let other = given.flags_of::<IndexInputArgs>().find(|flag| !flags.contains(flag));
            let refusal = |flag| format!("--{flag} does not apply to {input}; leave it out");
            other.map_or(Ok(()), |flag| Err(Error::usage(refusal(flag))))
        };
        match self {
            // Alone, it is for a snapshot too.
            Self::Search if given.flags_of::<IndexInputArgs>().eq(["allow-missing"]) => {
                Ok(job.allow_missing())
            }
            Self::Search => Ok(given.option::<IndexInputArgs, _, _>(job, args.change()?)),
            Self::LogQl => refuse_all_but(&LOKI_FLAGS, "Loki").and_then(|()| for_loki(job, args)),
            Self::Sql => refuse_all_but(&SQL_FLAGS, "a database").and_then(|()| for_sql(job, args)),
        }
    }

    pub(crate) fn check_resumable(self, plan: &JobPlan, session: &Session) -> Result<()> {
        let has_job = session.args().checkpoint.is_some();
        if self == Self::Sql && has_job && plan.input().sort().is_empty() {
            return Err(Error::usage("a query can resume only in an order; pass --sort COLUMN"));
        }
        Ok(())
    }
}

fn for_loki<J: TakesOptions>(job: J, args: &IndexInputArgs) -> Result<J> {
    let query = args.query_text()?;
    let args = args.clone();
    Ok(job.option("query", move |mut loki: LokiSourceBuilder| {
        if let Some(query) = query {
            loki = loki.query(query);
        }
        if let Some(since) = args.since {
            loki = loki.since(since);
        }
        if let Some(until) = args.until {
            loki = loki.until(until);
        }
        if let Some(page_size) = args.page_size {
            loki = loki.page_size(page_size);
        }
        loki.allow_missing(args.allow_missing)
    }))
}

/// The job names the feature that is off.
#[cfg(not(any(feature = "mysql", feature = "postgres", feature = "sqlite")))]
fn for_sql<J: TakesOptions>(job: J, _: &IndexInputArgs) -> Result<J> {
    Ok(job)
}

#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
fn for_sql<J: TakesOptions>(job: J, args: &IndexInputArgs) -> Result<J> {
    use es_pipe::SortKey;
    use es_pipe::sources::SqlSourceBuilder;

    let sort = args.sort.first().and_then(SortKey::field).map(String::from);
    if args.sort != Vec::from_iter(sort.iter().map(SortKey::ascending)) {
        let advice = "for any other order, write ORDER BY in the query";
        return Err(Error::usage(format!(
            "for a database, --sort is one column, ascending; {advice}"
        )));
    }
    let query = args.query_text()?;
    let allow_missing = args.allow_missing;
    Ok(job.option("query", move |mut sql: SqlSourceBuilder| {
        if let Some(query) = query {
            sql = sql.query(query);
        }
        if let Some(sort) = sort {
            sql = sql.sort(sort);
        }
        sql.allow_missing(allow_missing)
    }))
}
