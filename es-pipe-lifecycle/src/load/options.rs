//! What a load is asked to do.

use std::time::Duration;

use es_pipe_client::check_index_name;
use es_pipe_core::{Error, Remedy, Result};

use super::generation;
use crate::copy::FieldChanges;
use crate::declared::Definitions;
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
    pub(super) merge: bool,
    pub(super) overwrite: bool,
    /// Any action may create a missing alias.
    pub(super) creates_alias: bool,
    pub(super) in_place: bool,
    pub(super) rollback: bool,
    pub(super) sync: bool,
    pub(super) enrich: Enrich,
    pub(super) replicas: Option<u32>,
    pub(super) wait_for_transforms: Option<Duration>,
    pub(super) min_docs: Option<u64>,
    pub(super) max_shrink: Option<f64>,
    pub(super) max_rejects: Option<u64>,
    pub(super) field_changes: FieldChanges,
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
        self.check_work(has_data)?;
        let rolls = self.alias && self.action == Some(DataAction::Delete);
        let managed = [&definitions.pipelines, &definitions.policies, &definitions.transforms];
        let implies_sync = rolls && !self.sync && managed.iter().any(|it| it.is_some());
        self.sync |= rolls;
        let warnings = [
            (
                self.keep_last > 0 && !self.alias,
                "there are no generations to keep without an alias",
            ),
            (
                implies_sync,
                "a new generation also syncs the declared pipelines, policies and transforms",
            ),
            (
                rolls && self.keep_last == 0,
                "with no limit on the generations to keep, storage grows with each load",
            ),
            (
                definitions.transforms.is_some() && !self.sync && !self.nuke,
                "the transforms are ignored, since the load does not sync",
            ),
            (
                has_data && self.action.is_none(),
                "the data is ignored, since the load does not add, flush or delete",
            ),
        ];
        Ok(warnings.iter().filter(|(applies, _)| *applies).map(|&(_, text)| text.into()).collect())
    }

    fn check_work(&self, has_data: bool) -> Result<()> {
        let changes_data = self.action.is_some() || self.nuke;
        let (fault, remedies): (_, &[_]) = if self.rollback && changes_data {
            ("a rollback only moves the alias, and cannot add, flush, delete or nuke as well", &[])
        } else if self.rollback && !self.alias {
            ("only an alias can be rolled back", &["alias"])
        } else if self.action.is_some() && !has_data {
            ("add, flush and delete need data", &["data"])
        } else if !changes_data && !self.rollback && !self.sync && self.enrich == Enrich::Off {
            ("nothing to do", &["action", "sync", "nuke", "enrich", "rollback"])
        } else if self.max_shrink.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
            ("an index can shrink by 0% to 100%", &[])
        } else {
            return Ok(());
        };
        Err(remedies.iter().copied().map(Remedy::Set).fold(Error::usage(fault), Error::with_remedy))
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
