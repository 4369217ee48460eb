//! One thing that a load does to the cluster.

use std::fmt;
use std::time::Duration;

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::generation::Reorder;
use super::state::PipelineUse;
use crate::declared::Object;
use crate::definitions::Dependency;
use crate::definitions::table::guard::Guard;

/// One step of a [`Plan`](crate::Plan). It prints as a line for people, such as `delete index users`.
#[derive(Clone, PartialEq)]
pub struct Step(pub(super) Op);

impl Serialize for Step {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Op {
    /// Keeps other loads out until the run ends.
    Lock {
        index: String,
    },
    /// Counts what the data replaces. With `is_source`, the data is read from there.
    CountOld {
        indices: String,
        is_source: bool,
    },
    /// Reads the data to its end, and sends nothing.
    ReadData,
    /// Creates and deletes an empty index, named after this one.
    CheckIndex {
        index: String,
        body: Value,
    },
    CheckPipeline {
        name: String,
        body: Value,
    },
    /// Puts an index's aliases again as they are, which takes the right that its successor needs.
    CheckAliases {
        index: String,
        aliases: Object,
    },
    TryData(Trial),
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
    /// Creates a pipeline that inherited settings name.
    CreateDependency(Dependency),
    /// Clones an index that an alias is about to replace, so that a rollback can go back to it.
    KeepAsGeneration {
        index: String,
        generation: String,
    },
    /// With `or_stream`, a template may make it a data stream, which takes no body.
    CreateIndex {
        name: String,
        body: Value,
        or_stream: bool,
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
    /// Makes sure that no other load has changed the index that was loaded in place.
    CheckAlone {
        index: String,
    },
    /// Keeps writers out of an index that is about to be replaced by an alias.
    BlockWrites {
        index: String,
    },
    /// Makes sure that the data's source is as it was when it was counted.
    CheckUnwritten {
        indices: String,
    },
    MoveAlias(AliasMove),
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
    /// A pipeline for the requests to name.
    pub(super) pipeline: Option<String>,
    /// The documents have been through the index's default pipeline already.
    pub(super) skips_default_pipeline: bool,
    /// A final pipeline that the documents have been through already.
    pub(super) past_final_pipeline: Option<String>,
    /// The mappings of their source, if it may hold documents that those would now refuse.
    pub(super) source_mappings: Option<Object>,
    /// The mappings that the index has from their source, which may gain fields meanwhile.
    pub(super) inherited_mappings: Option<Object>,
    pub(super) guard: Guard,
}

/// A load into an index beside the real one, which shows that the server accepts the data.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Trial {
    /// It names the real index, for which the trial index will stand.
    pub(super) to: Destination,
    pub(super) body: Value,
    /// Copies of the pipelines that the run has yet to put, under names of their own.
    pub(super) pipelines: Object,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct AliasMove {
    pub(super) alias: String,
    /// What the name must still stand for.
    pub(super) from: Vec<String>,
    pub(super) to: String,
    /// Whether `to` is this run's own generation, as against one that was live before.
    pub(super) is_new: bool,
    pub(super) reorders: Vec<Reorder>,
}

impl AliasMove {
    /// Whether an index has the alias's name, and so goes in the same request.
    pub(super) fn replaces_index(&self) -> bool {
        self.from.contains(&self.alias)
    }
}

impl Step {
    /// Whether the step deletes documents, a resource or a setting.
    pub fn is_destructive(&self) -> bool {
        if let Op::MoveAlias(it) = &self.0 {
            return it.replaces_index();
        }
        matches!(
            self.0,
            Op::DeleteIndex { .. }
                | Op::ClearSetting(_)
                | Op::DeletePipeline { .. }
                | Op::DeletePolicy { .. }
                | Op::DeleteTransform { .. }
                | Op::Flush { .. }
                | Op::Prune { .. }
                | Op::PruneUnfinished { .. }
                | Op::CollectPolicy { .. }
                | Op::PutTransform { replaces: true, .. }
        )
    }

    /// Follows a generation that had to take another name than the planned one.
    pub(super) fn rename_generation(&mut self, planned: &str, actual: &str) {
        if let Op::MoveAlias(it) = &mut self.0 {
            let reordered = it.reorders.iter_mut().map(|reorder| &mut reorder.generation);
            reordered.filter(|name| *name == planned).for_each(|name| actual.clone_into(name));
        }
        if let Op::CreateGeneration { name: index, .. }
        | Op::Load(Destination { index, .. })
        | Op::Refresh { index }
        | Op::Count { index, .. }
        | Op::MoveAlias(AliasMove { to: index, .. }) = &mut self.0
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
            Op::Lock { index } => write!(f, "lock {index} against other loads"),
            Op::CountOld { indices, .. } => write!(f, "count what {indices} holds now"),
            Op::CheckAlone { index } => write!(f, "confirm that no other load changed {index}"),
            Op::BlockWrites { index } => write!(f, "block writes to {index}"),
            Op::CheckUnwritten { indices } => write!(f, "confirm that {indices} has not changed"),
            Op::CheckIndex { .. } => write!(f, "try the settings and mappings on an empty index"),
            Op::CheckAliases { index, .. } => {
                write!(f, "confirm that {index} can keep its aliases")
            }
            Op::TryData(trial) => {
                write!(f, "load the data into a trial index beside {}", trial.to.index)
            }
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
            Op::CreateDependency(dependency) => write!(f, "create {dependency}"),
            Op::KeepAsGeneration { index, generation } => {
                write!(f, "keep {index} as generation {generation}")
            }
            Op::CreateIndex { name, .. } => write!(f, "create index {name}"),
            Op::CreateGeneration { name, .. } => write!(f, "create generation {name}"),
            Op::CreatePolicy { name, .. } => write!(f, "create enrich policy {name}"),
            Op::ExecutePolicy { name } => write!(f, "execute enrich policy {name}"),
            Op::Load(Destination { index, .. }) => write!(f, "load the data into {index}"),
            Op::Refresh { index } => write!(f, "refresh {index}"),
            Op::Count { index, .. } => write!(f, "count the documents in {index}"),
            Op::MoveAlias(it @ AliasMove { alias, to, .. }) => {
                match (it.replaces_index(), it.is_new) {
                    (true, _) => write!(f, "replace index {alias} with an alias of {to}"),
                    (false, true) => write!(f, "point alias {alias} at {to}"),
                    (false, false) => write!(f, "point alias {alias} back at {to}"),
                }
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
