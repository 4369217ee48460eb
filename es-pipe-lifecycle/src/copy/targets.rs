//! The indices that a copy or a restore writes to: creating them, and holding their pipelines off.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::{Error, ErrorKind, Outcome, Record, Remedy, Result, Shard};
use es_pipe_sinks::{BulkSink, IndexName};
use tokio::sync::Mutex;

use super::FieldChanges;
use super::history::History;
use super::late_fields::LateFieldsByTarget;
use crate::definitions::estimate::Estimate;
use crate::definitions::final_pipeline::PausedPipelines;
use crate::definitions::strict::{self, StrictTarget};
use crate::definitions::{
    Carry, Creation, DEFAULT_PIPELINE, DefinitionPlan, FINAL_PIPELINE, Origin, PlannedTarget,
    Policies, SourceDefinitions, TargetCluster, Wanted, settings_behind,
};

const ADVICE: &str = "Create the target yourself first, or else leave its mappings to its cluster";

/// What a job asks of its targets.
#[derive(Debug, Clone)]
pub struct CopyOptions {
    pub carry: Carry,
    pub field_changes: FieldChanges,
    pub shard: Shard,
    /// Each document replaces the one with its id, and goes through no pipeline of the job's.
    pub stores_as_is: bool,
    pub gzip: bool,
}

/// [`Setup`](crate::Setup) readies these when its sink is opened.
#[derive(Debug)]
pub struct CopyTargets {
    to: Cluster,
    names: IndexName,
    options: CopyOptions,
    /// The concrete indices of the input.
    sources: Vec<String>,
    /// Or why they cannot be read. That matters only if a target is missing.
    definitions: Result<SourceDefinitions, String>,
    /// For the targets whose names are known before any record is read.
    first_plan: Option<Planned>,
    /// The targets that are ready for documents.
    ready: Mutex<BTreeMap<String, Option<StrictTarget>>>,
    paused: PausedPipelines,
    late_fields: LateFieldsByTarget,
    history: History,
    policies: Policies,
}

#[derive(Debug)]
struct Planned {
    definitions: DefinitionPlan,
    /// The login may not look for some target, which may well exist.
    is_blind: bool,
}

impl CopyTargets {
    /// Looks at both sides, and changes nothing. `sources` are the concrete indices of `origin`.
    pub async fn plan(
        origin: &Origin,
        sources: Vec<String>,
        to: Cluster,
        names: IndexName,
        options: CopyOptions,
    ) -> Result<Self> {
        let definitions = match origin.definitions(options.carry).await {
            Err(error)
                if error.kind() == ErrorKind::Denied && options.carry != Carry::Everything =>
            {
                Err(format!("{error:#}"))
            }
            definitions => Ok(definitions?),
        };
        let streams = match (origin, &definitions) {
            (Origin::Stored(stored), _) => stored.picked().clone(),
            (Origin::Indices { expression, .. }, Ok(source)) => {
                streams(&to, &names, expression, source).await?
            }
            (Origin::Indices { .. }, Err(_)) => BTreeMap::new(),
        };
        let late_fields = LateFieldsByTarget::new(origin, &options.field_changes);
        let mut copy = Self {
            history: History::new(&to, options.gzip)?,
            policies: Policies::default(),
            to,
            names: names.with_streams(streams),
            options,
            sources,
            definitions,
            first_plan: None,
            ready: Mutex::default(),
            paused: PausedPipelines::default(),
            late_fields,
        };
        let mut targets = BTreeMap::<_, Vec<_>>::new();
        for source in &copy.sources {
            if let Some(target) = copy.names.for_index(source) {
                targets.entry(target).or_default().push(source.clone());
            }
        }
        copy.first_plan = Some(copy.plan_for(targets, true).await?);
        Ok(copy)
    }

    /// The output's name, in which `{_index}` stands for the stream of a backing index.
    pub fn names(&self) -> &IndexName {
        &self.names
    }

    /// The indices that it is about to create from their sources' definitions.
    pub fn new_indices(&self) -> Vec<String> {
        let planned = self.first_plan.iter().flat_map(|plan| &plan.definitions.targets);
        planned.filter(|it| it.creation == Creation::Index).map(|it| it.name.clone()).collect()
    }

    /// What a dry run prints. `whole` is the input's cluster, if the job reads all of its indices.
    pub async fn preview(&self, whole: Option<&Cluster>) -> Result<String> {
        let mut text = String::new();
        let Some(Planned { definitions: plan, .. }) = &self.first_plan else { return Ok(text) };
        let mut aliases = Vec::new();
        for target in plan.targets.iter().filter(|target| target.creation == Creation::Index) {
            let names = target.definition.aliases.keys();
            aliases.extend(names.map(|alias| format!("the alias {alias} of {}", target.name)));
        }
        plan.list(&mut text, aliases).map_err(Error::other)?;
        if let Some(from) = whole
            && let Some(estimate) = Estimate::of(plan, from, &self.to).await?
        {
            text += &estimate.to_string();
        }
        Ok(text)
    }

    /// `targets` gives the sources of each. Unless they are the first, the documents have named them.
    async fn plan_for(
        &self,
        targets: BTreeMap<String, Vec<String>>,
        is_first: bool,
    ) -> Result<Planned> {
        let mut wanted = Vec::new();
        let mut is_blind = false;
        for (name, sources) in targets {
            let exists = match settings_behind(&self.to, &name).await? {
                Some(indices) => Some(!indices.is_empty()),
                None => self.to.visible_indices(&name).await?.map(|indices| !indices.is_empty()),
            };
            is_blind |= exists.is_none();
            wanted.push(Wanted { name, sources, exists: exists == Some(true) });
        }
        let none = SourceDefinitions::default();
        let source = self.definitions.as_ref().unwrap_or(&none);
        let CopyOptions { carry, field_changes, shard, stores_as_is, .. } = &self.options;
        let creates = wanted.iter().any(|target| !target.exists);
        let mut cluster = TargetCluster::observe(&self.to, source, *carry, creates).await?;
        cluster.has_one_writer = is_first && *stores_as_is && shard.is_whole();
        let overrides = &field_changes.overrides;
        let existing = || wanted.iter().filter(|target| target.exists).map(|target| &target.name);
        if source.has_streams() || source.has_policies() || !overrides.is_empty() {
            cluster.look_at(&self.to, existing().collect()).await?;
        }
        if creates && *carry == Carry::Everything {
            let aliases = source.indices.values().flat_map(|index| index.aliases.keys());
            cluster.look_up_aliases(&self.to, aliases.collect()).await?;
        }
        let mut plan =
            DefinitionPlan::new(source, &cluster, &wanted, &BTreeSet::new(), *carry, field_changes);
        for name in existing() {
            plan.notes.obstacles.extend(overrides.unmet_by(name, &cluster));
        }
        if self.definitions.is_ok() {
            plan.try_on(&self.to).await?;
        }
        let created = || {
            plan.targets
                .iter()
                .filter(|it| matches!(it.creation, Creation::Index | Creation::Stream))
        };
        if let (Err(why), Some(target)) = (&self.definitions, created().next()) {
            let message =
                format!("{} would be created with guessed mappings: {why}. {ADVICE}", target.name);
            return Err(self.with_remedy(Error::new(ErrorKind::Denied, message)));
        }
        plan.notes.check(ADVICE).map_err(|error| self.with_remedy(error))?;
        if *carry == Carry::MappingsAndSettings {
            for target in &wanted {
                check_pipelines(source, &cluster, target)
                    .map_err(|error| self.with_remedy(error))?;
            }
        }
        if let Some(target) = created().find(|it| it.definition.pipeline(FINAL_PIPELINE).is_some())
            && !shard.is_whole()
        {
            return Err(shards_cannot_pause(&target.name));
        }
        Ok(Planned { definitions: plan, is_blind })
    }

    fn with_remedy(&self, error: Error) -> Error {
        error.with_remedy(match self.options.carry {
            Carry::MappingsAndSettings => Remedy::Set("no_definitions"),
            Carry::Everything => Remedy::Unset("with_definitions"),
        })
    }

    /// Readies the targets whose names are known. A second call does nothing.
    pub(crate) async fn open(&mut self, sink: &BulkSink, has_begun: bool) -> Result<()> {
        self.late_fields.has_begun = has_begun;
        let Some(plan) = self.first_plan.take() else { return Ok(()) };
        self.apply(&plan, sink, &mut *self.ready.lock().await).await?;
        self.policies = plan.definitions.policies();
        for target in &plan.definitions.targets {
            self.history.add(&self.to, target).await?;
        }
        Ok(())
    }

    /// Puts the targets under their lifecycle policies, once they have every document.
    pub(crate) async fn finish(&self) -> Result<()> {
        self.policies.start(&self.to).await
    }

    async fn apply(
        &self,
        Planned { definitions: plan, is_blind }: &Planned,
        sink: &BulkSink,
        ready: &mut BTreeMap<String, Option<StrictTarget>>,
    ) -> Result<()> {
        match plan.apply(&self.to).await {
            Ok(warnings) => warnings.iter().for_each(|warning| tracing::warn!("{warning}")),
            // Such a login can write only to an index that exists.
            Err(error)
                if error.kind() == ErrorKind::Denied
                    && *is_blind
                    && self.options.carry != Carry::Everything =>
            {
                tracing::info!("the login may neither look for the output nor create it");
            }
            Err(error) => return Err(self.with_remedy(error)),
        }
        for target in &plan.targets {
            if target.creation == Creation::None {
                tracing::info!("{} exists, so it keeps its own definitions", target.name);
            }
            self.hold_pipelines_off(target, sink).await?;
            self.late_fields.add(target, &self.sources, &self.names);
            // A field that a transform adds must be refused, and not be stored unmapped.
            let strict = StrictTarget::new(&target.name, &target.definition.mappings);
            ready.insert(
                target.name.clone(),
                strict.filter(|_| !self.options.field_changes.has_others),
            );
        }
        Ok(())
    }

    /// The documents have been through their source's pipelines, so those must not run again.
    async fn hold_pipelines_off(&self, target: &PlannedTarget, sink: &BulkSink) -> Result<()> {
        let PlannedTarget { name, definition, .. } = target;
        let default = definition.pipeline(DEFAULT_PIPELINE);
        let last = definition.pipeline(FINAL_PIPELINE);
        if default.or(last).is_none() {
            return Ok(());
        }
        let indices = settings_behind(&self.to, name).await?;
        let has = |setting: &str, pipeline: &str| {
            indices
                .as_ref()
                .is_none_or(|all| all.values().any(|own| own.text(setting) == Some(pipeline)))
        };
        if default.is_some_and(|pipeline| has(DEFAULT_PIPELINE, pipeline)) {
            sink.skip_default_pipeline_of(name);
        }
        match last {
            Some(pipeline) if indices.is_none() => {
                let message = format!(
                    "the documents have been through the final pipeline {pipeline}, and this login \
                     may not see whether {name} would run it again"
                );
                Err(self.with_remedy(Error::new(ErrorKind::Denied, message)))
            }
            Some(pipeline) if self.options.shard.is_whole() => {
                self.paused.pause(&self.to, name, pipeline).await.map(drop)
            }
            Some(pipeline) if has(FINAL_PIPELINE, pipeline) => Err(shards_cannot_pause(name)),
            _ => Ok(()),
        }
    }

    /// One attempt to store `records`, once each target that they name is ready.
    pub(crate) async fn write(&self, sink: &BulkSink, records: &[Record]) -> Result<Vec<Outcome>> {
        if self.names.fixed().is_none() {
            self.ready_new_targets(sink, records).await?;
        }
        let mapped = self.late_fields.map_fields_of(&self.to, &self.names, records).await;
        mapped.map_err(|error| self.with_remedy(error))?;
        let mut outcomes = self.history.write(sink, records).await?;
        let mut refused = BTreeMap::<_, Vec<_>>::new();
        for (record, outcome) in records.iter().zip(&mut outcomes) {
            if strict::is_refused(outcome) {
                refused.entry(self.names.for_record(record)?).or_default().push(outcome);
            }
        }
        for (name, outcomes) in refused {
            if let Some(Some(target)) = self.ready.lock().await.get(&*name) {
                target.admit(&self.to, outcomes).await?;
            }
        }
        Ok(outcomes)
    }

    /// A name that comes from the documents may take those of any source.
    async fn ready_new_targets(&self, sink: &BulkSink, records: &[Record]) -> Result<()> {
        let names: BTreeSet<_> =
            records.iter().filter_map(|record| self.names.for_record(record).ok()).collect();
        let mut ready = self.ready.lock().await;
        let new = names.into_iter().filter(|name| !ready.contains_key(&**name));
        let new: BTreeMap<_, _> =
            new.map(|name| (name.into_owned(), self.sources.clone())).collect();
        if new.is_empty() {
            return Ok(());
        }
        let mut plan = self.plan_for(new, false).await?;
        // An alias can have only one write index.
        plan.definitions.targets.iter_mut().for_each(|target| target.definition.aliases.clear());
        self.apply(&plan, sink, &mut ready).await
    }

    /// Gives the targets back what was changed for the time of the run.
    pub(crate) async fn close(&self) -> Result<()> {
        let mut result = self.paused.resume(&self.to).await;
        for target in self.ready.lock().await.values().flatten() {
            result = result.and(target.restore(&self.to).await);
        }
        result
    }
}

/// The stream of each backing index that is copied as a part of its stream. It is not if the input
/// names the index itself, or if an ordinary index is there to take its documents.
async fn streams(
    to: &Cluster,
    names: &IndexName,
    expression: &str,
    source: &SourceDefinitions,
) -> Result<BTreeMap<String, String>> {
    let mut streams = BTreeMap::new();
    let mut by_index = BTreeSet::new();
    for (index, definition) in &source.indices {
        let Some(stream) = &definition.data_stream else { continue };
        if expression::names(expression, index) {
            continue;
        }
        if let Some(own) = names.for_index(index).filter(|_| names.fixed().is_none()) {
            let found = settings_behind(to, &own).await?.unwrap_or_default();
            if found.values().any(|settings| settings.text("index.hidden").is_none()) {
                by_index.insert(stream);
            }
        }
        streams.insert(index.clone(), stream.clone());
    }
    streams.retain(|_, stream| !by_index.contains(stream));
    Ok(streams)
}

/// Refuses where it is unclear whether the documents should skip one of the target's pipelines.
fn check_pipelines(
    source: &SourceDefinitions,
    cluster: &TargetCluster,
    target: &Wanted,
) -> Result<()> {
    let definitions = || target.sources.iter().filter_map(|index| source.indices.get(index));
    let is_one_stream = definitions().all(|index| index.data_stream.is_some());
    for setting in [DEFAULT_PIPELINE, FINAL_PIPELINE] {
        let pipelines = BTreeSet::from_iter(definitions().map(|index| index.pipeline(setting)));
        for name in pipelines.iter().flatten() {
            let why = if cluster.has_other_pipeline(source, name) {
                format!("the cluster of {} has another pipeline of that name", target.name)
            } else if pipelines.len() > 1 && !is_one_stream {
                format!("others that go to {} have not", target.name)
            } else {
                continue;
            };
            let message = format!(
                "documents have been through the pipeline {name}, and {why}. Make the pipelines \
                 agree, or else let the target run its own on every document"
            );
            return Err(Error::new(ErrorKind::Output, message));
        }
    }
    Ok(())
}

fn shards_cannot_pause(target: &str) -> Error {
    let message = format!(
        "the documents have been through their final pipeline, and no shard can tell when to turn \
         it on again in {target}. Create {target} with {FINAL_PIPELINE} at _none, and set that \
         after the last shard"
    );
    Error::usage(message).with_remedy(Remedy::Unset("shard"))
}
