//! Turns the options and the cluster's state into steps. Nothing here does I/O.

mod alias;
mod index;
mod managed;
mod planner;
mod policies;
mod removal;
#[cfg(test)]
mod tests;
mod trial;

use super::options::Options;
use super::state::ClusterState;
use crate::declared::Declared;
pub(super) use planner::created_index;
use planner::{Planned, Planner, Schedule};

/// The steps that take the cluster to what the options and definitions ask for.
pub(super) fn schedule(
    options: &Options,
    declared: &Declared,
    cluster: &ClusterState,
) -> Planned<Schedule> {
    let mut planner = Planner::new(options, declared, cluster);
    planner.check_index()?;
    let managed = planner.managed()?;
    let removal = planner.removal(&managed)?;
    planner.check_source(&removal)?;
    let ingest = planner.ingest_pipelines(&managed, &removal)?;
    let (before_index, before_load, after_load) = planner.sort_pipelines(&managed, &ingest)?;

    // Whatever can fail without harm comes before the first removal.
    planner.lock();
    planner.weigh_data(&removal);
    planner.create_outside_policies(&managed, &removal);
    planner.create_dependencies(&managed);
    if !removal.ops.is_empty() {
        planner.try_index();
        planner.try_managed(&managed);
        planner.try_data(&managed, &ingest)?;
    }
    planner.extend(removal.ops.iter().cloned());
    planner.put_pipelines(before_index, &managed, &removal);
    planner.create_index();
    planner.put_pipelines(before_load, &managed, &removal);
    planner.load();
    planner.publish()?;
    planner.create_remaining_policies(&managed, &removal);
    planner.prune();
    planner.enrich(&managed, &removal)?;
    planner.put_pipelines(after_load, &managed, &removal);
    planner.collect_policies(&managed, &removal);
    planner.transforms(&managed, &removal);
    Ok(planner.plan)
}
