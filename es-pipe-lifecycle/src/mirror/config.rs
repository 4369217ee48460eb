//! Everything that a mirror is given.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::gather::Gathering;
use es_pipe_core::{Checkpoint, Error, Pipeline, Result};
use es_pipe_sinks::IndexName;
use es_pipe_sources::changes::Seed;

use super::report::Progress;
use super::state::State;
use super::way_back::Returning;
use crate::compare::DifferenceFile;
use crate::compare::answers::AnswerOptions;
use crate::copy::FieldChanges;
use crate::definitions::final_pipeline::PausedPipelines;

/// Changes each pipeline that a mirror runs.
pub type Configure = Arc<dyn Fn(Pipeline) -> Pipeline + Send + Sync>;

pub struct MirrorConfig {
    pub from: Cluster,
    pub indices: String,
    pub to: Cluster,
    pub names: IndexName,

    pub field_changes: FieldChanges,
    pub paused: PausedPipelines,
    pub take_over: bool,
    pub start_over: bool,
    pub keep_versions: bool,
    pub seed: Option<Box<dyn Seed>>,
    /// The share of its documents that a target may lose in one run, if the user gave one.
    pub max_shrink: Option<f64>,
    /// Lets a cut-over go on although the source cannot be read whole.
    pub allow_missing: bool,
    pub gzip: bool,
    pub store: Option<Arc<dyn Checkpoint>>,
    pub job: String,
    /// The folder in which the job makes one for its id logs.
    pub id_logs: PathBuf,
    pub differences: Option<DifferenceFile>,
    pub answers: AnswerOptions,
    /// Adds the job's transforms to a pipeline, if it has any.
    pub transform: Option<Configure>,
    /// A hash of their identities.
    pub transforms: u64,
    /// Gives a pipeline the job's pace, rejects and observers.
    pub configure: Configure,
    pub progress: Progress,
    pub warned: Mutex<HashSet<String>>,
    pub course: Course,
}

/// What the job's saved state decides.
#[derive(Debug, Default)]
pub struct Course {
    /// Documents keep their versions wherever they can.
    pub(super) keeps_versions: bool,
    pub(super) returning: Option<Returning>,
}

impl MirrorConfig {
    /// The same for a job that has come to `state`.
    pub(super) fn continuing(mut self, state: &State) -> Self {
        if let Some(Returning { given, .. }) = &state.returning {
            given.keep_settings(&mut self.field_changes.overrides);
            self.answers.accepted.extend(given.differences());
        }
        let keeps_versions = state.keeps_versions || self.keep_versions;
        Self { course: Course { keeps_versions, returning: state.returning.clone() }, ..self }
    }

    /// Whether another's write to a target must be kept. On the way back, it is a forgotten writer's.
    pub(super) fn spares_other_writes(&self) -> bool {
        self.course.returning.is_some() && !self.take_over
    }

    /// The name of the target of `source`.
    pub(super) fn target_of(&self, source: &str) -> Result<String> {
        if let Some(returning) = &self.course.returning {
            return Ok(returning.renaming.apply(source));
        }
        self.names.for_index(source).ok_or_else(|| {
            Error::usage("a mirror needs an output that is named in full, or by {_index} alone")
        })
    }

    pub(super) async fn is_one_cluster(&self) -> Result<bool> {
        let old = self.from.about().await?.uuid();
        let new = self.to.about().await?.uuid();
        Ok((old.is_some() && old == new) || self.from.to_string() == self.to.to_string())
    }

    /// Has like requests go together, if they are for more than one index.
    pub(super) fn gather(&self, indices: usize) -> Option<[Gathering; 2]> {
        (indices > 1).then(|| [self.from.gather(), self.to.gather()])
    }

    /// Logs a warning unless it was logged before, since every round would repeat it.
    pub(super) fn warn_once(&self, warning: String) {
        let mut warned = crate::lock(&self.warned);
        if !warned.contains(&warning) {
            tracing::warn!("{warning}");
            warned.insert(warning);
        }
    }
}
