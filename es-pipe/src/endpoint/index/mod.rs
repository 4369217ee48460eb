//! Indices of Elasticsearch and OpenSearch, at any [`Target`].

mod answers;
pub(crate) mod changes;
mod collisions;
mod options;
mod output;
mod verify;

use std::path::Path;
use std::sync::OnceLock;

use es_pipe_client::store::scheme;
use es_pipe_client::{Client, Target};
use es_pipe_core::{Error, ErrorKind, Result, Source, async_trait};
use es_pipe_lifecycle::definitions::Overrides;
use es_pipe_sources::{FileSource, Format, IndexSource, IndexSourceBuilder, SortKey};

pub use self::options::IndexOutputOptions;
pub use self::output::IndexOutput;
pub(crate) use self::output::origin_of;
use crate::address::Endpoint;
use crate::input::Input;
use crate::job::Job;
use crate::load_data::LoadData;
use crate::options::{AllowMissing, EndpointOptions, Login, Options, Scope, Site, WithDefinitions};
use crate::output::Output;

impl Job {
    /// Changes which documents of an index are read, and how.
    pub fn read_index(
        self,
        change: impl FnOnce(IndexSourceBuilder) -> IndexSourceBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("read_index", change)
    }

    /// Goes on without the documents or fields of an index or a snapshot that cannot be read, and
    /// warns of them. See [`IndexSourceBuilder::allow_missing`]. A [mirror](crate::Mirror) of any
    /// other input then leaves the documents of its target that its login may not see. A job also goes on
    /// after an index that it wrote to was deleted.
    pub fn allow_missing(self) -> Self {
        self.option("allow_missing", |_| AllowMissing(true))
    }

    /// Changes how an index is written.
    pub fn write_index(
        self,
        change: impl FnOnce(IndexOutputOptions) -> IndexOutputOptions + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("write_index", change)
    }

    /// Lets a document replace a different one that has its id: one from another index of the input,
    /// or from the same path in another folder. By default the job fails before that happens.
    pub fn merge(self) -> Self {
        self.option("merge", |options| IndexOutputOptions { merges: true, ..options })
    }

    /// Gives each missing target all of its source's definitions: the aliases and templates too,
    /// and the mappings and settings even where a template matches the target. The input is an index
    /// or a backup. With a backup as the output, this makes it an error that they cannot be read.
    pub fn with_definitions(self) -> Self {
        self.option("with_definitions", |_| WithDefinitions(Some(true)))
    }

    /// Leaves a missing target to its cluster, which guesses the mappings unless a template gives
    /// them. By default, the target of a copy or a restore gets its source's mappings and settings,
    /// and that of a table or a query gets a mapping that fits every row.
    pub fn no_definitions(self) -> Self {
        self.option("no_definitions", |_| WithDefinitions(Some(false)))
    }
}

impl LoadData {
    /// As [`Job::allow_missing`].
    pub fn allow_missing(self) -> Self {
        self.option("allow_missing", |_| AllowMissing(true))
    }
}

impl EndpointOptions for IndexSourceBuilder {
    const SCOPE: Scope = Scope::Input("an index as the input (es+http:// forces that)");
}

pub(super) struct Indices;

/// Whether it can only be a cluster. An `http://` address may also be a file to download.
fn names_a_cluster(address: &str) -> bool {
    !is_http(address) && Target::is_target(address) && !Path::new(address).exists()
}

fn is_http(address: &str) -> bool {
    scheme(address).is_some_and(|scheme| matches!(&*scheme, "http" | "https"))
}

/// A context may run a command for its secret, so this leaves the async threads.
async fn resolve(address: &str) -> Result<Target> {
    let address = address.to_owned();
    es_pipe_core::plumbing::spawn_blocking(move || Target::resolve(&address)).await?
}

/// Asks without the login first, since a server of files must not get it.
async fn answers_as_a_cluster(address: &str, target: &Target, options: &Options) -> Result<bool> {
    let client = |login| options.input_client(target, login);
    let anonymous = client(Login::Withheld)?;
    let retry = options.retry_policy();
    let extension = target.index().and_then(|name| Path::new(name).extension()?.to_str());
    let is_named_as_a_file = options.peek(FileSource::builder([address])).has_format()
        || extension
            .is_some_and(|end| end.parse::<Format>().is_ok() || matches!(end, "gz" | "zst"));
    if is_named_as_a_file {
        return Ok(anonymous.info().await.is_ok_and(|info| info.is_cluster()));
    }
    // Amazon's service does not tell an unsigned request what it is.
    if options.input_connection(Some(target), Login::Shared).aws_service().is_some() {
        return Ok(true);
    }
    let asker = match anonymous.connect(retry).await {
        Err(error) if error.kind() == ErrorKind::Denied => client(Login::Shared)?,
        info => info.map(|_| anonymous.clone())?,
    };
    match (asker.connect(retry).await?.is_cluster(), target.index()) {
        // As a download, an index gives its definition in place of its documents.
        (false, Some(name)) => retry.run(|| asker.answers_as_index(name)).await,
        (is_cluster, _) => Ok(is_cluster),
    }
}

#[async_trait]
impl Endpoint for Indices {
    async fn input(
        &self,
        addresses: &[String],
        options: &mut Options,
    ) -> Result<Option<Box<dyn Input>>> {
        let mut found = None;
        // Each is asked, since as a download an index would give its definition as one document.
        for address in addresses {
            let is_index = match is_http(address).then(|| Target::parse(address)) {
                Some(Ok(target)) => answers_as_a_cluster(address, &target, options).await?,
                _ => names_a_cluster(address),
            };
            if is_index {
                found = Some(address);
                break;
            }
        }
        let Some(address) = found else { return Ok(None) };
        if addresses.len() > 1 {
            return Err(Error::usage(
                "an index must be the only input: list several as in http://host:9200/a,b \
                 (and write a file whose name holds a colon as ./name)",
            ));
        }
        let target = resolve(address).await?;
        let client = options.input_client(&target, Login::Shared)?;
        let mut builder = IndexSource::builder(client, target.require_index()?)
            .sort(options.time_order().map(SortKey::ascending));
        if let Some(time_field) = options.time_field() {
            builder = builder.time_field(time_field);
        }
        builder = options.take()(builder);
        if AllowMissing::take(options) {
            builder = builder.allow_missing(true);
        }
        changes::input(builder.build()?, options).map(Some)
    }

    async fn output(
        &self,
        address: &str,
        options: &mut Options,
    ) -> Result<Option<Box<dyn Output>>> {
        if !is_http(address) && !names_a_cluster(address) {
            return Ok(None);
        }
        let target = resolve(address).await?;
        if target.had_query() {
            tracing::warn!("the ?query in the output's URL is ignored");
        }
        let WithDefinitions(definitions) = options.take()(WithDefinitions(None));
        let allows_missing = AllowMissing::take(options);
        let writing =
            IndexOutputOptions { definitions, allows_missing, ..IndexOutputOptions::DEFAULT };
        let writing = options.take()(writing);
        let index = match target.index() {
            None if options.keeps_index_names => "{_index}",
            Some(index) => index,
            None => {
                return Err(Error::usage(format!(
                    "{target} names no index; add one at the end, as in {target}/my-index, or keep \
                     the input's names with {target}/{{_index}}"
                )));
            }
        };
        let client = Client::new(&target, &options.connection)?;
        let overrides = Overrides::read(writing.settings.clone(), writing.mappings.clone(), index)?;
        let index = index.parse()?;
        let host = target.host().into();
        options.output_site = Site::Cluster(Box::new(target));
        Ok(Some(Box::new(IndexOutput {
            client,
            index,
            host,
            writing,
            retry: options.retry.clone(),
            field_changes: options.field_changes.clone().with_overrides(overrides),
            is_dry_run: options.is_dry_run,
            shard: options.shard,
            planned_index: OnceLock::new(),
            created: OnceLock::new(),
            preview: OnceLock::new(),
            overwrite: options.overwrite,
            restore: OnceLock::new(),
        })))
    }
}

#[async_trait]
impl Input for IndexSource {
    async fn source(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.clone()))
    }

    fn sort(&self) -> &[SortKey] {
        self.sort_keys()
    }
}
