//! Decides which targets to create, with which definitions, and what must come along. No I/O.

use std::collections::BTreeSet;

use serde_json::Value;

use super::dependencies::{Dependency, Kind, Needs, portable, template_parts, templates_for};
use super::dialect::{Crossing, Notes, flatten, keep_stored};
use super::index::{IndexDefinition, SEARCH_PIPELINE};
use super::mappings;
use super::source::SourceDefinitions;
use super::target::TargetCluster;

/// How much of its source's definitions a new target gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Carry {
    /// The mappings and settings with the pipelines that they name, unless a template on the
    /// target's cluster gives the target mappings.
    MappingsAndSettings,
    /// Those whatever template matches, and the aliases and templates too.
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
    /// A template makes it a data stream, to which the source's mappings are then added.
    Stream,
}

#[derive(Debug, Clone)]
pub(crate) struct PlannedTarget {
    pub(crate) name: String,
    pub(crate) creation: Creation,
    /// Its sources' definitions, as its cluster takes them.
    pub(crate) definition: IndexDefinition,
}

#[derive(Debug, Default)]
pub(crate) struct DefinitionPlan {
    /// One for each that was wanted, in the same order.
    pub(crate) targets: Vec<PlannedTarget>,
    /// In the order in which they must be created.
    pub(crate) dependencies: Vec<Dependency>,
    pub(crate) notes: Notes,
}

impl DefinitionPlan {
    /// `others` are the job's targets beyond those `wanted` now, which an alias may lead to as well.
    /// `renames` are the old and new paths of the fields that the job renames.
    pub(crate) fn new(
        source: &SourceDefinitions,
        cluster: &TargetCluster,
        wanted: &[Wanted],
        others: &BTreeSet<String>,
        carry: Carry,
        renames: &[(String, String)],
    ) -> Self {
        let mut plan = Self::default();
        let mut needs = Needs::default();
        let mut all_targets = others.clone();
        all_targets.extend(wanted.iter().map(|target| target.name.clone()));
        for target in wanted {
            let (mut definition, source_name, mut notes) = merged(source, target, cluster.crossing);
            for (from, to) in renames {
                mappings::rename(&mut definition, from, to);
            }
            let creation = creation(target, &definition, cluster, carry);
            if carry == Carry::MappingsAndSettings {
                // A template that has only settings still decides those.
                for part in template_parts(&cluster.bodies, &target.name) {
                    for setting in flatten(&part["settings"]).keys() {
                        definition.settings.remove(setting);
                    }
                }
            }
            if matches!(creation, Creation::Index | Creation::Stream) {
                let parts = template_parts(&cluster.bodies, &target.name);
                let templated = parts.iter().flat_map(|part| flatten(&part["settings"])).collect();
                let stream = Some(target.name.as_str()).filter(|_| creation == Creation::Stream);
                let kept =
                    keep_stored(cluster.crossing, stream, &templated, &mut definition.settings);
                notes.rewrites.extend(kept);
            }
            match carry {
                Carry::Everything => {
                    leave_taken_aliases(&mut definition, cluster, &all_targets, &mut notes)
                }
                Carry::MappingsAndSettings => definition.aliases.clear(),
            }
            if matches!(creation, Creation::Index | Creation::Stream) {
                notes.obstacles.extend(mappings::stale_filter(&definition.aliases, renames));
                leave_unknown_search_pipeline(&mut definition, source, cluster, &mut notes);
                needs.add_pipelines(&source.uses, &definition.settings);
                if target.name == source_name
                    && (carry == Carry::Everything || creation == Creation::Stream)
                {
                    needs.add_templates(&source.uses, &source_name);
                }
                plan.notes.add(&source_name, notes);
            }
            plan.targets.push(PlannedTarget { name: target.name.clone(), creation, definition });
        }
        if carry == Carry::Everything && plan.targets.iter().any(|it| it.creation != Creation::None)
        {
            plan.notes.left_behind.extend(source.unread());
        }
        for (kind, name) in needs.0 {
            plan.add_dependency(source, cluster, kind, name);
        }
        plan
    }

    /// One that the target's cluster has is never replaced.
    fn add_dependency(
        &mut self,
        source: &SourceDefinitions,
        cluster: &TargetCluster,
        kind: Kind,
        name: String,
    ) {
        let ours = source.uses.get(&kind).and_then(|bodies| bodies.get(&name));
        let (mut body, notes) = portable(kind, ours.unwrap_or(&Value::Null), cluster.crossing);
        // A template may name components that do not exist, and not every cluster allows that.
        if let Some(components) = body.get_mut("composed_of").and_then(Value::as_array_mut) {
            let known = source.uses.get(&Kind::Component);
            components.retain(|name| {
                known.zip(name.as_str()).is_some_and(|(all, name)| all.contains_key(name))
            });
        }
        let dependency = Dependency { kind, name, body };
        let theirs = cluster.bodies.get(&kind).map(|bodies| bodies.get(&dependency.name));
        let why = match (ours, theirs) {
            (_, None) => "this login may not look for it on the target's cluster",
            (None, Some(None)) if source.denied.contains(&kind) => {
                return self.notes.obstacles.push(format!("{dependency}, {}", source.why_unread()));
            }
            // The source lacks it as well, so the target is no worse off.
            (None, Some(_)) => return,
            (Some(_), Some(None)) => {
                self.notes.add(&dependency.to_string(), notes);
                return self.dependencies.push(dependency);
            }
            (Some(_), Some(Some(theirs))) => {
                if portable(kind, theirs, Crossing::default()).0 == dependency.body {
                    return;
                }
                "the target's cluster keeps its own of that name"
            }
        };
        self.notes.left_behind.push(format!("{dependency}, as {why}"));
    }
}

/// The definitions of the target's newest source with the fields of all the others, and the name of
/// that source: its data stream's, if it has one.
fn merged(
    source: &SourceDefinitions,
    target: &Wanted,
    crossing: Crossing,
) -> (IndexDefinition, String, Notes) {
    let mut sources: Vec<_> =
        target.sources.iter().filter_map(|index| source.indices.get_key_value(index)).collect();
    sources.sort_by_key(|(_, definition)| definition.created());
    let mut notes = Notes::default();
    if let Some(index) = target.sources.iter().find(|index| !source.indices.contains_key(*index)) {
        notes.obstacles.push(format!("the input holds no definitions for {index}"));
    }
    let Some((newest, definition)) = sources.pop() else {
        return (IndexDefinition::default(), target.name.clone(), notes);
    };
    let (mut definition, rewritten) = definition.clone().portable(crossing);
    notes.append(rewritten);
    for (index, older) in sources.into_iter().rev() {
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
                notes.rewrites.push(format!(
                    "{what} is as in the newest backing index, and not as in {index}"
                ));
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

fn creation(
    target: &Wanted,
    definition: &IndexDefinition,
    cluster: &TargetCluster,
    carry: Carry,
) -> Creation {
    let templates = templates_for(&cluster.bodies, &target.name);
    let makes_stream = templates.iter().any(|(.., body)| body.get("data_stream").is_some());
    let is_empty =
        |mappings: &Value| mappings.as_object().is_none_or(|mappings| mappings.is_empty());
    let parts = template_parts(&cluster.bodies, &target.name);
    let is_left_to_template = carry == Carry::MappingsAndSettings
        && parts.iter().any(|part| !is_empty(&part["mappings"]));
    let stream = definition.data_stream.as_ref();
    if target.exists {
        Creation::None
    } else if stream == Some(&target.name)
        || (makes_stream && (stream.is_some() || !is_left_to_template))
    {
        Creation::Stream
    } else if is_left_to_template {
        Creation::ByTemplate
    } else {
        Creation::Index
    }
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
        .any(|all| all.get(&Kind::SearchPipeline).is_some_and(|bodies| bodies.contains_key(name)));
    if !is_known && !source.denied.contains(&Kind::SearchPipeline) {
        notes.left_behind.push(format!("the search pipeline {name}, which the input lacks"));
        definition.settings.remove(SEARCH_PIPELINE);
    }
}
