//! What a job's transforms do to the fields of its documents.

use es_pipe_core::{MemorySink, Pipeline, StreamSource};

#[derive(Debug, Clone, Default)]
pub struct FieldChanges {
    /// The old and the new path of each renamed field, in order.
    pub(crate) renames: Vec<(String, String)>,
    /// Some transform may do anything else, such as add a field.
    pub(crate) has_others: bool,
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
        Self { has_others: pipeline.transform_identities().len() > renames.len(), renames }
    }
}
