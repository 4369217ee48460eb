//! The steps that create, execute and collect enrich policies.

use serde_json::Value;

use super::managed::Managed;
use super::planner::{Planned, Planner, Removal, refuse};
use crate::declared::policy::Policy;
use crate::declared::{pipeline, policy};
use crate::load::error::LoadErrorKind;
use crate::load::options::Enrich;
use crate::load::step::Op;

impl Planner<'_> {
    fn planned(&self, wanted: impl Fn(&Op) -> bool) -> bool {
        self.plan.steps.iter().any(|step| wanted(&step.0))
    }

    /// Whether the cluster has the policy once the steps so far and the removal are done.
    fn has_policy(&self, name: &str, removal: &Removal) -> bool {
        let stored = self.cluster.policies.as_ref().is_some_and(|all| all.contains_key(name));
        let deleted = removal.ops.contains(&Op::DeletePolicy { name: name.to_owned() });
        (stored && !deleted)
            || self.planned(|op| matches!(op, Op::CreatePolicy { name: it, .. } if it == name))
    }

    fn create_policy(&mut self, policy: &Policy, removal: &Removal) {
        if !self.has_policy(&policy.name, removal) {
            self.push(Op::CreatePolicy { name: policy.name.clone(), body: policy.body.clone() });
        }
    }

    /// Creates and executes what the server needs before it takes this pipeline.
    pub(super) fn ready_policies(&mut self, body: &Value, managed: &Managed, removal: &Removal) {
        let used = pipeline::policies(body);
        for policy in managed.policies.iter().filter(|policy| used.contains(&policy.name.as_str()))
        {
            self.ready_policy(policy, managed, removal);
        }
    }

    fn ready_policy(&mut self, policy: &Policy, managed: &Managed, removal: &Removal) {
        let name = policy.name.as_str();
        // Whether a policy was executed is kept in a system index, which few users may see. But one
        // that a pipeline uses must have been.
        let mut stored = self.cluster.pipelines.iter().flatten();
        let in_use = stored.any(|(_, body)| pipeline::policies(body).contains(&name));
        let execute = Op::ExecutePolicy { name: name.to_owned() };
        if (in_use && !removal.policies.contains(name)) || self.planned(|op| *op == execute) {
            return;
        }
        if managed.inside.contains(name) {
            self.refresh();
        }
        self.create_policy(policy, removal);
        self.push(execute);
    }

    pub(super) fn create_outside_policies(&mut self, managed: &Managed, removal: &Removal) {
        let used: Vec<_> = managed.pipelines.values().flat_map(pipeline::policies).collect();
        for policy in managed.policies.iter().filter(|it| managed.is_outside_policy(&it.name)) {
            self.create_policy(policy, removal);
            if used.contains(&policy.name.as_str()) {
                self.ready_policy(policy, managed, removal);
            }
        }
    }

    pub(super) fn create_remaining_policies(&mut self, managed: &Managed, removal: &Removal) {
        for policy in &managed.policies {
            self.create_policy(policy, removal);
        }
    }

    pub(super) fn enrich(&mut self, managed: &Managed, removal: &Removal) -> Planned<()> {
        let options = self.options;
        let declared = &self.declared.policies;
        let stored = match (&options.enrich, &self.cluster.policies) {
            (Enrich::Off, _) => return Ok(()),
            _ if !self.ends_with_index() => {
                let message = format!(
                    "executing policies refreshes {}, which would not exist; load it first",
                    options.index
                );
                return refuse(LoadErrorKind::IndexOperation, message, &[]);
            }
            (_, None) => {
                self.warn_no_enrich();
                return Ok(());
            }
            (_, Some(stored)) => stored,
        };
        let wanted: Vec<&String> = match &options.enrich {
            Enrich::Only(names) => names.iter().collect(),
            _ if declared.is_empty() => stored.keys().collect(),
            _ => declared.iter().map(|policy| &policy.key).collect(),
        };
        if wanted.is_empty() {
            self.warn("there is no enrich policy to execute".into());
        }
        self.refresh();
        for asked in wanted {
            let own =
                declared.iter().find(|policy| policy.key == *asked).map(|policy| &policy.name);
            let name = own.or(managed.resolved.get(asked)).unwrap_or(asked);
            if !self.has_policy(name, removal) {
                let hint = if own.is_some() { "; a sync creates it" } else { "" };
                self.warn(format!(
                    "enrich policy {asked} is skipped: the cluster has no {name}{hint}"
                ));
                self.plan.enrich_missing.push(asked.clone());
            } else if !self.plan.enrich_selected.contains(name) {
                self.plan.enrich_selected.push(name.clone());
                let execute = Op::ExecutePolicy { name: name.clone() };
                if !(managed.is_outside_policy(name) && self.planned(|op| *op == execute)) {
                    self.push(execute);
                }
            }
        }
        Ok(())
    }

    /// Deletes the older versions of declared policies that no pipeline uses any more.
    pub(super) fn collect_policies(&mut self, managed: &Managed, removal: &Removal) {
        let cluster = self.cluster;
        let untouched = cluster.pipelines.iter().flatten().filter(|(name, _)| {
            !managed.pipelines.contains_key(*name) && !removal.pipelines.contains(*name)
        });
        let pipelines = untouched.chain(&managed.pipelines);
        let used: Vec<_> = pipelines.flat_map(|(_, body)| pipeline::policies(body)).collect();
        for (name, body) in cluster.policies.iter().flatten() {
            let current = managed.policies.iter().any(|policy| policy.name == *name);
            let ours = managed.policies.iter().any(|it| policy::is_version(name, body, &it.key));
            if ours && !current && !used.contains(&name.as_str()) && self.has_policy(name, removal)
            {
                self.push(Op::CollectPolicy { name: name.clone() });
            }
        }
    }
}
