//! Everything that a mirror is given.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use es_pipe_core::{Checkpoint, Error, Pipeline, Result};
use es_pipe_sinks::IndexName;

use super::report::Progress;
use crate::cluster::Cluster;
use crate::definitions::Crossing;
use crate::differences::DifferenceFile;
use crate::options::Change;

pub(super) struct Setup {
    pub(super) from: Cluster,
    pub(super) indices: String,
    pub(super) to: Cluster,
    pub(super) names: IndexName,
    pub(super) is_one_cluster: bool,
    pub(super) crossing: Crossing,
    pub(super) take_over: bool,
    pub(super) start_over: bool,
    pub(super) keep_versions: bool,
    pub(super) gzip: bool,
    pub(super) store: Option<Arc<dyn Checkpoint>>,
    pub(super) job: String,
    /// The folder in which the job makes one for its ledgers.
    pub(super) ledgers: PathBuf,
    pub(super) differences: Option<DifferenceFile>,
    /// Adds the job's transforms to a pipeline, if it has any.
    pub(super) transform: Option<Change<Pipeline>>,
    /// A hash of their identities.
    pub(super) transforms: u64,
    /// Gives a pipeline the job's pace, rejects and observers.
    pub(super) configure: Change<Pipeline>,
    pub(super) progress: Progress,
    pub(super) warned: Mutex<HashSet<String>>,
}

impl Setup {
    /// The name of the target of `source`.
    pub(super) fn target_of(&self, source: &str) -> Result<String> {
        crate::pattern::target_of(&self.names, source).map_err(|cause| {
            let message = "a mirror needs an output that is named in full, or by {_index} alone";
            Error::usage(message).with_source(cause)
        })
    }

    /// A mirror that follows meets the same thing in every round.
    pub(super) fn warn_once(&self, warning: String) {
        let mut warned = crate::lock(&self.warned);
        if !warned.contains(&warning) {
            tracing::warn!("{warning}");
            warned.insert(warning);
        }
    }
}
