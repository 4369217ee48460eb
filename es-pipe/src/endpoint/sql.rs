//! Queries to a database, at `postgres://`, `mysql://` and `sqlite://`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use es_pipe_core::{Error, Result, Source, async_trait};
use es_pipe_sources::table::Table;
use es_pipe_sources::{SortKey, SqlSource, SqlSourceBuilder};

use crate::address::Endpoint;
use crate::address::database;
use crate::input::Input;
use crate::job::Job;
use crate::load_data::LoadData;
use crate::lock;
use crate::options::{EndpointOptions, Login, Options, Scope};
use crate::output::Output;

impl Job {
    /// Gives a database its query, and changes how the rows are read.
    pub fn read_sql(
        self,
        change: impl FnOnce(SqlSourceBuilder) -> SqlSourceBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("read_sql", change)
    }
}

impl LoadData {
    /// Gives a database its query, and changes how the rows are read.
    pub fn read_sql(
        self,
        change: impl FnOnce(SqlSourceBuilder) -> SqlSourceBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("read_sql", change)
    }
}

impl EndpointOptions for SqlSourceBuilder {
    const SCOPE: Scope = Scope::Input("a database as the input");
}

pub(super) struct Databases;

#[async_trait]
impl Endpoint for Databases {
    async fn input(
        &self,
        addresses: &[String],
        options: &mut Options,
    ) -> Result<Option<Box<dyn Input>>> {
        let url = match addresses {
            _ if addresses.iter().all(|address| database(address).is_none()) => return Ok(None),
            [url] => url,
            _ => return Err(Error::usage("a database must be the only input")),
        };
        let mut builder = SqlSource::builder(url);
        if let Some(sort) = options.time_order() {
            builder = builder.sort(sort);
        }
        let connection = options.input_connection(None, Login::Shared);
        if let Some(ca) = connection.ca_file() {
            builder = builder.ca_file(ca);
        }
        if let Some((certificate, key)) = connection.client_certificate() {
            builder = builder.client_certificate(certificate, key);
        }
        let source = options.take()(builder).build()?;
        let sort = Vec::from_iter(source.sort_column().map(SortKey::ascending));
        let paths = Vec::from_iter(source.path().map(PathBuf::from));
        Ok(Some(Box::new(Rows { source: source.into(), sort, paths })))
    }

    async fn output(&self, address: &str, _: &mut Options) -> Result<Option<Box<dyn Output>>> {
        match database(address) {
            Some(_) => Err(Error::usage("a database can only be the input, which comes first")),
            None => Ok(None),
        }
    }
}

struct Rows {
    source: Mutex<SqlSource>,
    sort: Vec<SortKey>,
    paths: Vec<PathBuf>,
}

#[async_trait]
impl Input for Rows {
    async fn source(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(lock(&self.source).clone()))
    }

    fn sort(&self) -> &[SortKey] {
        &self.sort
    }

    fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    fn table(&self) -> Option<Arc<dyn Table>> {
        Some(lock(&self.source).table())
    }
}
