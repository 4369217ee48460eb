//! A Loki sink's options.

use std::time::Duration;

use es_pipe_client::loki::LokiClient;

use super::limits::Limits;
use super::{LabelExtractor, LokiLimits};

/// How a push is encoded. It parses from `pb`, `gzip` and `json`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PushMode {
    /// Protobuf, compressed with Snappy.
    #[default]
    Protobuf,
    /// JSON, compressed with gzip.
    Gzip,
    /// Plain JSON.
    Json,
}

pub(super) struct Options {
    pub(super) client: LokiClient,
    pub(super) extractor: Box<dyn LabelExtractor>,
    pub(super) time_field: String,
    pub(super) import_labels: bool,
    pub(super) pin_shard: bool,
    pub(super) truncate_lines: bool,
    pub(super) limits: LokiLimits,
    pub(super) mode: PushMode,
    pub(super) push_bytes: usize,
    pub(super) pause: Duration,
}

impl std::fmt::Debug for Options {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Loki")
            .field("http", &self.client.http)
            .field("tenant", &self.client.tenant)
            .finish_non_exhaustive()
    }
}

impl Options {
    pub(super) fn name(&self) -> String {
        format!("loki+{}", self.client.http)
    }

    /// The length that lines are truncated to. It is part of the job's identity, so it must not
    /// depend on the limits that Loki publishes.
    pub(super) fn truncate_at(&self) -> Option<usize> {
        self.truncate_lines.then(|| self.limits.or(Limits::STOCK).entry.line_bytes)
    }

    /// Saved jobs depend on this text, so a new option may appear in it only when it is set.
    pub(super) fn identity(&self) -> String {
        let cut = self.truncate_at();
        let labels = (self.extractor.identity(), self.import_labels, self.pin_shard);
        serde_json::json!([self.name(), self.client.tenant, self.time_field, labels, cut])
            .to_string()
    }
}
