//! The steps for pipelines, enrich policies and transforms.
//!
//! The server takes a pipeline only once its policies have been executed, and a policy only once
//! its source exists. So a policy that reads other indices comes first of all, and one that reads
//! the load's own index comes after the load, unless the load itself passes through it.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_core::Remedy;
use serde_json::Value;

use super::planner::{Planned, Planner, Removal, refuse};
use crate::declared::policy::Policy;
use crate::declared::{Object, pipeline, policy, settings};
use crate::load::error::LoadErrorKind::{self, ManagedResource};
use crate::load::step::Op;

/// What the run brings up to date. All is empty without sync.
#[derive(Debug, Default)]
pub(super) struct Managed<'a> {
    /// With the policies' names as they are in the cluster.
    pub(super) pipelines: Object,
    pub(super) policies: Vec<&'a Policy>,
    /// The names of the policies that read the load's index.
    pub(super) inside: BTreeSet<&'a str>,
    /// What each policy name in a declared pipeline stands for, with sync or without.
    pub(super) resolved: BTreeMap<String, String>,
    pub(super) transforms: Object,
}

impl Managed<'_> {
    pub(super) fn is_outside_policy(&self, name: &str) -> bool {
        self.policies.iter().any(|policy| policy.name == name) && !self.inside.contains(name)
    }

    fn waits_for_index(&self, pipeline: &Value) -> bool {
        pipeline::policies(pipeline).iter().any(|name| self.inside.contains(name))
    }
}

type Names = Vec<String>;

impl<'a> Planner<'a> {
    pub(super) fn managed(&mut self) -> Planned<Managed<'a>> {
        let options = self.options;
        let declared = self.declared;
        let cluster = self.cluster;
        let index = &options.index;
        let mut managed = Managed::default();
        let mut pipelines = declared.pipelines.clone();
        for body in pipelines.values_mut() {
            pipeline::rename_policies(body, |name| {
                let found = self.resolve(name);
                managed.resolved.extend(found.clone().map(|found| (name.to_owned(), found)));
                found.unwrap_or_else(|| name.to_owned())
            });
        }
        if cluster.policies.is_none()
            && !declared.policies.is_empty()
            && (options.sync || options.nuke)
        {
            self.warn_no_enrich();
        }
        if !options.sync {
            return Ok(managed);
        }
        if options.nuke && !self.ends_with_index() {
            self.warn("nothing is synced, since the nuke leaves no index to manage".into());
            return Ok(managed);
        }
        if cluster.policies.is_some() {
            managed.policies = declared.policies.iter().collect();
        }
        let own = [Some(index), self.created.as_ref()];
        let inside = managed.policies.iter().filter(|it| own.iter().flatten().any(|n| it.reads(n)));
        managed.inside = inside.map(|policy| policy.name.as_str()).collect();
        managed.transforms = declared.transforms.clone();
        for (name, body) in pipelines {
            let policies = pipeline::policies(&body);
            if cluster.policies.is_none() && !policies.is_empty() {
                self.warn(format!("pipeline {name} is skipped: the cluster has no enrich APIs"));
                continue;
            }
            for policy in policies {
                if !managed.resolved.values().any(|found| found == policy) {
                    self.warn(format!("pipeline {name} uses policy {policy}, which is unknown"));
                }
            }
            managed.pipelines.insert(name, body);
        }
        self.check_managed(&managed)?;
        Ok(managed)
    }

    fn check_managed(&self, managed: &Managed) -> Planned<()> {
        let declared = self.declared;
        let index = &self.options.index;
        let independent = !declared.pipelines.is_empty() || !declared.policies.is_empty();
        let dependent = !managed.inside.is_empty() || !managed.transforms.is_empty();
        if !self.ends_with_index() && (dependent || !independent) {
            let message = format!(
                "cannot sync {index}, which does not exist and has nothing to be created from"
            );
            let remedies = ["settings", "mappings", "data"].map(Remedy::Set);
            return refuse(LoadErrorKind::IndexOperation, message, &remedies);
        }
        if self.created.is_some()
            && !declared.pipelines.is_empty()
            && !self.write_settings().contains_key("default_pipeline")
        {
            let message = "the first pipeline is a new index's default, but without the feature \
                           `preserve_order` a value does not say which is first; give the pipelines \
                           in a file, or name default_pipeline in the settings";
            return refuse(ManagedResource, message.into(), &[Remedy::Set("settings")]);
        }
        match managed.transforms.keys().next() {
            Some(id) if self.cluster.transforms.is_none() => {
                let message =
                    format!("cannot put transform {id}: the cluster has no transform APIs");
                refuse(ManagedResource, message, &[Remedy::Unset("transforms")])
            }
            _ => Ok(()),
        }
    }

    pub(super) fn warn_no_enrich(&mut self) {
        self.warn("the cluster has no enrich APIs, so enrich policies are skipped".into());
    }

    /// The cluster's name for a policy that a pipeline names.
    fn resolve(&self, name: &str) -> Option<String> {
        let mut declared = self.declared.policies.iter();
        if let Some(policy) = declared.find(|policy| policy.key == name || policy.name == name) {
            return Some(policy.name.clone());
        }
        let stored = self.cluster.policies.as_ref()?;
        if stored.contains_key(name) {
            return Some(name.to_owned());
        }
        let versions = stored.iter().filter(|(it, _)| policy::version_suffix(it, name).is_some());
        let last = versions.max_by_key(|&(it, body)| (policy::is_version(it, body, name), it));
        last.map(|(version, _)| version.clone())
    }

    /// The pipelines that the loaded documents pass through. Refuses a load whose every document
    /// would be rejected for want of one.
    pub(super) fn ingest_pipelines(&self, managed: &Managed, removal: &Removal) -> Planned<Names> {
        if self.options.action.is_none() {
            return Ok(Names::new());
        }
        let mut needed: Names =
            settings::pipelines(&self.write_settings()).map(Into::into).collect();
        let Some(stored) = &self.cluster.pipelines else { return Ok(needed) };
        let find = |name: &String| {
            let kept = stored.get(name).filter(|_| !removal.pipelines.contains(name));
            let inherited = self.cluster.inherited.iter().flat_map(|it| &it.dependencies);
            let brought = inherited.filter(|it| it.name == *name).map(|it| &it.body).next();
            managed.pipelines.get(name).or(kept).or(brought)
        };
        if let Some(name) = needed.iter().find(|name| find(name).is_none()) {
            let is_declared = self.declared.pipelines.contains_key(name);
            let (why, remedy) = match (is_declared, self.options.sync) {
                (true, true) => ("needs the enrich APIs that this cluster lacks", None),
                (true, false) => ("is declared but not synced", Some(Remedy::Set("sync"))),
                (false, _) => ("is neither there nor declared", Some(Remedy::Set("pipelines"))),
            };
            let message = format!("every document must pass through pipeline {name}, which {why}");
            return refuse(ManagedResource, message, remedy.as_slice());
        }
        let mut next = 0;
        while let Some(name) = needed.get(next) {
            for callee in find(name).map(pipeline::callees).unwrap_or_default() {
                if !needed.iter().any(|known| known == callee) {
                    needed.push(callee.to_owned());
                }
            }
            next += 1;
        }
        Ok(needed)
    }

    /// The pipelines to put before the index is created, before it is loaded, and after that.
    pub(super) fn sort_pipelines(
        &self,
        managed: &Managed,
        ingest: &Names,
    ) -> Planned<(Names, Names, Names)> {
        let (mut first, mut second, mut last) = <(Names, Names, Names)>::default();
        for (name, body) in &managed.pipelines {
            match (managed.waits_for_index(body), ingest.contains(name)) {
                (false, _) => first.push(name.clone()),
                (true, true) if self.options.alias && !self.survives_nuke() => {
                    let message = format!(
                        "pipeline {name} enriches {0} from {0} itself, which does not exist until \
                         its first generation is live; first sync the alias with its mappings \
                         and no data",
                        self.options.index
                    );
                    return refuse(ManagedResource, message, &[]);
                }
                (true, true) => second.push(name.clone()),
                (true, false) => last.push(name.clone()),
            }
        }
        Ok((first, second, last))
    }

    pub(super) fn try_managed(&mut self, managed: &Managed) {
        for (name, body) in &managed.pipelines {
            let body = pipeline::with_ready_policies(body, |name| !managed.inside.contains(name));
            self.push(Op::CheckPipeline { name: name.clone(), body });
        }
        for (id, body) in &managed.transforms {
            self.push(Op::CheckTransform { id: id.clone(), body: body.clone(), deferred: true });
        }
    }

    pub(super) fn put_pipelines(&mut self, names: Names, managed: &Managed, removal: &Removal) {
        for name in names {
            let body = managed.pipelines[&name].clone();
            self.ready_policies(&body, managed, removal);
            self.push(Op::PutPipeline { name, body });
        }
    }

    pub(super) fn transforms(&mut self, managed: &Managed, removal: &Removal) {
        if managed.transforms.is_empty() {
            return;
        }
        self.refresh();
        let stored = self.cluster.transforms.iter().flatten();
        let deleted = |id: &String| removal.ops.contains(&Op::DeleteTransform { id: id.clone() });
        let existing: Vec<_> = stored.filter(|id| !deleted(id)).collect();
        // A new one is checked by creating it.
        for (id, body) in managed.transforms.iter().filter(|(id, _)| existing.contains(id)) {
            self.push(Op::CheckTransform { id: id.clone(), body: body.clone(), deferred: false });
        }
        let stops = existing.iter().map(|&id| Op::StopTransform { id: id.clone() });
        self.extend(stops.filter(|stop| !removal.ops.contains(stop)));
        for (id, body) in &managed.transforms {
            let replaces = existing.contains(&id);
            self.push(Op::PutTransform { id: id.clone(), body: body.clone(), replaces });
        }
        let ids: Names = managed.transforms.keys().cloned().collect();
        self.extend(ids.iter().map(|id| Op::StartTransform { id: id.clone() }));
        self.extend(
            self.options.wait_for_transforms.map(|timeout| Op::AwaitTransforms { ids, timeout }),
        );
    }
}
