//! The builder of a Loki sink.

use std::time::Duration;

use es_pipe_client::Http;
use es_pipe_client::loki::LokiClient;

use super::options::Options;
use super::{FieldLabels, LabelExtractor, LokiLimits, LokiSink, PushMode};

/// The options of a [`LokiSink`], from [`LokiSink::builder`].
#[derive(Debug)]
#[must_use = "a builder does nothing until it is built"]
pub struct LokiSinkBuilder(Options);

impl LokiSink {
    /// The options for pushing to the Loki at `http`, whose login it uses.
    pub fn builder(http: Http) -> LokiSinkBuilder {
        LokiSinkBuilder::new(http)
    }
}

impl LokiSinkBuilder {
    fn new(http: Http) -> Self {
        Self(Options {
            client: LokiClient::new(http, "tenant"),
            extractor: Box::new(FieldLabels::new()),
            time_field: "@timestamp".into(),
            import_labels: true,
            pin_shard: true,
            truncate_lines: false,
            limits: LokiLimits::default(),
            mode: PushMode::default(),
            push_bytes: 1 << 20,
            pause: Duration::ZERO,
        })
    }

    /// Decides each document's labels. By default there are only the import labels.
    pub fn extractor(mut self, extractor: impl LabelExtractor + 'static) -> Self {
        self.0.extractor = Box::new(extractor);
        self
    }

    /// The tenant, sent as `X-Scope-OrgID`.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.0.client.tenant = Some(tenant.into());
        self
    }

    /// The dotted path of each document's time. The default is `@timestamp`.
    ///
    /// A record's own [time](es_pipe_core::Record::time) is used instead if they differ by a
    /// millisecond or more, since a cluster knows the field's format.
    pub fn time_field(mut self, path: impl Into<String>) -> Self {
        self.0.time_field = path.into();
        self
    }

    /// Whether every stream gets `imported="yes"` and `import_month="YYYYMM"`, which is the default.
    /// They keep a backfill out of live streams, where Loki would refuse its lines as too old.
    pub fn import_labels(mut self, add: bool) -> Self {
        self.0.import_labels = add;
        self
    }

    /// Whether every stream gets `__stream_shard__="0"`, which is the default. It stops Loki from
    /// sharding a fast stream, which hides errors and makes resent lines show twice. Turn it off
    /// only for a Loki with `shard_streams.enabled: false`.
    pub fn pin_shard(mut self, pin: bool) -> Self {
        self.0.pin_shard = pin;
        self
    }

    /// Whether a line over the [limit](LokiLimits::with_line_bytes) is cut, instead of rejected.
    pub fn truncate_lines(mut self, truncate: bool) -> Self {
        self.0.truncate_lines = truncate;
        self
    }

    /// What this Loki accepts, for one that does not publish its limits.
    pub fn limits(mut self, limits: LokiLimits) -> Self {
        self.0.limits = limits;
        self
    }

    /// How pushes are encoded.
    pub fn push_mode(mut self, mode: PushMode) -> Self {
        self.0.mode = mode;
        self
    }

    /// The most bytes in a push, before compression. The default is 1 MiB.
    pub fn push_bytes(mut self, bytes: usize) -> Self {
        self.0.push_bytes = bytes.max(1);
        self
    }

    /// Waits this long after each push. By default there is no pacing until Loki asks for it.
    pub fn pause(mut self, pause: Duration) -> Self {
        self.0.pause = pause;
        self
    }

    /// The sink. Nothing is sent yet.
    pub fn build(self) -> LokiSink {
        LokiSink::new(self.0)
    }
}
