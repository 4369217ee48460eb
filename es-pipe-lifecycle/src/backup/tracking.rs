//! What the source of a backup's changes and its sink tell each other, beside the records.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::live::Outdated;
use super::manifest::{Part, Point};
use super::position::Position;

/// The runner opens the source, then the sink, and only then reads. The fields are set in that order.
#[derive(Default)]
pub struct Tracking(Mutex<Exchange>);

#[derive(Default)]
pub(super) struct Exchange {
    /// Whether the source gives changes. Otherwise it gives its whole input.
    pub(super) is_on: bool,
    pub(super) start: Arc<Start>,
    /// Each index that has been read to its end.
    pub(super) indices: BTreeMap<String, TrackedIndex>,
}

/// What the folder held when the sink opened.
#[derive(Default)]
pub(super) struct Start {
    /// Of the point that is being made.
    pub(super) id: String,
    pub(super) latest: Option<Point>,
    /// The parts that the job stored before it was interrupted.
    pub(super) resumed: BTreeMap<String, Vec<Part>>,
}

/// How to make up an index of the new point.
pub(super) struct TrackedIndex {
    pub(super) position: Position,
    /// The parts of the latest point that it builds on. The job's own parts follow them.
    pub(super) inherited: Vec<Part>,
    /// How many lines the job's own parts must have.
    pub(super) own_lines: u64,
    /// Lines are counted through all those parts.
    pub(super) outdated: Outdated,
    /// The index's count, if nothing was written to it while it was read.
    pub(super) documents: Option<u64>,
}

impl Tracking {
    pub(super) fn lock(&self) -> MutexGuard<'_, Exchange> {
        crate::lock(&self.0)
    }
}
