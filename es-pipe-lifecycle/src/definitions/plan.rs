//! Decides which targets to create, with which definitions, and what must come along. No I/O.

use std::collections::BTreeSet;

use serde_json::Value;

use super::backing::{self, Backing};
use super::dependencies::{Bodies, Dependency, body_of, template_parts, templates_for};
use super::dialect::{Crossing, Notes, flatten, keep_stored};
use super::index::{IndexDefinition, SEARCH_PIPELINE};
use super::kind::Kind;
use super::mappings;
use super::overrides::Overrides;
use super::policies::Policy;
use super::selection::Selection;
use super::source::SourceDefinitions;
use super::target::{Carried, TargetCluster};
use crate::copy::FieldChanges;

const AS_IN_NEWEST: &str = "is as in the newest backing index";

/// How much of its source's definitions a new target gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carry {
    /// The mappings and settings with the pipelines that they name, unless a template on the
    /// target's cluster gives the target mappings.
    MappingsAndSettings,
    /// Those whatever template matches, and the aliases, templates, lifecycle policies, stored
    /// scripts and search pipelines too.
    Everything,
}

/// A target that a job writes to.
#[derive(Debug, Clone)]
pub(crate) struct Wanted {
    pub(crate) name: String,
    /// The indices whose documents it takes.
    pub(crate) sources: Vec<String>,
    pub(crate) exists: bool,
}

/// How a target comes into being.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Creation {
    /// It exists, and keeps its own definitions.
    None,
    Index,
    /// A template on its cluster defines it.
    ByTemplate,
    /// A template makes it a data stream.
    Stream,
}

#[derive(Debug, Clone)]
pub(crate) struct PlannedTarget {
    pub(crate) name: String,
    pub(crate) creation: Creation,
    pub(crate) sources: Vec<String>,
    /// Its sources' definitions, as its cluster takes them.
    pub(crate) definition: IndexDefinition,
    /// From the oldest to the newest. A stream with none has one index for all of its sources.
    pub(crate) backing: Vec<Backing>,
    pub(super) policy: Option<Policy>,
    /// What its cluster's templates give it.
    pub(super) templated: IndexDefinition,
    /// The `data_stream` of its template.
    pub(super) stream_options: Value,
}

#[derive(Debug, Default)]
pub(crate) struct DefinitionPlan {
    /// One for each that was wanted, in the same order.
    pub(crate) targets: Vec<PlannedTarget>,
    /// In the order in which they must be created.
    pub(crate) dependencies: Vec<Dependency>,
    pub(crate) notes: Notes,
    /// What the job has carried, once this plan is applied.
    pub(crate) carried: Carried,
    pub(super) overrides: Overrides,
    /// The dependencies on the target's cluster, once this plan is applied.
    pub(super) bodies: Bodies,
    /// The templates to remove.
    pub(super) leftovers: Vec<String>,
    /// What stays behind because no index of the job uses it.
    pub(super) unused: Vec<String>,
    /// What the trial has found that the cluster takes only in another form.
    pub(super) adapted: Vec<String>,
    /// The login may not try some of the definitions.
    pub(super) is_untried: bool,
}

/// What the plan for each target goes by.
struct Planner<'a> {
    source: &'a SourceDefinitions,
    cluster: &'a TargetCluster,
    carry: Carry,
    changes: &'a FieldChanges,
    all_targets: BTreeSet<String>,
    selection: Selection<'a>,
    notes: Notes,
}

impl PlannedTarget {
    /// Whether a template of its cluster keeps it from storing `_source` as its source does.
    pub(crate) fn is_rebuilt_by_template(&self) -> bool {
        self.creation == Creation::Index
            && self.definition.over(&self.templated).rebuilds_source()
            && !self.definition.rebuilds_source()
    }
}

impl DefinitionPlan {
    /// `others` are the job's targets beyond those `wanted` now, which an alias may lead to as well.
    pub(crate) fn new(
        source: &SourceDefinitions,
        cluster: &TargetCluster,
        wanted: &[Wanted],
        others: &BTreeSet<String>,
        carry: Carry,
        changes: &FieldChanges,
    ) -> Self {
        let mut all_targets = others.clone();
        all_targets.extend(wanted.iter().map(|target| target.name.clone()));
        let selection = Selection::new(source, cluster, carry, &changes.overrides);
        let mut planner = Planner {
            source,
            cluster,
            carry,
            changes,
            all_targets,
            selection,
            notes: Notes::default(),
        };
        let targets = wanted.iter().map(|target| planner.target(target)).collect();
        let Planner { mut selection, notes, .. } = planner;
        let overrides = changes.overrides.clone();
        let mut plan = Self { targets, notes, overrides, ..Self::default() };

        let creates = plan.targets.iter().any(|target| target.creation != Creation::None);
        if carry == Carry::Everything && creates {
            plan.notes.left_behind.extend(source.unread());
            let lacked = source
                .unused
                .iter()
                .filter(|(kind, name)| body_of(&cluster.bodies, *kind, name).is_none());
            plan.unused = lacked.map(|(kind, name)| format!("the {kind} {name}")).collect();
        } else {
            plan.notes.left_behind.extend(source.hidden_notes());
        }
        if carry == Carry::Everything && (creates || cluster.carried.is_some()) {
            selection.add_all_that_searches_name();
        }
        selection.finish(&mut plan);
        plan.add_templates(cluster);
        plan
    }

    /// Notes what the templates give each target. An index is created before the plan's own are.
    fn add_templates(&mut self, cluster: &TargetCluster) {
        for target in &mut self.targets {
            let name = &target.name;
            let is_stream = target.creation == Creation::Stream || !target.backing.is_empty();
            let bodies = if is_stream { &self.bodies } else { &cluster.bodies };
            target.templated = IndexDefinition::of_parts(template_parts(bodies, name));
            let template = templates_for(bodies, name).pop();
            match template.and_then(|(.., body)| body.get("data_stream")) {
                Some(options) => target.stream_options = options.clone(),
                None if target.creation == Creation::Stream
                    && bodies.contains_key(&Kind::Template) =>
                {
                    self.notes
                        .obstacles
                        .push(format!("{name}: no template makes it a data stream"));
                }
                None if target.missing_backing().is_empty() => {}
                None => {
                    let note = format!(
                        "{name}: its backing indices, as this login may not see its template"
                    );
                    match target.creation {
                        Creation::None => self.notes.obstacles.push(note),
                        _ => self
                            .notes
                            .left_behind
                            .extend((target.backing.len() > 1).then_some(note)),
                    }
                    target.backing.clear();
                }
            }
            let leftover = format!("{}{name}", backing::TEMPLATE);
            self.leftovers.extend(cluster.leftovers.contains(&leftover).then_some(leftover));
        }
    }
}

impl Planner<'_> {
    fn target(&mut self, wanted: &Wanted) -> PlannedTarget {
        let Self { source, cluster, carry, changes, .. } = *self;
        let sources = sources_of(source, wanted);
        let (mut definition, source_name, mut notes) = merged(&sources, wanted, cluster.crossing);
        if let Some(index) =
            wanted.sources.iter().find(|index| !source.indices.contains_key(*index))
        {
            notes.obstacles.push(format!("the input holds no definitions for {index}"));
        }
        let is_whole_stream = !sources.is_empty()
            && sources.iter().all(|(index, each)| {
                each.data_stream.as_ref() == Some(&source_name)
                    && (!source.single.contains(*index) || **index == source_name)
            });
        let creation = self.creation(wanted, &definition, is_whole_stream);
        let existing = cluster.indices_of(&wanted.name);
        let is_new = matches!(creation, Creation::Index | Creation::Stream);
        let is_followed = cluster.carried.is_some();
        let is_ours =
            is_new || is_followed || existing.iter().any(|(_, it)| it.marked_source().is_some());

        let newest = sources.last().filter(|_| carry == Carry::Everything && is_ours);
        let policy = newest.and_then(|(_, it)| Policy::named_in(&it.settings));
        let policy = policy.filter(|policy| policy.can_be_carried(source, cluster));
        if carry == Carry::MappingsAndSettings {
            // A template that has only settings still decides those.
            for part in template_parts(&cluster.bodies, &wanted.name) {
                for setting in flatten(&part["settings"]).keys() {
                    definition.settings.remove(setting);
                }
            }
        }
        definition.change(changes);
        if is_new {
            let is_stream = creation == Creation::Stream;
            notes.rewrites.extend(self.keep_stored(&wanted.name, is_stream, &mut definition));
        }
        if let Some((policy, (index, original))) = policy.as_ref().zip(newest) {
            policy.prepare(original, &mut definition, &mut notes);
            if !is_whole_stream {
                definition.mark_source(index);
            }
            self.selection.add_policy(policy);
        }

        let mut backing = Vec::new();
        let is_stream = creation == Creation::Stream
            || existing
                .first()
                .is_some_and(|(_, it)| it.data_stream.as_ref() == Some(&wanted.name));
        if is_whole_stream
            && is_stream
            && cluster.has_one_writer
            && !self.has_own_template(&wanted.name, &source_name)
        {
            let existing = wanted.exists.then_some(&existing[..]);
            backing = backing::plan(&sources, existing, cluster.flavor, |original| {
                let mut copy = original.clone().carried(cluster.crossing, changes);
                self.keep_stored(&wanted.name, true, &mut copy);
                if let Some(policy) = &policy {
                    policy.prepare(original, &mut copy, &mut Notes::default());
                }
                copy
            });
            if !backing.is_empty() {
                notes.rewrites.retain(|note| !note.contains(AS_IN_NEWEST));
            }
        }

        match carry {
            Carry::Everything => {
                leave_taken_aliases(&mut definition, cluster, &self.all_targets, &mut notes)
            }
            Carry::MappingsAndSettings => definition.aliases.clear(),
        }
        if is_new || is_followed {
            leave_unknown_search_pipeline(&mut definition, source, cluster, &mut notes);
            self.selection.add_pipelines(&definition.settings);
            let keeps_name = wanted.name == source_name;
            let is_whole = is_whole_stream || definition.data_stream.is_none();
            if (carry == Carry::Everything && is_whole)
                || (keeps_name && creation == Creation::Stream)
            {
                self.selection.add_templates(&source_name, &wanted.name, &definition);
            }
        }
        if is_new {
            notes.obstacles.extend(mappings::stale_filter(&definition.aliases, &changes.renames));
            self.notes.add(&source_name, notes);
        }
        PlannedTarget {
            name: wanted.name.clone(),
            creation,
            sources: wanted.sources.clone(),
            definition,
            backing,
            policy,
            templated: IndexDefinition::default(),
            stream_options: Value::Null,
        }
    }

    /// Keeps a target from rebuilding `_source` by default, and says so if that takes a setting.
    fn keep_stored(
        &self,
        target: &str,
        is_stream: bool,
        definition: &mut IndexDefinition,
    ) -> Option<String> {
        let templated = IndexDefinition::of_parts(template_parts(&self.cluster.bodies, target));
        let stream = is_stream.then_some(target);
        keep_stored(self.cluster.crossing, stream, &templated.settings, &mut definition.settings)
    }

    /// Whether the job leaves a stream to a template of its cluster that is not its source's.
    fn has_own_template(&self, target: &str, source: &str) -> bool {
        let theirs = template_parts(&self.cluster.bodies, target);
        self.carry == Carry::MappingsAndSettings
            && !theirs.is_empty()
            && theirs != template_parts(&self.source.uses, source)
    }

    fn creation(
        &self,
        target: &Wanted,
        definition: &IndexDefinition,
        is_whole_stream: bool,
    ) -> Creation {
        let templates = templates_for(&self.cluster.bodies, &target.name);
        let makes_stream = templates.iter().any(|(.., body)| body.get("data_stream").is_some());
        let is_empty =
            |mappings: &Value| mappings.as_object().is_none_or(|mappings| mappings.is_empty());
        let parts = template_parts(&self.cluster.bodies, &target.name);
        let is_left_to_template = self.carry == Carry::MappingsAndSettings
            && parts.iter().any(|part| !is_empty(&part["mappings"]));
        let stream = definition.data_stream.as_ref();
        let brings_template = self.carry == Carry::Everything
            && is_whole_stream
            && stream.is_some_and(|stream| self.selection.can_bring_template(stream, &target.name));
        if target.exists {
            Creation::None
        } else if stream == Some(&target.name)
            || brings_template
            || (makes_stream && (stream.is_some() || !is_left_to_template))
        {
            Creation::Stream
        } else if is_left_to_template {
            Creation::ByTemplate
        } else {
            Creation::Index
        }
    }
}

/// The definitions of a target's sources, from the oldest to the newest.
fn sources_of<'a>(
    source: &'a SourceDefinitions,
    target: &Wanted,
) -> Vec<(&'a String, &'a IndexDefinition)> {
    let known = target.sources.iter().filter_map(|index| source.indices.get_key_value(index));
    let mut sources = Vec::from_iter(known);
    match sources.windows(2).all(|two| two[0].1.data_stream == two[1].1.data_stream) {
        true => backing::sort(&mut sources),
        false => sources.sort_by_key(|(_, definition)| definition.created()),
    }
    sources
}

/// The definitions of the target's newest source with the fields of all the others, and the name of
/// that source: its data stream's, if it has one.
fn merged(
    sources: &[(&String, &IndexDefinition)],
    target: &Wanted,
    crossing: Crossing,
) -> (IndexDefinition, String, Notes) {
    let mut notes = Notes::default();
    let Some((&(newest, definition), sources)) = sources.split_last() else {
        return (IndexDefinition::default(), target.name.clone(), notes);
    };
    let (mut definition, rewritten) = definition.clone().portable(crossing);
    notes.append(rewritten);
    for &(index, older) in sources.iter().rev() {
        let (mut older, older_notes) = older.clone().portable(crossing);
        notes.obstacles.extend(older_notes.obstacles);
        mappings::widen_numbers(&mut definition.mappings, &mut older.mappings);
        let mut conflicts = mappings::add_missing(&mut definition.mappings, &older.mappings);
        // The analysers that its fields name.
        for (name, value) in older.settings {
            if name.starts_with("index.analysis.")
                && *definition.settings.entry(&name).or_insert(value.clone()) != value
            {
                conflicts.push(name);
            }
        }
        let is_one_stream =
            older.data_stream.is_some() && older.data_stream == definition.data_stream;
        for what in conflicts {
            if is_one_stream {
                notes.rewrites.push(format!("{what} {AS_IN_NEWEST}, and not as in {index}"));
            } else {
                notes.obstacles.push(format!(
                    "{index} has different mappings for {what}, and both go to {}",
                    target.name
                ));
            }
        }
    }
    notes.obstacles.dedup();
    let name = definition.data_stream.as_ref().unwrap_or(newest).clone();
    (definition, name, notes)
}

/// An alias that also leads to an index outside the job, such as the source, would show documents
/// twice.
fn leave_taken_aliases(
    definition: &mut IndexDefinition,
    cluster: &TargetCluster,
    targets: &BTreeSet<String>,
    notes: &mut Notes,
) {
    definition.aliases.retain(|alias, _| {
        if targets.contains(alias) {
            return false;
        }
        let mut indices = cluster.aliases.get(alias).into_iter().flatten();
        let other = indices.find(|index| !targets.contains(*index));
        if let Some(other) = other {
            notes.left_behind.push(format!("the alias {alias}, which is {other}'s"));
        }
        other.is_none()
    });
}

/// Every search of an index fails while its search pipeline is missing.
fn leave_unknown_search_pipeline(
    definition: &mut IndexDefinition,
    source: &SourceDefinitions,
    cluster: &TargetCluster,
    notes: &mut Notes,
) {
    let Some(name) = definition.pipeline(SEARCH_PIPELINE) else { return };
    let is_known = [&source.uses, &cluster.bodies]
        .iter()
        .any(|all| body_of(all, Kind::SearchPipeline, name).is_some());
    if !is_known && !source.denied.contains(&Kind::SearchPipeline) {
        notes.left_behind.push(format!("the search pipeline {name}, which the input lacks"));
        definition.settings.remove(SEARCH_PIPELINE);
    }
}
