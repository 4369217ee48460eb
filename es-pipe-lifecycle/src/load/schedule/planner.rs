//! What the parts of the scheduler share.

use std::collections::BTreeSet;

use es_pipe_core::{Error, ErrorKind, Remedy};

use crate::declared::Declared;
use crate::load::error::{LoadError, LoadErrorKind};
use crate::load::generation;
use crate::load::options::{DataAction, Options};
use crate::load::size::SizeLimits;
use crate::load::state::{ClusterState, Kind};
use crate::load::step::{Op, Step};

#[derive(Debug, Default)]
pub(in crate::load) struct Schedule {
    pub(in crate::load) steps: Vec<Step>,
    pub(in crate::load) warnings: Vec<String>,
    pub(in crate::load) enrich_selected: Vec<String>,
    pub(in crate::load) enrich_missing: Vec<String>,
    pub(in crate::load) size: SizeLimits,
}

/// What a nuke, a delete or a flush removes.
#[derive(Debug, Default)]
pub(super) struct Removal {
    pub(super) ops: Vec<Op>,
    pub(super) pipelines: BTreeSet<String>,
    /// These count as gone, although one that would be created again at once is not deleted.
    pub(super) policies: BTreeSet<String>,
}

pub(super) type Planned<T> = Result<T, LoadError>;

pub(super) fn refuse<T>(kind: LoadErrorKind, message: String, remedies: &[Remedy]) -> Planned<T> {
    let error = Error::new(ErrorKind::Output, message);
    Err(LoadError::new(kind, remedies.iter().cloned().fold(error, Error::with_remedy)))
}

pub(super) struct Planner<'a> {
    pub(super) options: &'a Options,
    pub(super) declared: &'a Declared,
    pub(super) cluster: &'a ClusterState,
    /// The index or generation that the run creates.
    pub(super) created: Option<String>,
    pub(super) plan: Schedule,
}

/// The index or generation that the load creates, if any.
pub(in crate::load) fn created_index(
    options: &Options,
    declared: &Declared,
    cluster: &ClusterState,
) -> Option<String> {
    let absent = options.nuke || cluster.named.kind == Kind::Absent;
    let defined = declared.settings.is_some() || declared.mappings.is_some();
    let creates = match options.action {
        Some(DataAction::Delete) => true,
        Some(_) => absent,
        None => absent && options.sync && defined,
    };
    creates.then(|| match options.alias {
        true => {
            let time = generation::next_time(cluster.now, &cluster.generations);
            generation::name(&options.index, time)
        }
        false => options.index.clone(),
    })
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        options: &'a Options,
        declared: &'a Declared,
        cluster: &'a ClusterState,
    ) -> Self {
        let created = created_index(options, declared, cluster);
        let plan = Schedule::default();
        Self { options, declared, cluster, created, plan }
    }

    /// Whether what the name stands for now is still there after a nuke, if there is one.
    pub(super) fn survives_nuke(&self) -> bool {
        !self.options.nuke && self.cluster.named.kind != Kind::Absent
    }

    /// Whether there is an index, or a generation that a nuke removes.
    pub(super) fn had_data(&self) -> bool {
        self.cluster.named.kind != Kind::Absent
            || (self.options.nuke && !self.cluster.generations.is_empty())
    }

    pub(super) fn ends_with_index(&self) -> bool {
        self.created.is_some() || self.survives_nuke()
    }

    pub(super) fn new_generation(&self) -> Option<String> {
        self.created.clone().filter(|_| self.options.alias)
    }

    pub(super) fn push(&mut self, op: Op) {
        self.plan.steps.push(Step(op));
    }

    pub(super) fn extend(&mut self, ops: impl IntoIterator<Item = Op>) {
        self.plan.steps.extend(ops.into_iter().map(Step));
    }

    pub(super) fn warn(&mut self, warning: String) {
        if !self.plan.warnings.contains(&warning) {
            self.plan.warnings.push(warning);
        }
    }

    /// The steps since the documents last changed, latest first.
    pub(super) fn since_load(&self) -> impl Iterator<Item = &Op> {
        let ops = self.plan.steps.iter().rev().map(|step| &step.0);
        ops.take_while(|op| !matches!(op, Op::Load(_)))
    }

    /// Makes the documents searchable under the load's name, unless they are already.
    pub(super) fn refresh(&mut self) {
        if !self.since_load().any(|op| matches!(op, Op::Refresh { .. })) {
            self.push(Op::Refresh { index: self.options.index.clone() });
        }
    }
}
