//! Decides which dependencies the target's cluster is to get, and in which form. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::dependencies::{Dependency, Needs, body_of, portable, templates_for, texts};
use super::dialect::{Crossing, Notes, Object};
use super::hash;
use super::index::IndexDefinition;
use super::kind::Kind;
use super::overrides::Overrides;
use super::plan::{Carry, DefinitionPlan};
use super::policies::Policy;
use super::renamed::Renamed;
use super::source::SourceDefinitions;
use super::target::TargetCluster;

pub(super) struct Selection<'a> {
    source: &'a SourceDefinitions,
    cluster: &'a TargetCluster,
    carry: Carry,
    overrides: &'a Overrides,
    needs: Needs,
    /// Those that only a search may name.
    optional: BTreeSet<(Kind, String)>,
    /// The templates that come along under another name, by that name, each with its old one.
    renamed: BTreeMap<(Kind, String), (String, Renamed)>,
    left_behind: BTreeSet<String>,
}

impl<'a> Selection<'a> {
    pub(super) fn new(
        source: &'a SourceDefinitions,
        cluster: &'a TargetCluster,
        carry: Carry,
        overrides: &'a Overrides,
    ) -> Self {
        let (needs, optional, renamed, left_behind) = Default::default();
        Self { source, cluster, carry, overrides, needs, optional, renamed, left_behind }
    }

    pub(super) fn add_pipelines(&mut self, settings: &Object) {
        self.needs.add_pipelines(&self.source.uses, settings);
    }

    pub(super) fn add_policy(&mut self, policy: &Policy) {
        self.needs.0.insert((policy.kind, policy.name.clone()));
    }

    pub(super) fn add_all_that_searches_name(&mut self) {
        self.optional.extend(self.source.named_by_searches());
    }

    /// Whether the template of `source` can be made to serve `target`.
    pub(super) fn can_bring_template(&self, source: &str, target: &str) -> bool {
        !templates_for(&self.source.uses, source).is_empty()
            && self.cluster.bodies.contains_key(&Kind::Template)
            && templates_for(&self.cluster.bodies, target).iter().all(|it| it.0 != Kind::Template)
    }

    /// Adds the templates of the index or stream `source`, for a target with these definitions.
    pub(super) fn add_templates(
        &mut self,
        source: &str,
        target: &str,
        definition: &IndexDefinition,
    ) {
        let uses = &self.source.uses;
        for (kind, name, body) in templates_for(uses, source) {
            let Some(renamed) = Renamed::new(body, source, target, &definition.aliases) else {
                self.needs.add(uses, kind, name);
                continue;
            };
            let new_name = renamed.template_name(name);
            let mut theirs = templates_for(&self.cluster.bodies, target).into_iter();
            if theirs
                .any(|(their_kind, theirs, _)| their_kind == Kind::Template && theirs != new_name)
            {
                let note = format!(
                    "the {kind} {name}, as its target's cluster has another for the new name"
                );
                self.left_behind.insert(note);
                continue;
            }
            self.needs.add_uses_of(uses, kind, body);
            self.renamed.entry((kind, new_name)).or_insert((name.into(), renamed));
        }
        for policy in self.source.policies_of(source, &IndexDefinition::default()) {
            if self.carries(&policy) {
                self.add_policy(&policy);
            }
        }
    }

    fn carries(&self, policy: &Policy) -> bool {
        self.carry == Carry::Everything && policy.can_be_carried(self.source, self.cluster)
    }

    /// Gives the plan its dependencies.
    pub(super) fn finish(self, plan: &mut DefinitionPlan) {
        plan.notes.left_behind.extend(self.left_behind.iter().cloned());
        plan.carried = self.cluster.carried.clone().unwrap_or_default();
        plan.bodies = self.cluster.bodies.clone();
        let all = self.needs.0.iter().chain(&self.optional).chain(self.renamed.keys());
        for key in BTreeSet::from_iter(all) {
            self.add_to(plan, key);
        }
        for Dependency { kind, name, body, .. } in &plan.dependencies {
            plan.bodies.entry(*kind).or_default().insert(name.clone(), body.clone());
        }
    }

    /// One that the target's cluster has is replaced only if the job has carried it before, and the
    /// source's has changed since.
    fn add_to(&self, plan: &mut DefinitionPlan, key: &(Kind, String)) {
        let Self { source, cluster, .. } = *self;
        let (kind, name) = key.clone();
        let renamed = self.renamed.get(key);
        let ours = body_of(&source.uses, kind, renamed.map_or(&name, |(old_name, _)| old_name));
        let (mut body, notes) = self.rewrite(kind, ours.unwrap_or(&Value::Null), cluster.crossing);
        // A template may name components that do not exist, and not every cluster allows that.
        if body.get("composed_of").is_some() {
            let is_known = |name: &&str| body_of(&source.uses, Kind::Component, name).is_some();
            body["composed_of"] = texts(&body["composed_of"]).filter(is_known).collect();
        }
        if let Some((_, renamed)) = renamed {
            renamed.apply(kind, &mut body);
        }
        let overrides = self.overrides.beside(body_of(&cluster.bodies, kind, &name));
        overrides.apply_to_template(kind, &mut body);
        let comparable = |theirs: &Value| {
            let (mut theirs, _) = self.rewrite(kind, theirs, Crossing::default());
            if overrides.keeps_unset {
                overrides.apply_to_template(kind, &mut theirs);
            }
            theirs
        };
        let is_optional = self.optional.contains(key) && !self.needs.0.contains(key);
        let dependency = Dependency { kind, name, body, is_optional };

        let now = hash(&dependency.body);
        let before = cluster.carried_hash(kind, &dependency.name);
        let theirs = cluster.bodies.get(&kind).map(|bodies| bodies.get(&dependency.name));
        let is_due = match (ours, theirs) {
            _ if cluster.unsupported.contains(&kind) => {
                Err("the target's cluster has no such thing")
            }
            (_, None) => Err("this login may not look for it on the target's cluster"),
            (None, Some(None)) if source.denied.contains(&kind) => {
                let obstacle = format!("{dependency}, {}", source.why_unread());
                return plan.notes.obstacles.push(obstacle);
            }
            // The source lacks it as well, so the target is no worse off.
            (None, Some(_)) => return,
            (Some(_), Some(None)) => Ok(true),
            (Some(_), Some(Some(theirs))) => match before {
                _ if comparable(theirs) == dependency.body => Ok(false),
                Some(before) if before == now || kind != Kind::IsmPolicy => Ok(before != now),
                _ => Err("the target's cluster keeps its own of that name"),
            },
        };
        match is_due {
            Ok(is_due) => {
                plan.carried.entry(kind).or_default().insert(dependency.name.clone(), now);
                if is_due {
                    plan.notes.add(&dependency.to_string(), notes);
                    plan.dependencies.push(dependency);
                }
            }
            Err(why) => plan.notes.left_behind.push(format!("{dependency}, as {why}")),
        }
    }

    fn rewrite(&self, kind: Kind, original: &Value, crossing: Crossing) -> (Value, Notes) {
        let (mut body, mut notes) = portable(kind, original, crossing);
        if let Some(policy) = Policy::of_template(original).filter(|policy| self.carries(policy)) {
            policy.keep_in_template(kind, original, &mut body, &mut notes);
        }
        (body, notes)
    }
}
