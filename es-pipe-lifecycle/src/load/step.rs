//! One thing that a load does to the cluster.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use super::LoadErrorKind;
use super::cluster::PipelineUse;

/// One step of a [`Plan`](crate::Plan). It prints as a line for people, such as `delete index users`.
#[derive(Clone, PartialEq)]
pub struct Step(pub(super) Op);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Op {
    /// Reads the data to its end, and sends nothing.
    ReadData,
    /// Creates and deletes an empty index.
    CheckIndex {
        trial: String,
        body: Value,
    },
    CheckPipeline {
        name: String,
        body: Value,
    },
    /// Creates and deletes a stopped twin. `deferred` leaves out the checks that need the source.
    CheckTransform {
        id: String,
        body: Value,
        deferred: bool,
    },
    DeleteIndex {
        name: String,
    },
    ClearSetting(PipelineUse),
    DeletePipeline {
        name: String,
    },
    DeletePolicy {
        name: String,
    },
    DeleteTransform {
        id: String,
    },
    Flush {
        index: String,
    },
    PutPipeline {
        name: String,
        body: Value,
    },
    CreateIndex {
        name: String,
        body: Value,
    },
    CreateGeneration {
        name: String,
        body: Value,
    },
    CreatePolicy {
        name: String,
        body: Value,
    },
    ExecutePolicy {
        name: String,
    },
    Load(Destination),
    Refresh {
        index: String,
    },
    /// With `exact`, nobody else writes to the index, so the count must fit what was written.
    Count {
        index: String,
        exact: bool,
    },
    /// With `replaces_index`, an index has the alias's name, and goes in the same request.
    MoveAlias {
        alias: String,
        to: String,
        replaces_index: bool,
    },
    Prune {
        generation: String,
        was_live: bool,
    },
    PruneUnfinished {
        generation: String,
        mark: String,
    },
    CollectPolicy {
        name: String,
    },
    StopTransform {
        id: String,
    },
    PutTransform {
        id: String,
        body: Value,
        replaces: bool,
    },
    StartTransform {
        id: String,
    },
    AwaitTransforms {
        ids: Vec<String>,
        timeout: Duration,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Destination {
    pub(super) index: String,
    /// The alias's routing, for a generation that is loaded before it has the alias.
    pub(super) routing: Option<String>,
    /// A time-series index makes its own ids, and refuses others.
    pub(super) takes_ids: bool,
}

impl Step {
    /// Whether the step deletes documents, a resource or a setting.
    pub fn is_destructive(&self) -> bool {
        matches!(
            self.0,
            Op::DeleteIndex { .. }
                | Op::ClearSetting(_)
                | Op::DeletePipeline { .. }
                | Op::DeletePolicy { .. }
                | Op::DeleteTransform { .. }
                | Op::Flush { .. }
                | Op::MoveAlias { replaces_index: true, .. }
                | Op::Prune { .. }
                | Op::PruneUnfinished { .. }
                | Op::CollectPolicy { .. }
                | Op::PutTransform { replaces: true, .. }
        )
    }

    pub(super) fn error_kind(&self) -> LoadErrorKind {
        match self.0 {
            Op::ReadData | Op::Load(_) | Op::Count { .. } => LoadErrorKind::BulkFailure,
            Op::ExecutePolicy { .. } => LoadErrorKind::EnrichExecution,
            Op::CheckIndex { .. }
            | Op::DeleteIndex { .. }
            | Op::Flush { .. }
            | Op::CreateIndex { .. }
            | Op::CreateGeneration { .. }
            | Op::Refresh { .. }
            | Op::MoveAlias { .. }
            | Op::Prune { .. }
            | Op::PruneUnfinished { .. } => LoadErrorKind::IndexOperation,
            _ => LoadErrorKind::ManagedResource,
        }
    }

    /// Follows a generation that had to take another name than the planned one.
    pub(super) fn rename_generation(&mut self, planned: &str, actual: &str) {
        if let Op::CreateGeneration { name: index, .. }
        | Op::Load(Destination { index, .. })
        | Op::Refresh { index }
        | Op::Count { index, .. }
        | Op::MoveAlias { to: index, .. } = &mut self.0
            && index == planned
        {
            actual.clone_into(index);
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Op::ReadData => write!(f, "read the data through"),
            Op::CheckIndex { trial, .. } => write!(f, "try the settings and mappings on {trial}"),
            Op::CheckPipeline { name, .. } => write!(f, "check pipeline {name}"),
            Op::CheckTransform { id, .. } => write!(f, "check transform {id}"),
            Op::DeleteIndex { name } => write!(f, "delete index {name}"),
            Op::ClearSetting(PipelineUse { index, setting, pipeline }) => {
                write!(f, "clear {setting} {pipeline} from index {index}")
            }
            Op::DeletePipeline { name } => write!(f, "delete pipeline {name}"),
            Op::DeletePolicy { name } => write!(f, "delete enrich policy {name}"),
            Op::DeleteTransform { id } => write!(f, "delete transform {id}"),
            Op::Flush { index } => write!(f, "delete every document in {index}"),
            Op::PutPipeline { name, .. } => write!(f, "put pipeline {name}"),
            Op::CreateIndex { name, .. } => write!(f, "create index {name}"),
            Op::CreateGeneration { name, .. } => write!(f, "create generation {name}"),
            Op::CreatePolicy { name, .. } => write!(f, "create enrich policy {name}"),
            Op::ExecutePolicy { name } => write!(f, "execute enrich policy {name}"),
            Op::Load(Destination { index, .. }) => write!(f, "load the data into {index}"),
            Op::Refresh { index } => write!(f, "refresh {index}"),
            Op::Count { index, .. } => write!(f, "count the documents in {index}"),
            Op::MoveAlias { alias, to, replaces_index: false } => {
                write!(f, "point alias {alias} at {to}")
            }
            Op::MoveAlias { alias, to, replaces_index: true } => {
                write!(f, "replace index {alias} with an alias of {to}")
            }
            Op::Prune { generation, .. } => write!(f, "delete old generation {generation}"),
            Op::PruneUnfinished { generation, .. } => {
                write!(f, "delete unfinished generation {generation} if it is idle")
            }
            Op::CollectPolicy { name } => write!(f, "delete unused enrich policy {name}"),
            Op::StopTransform { id } => write!(f, "stop transform {id}"),
            Op::PutTransform { id, replaces: false, .. } => write!(f, "create transform {id}"),
            Op::PutTransform { id, replaces: true, .. } => write!(f, "replace transform {id}"),
            Op::StartTransform { id } => write!(f, "start transform {id}"),
            Op::AwaitTransforms { ids, .. } => {
                write!(f, "wait for the first checkpoint of {}", ids.join(", "))
            }
        }
    }
}

/// Without the bodies, which may hold secrets from variables.
impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Step({self})")
    }
}
