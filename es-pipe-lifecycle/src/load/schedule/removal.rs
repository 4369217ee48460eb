//! What a nuke, a delete or a flush removes, and what stands in its way.

use std::collections::BTreeSet;

use es_pipe_core::Remedy;

use super::managed::Managed;
use super::planner::{Planned, Planner, Removal, refuse};
use super::trial;
use crate::declared::{pipeline, policy};
use crate::load::error::LoadErrorKind;
use crate::load::options::DataAction;
use crate::load::state::Kind;
use crate::load::step::Op;

impl Planner<'_> {
    pub(super) fn removal(&mut self, managed: &Managed) -> Planned<Removal> {
        let options = self.options;
        let cluster = self.cluster;
        let live = cluster.named.indices.iter().map(|index| index.name.clone());
        let mut removal = Removal::default();
        let rebuilds = options.action == Some(DataAction::Delete) && !options.alias;
        if !options.nuke && !rebuilds {
            if options.action == Some(DataAction::Flush) && cluster.named.kind != Kind::Absent {
                // Through the name, so that what an alias's filter leaves out is not this load's.
                removal.ops.push(Op::Flush { index: options.index.clone() });
            }
            return Ok(removal);
        }

        let mut indices: BTreeSet<_> = cluster
            .generations
            .iter()
            .filter(|old| old.is_ours(&options.index))
            .map(|old| old.name.clone())
            .collect();
        for name in live {
            if indices.insert(name.clone()) && name != options.index {
                self.warn(format!(
                    "the nuke deletes {name}, which has the alias but is no generation"
                ));
            }
        }
        let transforms = cluster.transforms.iter().flatten().cloned();
        if !options.nuke {
            // They would fail without their source. They are replaced once it is back.
            removal.ops.extend(transforms.clone().map(|id| Op::StopTransform { id }));
        }
        removal.ops.extend(indices.iter().map(|name| Op::DeleteIndex { name: name.clone() }));
        // Without sync, nothing would put the resources back.
        if options.nuke || options.sync {
            removal.policies = self.versions().collect();
            self.remove_pipelines(managed, &indices, &mut removal)?;
            let deleted = removal.policies.iter().filter(|name| !managed.is_outside_policy(name));
            removal.ops.extend(deleted.map(|name| Op::DeletePolicy { name: name.clone() }));
        }
        if options.nuke {
            removal.ops.extend(transforms.map(|id| Op::DeleteTransform { id }));
        }
        Ok(removal)
    }

    /// The cluster's policies that belong to a declared one: its bare key, and each version.
    fn versions(&self) -> impl Iterator<Item = String> {
        let stored = self.cluster.policies.iter().flatten();
        let ours = stored.filter(|(name, body)| {
            self.declared.policies.iter().any(|declared| {
                [&declared.key, &declared.name].contains(name)
                    || policy::is_version(name, body, &declared.key)
            })
        });
        ours.map(|(name, _)| name.clone())
    }

    fn remove_pipelines(
        &mut self,
        managed: &Managed,
        deleted_indices: &BTreeSet<String>,
        removal: &mut Removal,
    ) -> Planned<()> {
        let nuke = self.options.nuke;
        let cluster = self.cluster;
        for (name, body) in cluster.pipelines.iter().flatten() {
            // A killed trial may have left copies, which would keep their policies in use.
            if name.starts_with(&trial::pipeline_prefix(&self.options.index)) {
                removal.ops.push(Op::DeletePipeline { name: name.clone() });
                removal.pipelines.insert(name.clone());
                continue;
            }
            let declared = self.declared.pipelines.contains_key(name);
            let held =
                pipeline::policies(body).into_iter().filter(|p| removal.policies.contains(*p));
            let held: Vec<_> = held.collect();
            match (declared, held.first()) {
                (true, _) => {}
                (false, None) => continue,
                (false, Some(policy)) if nuke => self.warn(format!(
                    "the nuke deletes pipeline {name}, which is not declared but uses policy {policy}"
                )),
                (false, Some(policy)) => {
                    return in_the_way(format!("pipeline {name}, which is not declared"), policy);
                }
            }
            let uses = cluster.pipeline_uses.iter();
            let uses =
                uses.filter(|it| it.pipeline == *name && !deleted_indices.contains(&it.index));
            let uses: Vec<_> = uses.cloned().collect();
            if let Some(other) = uses.first() {
                match held.iter().find(|policy| !managed.is_outside_policy(policy)) {
                    // Putting it again over the old one leaves the other index working.
                    None if managed.pipelines.contains_key(name) => continue,
                    Some(policy) if !nuke => {
                        let user = format!("pipeline {name}, which index {} needs", other.index);
                        return in_the_way(user, policy);
                    }
                    None if !nuke => continue,
                    _ => removal.ops.extend(uses.into_iter().map(Op::ClearSetting)),
                }
            }
            removal.ops.push(Op::DeletePipeline { name: name.clone() });
            removal.pipelines.insert(name.clone());
        }
        Ok(())
    }
}

fn in_the_way(user: String, policy: &str) -> Planned<()> {
    let message = format!(
        "deleting the index would remove enrich policy {policy}, but it is used by {user}. A flush \
         or an alias keeps the policy, and a nuke deletes that pipeline too"
    );
    let remedies =
        [Remedy::SetTo("action", "flush".into()), Remedy::Set("alias"), Remedy::Set("nuke")];
    refuse(LoadErrorKind::ManagedResource, message, &remedies)
}
