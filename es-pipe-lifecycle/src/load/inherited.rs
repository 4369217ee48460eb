//! What a new index takes over from the index or backup that its data comes from.

use std::collections::BTreeSet;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{ErrorKind, Remedy, Result};

use super::state::ClusterState;
use crate::copy::FieldChanges;
use crate::definitions::{
    Carry, Creation, DefinitionPlan, Dependency, IndexDefinition, Origin, TargetCluster, Wanted,
};

#[derive(Debug, Clone, Default)]
pub(super) struct Inherited {
    /// The definitions of the data's source, whose pipelines the documents have been through.
    pub(super) source: IndexDefinition,
    /// Whether the index that the load creates starts from them. A template may define it instead.
    pub(super) is_base: bool,
    pub(super) dependencies: Vec<Dependency>,
    pub(super) warnings: Vec<String>,
    /// A transform may add fields, which a strict mapping must then refuse.
    pub(super) may_add_fields: bool,
}

/// `created` is the name of the index that the load creates, if it creates one. `has_mappings`
/// says that the user gives mappings of their own.
pub(super) async fn plan(
    cluster: &Cluster,
    origin: &Origin,
    state: &ClusterState,
    created: Option<&str>,
    has_mappings: bool,
    changes: &FieldChanges,
) -> Result<Option<Inherited>> {
    let is_reindex = state.named.indices.iter().any(|index| state.is_source(&index.name));
    let source = match origin.definitions(Carry::MappingsAndSettings).await {
        Err(error) if error.kind() == ErrorKind::Denied && !is_reindex => {
            return match created.is_some() && !has_mappings {
                true => Err(error.with_remedy(Remedy::Set("mappings"))),
                false => Ok(None),
            };
        }
        source => source?,
    };
    let carry = Carry::MappingsAndSettings;
    let mut target = TargetCluster::observe(cluster, &source, carry, created.is_some()).await?;
    // A reindex keeps what the index has now, whatever its template has come to say.
    if is_reindex {
        target.ignore_templates();
    }
    let sources = source.indices.keys().cloned().collect();
    let wanted =
        Wanted { name: created.unwrap_or_default().into(), sources, exists: created.is_none() };
    let mut plan =
        DefinitionPlan::new(&source, &target, &[wanted], &BTreeSet::new(), carry, &changes.renames);
    let Some(planned) = plan.targets.pop() else { return Ok(None) };
    if let Err(error) = plan.notes.check("Give the new index mappings of its own") {
        if !has_mappings {
            return Err(error.with_remedy(Remedy::Set("mappings")));
        }
        tracing::info!("the new index starts from the given mappings alone: {error}");
    }
    let mut source = planned.definition;
    if !plan.notes.obstacles.is_empty() {
        source.mappings.clear();
    }
    // A load creates no data stream, and so needs none of a stream's templates.
    plan.dependencies.retain(|_| planned.creation == Creation::Index);
    Ok(Some(Inherited {
        source,
        is_base: planned.creation == Creation::Index,
        warnings: plan.notes.warnings().filter(|_| !is_reindex).collect(),
        dependencies: plan.dependencies,
        may_add_fields: changes.has_others,
    }))
}
