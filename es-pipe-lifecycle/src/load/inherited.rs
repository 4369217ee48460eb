//! What a new index takes over from the index or backup that its data comes from.

use std::collections::BTreeSet;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use serde_json::Value;

use super::state::ClusterState;
use crate::copy::FieldChanges;
use crate::declared::Declared;
use crate::definitions::mappings::stale_filter;
use crate::definitions::{
    Carry, Creation, DEFAULT_PIPELINE, DefinitionPlan, Dependency, FINAL_PIPELINE, IndexDefinition,
    Origin, TargetCluster, Wanted,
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

/// `created` is the name of the index that the load creates, if it creates one.
pub(super) async fn plan(
    cluster: &Cluster,
    origin: &Origin,
    state: &ClusterState,
    created: Option<&str>,
    declared: &Declared,
    changes: &FieldChanges,
) -> Result<Option<Inherited>> {
    let has_mappings = declared.mappings.is_some();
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
    target.assume_older_version();
    // A reindex keeps what the index has now, whatever its template has come to say.
    if is_reindex {
        target.ignore_templates();
        refuse_stale_filters(state, changes)?;
    }
    let sources = source.indices.keys().cloned().collect();
    let wanted =
        Wanted { name: created.unwrap_or_default().into(), sources, exists: created.is_none() };
    let mut plan =
        DefinitionPlan::new(&source, &target, &[wanted], &BTreeSet::new(), carry, changes);
    let Some(planned) = plan.targets.pop() else { return Ok(None) };
    if let Err(error) = plan.notes.check("Give the new index mappings of its own") {
        if !has_mappings {
            return Err(error.with_remedy(Remedy::Set("mappings")));
        }
        tracing::info!("the new index starts from the given mappings alone: {error}");
    }
    for setting in [DEFAULT_PIPELINE, FINAL_PIPELINE] {
        if let Some(name) = planned.definition.pipeline(setting)
            && declared.pipelines.get(name).is_some_and(|new| source.pipeline_differs(name, new))
        {
            return Err(Error::new(
                ErrorKind::Output,
                format!(
                    "the documents have been through the pipeline {name}, which this load changes. To \
                 run the new one on them, give it a new name. To run it only on later documents, \
                 sync it in a load of its own first"
                ),
            ));
        }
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

/// The aliases move to the new generation with their filters as they are.
fn refuse_stale_filters(state: &ClusterState, changes: &FieldChanges) -> Result<()> {
    for index in &state.named.indices {
        let own = (&"of the load".to_owned(), &Value::from(index.alias.clone()));
        if let Some(alias) = stale_filter(index.other_aliases.iter().chain([own]), &changes.renames)
        {
            let message =
                format!("cannot move {alias}; remove it first, and add it again with the new name");
            return Err(Error::new(ErrorKind::Output, message));
        }
    }
    Ok(())
}
