//! What a mirror must do before documents can move. Making the plan changes nothing.

use std::collections::BTreeSet;
use std::fmt;

use es_pipe_client::cluster::expression;
use es_pipe_core::Result;
use es_pipe_sources::changes::{SourceIndex, survey};

use super::config::MirrorConfig;
use super::safety::{self, Consent, Step};
use super::state::State;

use super::target::Target;
use super::together::{QUESTIONS_AT_ONCE, in_waves};
use crate::definitions::{
    Carry, DefinitionPlan, FINAL_PIPELINE, IndexDefinition, SourceDefinitions, TargetCluster,
    Wanted,
};

/// What a mirror would do. It prints as a list: the indices with their sizes,
/// what comes along, what is rewritten, and what is left behind.
#[derive(Debug, Default)]
pub struct MirrorPlan {
    pub(super) moves: Vec<Move>,
    /// For each target that is to take its source's definitions.
    pub(super) definitions: DefinitionPlan,
    /// In place of those, for an input that is no index.
    pub(super) comparison: Option<super::sync::Preview>,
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

    /// Counted only for a dry run.
    pub(super) documents: u64,
}

/// How a source has changed since this run last readied its target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SourceChange {
    /// This run has not seen it before.
    New,
    /// Its mappings or aliases may have changed.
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
        let mut plan = Self::default();
        let mut wanted = Vec::new();
        let mut to_describe = Vec::new();
        let names =
            source_indices.iter().map(|(source_index, _)| config.target_of(&source_index.name));
        let names = names.collect::<Result<Vec<_>>>()?;
        let looks = names.iter().map(|name| Target::look(&config.to, name)).collect();
        let targets = in_waves(QUESTIONS_AT_ONCE, looks).await?;
        for ((source_index, change), (name, target)) in
            source_indices.into_iter().zip(names.into_iter().zip(targets))
        {
            let is_new = change == SourceChange::New;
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
            let step = safety::step(&source_index, target.as_ref(), saved, consent)?;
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
            plan.moves.push(Move { source_index, name, target, step, has_mappings, documents: 0 });
        }
        if to_describe.is_empty() {
            return Ok(plan);
        }
        let mut source =
            SourceDefinitions::fetch(&config.from, expression::lists(&to_describe)).await?;
        for (index, definition) in &source.indices {
            let name = definition.data_stream.as_ref().unwrap_or(index);
            survey::refuse_partial_alias(&config.indices, name, &definition.aliases)?;
        }
        let creates = wanted.iter().any(|target| !target.exists);
        if creates {
            source.fetch_dependencies(&config.from, Carry::Everything).await?;
        }
        let cluster =
            TargetCluster::observe(&config.to, &source, Carry::Everything, creates).await?;
        let earlier = state.pairs.keys().filter_map(|source| config.names.for_index(source));
        let others: BTreeSet<_> =
            earlier.chain(plan.moves.iter().map(|it| it.name.clone())).collect();
        let renames = &config.field_changes.renames;
        plan.definitions =
            DefinitionPlan::new(&source, &cluster, &wanted, &others, Carry::Everything, renames);
        for target in &plan.definitions.targets {
            if target.definition.pipeline(FINAL_PIPELINE).is_some() {
                plan.definitions.notes.rewrites.push(format!(
                    "{}: its final pipeline is off while a run lasts, as the documents have been through it",
                    target.name
                ));
            }
        }
        Ok(plan)
    }

    /// The definitions that the target of this name is to take, if any.
    pub(super) fn definition_of(&self, target: &str) -> Option<&IndexDefinition> {
        let planned = self.definitions.targets.iter().find(|planned| planned.name == target);
        planned.map(|planned| &planned.definition)
    }

    /// Whether it can be carried out.
    ///
    /// # Errors
    /// One that names everything that cannot be carried, and that the documents need.
    pub fn check(&self) -> Result<()> {
        if let Some(comparison) = &self.comparison {
            return comparison.check();
        }
        self.definitions
            .notes
            .check("Create the target as you want it and take it over, or leave that index out")
    }
}

impl fmt::Display for MirrorPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(comparison) = &self.comparison {
            return comparison.fmt(f);
        }
        let mut comes_along: Vec<_> =
            self.definitions.dependencies.iter().map(ToString::to_string).collect();
        for Move { source_index, name, step, documents, target, .. } in &self.moves {
            let verb = match step {
                Step::Create => "Create",
                Step::TakeOver => "Take over",
                Step::Continue => "Catch up",
            };
            let kind = if source_index.is_stream { "the data stream " } else { "" };
            write!(f, "{verb} {name} from {kind}{}: {documents} documents", source_index.name)?;
            if !source_index.shards.is_empty() {
                let bytes: u64 = source_index.shards.iter().map(|shard| shard.bytes).sum();
                write!(f, ", {:.1} MiB", bytes as f64 / f64::from(1 << 20))?;
            }
            writeln!(f)?;
            let aliases = self
                .definition_of(name)
                .into_iter()
                .flat_map(|definition| definition.aliases.keys());
            let new = aliases
                .filter(|&alias| target.iter().all(|target| !target.aliases.contains(alias)));
            comes_along.extend(new.map(|alias| format!("the alias {alias} of {name}")));
        }
        let sections = [
            ("Comes along", &comes_along),
            ("Rewritten", &self.definitions.notes.rewrites),
            ("Left behind", &self.definitions.notes.left_behind),
            ("Cannot be carried", &self.definitions.notes.obstacles),
        ];
        for (heading, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(f, "{heading}:")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        Ok(())
    }
}
