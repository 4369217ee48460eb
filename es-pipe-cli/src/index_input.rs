//! The flags for reading an index.

use std::time::Duration;

use es_pipe_client::Client;
use es_pipe_core::{Error, Result};
use es_pipe_sources::{IndexSource, IndexSourceBuilder, Query, SortKey};

use crate::{read_text, units};

#[derive(clap::Args)]
#[command(next_help_heading = "Input from an index")]
pub(crate) struct IndexInputArgs {
    /// Read only what matches: query DSL, a query string, or @FILE with either
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    query: Option<String>,

    /// Read only from this time on: a date, a time, or date math such as now-7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Read only up to just before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,

    /// Read in this order. With a time or number first, a job can resume at any later time
    #[arg(long, value_name = "FIELD[:desc]", value_delimiter = ',')]
    sort: Vec<SortKey>,

    /// Stop after this many documents
    #[arg(long, value_name = "COUNT")]
    limit: Option<u64>,

    /// Most documents in a page; pages shrink to fit --memory [default: 10000]
    #[arg(long, value_name = "COUNT", value_parser = units::count)]
    page_size: Option<usize>,

    /// Fetch this many slices side by side [default: 1]
    #[arg(long, value_name = "COUNT")]
    slices: Option<u32>,

    /// How long the server keeps an idle snapshot [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    keep_alive: Option<Duration>,
}

impl IndexInputArgs {
    /// `usual_sort` applies without `--sort`.
    pub(crate) fn builder(
        &self,
        client: Client,
        indices: &str,
        usual_sort: &[SortKey],
    ) -> Result<IndexSourceBuilder> {
        let mut builder =
            IndexSource::builder(client, indices).sort(self.sort_or(usual_sort).to_vec());
        builder = self
            .query
            .as_deref()
            .map(query)
            .transpose()?
            .into_iter()
            .fold(builder, IndexSourceBuilder::query);
        builder = self.since.iter().fold(builder, IndexSourceBuilder::since);
        builder = self.until.iter().fold(builder, IndexSourceBuilder::until);
        builder = self.limit.into_iter().fold(builder, IndexSourceBuilder::limit);
        builder = self.page_size.into_iter().fold(builder, IndexSourceBuilder::page_size);
        builder = self.slices.into_iter().fold(builder, IndexSourceBuilder::slices);
        Ok(self.keep_alive.into_iter().fold(builder, IndexSourceBuilder::keep_alive))
    }

    pub(crate) fn sort_or<'a>(&'a self, usual: &'a [SortKey]) -> &'a [SortKey] {
        if self.sort.is_empty() { usual } else { &self.sort }
    }
}

fn query(text: &str) -> Result<Query> {
    match text.strip_prefix('@') {
        // `@timestamp:[…]` is a query string.
        Some(path) if !path.contains(':') || std::path::Path::new(path).exists() => read_text(path)
            .map_err(|cause| Error::usage(format!("cannot read the --query file {path}: {cause}")))?
            .parse(),
        _ => text.parse(),
    }
}
