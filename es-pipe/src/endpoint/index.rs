//! Indices of Elasticsearch and OpenSearch, at any [`Target`].

use std::any::Any;
use std::collections::BTreeSet;
use std::path::Path;

use es_pipe_client::{Client, Target};
use es_pipe_core::{
    Action, Error, ErrorKind, Remedy, Result, RetryPolicy, Sink, Source, async_trait,
};
use es_pipe_lifecycle::{IndexCopy, IngestPipeline, Setup, Template};
use es_pipe_sinks::{BulkSink, IndexName, OnConflict};
use es_pipe_sources::{FileSource, Format, IndexSource, IndexSourceBuilder, SortKey};
use tokio::sync::OnceCell;

use super::backup::BackupInput;
use crate::address::Endpoint;
use crate::backup::Restore;
use crate::cluster::Cluster;
use crate::input::Input;
use crate::job::Job;
use crate::options::{EndpointOptions, Login, Options, Scope, Site, WithDefinitions};
use crate::output::Output;
use crate::pattern::target_of;
use crate::reading::SecondReading;
use crate::scheme::scheme;
use crate::verification::{Verification, Verifier};
use crate::verify::ReadBack;

impl Job {
    /// Changes which documents of an index are read, and how.
    pub fn read_index(
        self,
        change: impl FnOnce(IndexSourceBuilder) -> IndexSourceBuilder + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("read_index", change)
    }

    /// Changes how an index is written.
    pub fn write_index(
        self,
        change: impl FnOnce(IndexOutputOptions) -> IndexOutputOptions + Clone + Send + Sync + 'static,
    ) -> Self {
        self.option("write_index", change)
    }

    /// Creates each missing target with its source's mappings, settings and aliases. The documents
    /// skip the default pipeline, since they have been through it. The input is an index or a
    /// backup. With a backup as the output, this makes it an error that they cannot be read.
    pub fn with_definitions(self) -> Self {
        self.option("with_definitions", |_| WithDefinitions(true))
    }
}

impl EndpointOptions for IndexSourceBuilder {
    const SCOPE: Scope = Scope::Input("an index as the input (es+http:// forces that)");
}

/// How a [`Job`] writes an index. See [`Job::write_index`].
#[derive(Debug, Clone)]
#[must_use]
pub struct IndexOutputOptions {
    action: Action,
    on_conflict: OnConflict,
    pub(crate) gzip: bool,
    definitions: bool,
    skips_default_pipeline: bool,
    pipeline: Option<IngestPipeline>,
    template: Option<Template>,
}

impl EndpointOptions for IndexOutputOptions {
    const SCOPE: Scope = Scope::Output("an index as the output");
}

impl IndexOutputOptions {
    const DEFAULT: Self = Self {
        action: Action::Index,
        on_conflict: OnConflict::Reject,
        gzip: true,
        definitions: false,
        skips_default_pipeline: false,
        pipeline: None,
        template: None,
    };

    /// Whether a document replaces the one with its id, with no pipeline or template of ours.
    pub(crate) fn stores_as_is(&self) -> bool {
        self.action == Action::Index
            && self.on_conflict == OnConflict::Reject
            && self.pipeline.is_none()
            && self.template.is_none()
    }

    /// What to do with each document. The default is [`Action::Index`].
    pub fn action(self, action: Action) -> Self {
        Self { action, ..self }
    }

    /// What a conflict makes of a document. The default rejects it.
    pub fn on_conflict(self, on_conflict: OnConflict) -> Self {
        Self { on_conflict, ..self }
    }

    /// Whether requests are compressed, which is the default.
    pub fn gzip(self, gzip: bool) -> Self {
        Self { gzip, ..self }
    }

    /// Installs this ingest pipeline, and sends the documents through it.
    pub fn pipeline(self, pipeline: IngestPipeline) -> Self {
        Self { pipeline: Some(pipeline), ..self }
    }

    /// Whether the documents skip the index's default pipeline.
    pub fn skip_default_pipeline(self, skip: bool) -> Self {
        Self { skips_default_pipeline: skip, ..self }
    }

    /// Installs this index template first.
    pub fn template(self, template: Template) -> Self {
        Self { template: Some(template), ..self }
    }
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
    tokio::task::spawn_blocking(move || Target::resolve(&address)).await?
}

/// Asks without the login first, since a server of files must not get it.
async fn answers_as_a_cluster(address: &str, target: &Target, options: &Options) -> Result<bool> {
    let client = |login| Client::new(target, &options.input_connection(Some(target), login));
    let (anonymous, retry) = (client(Login::Withheld)?, options.retry_policy());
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
        let target = match addresses {
            [address] if names_a_cluster(address) => resolve(address).await?,
            [url] if is_http(url) => match Target::parse(url) {
                Ok(target) if answers_as_a_cluster(url, &target, options).await? => target,
                _ => return Ok(None),
            },
            _ if addresses.iter().any(|address| names_a_cluster(address)) => {
                return Err(Error::usage(
                    "an index must be the only input: list several as in http://host:9200/a,b \
                     (and write a file whose name holds a colon as ./name)",
                ));
            }
            _ => return Ok(None),
        };
        let client = Client::new(&target, &options.input_connection(Some(&target), Login::Shared))?;
        let builder = IndexSource::builder(client, target.require_index()?)
            .sort(options.time_order().map(SortKey::ascending));
        let builder =
            options.time_field().into_iter().fold(builder, IndexSourceBuilder::time_field);
        Ok(Some(Box::new(options.take()(builder).build()?)))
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
        let WithDefinitions(definitions) = options.take()(WithDefinitions(false));
        let writing =
            options.take()(IndexOutputOptions { definitions, ..IndexOutputOptions::DEFAULT });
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
        let (index, host, retry) = (index.parse()?, target.host().into(), options.retry.clone());
        options.output_site = Site::Cluster(Box::new(target));
        Ok(Some(Box::new(IndexOutput {
            client,
            index,
            host,
            writing,
            retry,
            copy: OnceCell::new(),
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

/// An index as a job's [`Output`].
#[derive(Debug)]
pub struct IndexOutput {
    pub(crate) client: Client,
    index: IndexName,
    host: String,
    pub(crate) writing: IndexOutputOptions,
    retry: RetryPolicy,
    copy: OnceCell<IndexCopy>,
}

impl IndexOutput {
    /// `output` as an index, if it is one.
    pub fn of(output: &dyn Output) -> Option<&Self> {
        (output as &dyn Any).downcast_ref()
    }

    /// The name of its cluster's first host.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Its name, or the pattern that gives each record's.
    pub fn index(&self) -> &IndexName {
        &self.index
    }

    pub(crate) fn bulk_sink(&self) -> Result<BulkSink> {
        let writing = &self.writing;
        let sink = BulkSink::new(self.client.clone(), &self.index.to_string())?
            .with_gzip(writing.gzip)
            .with_action(writing.action)
            .with_on_conflict(writing.on_conflict);
        let is_plain_copy =
            writing.definitions && writing.pipeline.is_none() && writing.template.is_none();
        let skips = is_plain_copy || writing.skips_default_pipeline;
        Ok(if skips { sink.with_pipeline("_none") } else { sink })
    }

    /// The indices that `input` goes to. Those of a backup are known, so no namesake is among them.
    fn written_by(&self, input: &dyn Input) -> String {
        /// A stock server takes a request line of 4 KiB.
        const LONGEST: usize = 3000;
        let sources = BackupInput::of(input).into_iter().flat_map(|it| it.names_with_documents());
        let targets: Result<BTreeSet<_>> =
            sources.map(|name| target_of(&self.index, name)).collect();
        match Vec::from_iter(targets.unwrap_or_default()).join(",") {
            names if (1..LONGEST).contains(&names.len()) => names,
            _ => self.index.wildcard(),
        }
    }

    /// If `input` is an index too: the copy, which is known not to write over it.
    pub(crate) async fn copy_of(&self, input: &dyn Input) -> Result<Option<&IndexCopy>> {
        let Some(source) = (input as &dyn Any).downcast_ref::<IndexSource>() else {
            return Ok(None);
        };
        let sink = self.bulk_sink()?;
        let check = || IndexCopy::check(source, &sink, self.retry.clone());
        self.copy.get_or_try_init(check).await.map(Some)
    }
}

#[async_trait]
impl Output for IndexOutput {
    async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>> {
        let IndexOutputOptions { template, pipeline, definitions, .. } = self.writing.clone();
        let setup = Setup::new(self.bulk_sink()?, template, pipeline)?;
        if let Some(backup) = BackupInput::of(input).filter(|_| definitions) {
            let to = Cluster::new(self.client.clone(), self.retry.clone());
            return Ok(Box::new(Restore::plan(setup, backup, to, &self.index).await?));
        }
        Ok(Box::new(match self.copy_of(input).await? {
            Some(copy) if definitions => setup.with_definitions(copy.clone()),
            None if definitions => {
                let error = Error::usage("the input has no definitions, as it is not an index");
                return Err(error.with_remedy(Remedy::Unset("with_definitions")));
            }
            _ => setup,
        }))
    }

    async fn verifier(&self, input: &dyn Input) -> Result<Box<dyn Verifier>> {
        if let Some(copy) = self.copy_of(input).await? {
            copy.check_can_verify().await?;
            return Ok(Box::new(copy.clone()));
        }
        let indices = self.written_by(input);
        IndexCopy::check_can_read_back(&self.client, &indices, &self.retry).await?;
        let written = IndexSource::builder(self.client.clone(), indices);
        Ok(Box::new(ReadBack::new(Refreshed {
            source: written.build()?,
            retry: self.retry.clone(),
        })))
    }
}

#[async_trait]
impl Verifier for IndexCopy {
    async fn verify(&self, input: &SecondReading) -> Result<Verification> {
        let found = self.verify(|pipeline| input.shape(pipeline)).await?;
        Ok(Verification::new(found.is_same(), &found)
            .with_count("missing", found.missing())
            .with_count("different", found.different())
            .with_count("extra", found.extra()))
    }
}

/// An index that was just written, and shows that only once it is refreshed.
struct Refreshed {
    source: IndexSource,
    retry: RetryPolicy,
}

#[async_trait]
impl Input for Refreshed {
    async fn source(&self) -> Result<Box<dyn Source>> {
        let request = self.source.client().post([self.source.indices(), "_refresh"]);
        self.retry.run(|| async { request.send().await?.success() }).await?;
        self.source.source().await
    }
}
