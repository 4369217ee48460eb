//! An index as the output.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use es_pipe_client::Client;
use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, Pipeline, Remedy, Result, RetryPolicy, Shard, Sink, async_trait};
use es_pipe_lifecycle::Setup;
use es_pipe_lifecycle::backup::RestorePlan;
use es_pipe_lifecycle::copy::{CopyOptions, CopyTargets, FieldChanges, refuse_overlap};
use es_pipe_lifecycle::definitions::table::TableTargets;
use es_pipe_lifecycle::definitions::{Carry, Origin};
use es_pipe_sinks::{BulkSink, IndexName};

use es_pipe_sources::table::Table;
use es_pipe_sources::{IndexChanges, IndexSource};

use super::IndexOutputOptions;
use super::collisions::for_input;
use crate::endpoint::stored_indices;
use crate::input::Input;
use crate::output::Output;
use crate::verification::Verifier;

/// An index as a job's [`Output`].
#[derive(Debug)]
pub struct IndexOutput {
    pub(crate) client: Client,
    pub(super) index: IndexName,
    pub(super) host: String,
    pub(crate) writing: IndexOutputOptions,
    pub(super) retry: RetryPolicy,
    pub(crate) field_changes: FieldChanges,
    pub(super) is_dry_run: bool,
    pub(super) shard: Shard,
    /// `index` as a copy fills it in, once that is planned.
    pub(super) planned_index: OnceLock<IndexName>,
    /// The indices that a copy creates from its source's definitions.
    pub(super) created: OnceLock<Vec<String>>,
    /// What a dry run found: the plan of a copy, or the mappings for a table.
    pub(super) preview: OnceLock<Option<String>>,
    pub(super) overwrite: bool,
    /// Set if the input is a backup or a snapshot.
    pub(super) restore: OnceLock<RestorePlan>,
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
        self.planned_index.get().unwrap_or(&self.index)
    }

    fn bulk_sink(&self) -> BulkSink {
        let writing = &self.writing;
        let sink = BulkSink::named(self.client.clone(), self.index().clone())
            .with_gzip(writing.gzip)
            .with_merge(writing.merges)
            .with_allow_missing(writing.allows_missing)
            .with_action(writing.action)
            .with_on_conflict(writing.on_conflict);
        let is_plain_copy = writing.definitions == Some(true)
            && writing.pipeline.is_none()
            && writing.template.is_none();
        let skips = is_plain_copy || writing.skips_default_pipeline;
        if skips { sink.with_pipeline("_none") } else { sink }
    }

    /// The targets of a copy or a restore, unless they are to get none of the input's definitions.
    async fn plan_targets(&self, input: &dyn Input) -> Result<Option<CopyTargets>> {
        let to = Cluster::new(self.client.clone(), self.retry.clone());
        let origin = origin_of(input, &self.retry);
        let sources = match &origin {
            Some(Origin::Indices { cluster, expression }) => {
                let sources = cluster.open_indices(expression).await?;
                refuse_overlap(cluster, &to, &sources, &self.index).await?;
                sources.into_iter().collect()
            }
            Some(Origin::Stored(stored)) => stored.picked().keys().cloned().collect(),
            None => Vec::new(),
        };
        let carry = match self.writing.definitions {
            Some(true) => Carry::Everything,
            // A template that the job installs is meant to define the targets.
            None if self.writing.template.is_none() => Carry::MappingsAndSettings,
            _ => return Ok(None),
        };
        let Some(origin) = origin else {
            if carry == Carry::Everything {
                let error = Error::usage("the input holds no definitions");
                return Err(error.with_remedy(Remedy::Unset("with_definitions")));
            }
            return Ok(None);
        };
        let options = CopyOptions {
            carry,
            field_changes: self.field_changes.clone(),
            shard: self.shard,
            stores_as_is: self.writing.stores_as_is(),
            gzip: self.writing.gzip,
        };
        let targets = CopyTargets::plan(&origin, sources, to, self.index.clone(), options).await?;
        self.planned_index.get_or_init(|| targets.names().clone());
        self.created.get_or_init(|| targets.new_indices());
        if self.is_dry_run {
            let source = (input as &dyn Any).downcast_ref::<IndexSource>();
            let is_whole = source.is_some_and(|it| !it.is_filtered()) && self.shard.is_whole();
            let whole = match &origin {
                Origin::Indices { cluster, .. } if is_whole => Some(cluster),
                _ => None,
            };
            let _ = self.preview.set(Some(targets.preview(whole).await?));
        }
        Ok(Some(targets))
    }
}

/// Where the definitions of `input` are, if it has any.
pub(crate) fn origin_of(input: &dyn Input, retry: &RetryPolicy) -> Option<Origin> {
    let any = input as &dyn Any;
    let whole = any.downcast_ref().map(|it: &IndexSource| (it.client(), it.indices()));
    let changes = any.downcast_ref().map(|it: &IndexChanges| (it.client(), it.indices()));
    match whole.or(changes) {
        Some((client, indices)) => Some(Origin::Indices {
            cluster: Cluster::new(client.clone(), retry.clone()),
            expression: indices.into(),
        }),
        None => stored_indices(input).filter(|stored| stored.has_definitions()).map(Origin::Stored),
    }
}

#[async_trait]
impl Output for IndexOutput {
    async fn sink(&self, input: &dyn Input) -> Result<Box<dyn Sink>> {
        if let Some(source) = (input as &dyn Any).downcast_ref::<IndexSource>() {
            source.check_complete(&self.retry).await?;
        }
        let targets = self.plan_targets(input).await?;
        if targets.is_none() && !self.field_changes.overrides().is_empty() {
            let option = if self.writing.settings.is_some() { "settings" } else { "mappings" };
            let error = Error::usage(format!(
                "the given {option} change those that a target inherits from an index or a backup, \
                 and here it inherits none; create the index yourself, or with a template"
            ));
            return Err(error.with_remedy(Remedy::Unset(option)));
        }
        if let Some(stored) = stored_indices(input) {
            let to = Cluster::new(self.client.clone(), self.retry.clone());
            let plan = RestorePlan::new(&stored, &to, self.index(), self.overwrite).await?;
            self.restore.get_or_init(|| plan.of_shard(self.shard));
        }
        let IndexOutputOptions { template, pipeline, definitions, .. } = self.writing.clone();
        // A table has a check of its own, and a copy stores what its source has stored.
        let is_guarded = definitions.is_none()
            && pipeline.is_none()
            && targets.is_none()
            && input.table().is_none();
        let takes_changes = (input as &dyn Any).is::<IndexChanges>();
        let checks_routings = origin_of(input, &self.retry).is_some()
            && !takes_changes
            && self.writing.replaces()
            && !self.writing.merges;
        let setup =
            Setup::new(for_input(self.bulk_sink(), input, &self.retry), template, pipeline)?
                .with_restore(self.restore.get().cloned())
                .with_routing_check(checks_routings)
                .with_guard(is_guarded);
        Ok(Box::new(match targets {
            Some(targets) => setup.with_targets(targets),
            None => setup,
        }))
    }

    async fn for_table(
        &self,
        sink: Box<dyn Sink>,
        table: Arc<dyn Table>,
        shape: Box<dyn FnOnce(Pipeline) -> Pipeline + Send>,
        is_dry: bool,
    ) -> Result<Box<dyn Sink>> {
        // A template is meant to define the targets, and a pipeline may give a field any type.
        let IndexOutputOptions { definitions: None, template: None, pipeline: None, .. } =
            self.writing
        else {
            return Ok(sink);
        };
        let to = Cluster::new(self.client.clone(), self.retry.clone());
        let targets =
            TableTargets::new(table, self.field_changes.clone(), shape, to, self.index.clone());
        if !is_dry {
            return targets.before(sink).await;
        }
        let _ = self.preview.set(targets.preview().await?);
        Ok(sink)
    }

    fn preview(&self) -> Option<String> {
        let restore = self.restore.get().map(RestorePlan::to_string);
        let parts = restore.into_iter().chain(self.preview.get().cloned().flatten());
        Some(String::from_iter(parts)).filter(|text| !text.is_empty())
    }

    async fn verifier(&self, input: &dyn Input) -> Result<Box<dyn Verifier>> {
        super::verify::verifier(self, input).await
    }

    fn check_dry_run(&self) -> Result<()> {
        self.restore.get().map_or(Ok(()), RestorePlan::check)
    }
}
