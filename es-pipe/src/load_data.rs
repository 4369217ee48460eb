//! The data of a load, at any address that a job can read.

use std::any::Any;
use std::fmt;

use es_pipe_client::ConnectionOptions;
use es_pipe_client::store::Access;
use es_pipe_core::{Error, Remedy, Result, RetryPolicy, Source};
use es_pipe_lifecycle::Load;
use es_pipe_lifecycle::definitions::Origin;
use es_pipe_sources::{FileSourceBuilder, IndexSource, IndexSourceBuilder, LokiSourceBuilder};

use crate::address::{Endpoint, InputAddress};
use crate::endpoint::{self, FileInput, stored_indices};
use crate::input::Input;
use crate::options::{EndpointOptions, Options, Site, reusable};

/// The data of a [`Load`]: anything that a [`Job`](crate::Job) takes as its input.
///
/// Only an index on the load's own cluster is read with the load's login. An option that the input
/// cannot honour is refused.
///
/// ```no_run
/// use es_pipe::{DataAction, Load, LoadData};
///
/// # async fn restore(client: es_pipe::Client) -> es_pipe::Result<()> {
/// let load = Load::new(client, "parts").alias(true).action(DataAction::Delete);
/// LoadData::new("nightly/parts").add_to(load).await?.run().await?;
/// # Ok(()) }
/// ```
#[must_use = "the data is not read until it is added to a load"]
pub struct LoadData {
    address: InputAddress,
    endpoints: Vec<Box<dyn Endpoint>>,
    options: Options,
}

impl LoadData {
    /// The data at an address, or of an [`Input`]. Several files go in a `Vec`.
    pub fn new(address: impl Into<InputAddress>) -> Self {
        Self { address: address.into(), endpoints: Vec::new(), options: Options::default() }
    }

    /// Changes how files are found and read.
    pub fn read_files(
        self,
        change: impl FnOnce(FileSourceBuilder) -> FileSourceBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("read_files", change)
    }

    /// Changes which documents of an index are read, and how.
    pub fn read_index(
        self,
        change: impl FnOnce(IndexSourceBuilder) -> IndexSourceBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("read_index", change)
    }

    /// Gives Loki its query and its range of time, and changes how the lines are read.
    pub fn read_loki(
        self,
        change: impl FnOnce(LokiSourceBuilder) -> LokiSourceBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("read_loki", change)
    }

    /// The field for an index's `since` and `until`. The default is `@timestamp`.
    pub fn time_field(mut self, path: impl Into<String>) -> Self {
        self.options.time_field = Some(path.into());
        self
    }

    /// Gives the data a login, TLS and timeout of its own, also if it is on the load's cluster.
    pub fn connection(
        mut self,
        change: impl FnOnce(ConnectionOptions) -> ConnectionOptions + Clone + Send + Sync + 'static,
    ) -> Self {
        self.options.input_connection.push(reusable(change));
        self
    }

    /// How passing faults are retried while the data is found, and in a bucket.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.options.retry = policy;
        self
    }

    /// As [`Job::endpoint`](crate::Job::endpoint).
    pub fn endpoint(mut self, endpoint: impl Endpoint + 'static) -> Self {
        self.endpoints.push(Box::new(endpoint));
        self
    }

    /// As [`Job::option`](crate::Job::option).
    pub fn option<T: EndpointOptions>(
        mut self,
        name: &'static str,
        change: impl FnOnce(T) -> T + Clone + Send + Sync + 'static,
    ) -> Self {
        self.options.push(Some(name), reusable(change));
        self
    }

    /// As [`Job::preset`](crate::Job::preset).
    pub fn preset<T: EndpointOptions>(
        mut self,
        change: impl FnOnce(T) -> T + Clone + Send + Sync + 'static,
    ) -> Self {
        self.options.push(None, reusable(change));
        self
    }

    /// Finds the input, and makes it the data of `load`. No record is read yet.
    ///
    /// # Errors
    /// Of kind [`Usage`](crate::ErrorKind::Usage) if the address or an option does not fit.
    /// Otherwise, if the input is missing or its server cannot be asked.
    pub async fn add_to(self, mut load: Load) -> Result<Load> {
        let input = self.find(&load).await?;
        if input.is_endless() {
            let error = Error::usage("a load is complete only when its data ends");
            return Err(error.with_remedy(Remedy::Unset("follow")));
        }
        if let Some(index) = (&*input as &dyn Any).downcast_ref::<IndexSource>() {
            return Ok(load.data_from_index(index.clone()));
        }
        if let Some(table) = input.table() {
            load = load.data_table(table);
        }
        // A load may read its data twice. Backups, snapshots and local files give the same records
        // again, so only other inputs need the load's temporary file.
        if let Some(stored) = stored_indices(&*input) {
            load = load.data_stored(stored.clone());
            if stored.has_definitions() {
                load = load.data_origin(Origin::Stored(stored.clone()));
            }
            return Ok(load.data_with(move || Ok(stored.source())));
        }
        if let Some(files) = FileInput::of(&*input).map(FileInput::files)
            && !input.paths().is_empty()
            && files.info().is_resumable()
        {
            return Ok(load.data_with(move || Ok(files.clone())));
        }
        Ok(load.data(input.source().await?))
    }

    /// Only finds the input, for a caller that wants to look at it. [`new`](Self::new) takes it back.
    ///
    /// # Errors
    /// As for [`add_to`](Self::add_to).
    pub fn find(self, load: &Load) -> impl Future<Output = Result<Box<dyn Input>>> + Send + use<> {
        let Self { address, mut endpoints, mut options } = self;
        endpoints.extend(endpoint::built_in());
        options.connection = ConnectionOptions::default().with_timeout(load.client().timeout());
        options.buckets = Access::new(&options.retry, &options.connection);
        options.output_site = Site::Load(load.client().clone());
        async move {
            let input = address.resolve(&endpoints, &mut options).await?;
            options.refuse_leftovers(|_| true)?;
            Ok(input)
        }
    }
}

impl fmt::Debug for LoadData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoadData").field("options", &self.options).finish_non_exhaustive()
    }
}
