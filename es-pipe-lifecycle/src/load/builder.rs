//! The builder of a load.

use std::fmt;
use std::time::Duration;

use es_pipe_client::Client;
use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::Stop;
use es_pipe_core::{Pipeline, Result, RetryPolicy, Source};
use es_pipe_sources::IndexSource;

use super::data::{Data, Input, Pass};
use super::error::LoadError;
use super::options::{DataAction, Enrich, Options};
use super::plan::Plan;
use super::report::LoadReport;
use crate::copy::FieldChanges;
use crate::declared::{Definition, Definitions, Variables};
use crate::definitions::Origin;
use crate::stored::StoredIndices;

/// Brings one index, and the resources that belong to it, to a declared state.
///
/// Nothing is deleted or flushed until every definition is parsed, the data is read through, and
/// the server has taken the new settings and mappings. In [alias mode](Self::alias), the alias moves
/// only to a generation that is whole. After any failure, running the same load again converges.
/// Of two loads that replace one index at the same time, at most one succeeds.
///
/// ```no_run
/// use es_pipe_client::{Client, ConnectionOptions, Target};
/// use es_pipe_core::StreamSource;
/// use es_pipe_lifecycle::{DataAction, Definition, Load};
/// use serde_json::json;
///
/// # async fn replace() -> es_pipe_core::Result<()> {
/// let client = Client::new(&Target::cluster("http://localhost:9200")?, &ConnectionOptions::default())?;
/// let report = Load::new(client, "parts")
///     .settings(Definition::file("settings.json"))
///     .mappings(json!({ "properties": { "name": { "type": "keyword" } } }))
///     .data(StreamSource::from_values([json!({ "_id": 1, "name": "bolt" })]))
///     .action(DataAction::Delete)
///     .alias(true)
///     .keep_last(2)
///     .run()
///     .await?;
/// println!("parts now points at {:?}", report.write_index());
/// # Ok(()) }
/// ```
#[must_use = "a load does nothing until it is run"]
pub struct Load {
    cluster: Cluster,
    options: Options,
    definitions: Definitions,
    variables: Variables,
    data: Data,
}

impl Load {
    /// A load of the index, or in alias mode the alias, with this name.
    pub fn new(client: Client, index: impl Into<String>) -> Self {
        Self {
            cluster: Cluster::new(client, RetryPolicy::default()),
            options: Options { index: index.into(), ..Options::default() },
            definitions: Definitions::default(),
            variables: Variables::default(),
            data: Data::default(),
        }
    }

    /// The client of the cluster that it changes.
    pub fn client(&self) -> &Client {
        &self.cluster.client
    }

    /// The settings for an index that the load creates: bare, or under `settings` or `index`.
    pub fn settings(mut self, settings: impl Into<Definition>) -> Self {
        self.definitions.settings = Some(settings.into());
        self
    }

    /// The mappings for an index that the load creates: bare, or under `mappings`. An index that
    /// stays must agree with them before it takes data. Without any, an index that is replaced
    /// passes on the mappings that someone gave it.
    pub fn mappings(mut self, mappings: impl Into<Definition>) -> Self {
        self.definitions.mappings = Some(mappings.into());
        self
    }

    /// Ingest pipelines by name. With [`sync`](Self::sync), the first is a new index's default.
    pub fn pipelines(mut self, pipelines: impl Into<Definition>) -> Self {
        self.definitions.pipelines = Some(pipelines.into());
        self
    }

    /// Enrich policies by name. In the cluster, each name ends in a hash of the policy.
    pub fn policies(mut self, policies: impl Into<Definition>) -> Self {
        self.definitions.policies = Some(policies.into());
        self
    }

    /// The cluster's transforms by id, each as `{"source_index":…,"body":{…}}`. Only those whose
    /// `source_index` is this load's index are managed.
    pub fn transforms(mut self, transforms: impl Into<Definition>) -> Self {
        self.definitions.transforms = Some(transforms.into());
        self
    }

    /// Gives `${name}` a value in the definitions. It outranks `${INDEX}` and the environment. A
    /// name with no value fails the load, and `$${name}` stands for the text `${name}`.
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.own.insert(name.into(), value.into());
        self
    }

    /// Values for the names that nothing else gives, such as `std::env::vars()`.
    pub fn environment(mut self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        self.variables.environment.extend(variables);
        self
    }

    /// The documents. If they must be read through first, they are kept in a temporary file. For
    /// those at an address, such as a backup's or a database's, use `es_pipe::LoadData`.
    pub fn data(mut self, source: impl Source + 'static) -> Self {
        self.data.input = Some(Input::Once(Box::new(source)));
        self
    }

    /// The documents, from an input that can be read again and so needs no temporary file. Each
    /// source that `open` makes must yield the same records.
    pub fn data_with<S: Source + 'static>(
        mut self,
        mut open: impl FnMut() -> Result<S> + Send + 'static,
    ) -> Self {
        self.data.input = Some(Input::Again(Box::new(move || Ok(Box::new(open()?)))));
        self
    }

    /// The documents of an index, which may be the one that the load replaces.
    ///
    /// That takes [alias mode](Self::alias) and [`DataAction::Delete`], and is refused otherwise.
    /// The alias then moves only if nothing was written to the old index meanwhile, and the new one
    /// holds as many documents, unless [`max_shrink`](Self::max_shrink) allows fewer.
    ///
    /// An index that the load creates starts from that index's mappings and settings, of which
    /// [`mappings`](Self::mappings) and [`settings`](Self::settings) change what they name.
    pub fn data_from_index(mut self, source: IndexSource) -> Self {
        self.data.input = Some(Input::Index(Box::new(source)));
        self
    }

    /// Adjusts the runner for each [`Pass`] over the data: transforms, batch sizes, rejects and
    /// observers. Add the same transforms in every pass, and no checkpoint.
    pub fn configure(
        mut self,
        configure: impl FnMut(Pipeline, Pass) -> Result<Pipeline> + Send + 'static,
    ) -> Self {
        self.data.configure = Box::new(configure);
        self
    }

    /// Says what the transforms of [`configure`](Self::configure) do to the fields, so that
    /// inherited mappings follow.
    #[doc(hidden)]
    pub fn field_changes(mut self, changes: FieldChanges) -> Self {
        self.options.field_changes = changes;
        self
    }

    /// Says where the definitions of the data are, if that is not an index.
    #[doc(hidden)]
    pub fn data_origin(mut self, origin: Origin) -> Self {
        self.data.origin = Some(origin);
        self
    }

    /// Says that the data is this backup or snapshot.
    #[doc(hidden)]
    pub fn data_stored(mut self, stored: StoredIndices) -> Self {
        self.data.stored = Some(stored);
        self
    }

    /// Says that the data is this table, whose rows give a new index its mappings.
    #[doc(hidden)]
    pub fn data_table(mut self, table: std::sync::Arc<dyn es_pipe_sources::table::Table>) -> Self {
        self.data.table = Some(table);
        self
    }

    /// What to do with the data. Without an action, the data is not read.
    pub fn action(mut self, action: DataAction) -> Self {
        self.options.action = Some(action);
        self
    }

    /// Whether the name is an alias of generations, which are named `<alias>-YYYYMMDDHHMMSS`.
    pub fn alias(mut self, alias: bool) -> Self {
        self.options.alias = alias;
        self
    }

    /// In alias mode, moves the alias back to the generation that was live before. A second
    /// rollback undoes the first. It excludes a data action and a nuke.
    pub fn rollback(mut self, rollback: bool) -> Self {
        self.options.rollback = rollback;
        self
    }

    /// In alias mode, keeps only this many generations: those that were live most recently. The
    /// default, 0, keeps them all.
    pub fn keep_last(mut self, generations: usize) -> Self {
        self.options.keep_last = generations;
        self
    }

    /// Whether to bring the declared pipelines, policies and transforms up to date.
    pub fn sync(mut self, sync: bool) -> Self {
        self.options.sync = sync;
        self
    }

    /// Whether to begin by deleting the index, its generations, the declared resources, and any
    /// pipeline that uses a declared policy.
    pub fn nuke(mut self, nuke: bool) -> Self {
        self.options.nuke = nuke;
        self
    }

    /// Whether a delete, a flush or a nuke goes ahead without first loading the data into a trial
    /// index, and without a lock if none can be made. Documents that the server refuses are then
    /// found only when the old ones are gone.
    pub fn in_place(mut self, in_place: bool) -> Self {
        self.options.in_place = in_place;
        self
    }

    /// The enrich policies to execute once the data is searchable.
    pub fn enrich(mut self, enrich: Enrich) -> Self {
        self.options.enrich = enrich;
        self
    }

    /// The replicas of a new index, whatever its settings say. If neither does, it gets one on a
    /// cluster of several nodes, and otherwise none.
    pub fn replicas(mut self, replicas: u32) -> Self {
        self.options.replicas = Some(replicas);
        self
    }

    /// Waits up to this long for each started transform's first checkpoint.
    pub fn wait_for_transforms(mut self, timeout: Duration) -> Self {
        self.options.wait_for_transforms = Some(timeout);
        self
    }

    /// Fails a load of fewer documents, before it replaces anything. The default is 1 where there
    /// is something to replace. With 0, a sync that has no data may create a missing index.
    pub fn min_docs(mut self, documents: u64) -> Self {
        self.options.min_docs = Some(documents);
        self
    }

    /// Fails a load that would lose more than this share of the documents, from 0 to 1, before it
    /// replaces anything. By default, an index of 100 or more may lose half.
    pub fn max_shrink(mut self, share: f64) -> Self {
        self.options.max_shrink = Some(share);
        self
    }

    /// Lets data with up to this many rejected records replace what is there, and ends a load that
    /// has more. Without it, one rejected record keeps the old data in place.
    pub fn max_rejects(mut self, limit: u64) -> Self {
        self.options.max_rejects = Some(limit);
        self
    }

    /// Whether a document [may replace](es_pipe_sinks::BulkSink::with_merge) a different one that has
    /// its id, such as one from another index of the data. By default the load fails instead.
    pub fn merge(mut self, merge: bool) -> Self {
        self.options.merge = merge;
        self
    }

    /// Whether a backup or snapshot may be [added](DataAction::Add) to an index that holds documents. Its
    /// versions then replace newer ones.
    pub fn overwrite(mut self, overwrite: bool) -> Self {
        self.options.overwrite = overwrite;
        self
    }

    /// Whether adding and flushing create a missing alias, as they do in es-bulk-loader.
    #[doc(hidden)]
    pub fn create_alias(mut self, create: bool) -> Self {
        self.options.creates_alias = create;
        self
    }

    /// How passing faults are retried, in every request.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.cluster.retry = policy;
        self
    }

    /// Ends the run when `signal` completes, with a cause of kind
    /// [`Stopped`](es_pipe_core::ErrorKind::Stopped).
    pub fn stop_when(mut self, signal: impl Future + Send + 'static) -> Self {
        self.data.stop = Stop::when(signal);
        self
    }

    /// Reads the definitions, looks at the cluster and works out the steps. Nothing is changed.
    ///
    /// # Errors
    /// If the options or definitions are invalid, the cluster cannot be observed, or the load
    /// cannot work on it as it is.
    pub async fn plan(self) -> Result<Plan, LoadError> {
        Box::pin(Plan::of(self.cluster, self.options, self.definitions, self.variables, self.data))
            .await
    }

    /// [Plans](Self::plan) the load and [applies](Plan::apply) the plan.
    ///
    /// # Errors
    /// As for those two.
    pub async fn run(self) -> Result<LoadReport, LoadError> {
        self.plan().await?.apply().await
    }

    /// [Runs](Self::run) with [`sync`](Self::sync) on, and without a data action or a nuke.
    ///
    /// # Errors
    /// As for `run`.
    pub async fn sync_managed(self) -> Result<LoadReport, LoadError> {
        self.without_data().sync(true).run().await
    }

    /// [Runs](Self::run) with [`DataAction::Add`], unless another action is set.
    ///
    /// # Errors
    /// As for `run`.
    pub async fn load_data(mut self) -> Result<LoadReport, LoadError> {
        self.options.action.get_or_insert(DataAction::Add);
        self.run().await
    }

    /// [Runs](Self::run) without a data action or a nuke, and with [`Enrich::All`] unless
    /// policies are named.
    ///
    /// # Errors
    /// As for `run`.
    pub async fn execute_enrich(mut self) -> Result<LoadReport, LoadError> {
        if self.options.enrich == Enrich::Off {
            self.options.enrich = Enrich::All;
        }
        self.without_data().run().await
    }

    fn without_data(mut self) -> Self {
        (self.options.action, self.data.input) = (None, None);
        self.nuke(false)
    }
}

impl fmt::Debug for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Load")
            .field("client", &self.cluster.client)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
