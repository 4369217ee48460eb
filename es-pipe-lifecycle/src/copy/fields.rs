//! What a job's transforms do to the fields of its documents, and what it changes in their definitions.

use es_pipe_core::{MemorySink, Pipeline, StreamSource};

use crate::definitions::Overrides;

#[derive(Debug, Clone, Default)]
pub struct FieldChanges {
    /// The old and the new path of each renamed field, in order.
    pub(crate) renames: Vec<(String, String)>,
    /// Some transform may do anything else, such as add a field.
    pub(crate) has_others: bool,
    pub(crate) overrides: Overrides,
}

impl FieldChanges {
    /// Whether the job has no transform.
    pub fn is_empty(&self) -> bool {
        self.renames.is_empty() && !self.has_others
    }

    /// Adds whether the job changes documents apart from its transforms, as by choosing fields.
    #[must_use]
    pub fn with_others(mut self, has_others: bool) -> Self {
        self.has_others |= has_others;
        self
    }

    /// Those of the transforms that `add` gives a pipeline.
    pub fn of(add: impl FnOnce(Pipeline) -> Pipeline) -> Self {
        let pipeline = add(Pipeline::new(StreamSource::from_values([(); 0]), MemorySink::new()));
        let renames = pipeline.renames();
        let has_others = pipeline.transform_identities().len() > renames.len();
        Self { has_others, renames, overrides: Overrides::default() }
    }

    pub fn overrides(&self) -> &Overrides {
        &self.overrides
    }

    #[must_use]
    pub fn with_overrides(self, overrides: Overrides) -> Self {
        Self { overrides, ..self }
    }
}
