//! Lifecycle policies, which come along within one vendor.
//!
//! A policy may roll an index over, block it or delete it. So a target gets its own only once the
//! job is done with it.

use std::collections::BTreeMap;

use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::dependencies::{Dependency, body_of, part_of, part_to_change};
use super::dialect::{Notes, Object, flatten};
use super::index::{CREATION_DATE, IndexDefinition};
use super::kind::Kind;
use super::plan::DefinitionPlan;
use super::source::SourceDefinitions;
use super::target::TargetCluster;

const ILM_POLICY: &str = "index.lifecycle.name";
/// No index has this setting by itself. It is added to those of a source that a policy manages.
const ISM_POLICY: &str = "index.plugins.index_state_management.policy_id";
/// The time from which Elasticsearch counts an index's age.
pub(super) const ORIGINATION_DATE: &str = "index.lifecycle.origination_date";
const ROLLOVER_ALIAS: &str = "index.lifecycle.rollover_alias";
/// What a policy needs to know of an index, under both vendors' names.
const POLICY_SETTINGS: [&str; 6] = [
    ORIGINATION_DATE,
    ROLLOVER_ALIAS,
    "index.lifecycle.indexing_complete",
    "index.lifecycle.parse_origination_date",
    "index.plugins.index_state_management.rollover_alias",
    "index.plugins.index_state_management.rollover_skip",
];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Policy {
    pub(super) kind: Kind,
    pub(super) name: String,
}

impl Policy {
    pub(super) fn named_in(settings: &Object) -> Option<Self> {
        let kinds = [(Kind::IlmPolicy, ILM_POLICY), (Kind::IsmPolicy, ISM_POLICY)];
        kinds.into_iter().find_map(|(kind, setting)| {
            let name = settings.get(setting)?.as_str().filter(|name| !name.is_empty())?;
            Some(Self { kind, name: name.into() })
        })
    }

    pub(super) fn of_template(template: &Value) -> Option<Self> {
        Self::named_in(&flatten(&part_of(template)["settings"]))
    }

    /// Not if the target's cluster cannot have it, or has one of that name that does something else.
    pub(super) fn can_be_carried(
        &self,
        source: &SourceDefinitions,
        cluster: &TargetCluster,
    ) -> bool {
        let Self { kind, name } = self;
        let Some((ours, theirs)) = body_of(&source.uses, *kind, name).zip(cluster.bodies.get(kind))
        else {
            return false;
        };
        let is_same = |theirs: &Value| {
            ["phases", "states"].iter().all(|it| theirs["policy"][it] == ours["policy"][it])
        };
        cluster.has_one_writer
            && !cluster.crossing.changes_vendor()
            && (theirs.get(name).is_none_or(is_same) || cluster.carried_hash(*kind, name).is_some())
    }

    /// Gives `settings` back what the rewrite of the `original` ones took out for this policy.
    fn restore(&self, original: &Object, settings: &mut Object, notes: &mut Notes) {
        let kept = original.iter().filter(|(name, _)| POLICY_SETTINGS.contains(&name.as_str()));
        settings.extend(kept.map(|(name, value)| (name.clone(), value.clone())));
        let left_behind = format!("the {} {}", self.kind, self.name);
        notes.left_behind.retain(|note| *note != left_behind);
    }

    /// Readies the copy of `original` for this policy, and keeps a template from starting it early.
    pub(super) fn prepare(
        &self,
        original: &IndexDefinition,
        copy: &mut IndexDefinition,
        notes: &mut Notes,
    ) {
        self.restore(&original.settings, &mut copy.settings, notes);
        if self.kind == Kind::IlmPolicy {
            copy.settings.insert(ILM_POLICY.into(), "".into());
        }
        // The age of an index that rolls over counts from then, which its settings do not tell.
        let rolls_over =
            original.data_stream.is_some() || copy.settings.contains_key(ROLLOVER_ALIAS);
        let age = match self.kind {
            Kind::IlmPolicy if rolls_over => return,
            Kind::IlmPolicy => ORIGINATION_DATE,
            _ => CREATION_DATE,
        };
        if let Some(created) = original.settings.get(CREATION_DATE) {
            copy.settings.entry(age).or_insert(created.clone());
        }
    }

    /// Lets the copy of a template name this policy, as the `original` does.
    pub(super) fn keep_in_template(
        &self,
        kind: Kind,
        original: &Value,
        copy: &mut Value,
        notes: &mut Notes,
    ) {
        let Some(part) = part_to_change(kind, copy) else { return };
        let mut settings = flatten(&part.remove("settings").unwrap_or_default());
        self.restore(&flatten(&part_of(original)["settings"]), &mut settings, notes);
        if self.kind == Kind::IlmPolicy {
            settings.insert(ILM_POLICY.into(), self.name.as_str().into());
        }
        part.insert("settings".into(), settings.into());
    }
}

/// Adds to the settings of each of OpenSearch's indices which policy manages it.
pub(super) async fn note_managed(
    from: &Cluster,
    indices: &mut BTreeMap<String, IndexDefinition>,
) -> Result<()> {
    for list in expression::lists(indices.keys()) {
        let request = from.get(["_plugins", "_ism", "explain", &list]);
        let Some(reply) = from.if_allowed(request).await? else { continue };
        for (index, found) in reply.json::<Object>()? {
            if let (Some(index), Some(name)) = (indices.get_mut(&index), found[ISM_POLICY].as_str())
            {
                index.settings.insert(ISM_POLICY.into(), name.into());
            }
        }
    }
    Ok(())
}

/// The policies that a job's targets are yet to get.
#[derive(Debug, Default)]
pub(crate) struct Policies {
    /// OpenSearch's policies claim the indices that are created after them, so they are created last.
    missing: Vec<Dependency>,
    targets: BTreeMap<Policy, Vec<String>>,
}

impl DefinitionPlan {
    pub(crate) fn policies(&self) -> Policies {
        let missing = self.dependencies.iter().filter(|it| it.kind == Kind::IsmPolicy);
        let mut policies = Policies { missing: missing.cloned().collect(), ..Policies::default() };
        for target in &self.targets {
            if let Some(policy) = &target.policy {
                policies.targets.entry(policy.clone()).or_default().push(target.name.clone());
            }
        }
        policies
    }
}

impl Policies {
    pub(crate) async fn start(&self, to: &Cluster) -> Result<()> {
        for policy in &self.missing {
            policy.create(to).await?;
        }
        for (policy, targets) in &self.targets {
            for list in expression::lists(targets) {
                let started = start(to, policy, &list).await;
                let name = &policy.name;
                started.map_err(|it| {
                    it.context(format!("cannot start the lifecycle policy {name}"))
                })?;
            }
        }
        Ok(())
    }
}

async fn start(to: &Cluster, policy: &Policy, list: &str) -> Result<()> {
    if policy.kind == Kind::IlmPolicy {
        return to
            .change(to.put([list, "_settings"]).json(&json!({ ILM_POLICY: policy.name })))
            .await;
    }
    let request = to.post(["_plugins", "_ism", "add", list]);
    let reply = to.json(request.json(&json!({ "policy_id": policy.name }))).await?;
    let failures = reply["failed_indices"].as_array().into_iter().flatten();
    let mut reasons = failures.filter_map(|failure| failure["reason"].as_str());
    match reasons.find(|reason| !reason.contains("already has a policy")) {
        Some(reason) => Err(Error::new(ErrorKind::Output, reason.to_owned())),
        None => Ok(()),
    }
}
