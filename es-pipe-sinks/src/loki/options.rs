//! A Loki sink's options, and what follows from them alone.

use std::time::Duration;

use es_pipe_client::{Http, Method, Request};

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
    pub(super) http: Http,
    pub(super) tenant: Option<String>,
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
            .field("http", &self.http)
            .field("tenant", &self.tenant)
            .finish_non_exhaustive()
    }
}

impl Options {
    pub(super) fn name(&self) -> String {
        format!("loki+{}", self.http)
    }

    /// The length that lines are cut to. It is in the identity, so what Loki publishes has no say.
    pub(super) fn cut_at(&self) -> Option<usize> {
        self.truncate_lines.then(|| self.limits.or(Limits::STOCK).entry.line_bytes)
    }

    /// Saved jobs depend on this text, so a new option may appear in it only when it is set.
    pub(super) fn identity(&self) -> String {
        let cut = self.cut_at();
        let labels = (self.extractor.identity(), self.import_labels, self.pin_shard);
        serde_json::json!([self.name(), self.tenant, self.time_field, labels, cut]).to_string()
    }

    pub(super) fn request(&self, method: Method, endpoint: &str) -> Request {
        self.as_tenant(self.http.request(method, ["loki", "api", "v1", endpoint]))
    }

    pub(super) fn as_tenant(&self, request: Request) -> Request {
        match &self.tenant {
            Some(tenant) => request.header("x-scope-orgid", tenant),
            None => request,
        }
    }
}
