//! What a load did.

use es_pipe_core::Report;
use serde::Serialize;

use super::step::Step;

/// What a [`Load`](crate::Load) did. It serializes to an object with a member for each method.
#[derive(Debug, Clone, Default, Serialize)]
pub struct LoadReport {
    pub(super) write_index: Option<String>,
    pub(super) created_index: Option<String>,
    pub(super) alias: Option<String>,
    pub(super) documents: Option<Report>,
    pub(super) enrich_selected: Vec<String>,
    pub(super) enrich_missing: Vec<String>,
    pub(super) enrich_succeeded: Vec<String>,
    pub(super) enrich_failed: Vec<String>,
    pub(super) warnings: Vec<String>,
    #[serde(rename = "steps_done")]
    pub(super) done: Vec<Step>,
    #[serde(rename = "steps_left")]
    pub(super) left: Vec<Step>,
}

impl LoadReport {
    /// The index, alias or new generation that the documents were sent to.
    pub fn write_index(&self) -> Option<&str> {
        self.write_index.as_deref()
    }

    /// The index or generation that the run created and left in place.
    pub fn created_index(&self) -> Option<&str> {
        self.created_index.as_deref()
    }

    /// The alias, in alias mode.
    pub fn alias(&self) -> Option<&str> {
        self.alias.as_deref()
    }

    /// The counts of the documents, once their loading has begun.
    pub fn documents(&self) -> Option<&Report> {
        self.documents.as_ref()
    }

    /// The policies that [`Load::enrich`](crate::Load::enrich) chose, by their names in the cluster.
    pub fn enrich_selected(&self) -> &[String] {
        &self.enrich_selected
    }

    /// The policies that were asked for and that the cluster lacks.
    pub fn enrich_missing(&self) -> &[String] {
        &self.enrich_missing
    }

    /// The policies that were executed, those that a pipeline needed included.
    pub fn enrich_succeeded(&self) -> &[String] {
        &self.enrich_succeeded
    }

    /// The policies whose execution failed.
    pub fn enrich_failed(&self) -> &[String] {
        &self.enrich_failed
    }

    /// Every warning of the run. Each was logged too.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The steps that were carried out, in order.
    pub fn steps_done(&self) -> &[Step] {
        &self.done
    }

    /// The steps that failed or were not begun. One that failed may have taken effect.
    pub fn steps_left(&self) -> &[Step] {
        &self.left
    }

    pub(super) fn warn(&mut self, warning: String) {
        if self.warnings.contains(&warning) {
            return;
        }
        tracing::warn!("{warning}");
        self.warnings.push(warning);
    }
}
