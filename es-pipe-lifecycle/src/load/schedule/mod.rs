//! Turns the options and the cluster's state into steps. Nothing here does I/O.

mod index;
mod managed;
mod policies;
mod removal;
#[cfg(test)]
mod tests;

use es_pipe_core::{Error, ErrorKind};

use super::cluster::{Cluster, Kind};
use super::options::Options;
use super::step::Op;
use super::{DataAction, LoadError, LoadErrorKind, Step, generation};
use crate::definition::Declared;

#[derive(Debug, Default)]
pub(super) struct Schedule {
    pub(super) steps: Vec<Step>,
    pub(super) warnings: Vec<String>,
    pub(super) enrich_selected: Vec<String>,
    pub(super) enrich_missing: Vec<String>,
    pub(super) min_docs: u64,
}

/// The steps that take the cluster to what the options and definitions ask for.
pub(super) fn schedule(
    options: &Options,
    declared: &Declared,
    cluster: &Cluster,
) -> Planned<Schedule> {
    let mut planner = Planner::new(options, declared, cluster);
    planner.check_index()?;
    let managed = planner.managed()?;
    let removal = planner.removal(&managed)?;
    let ingest = planner.ingest_pipelines(&managed, &removal)?;
    let (before_index, before_load, after_load) = planner.sort_pipelines(&managed, &ingest)?;

    // Whatever can fail without harm comes before the first removal.
    planner.read_data(&removal);
    planner.create_outside_policies(&managed, &removal);
    if !removal.ops.is_empty() {
        planner.try_index();
        planner.try_managed(&managed);
    }
    planner.extend(removal.ops.iter().cloned());
    planner.put_pipelines(before_index, &managed, &removal);
    planner.create_index();
    planner.put_pipelines(before_load, &managed, &removal);
    planner.load();
    planner.publish();
    planner.create_remaining_policies(&managed, &removal);
    planner.prune();
    planner.enrich(&managed, &removal)?;
    planner.put_pipelines(after_load, &managed, &removal);
    planner.collect_policies(&managed, &removal);
    planner.transforms(&managed, &removal);
    Ok(planner.plan)
}

type Planned<T> = Result<T, LoadError>;

fn refuse<T>(kind: LoadErrorKind, message: String) -> Planned<T> {
    Err(LoadError::new(kind, Error::new(ErrorKind::Output, message)))
}

struct Planner<'a> {
    options: &'a Options,
    declared: &'a Declared,
    cluster: &'a Cluster,
    /// The index or generation that the run creates.
    created: Option<String>,
    plan: Schedule,
}

impl<'a> Planner<'a> {
    fn new(options: &'a Options, declared: &'a Declared, cluster: &'a Cluster) -> Self {
        let absent = options.nuke || cluster.named.kind == Kind::Absent;
        let defined = declared.settings.is_some() || declared.mappings.is_some();
        let creates = match options.action {
            Some(DataAction::Delete) => true,
            Some(_) => absent,
            None => absent && options.sync && defined,
        };
        let created = creates.then(|| match options.alias {
            true => {
                let time = generation::next_time(cluster.now, &cluster.generations);
                generation::name(&options.index, time)
            }
            false => options.index.clone(),
        });
        let plan = Schedule::default();
        Self { options, declared, cluster, created, plan }
    }

    /// Whether what the name stands for now is still there after a nuke, if there is one.
    fn survives_nuke(&self) -> bool {
        !self.options.nuke && self.cluster.named.kind != Kind::Absent
    }

    fn ends_with_index(&self) -> bool {
        self.created.is_some() || self.survives_nuke()
    }

    fn push(&mut self, op: Op) {
        self.plan.steps.push(Step(op));
    }

    fn extend(&mut self, ops: impl IntoIterator<Item = Op>) {
        self.plan.steps.extend(ops.into_iter().map(Step));
    }

    fn warn(&mut self, warning: String) {
        if !self.plan.warnings.contains(&warning) {
            self.plan.warnings.push(warning);
        }
    }

    /// The steps since the documents last changed, latest first.
    fn since_load(&self) -> impl Iterator<Item = &Op> {
        let ops = self.plan.steps.iter().rev().map(|step| &step.0);
        ops.take_while(|op| !matches!(op, Op::Load(_)))
    }

    /// Makes the documents searchable under the load's name, unless they are already.
    fn refresh(&mut self) {
        if !self.since_load().any(|op| matches!(op, Op::Refresh { .. })) {
            self.push(Op::Refresh { index: self.options.index.clone() });
        }
    }
}
