//! The flags for reading an index, some of which Loki and databases take too.

use std::time::Duration;

use es_pipe::sources::IndexSourceBuilder;
use es_pipe::{Query, Result, SortKey};

use crate::invocation::Change;
use crate::{read_text, units};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Input from an index, Loki or a database")]
pub(crate) struct IndexInputArgs {
    /// Read only what matches: query DSL or a query string, LogQL, SQL, or @FILE with one
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    query: Option<String>,

    /// Read only from this time on: a date, a time, or date math such as now-7d
    #[arg(long, value_name = "TIME")]
    pub(crate) since: Option<String>,

    /// Read only up to just before this time
    #[arg(long, value_name = "TIME")]
    pub(crate) until: Option<String>,

    /// Read in this order. With a time or number first, a job can resume at any later time
    #[arg(long, value_name = "FIELD[:desc]", value_delimiter = ',')]
    pub(crate) sort: Vec<SortKey>,

    /// Stop after this many documents
    #[arg(long, value_name = "COUNT")]
    limit: Option<u64>,

    /// Most documents in a page; pages shrink to fit --memory [default: 10000]
    #[arg(long, value_name = "COUNT", value_parser = units::count)]
    pub(crate) page_size: Option<usize>,

    /// Fetch this many slices side by side [default: one for each shard, up to 4]
    #[arg(long, value_name = "COUNT")]
    slices: Option<u32>,

    /// How long the server keeps an idle snapshot [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    keep_alive: Option<Duration>,

    /// Go on without documents or fields that cannot be read, or that were deleted from the output, and warn of them
    #[arg(long)]
    pub(crate) allow_missing: bool,
}

impl IndexInputArgs {
    /// Without `--sort`, the builder keeps the sort that it has.
    pub(crate) fn change(&self) -> Result<impl Change<IndexSourceBuilder> + use<>> {
        let args = self.clone();
        let query: Option<Query> = self.query_text()?.map(|text| text.parse()).transpose()?;
        Ok(move |mut builder: IndexSourceBuilder| {
            if !args.sort.is_empty() {
                builder = builder.sort(args.sort);
            }
            if let Some(query) = query {
                builder = builder.query(query);
            }
            builder = builder.allow_missing(args.allow_missing);
            if let Some(since) = args.since {
                builder = builder.since(since);
            }
            if let Some(until) = args.until {
                builder = builder.until(until);
            }
            if let Some(limit) = args.limit {
                builder = builder.limit(limit);
            }
            if let Some(page_size) = args.page_size {
                builder = builder.page_size(page_size);
            }
            if let Some(slices) = args.slices {
                builder = builder.slices(slices);
            }
            if let Some(keep_alive) = args.keep_alive {
                builder = builder.keep_alive(keep_alive);
            }
            builder
        })
    }

    pub(crate) fn query_text(&self) -> Result<Option<String>> {
        match self.query_file() {
            Some(path) => read_text("--query file", path).map(Some),
            None => Ok(self.query.clone()),
        }
    }

    pub(crate) fn query_file(&self) -> Option<&str> {
        let path = self.query.as_ref()?.strip_prefix('@')?;
        // `@timestamp:[…]` is a query string.
        (!path.contains(':') || std::path::Path::new(path).exists()).then_some(path)
    }
}
