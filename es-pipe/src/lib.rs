//! Moves documents into, out of and between Elasticsearch, OpenSearch, files and Grafana Loki.

pub use es_pipe_client::*;
pub use es_pipe_core::*;
pub use es_pipe_lifecycle::*;
pub use es_pipe_sinks::*;
pub use es_pipe_sources::*;
