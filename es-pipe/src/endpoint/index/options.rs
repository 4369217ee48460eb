//! The options for writing an index.

use es_pipe_core::Action;
use es_pipe_lifecycle::compare::answers::AnswerOptions;
use es_pipe_lifecycle::{Definition, IngestPipeline, Template};
use es_pipe_sinks::OnConflict;

use crate::options::{EndpointOptions, Scope};

/// How a [`Job`](crate::Job) writes an index. See [`Job::write_index`](crate::Job::write_index).
#[derive(Debug, Clone)]
#[must_use]
pub struct IndexOutputOptions {
    pub(super) action: Action,
    pub(super) on_conflict: OnConflict,
    pub(crate) gzip: bool,
    pub(crate) merges: bool,
    pub(super) allows_missing: bool,
    pub(super) definitions: Option<bool>,
    pub(super) skips_default_pipeline: bool,
    pub(super) pipeline: Option<IngestPipeline>,
    pub(super) template: Option<Template>,
    pub(crate) answers: AnswerOptions,
    pub(super) settings: Option<Definition>,
    pub(super) mappings: Option<Definition>,
}

impl EndpointOptions for IndexOutputOptions {
    const SCOPE: Scope = Scope::Output("an index as the output");
}

impl IndexOutputOptions {
    pub(super) const DEFAULT: Self = Self {
        action: Action::Index,
        on_conflict: OnConflict::Reject,
        gzip: true,
        merges: false,
        allows_missing: false,
        definitions: None,
        skips_default_pipeline: false,
        pipeline: None,
        template: None,
        answers: AnswerOptions { accepted: Vec::new(), searches: None },
        settings: None,
        mappings: None,
    };

    /// Whether a document replaces the one with its id.
    pub(crate) fn replaces(&self) -> bool {
        self.action == Action::Index && self.on_conflict == OnConflict::Reject
    }

    /// Whether it does so with no pipeline or template of ours.
    pub(crate) fn stores_as_is(&self) -> bool {
        self.replaces()
            && self.pipeline.is_none()
            && self.template.is_none()
            && self.definitions != Some(false)
    }

    /// What to do with each document. The default is [`Action::Index`].
    pub fn action(self, action: Action) -> Self {
        Self { action, ..self }
    }

    /// What a conflict makes of a document. The default rejects it.
    pub fn on_conflict(self, on_conflict: OnConflict) -> Self {
        Self { on_conflict, ..self }
    }

    /// Whether a checkpointed job goes on after an index that it wrote to was deleted.
    pub fn allow_missing(self, allows_missing: bool) -> Self {
        Self { allows_missing, ..self }
    }

    /// Whether requests are compressed, which is the default.
    pub fn gzip(self, gzip: bool) -> Self {
        Self { gzip, ..self }
    }

    /// Installs this ingest pipeline, and sends the documents through it.
    pub fn pipeline(self, pipeline: IngestPipeline) -> Self {
        Self { pipeline: Some(pipeline), ..self }
    }

    /// Whether the documents skip the index's default pipeline.
    pub fn skip_default_pipeline(self, skip: bool) -> Self {
        Self { skips_default_pipeline: skip, ..self }
    }

    /// Changes the settings that this names, in each target that a copy, a restore or a mirror
    /// creates. The target inherits the others from its source.
    pub fn settings(self, settings: impl Into<Definition>) -> Self {
        Self { settings: Some(settings.into()), ..self }
    }

    /// The same for the mappings. A field that this names is replaced whole.
    pub fn mappings(self, mappings: impl Into<Definition>) -> Self {
        Self { mappings: Some(mappings.into()), ..self }
    }

    /// Installs this index template first.
    pub fn template(self, template: Template) -> Self {
        Self { template: Some(template), ..self }
    }
}
