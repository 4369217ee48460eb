//! What a load is asked to do.

use std::time::Duration;

use es_pipe_client::check_index_name;
use es_pipe_core::{Error, Result};

use super::generation;
use crate::definition::Definitions;
use crate::names::check_name;

/// What a [`Load`](crate::Load) does with its data. Each creates the index if it is missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DataAction {
    /// Adds to the documents that are there.
    Add,
    /// Deletes every document and then loads. The index and its mappings stay.
    Flush,
    /// Deletes the index, creates it again and loads. In alias mode, loads a new generation and
    /// then moves the alias to it.
    Delete,
}

/// Which enrich policies a [`Load`](crate::Load) executes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Enrich {
    /// Only those that a pipeline needs before it can be stored.
    #[default]
    Off,
    /// The declared policies or, if none is declared, every one in the cluster.
    All,
    /// These, each by its declared name or its name in the cluster.
    Only(Vec<String>),
}

#[derive(Debug, Clone, Default)]
pub(super) struct Options {
    pub(super) index: String,
    pub(super) action: Option<DataAction>,
    pub(super) alias: bool,
    pub(super) keep_last: usize,
    pub(super) nuke: bool,
    pub(super) sync: bool,
    pub(super) enrich: Enrich,
    pub(super) replicas: Option<u32>,
    pub(super) wait_for_transforms: Option<Duration>,
    pub(super) min_docs: Option<u64>,
    pub(super) max_rejects: Option<u64>,
}

/// The longest index name, less what is added to it for a generation's mark or a trial.
const LONGEST_NAME: usize = 255 - generation::LONGEST_SUFFIX;

impl Options {
    /// Checks the options and settles what they imply. Returns the warnings.
    pub(super) fn settle(
        &mut self,
        definitions: &Definitions,
        has_data: bool,
    ) -> Result<Vec<String>> {
        self.check_names()?;
        if self.action.is_some() && !has_data {
            return Err(Error::usage("add, flush and delete need data; give -data"));
        }
        if self.action.is_none() && !self.sync && !self.nuke && self.enrich == Enrich::Off {
            return Err(Error::usage(
                "nothing to do; give -add, -flush, -delete, -sync-managed, -nuke or -enrich",
            ));
        }
        let rolls = self.alias && self.action == Some(DataAction::Delete);
        let implies_sync = rolls && !self.sync;
        self.sync |= rolls;
        let warnings = [
            (self.keep_last > 0 && !self.alias, "-keep-last is ignored without -alias"),
            (implies_sync, "-delete with -alias turns -sync-managed on"),
            (
                rolls && self.keep_last == 0,
                "without -keep-last, old generations stay and storage grows with each load",
            ),
            (
                definitions.transforms.is_some() && !self.sync && !self.nuke,
                "-transforms is ignored without -sync-managed",
            ),
            (has_data && self.action.is_none(), "-data is ignored without -add, -flush or -delete"),
        ];
        Ok(warnings.iter().filter(|(applies, _)| *applies).map(|&(_, text)| text.into()).collect())
    }

    fn check_names(&self) -> Result<()> {
        let index = &self.index;
        check_name("index", index)?;
        check_index_name(index)?;
        if index.len() > LONGEST_NAME || index.contains(['{', '}']) {
            return Err(Error::usage(format!(
                "cannot load {index:?}; give a name of at most {LONGEST_NAME} bytes, without {{ or }}"
            )));
        }
        match &self.enrich {
            Enrich::Only(names) => names.iter().try_for_each(|name| check_name("policy", name)),
            _ => Ok(()),
        }
    }
}
