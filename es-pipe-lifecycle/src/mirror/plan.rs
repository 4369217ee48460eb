//! What a mirror must do before documents can move. Making the plan changes nothing.

use std::collections::BTreeSet;
use std::fmt;

use es_pipe_client::cluster::expression;
use es_pipe_core::{Error, Result};
use es_pipe_sources::changes::{SourceIndex, survey};

use super::config::MirrorConfig;
use super::safety::{self, Consent, Step};
use super::state::State;
use super::target::Target;
use super::together::{QUESTIONS_AT_ONCE, in_waves};
use crate::definitions::estimate::{Estimate, size};
use crate::definitions::{
    Carried, Carry, DefinitionPlan, FINAL_PIPELINE, IndexDefinition, PlannedTarget,
    SourceDefinitions, TargetCluster, Wanted, followed,
};
use crate::replace::check_shrink;

const REBUILD: &str = "rebuild or trim _source, which its source keeps whole";

/// What a mirror would do. It prints as a list: the indices with their sizes, what comes along, what
/// is rewritten, what is left behind, what would be refused, and the disk and time that it takes.
#[derive(Debug, Default)]
pub struct MirrorPlan {
    pub(super) moves: Vec<Move>,
    /// For each target that is to take its source's definitions.
    pub(super) definitions: DefinitionPlan,
    /// In place of those, for an input that is no index.
    pub(super) comparison: Option<super::sync::Preview>,
    pub(super) max_shrink: Option<f64>,
    /// The user has said that an empty source is right.
    pub(super) may_empty: bool,
    pub(super) estimate: Option<Estimate>,
}

/// One source, and what is to be done about its target.
#[derive(Debug)]
pub(super) struct Move {
    pub(super) source_index: SourceIndex,
    pub(super) name: String,
    pub(super) target: Option<Target>,
    pub(super) step: Step,
    /// An earlier round has given the target the source's present mappings.
    pub(super) has_mappings: bool,

    /// The documents of the source and of the target, if they were [counted](MirrorPlan::count).
    documents: u64,
    target_documents: u64,
}

/// How a source has changed since this run last readied its target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SourceChange {
    /// This run has not seen it before.
    New,
    /// Its definitions may have changed.
    Redefined,
    DocumentsOnly,
}

impl MirrorPlan {
    /// Refuses any target that must not be touched.
    pub(super) async fn make(
        config: &MirrorConfig,
        state: &State,
        source_indices: Vec<(SourceIndex, SourceChange)>,
    ) -> Result<Self> {
        let may_empty = config.start_over || config.max_shrink == Some(1.0);
        let mut plan = Self { max_shrink: config.max_shrink, may_empty, ..Self::default() };
        let mut wanted = Vec::new();
        let mut to_describe = Vec::new();
        let mut has_new = false;
        let names =
            source_indices.iter().map(|(source_index, _)| config.target_of(&source_index.name));
        let names = names.collect::<Result<Vec<_>>>()?;
        let looks = names.iter().map(|name| Target::look(&config.to, name)).collect();
        let targets = in_waves(QUESTIONS_AT_ONCE, looks).await?;
        for ((source_index, change), (name, target)) in
            source_indices.into_iter().zip(names.into_iter().zip(targets))
        {
            let is_new = change == SourceChange::New;
            has_new |= is_new;
            let saved = state.pairs.get(&source_index.name);
            let mut failed_cut_over = None;
            if let Some(marked) = target.as_ref().filter(|target| target.cut_over().is_some())
                && let Some(writes) = saved.and_then(|saved| saved.target_writes)
                && marked.writes(&config.to).await? == Some(writes)
            {
                failed_cut_over = state.unfinished_cut_over();
            }
            // What the user allowed is what they could see, and not what happens later in the run.
            let consent = Consent {
                take_over: config.take_over && is_new,
                start_over: config.start_over && is_new,
                failed_cut_over,
            };
            let step = match saved.zip(target.as_ref()) {
                // A run has marked the targets of a way back by now, but a dry run has not.
                Some((saved, _)) if saved.unmarked.is_some() => Step::Continue,
                _ => safety::step(&source_index, target.as_ref(), saved, consent)?,
            };
            if step == Step::Create || change != SourceChange::DocumentsOnly {
                to_describe.push(source_index.name.clone());
                let mark = target.as_ref().and_then(|target| target.mark.as_ref());
                let is_ours = step == Step::Continue && mark.is_some_and(|mark| mark.is_created);
                if step == Step::Create || is_ours {
                    let sources = source_index.indices.keys().cloned().collect();
                    wanted.push(Wanted { name: name.clone(), sources, exists: is_ours });
                }
            }
            let has_mappings = step == Step::Continue
                && saved.is_some_and(|it| {
                    it.definitions.as_ref() == Some(&source_index.definitions_version)
                });
            plan.moves.push(Move {
                source_index,
                name,
                target,
                step,
                has_mappings,
                documents: 0,
                target_documents: 0,
            });
        }
        if to_describe.is_empty() {
            plan.definitions.carried = state.carried.clone();
            return Ok(plan);
        }
        plan.define(config, state, &to_describe, &wanted).await?;
        // A round would refuse a loss only once it has created or taken over the other targets.
        if has_new && plan.moves.iter().any(|it| it.step != Step::Continue) {
            plan.count(config, |it| it.target.is_some()).await?;
        }
        Ok(plan)
    }

    /// Plans the definitions for the targets of the sources `names`, and tries them.
    async fn define(
        &mut self,
        config: &MirrorConfig,
        state: &State,
        names: &[String],
        wanted: &[Wanted],
    ) -> Result<()> {
        let MirrorConfig { from, to, indices, field_changes, .. } = config;
        let mut source = SourceDefinitions::fetch(from, expression::lists(names)).await?;
        for (index, definition) in &source.indices {
            let name = definition.data_stream.as_ref().unwrap_or(index);
            survey::refuse_partial_alias(indices, name, &definition.aliases)?;
        }
        for replacement in self.moves.iter().map(|it| &it.source_index) {
            // A former name is an alias of the source, but the name of the target.
            for index in replacement.indices.keys().filter(|_| replacement.has_former_name()) {
                if let Some(definition) = source.indices.get_mut(index) {
                    definition.aliases.remove(&replacement.name);
                }
            }
        }
        source.note_single_indices(|index| expression::names(indices, index));
        if state.pairs.keys().all(|name| names.contains(name)) {
            source.find_hidden(from, indices).await?;
        }
        if !wanted.is_empty() {
            source.fetch_dependencies(from, Carry::Everything).await?;
        }

        let creates = wanted.iter().any(|target| !target.exists);
        let mut cluster = TargetCluster::observe(to, &source, Carry::Everything, creates).await?;
        cluster.has_one_writer = true;
        // On one cluster, to replace a template would be to replace the source's.
        let is_one_cluster = config.is_one_cluster().await?;
        cluster.carried = Some(if is_one_cluster { Carried::new() } else { state.carried.clone() });
        let described = || self.moves.iter().filter(|it| names.contains(&it.source_index.name));
        let needs_look = |it: &&Move| {
            let is_judged = it.step == Step::TakeOver || !field_changes.overrides.is_empty();
            it.target.as_ref().is_some_and(|it| it.is_stream) || (it.keeps_own() && is_judged)
        };
        let to_look_at = described().filter(needs_look).map(|it| &it.name).collect();
        cluster.look_at(to, to_look_at).await?;
        let new_aliases = described().flat_map(|it| it.new_aliases(&source)).collect();
        cluster.look_up_aliases(to, new_aliases).await?;

        let earlier = state.pairs.keys().filter_map(|source| config.target_of(source).ok());
        let others: BTreeSet<_> =
            earlier.chain(self.moves.iter().map(|it| it.name.clone())).collect();
        let mut plan = DefinitionPlan::new(
            &source,
            &cluster,
            wanted,
            &others,
            Carry::Everything,
            field_changes,
        );
        for planned in described() {
            plan.notes.obstacles.extend(planned.obstacles(config, &source, &cluster));
        }
        for target in &plan.targets {
            let name = &target.name;
            if target.definition.pipeline(FINAL_PIPELINE).is_some() {
                plan.notes.rewrites.push(format!(
                    "{name}: its final pipeline is off while a run lasts, as the documents have been through it"
                ));
            }
            if target.is_rebuilt_by_template() && !config.allow_missing {
                plan.notes.obstacles.push(format!("{name}: a template makes it {REBUILD}"));
            }
        }
        plan.try_on(to).await?;
        self.definitions = plan;
        Ok(())
    }

    /// Counts both sides of each move that `is_due`.
    async fn count(&mut self, config: &MirrorConfig, is_due: fn(&Move) -> bool) -> Result<()> {
        let counts = self.moves.iter_mut().filter(|it| is_due(it)).map(|it| it.count(config));
        in_waves(QUESTIONS_AT_ONCE, counts.collect()).await.map(drop)
    }

    /// Adds the figures that only a dry run shows.
    pub(super) async fn measure(&mut self, config: &MirrorConfig) -> Result<()> {
        self.count(config, |_| true).await?;
        self.estimate = Estimate::of(&self.definitions, &config.from, &config.to).await?;
        Ok(())
    }

    /// The definitions that the target of this name is to take, if any.
    pub(super) fn definition_of(&self, target: &str) -> Option<&PlannedTarget> {
        self.definitions.targets.iter().find(|planned| planned.name == target)
    }

    /// A refusal for each target that would lose too much.
    fn losses(&self) -> impl Iterator<Item = Error> {
        self.moves.iter().filter_map(
            |Move { source_index, name, documents, target_documents, .. }| {
                let is_emptied = *documents == 0 && *target_documents > 0 && !self.may_empty;
                let shrunk =
                    check_shrink(name, *target_documents, *documents, self.max_shrink).err();
                shrunk.or_else(|| is_emptied.then(|| safety::emptied(&source_index.name, name)))
            },
        )
    }

    /// Whether it can be carried out.
    ///
    /// # Errors
    /// One that names everything that cannot be carried, and that the documents need. Otherwise, one
    /// for the first target that would lose too many documents.
    pub fn check(&self) -> Result<()> {
        if let Some(comparison) = &self.comparison {
            return comparison.check();
        }
        self.definitions.notes.check(
            "Mend that on the target's cluster, give other settings or mappings, create the target \
             as you want it and take it over, or leave that index out",
        )?;
        self.losses().next().map_or(Ok(()), Err)
    }
}

impl Move {
    /// Whether the target has definitions of its own, which do not follow the source's.
    fn keeps_own(&self) -> bool {
        let mark = self.target.as_ref().and_then(|target| target.mark.as_ref());
        match self.step {
            Step::Create => false,
            Step::TakeOver => true,
            Step::Continue => !mark.is_some_and(|mark| mark.is_created),
        }
    }

    fn definitions<'a>(&self, source: &'a SourceDefinitions) -> Vec<&'a IndexDefinition> {
        self.source_index.indices.keys().filter_map(|index| source.indices.get(index)).collect()
    }

    /// The source's aliases that the target is to get.
    fn new_aliases<'a>(&self, source: &'a SourceDefinitions) -> Vec<&'a String> {
        let all = self.definitions(source).into_iter().flat_map(|index| index.aliases.keys());
        all.filter(|alias| !self.keeps_own() && !self.has_alias(alias)).collect()
    }

    fn has_alias(&self, alias: &str) -> bool {
        self.target.as_ref().is_some_and(|target| target.aliases.contains_key(alias))
    }

    /// What keeps a target that exists from becoming what the job asks for.
    fn obstacles(
        &self,
        config: &MirrorConfig,
        source: &SourceDefinitions,
        cluster: &TargetCluster,
    ) -> Vec<String> {
        let name = &self.name;
        let overrides = &config.field_changes.overrides;
        if !self.keeps_own() {
            let newest = self.target.as_ref().and_then(|it| it.indices.values().next_back());
            let unmet =
                newest.map(|it| overrides.settings_unmet_by(name, &it.0, followed::is_fixed));
            return unmet.unwrap_or_default();
        }
        let mut obstacles = overrides.unmet_by(name, cluster);
        if self.step == Step::TakeOver
            && !config.allow_missing
            && cluster.indices_of(name).iter().any(|(_, index)| index.rebuilds_source())
            && !self.definitions(source).iter().any(|index| index.rebuilds_source())
        {
            obstacles.push(format!("{name}: its definitions make it {REBUILD}"));
        }
        obstacles
    }

    async fn count(&mut self, config: &MirrorConfig) -> Result<()> {
        config.from.refresh_if_allowed(&self.source_index.name).await?;
        self.documents = self.source_index.scope(&config.from).count().await?;
        if let Some(target) = &self.target {
            config.to.refresh_if_allowed(&self.name).await?;
            self.target_documents = target.scope(&config.to).count().await?;
        }
        Ok(())
    }
}

impl fmt::Display for MirrorPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(comparison) = &self.comparison {
            return comparison.fmt(f);
        }
        let mut aliases = Vec::new();
        for planned in &self.moves {
            let Move { source_index, name, step, documents, .. } = planned;
            let verb = match step {
                Step::Create => "Create",
                Step::TakeOver => "Take over",
                Step::Continue => "Catch up",
            };
            let kind = if source_index.is_stream { "the data stream " } else { "" };
            write!(f, "{verb} {name} from {kind}{}: {documents} documents", source_index.name)?;
            if !source_index.shards.is_empty() {
                let bytes: u64 = source_index.shards.iter().map(|shard| shard.bytes).sum();
                write!(f, ", {}", size(bytes))?;
            }
            writeln!(f)?;
            let wanted =
                self.definition_of(name).into_iter().flat_map(|it| it.definition.aliases.keys());
            let new = wanted.filter(|alias| !planned.has_alias(alias));
            aliases.extend(new.map(|alias| format!("the alias {alias} of {name}")));
        }
        self.definitions.list(f, aliases)?;
        for (nth, loss) in self.losses().enumerate() {
            writeln!(f, "{}  {loss}", if nth == 0 { "Would be refused:\n" } else { "" })?;
        }
        self.estimate.iter().try_for_each(|estimate| write!(f, "{estimate}"))
    }
}
