//! The version and settings of a double, and what it publishes of them.

use serde_json::json;

use super::clock::DAY;
use crate::Reply;

/// How a double differs from a stock Loki 3.7.
#[derive(Debug, Clone)]
pub struct LokiSetup {
    /// As 3.4: it merges lines that differ only in metadata, words its errors a little differently,
    /// and has no endpoint for a tenant's limits.
    pub is_older: bool,
    /// `reject_old_samples_max_age`, in nanoseconds.
    pub max_age: i64,
    /// `max_chunk_age`, in minutes.
    pub chunk_minutes: i64,
    /// `max_line_size`.
    pub line_bytes: usize,
    /// `max_line_size_truncate`.
    pub cuts_long_lines: bool,
    /// `increment_duplicate_timestamp`.
    pub moves_shared_times: bool,
    /// `max_entries_limit_per_query`.
    pub entries_in_a_query: usize,
    /// `max_query_series`.
    pub series_in_a_query: usize,
    /// `retention_period`, which is only published.
    pub retention: &'static str,
    /// `cache_results`: a log query with a filter that had no lines in a range never has any there.
    pub caches_empty_results: bool,
    /// Whether a gateway hides the settings.
    pub is_secretive: bool,
}

impl Default for LokiSetup {
    fn default() -> Self {
        Self {
            is_older: false,
            max_age: 7 * DAY,
            chunk_minutes: 120,
            line_bytes: 256 << 10,
            cuts_long_lines: false,
            moves_shared_times: false,
            entries_in_a_query: 5000,
            series_in_a_query: 500,
            retention: "0s",
            caches_empty_results: false,
            is_secretive: false,
        }
    }
}

impl LokiSetup {
    /// Loki answers in YAML, of which JSON is one form.
    pub(super) fn publish(&self, path: &str) -> Option<Reply> {
        let mut limits = json!({
            "max_entries_limit_per_query": self.entries_in_a_query,
            "max_line_size_truncate": self.cuts_long_lines,
            "retention_period": self.retention,
        });
        let body = match path {
            _ if self.is_secretive => return None,
            "/config/tenant/v1/limits" if !self.is_older => limits,
            "/config" => {
                limits["max_line_size"] = format!("{}B", self.line_bytes).into();
                limits["increment_duplicate_timestamp"] = self.moves_shared_times.into();
                let age = format!("{}h{}m0s", self.chunk_minutes / 60, self.chunk_minutes % 60);
                json!({ "limits_config": limits, "ingester": { "max_chunk_age": age } })
            }
            "/loki/api/v1/status/buildinfo" => {
                json!({ "version": if self.is_older { "3.4.6" } else { "3.7.2" } })
            }
            _ => return None,
        };
        Some(Reply::json(200, body))
    }
}
