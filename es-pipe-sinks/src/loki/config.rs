//! The configuration that Loki publishes, and what it means for a backfill.
//!
//! `/config` has the global limits, which apply to tenants without overrides. From Loki 3.6, a
//! tenant can also fetch some of its own. A gateway may hide either, and then Loki's defaults are
//! assumed.

use std::time::Duration;

use es_pipe_client::loki::DEFAULT_MAX_ENTRIES;
use es_pipe_core::{ErrorKind, Result};
use serde::Deserialize;
use yaml_serde::Value;

use super::entry::Line;
use super::limits::{Limits, LokiLimits};
use super::options::Options;
use super::{HOUR, SECOND, instant, now};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Each part is null if Loki does not publish it.
#[derive(Debug, Default)]
pub(super) struct ServerConfig {
    config: Value,
    tenant: Value,
    build: Value,
    has_no_tenant_limits: bool,
}

impl ServerConfig {
    /// Fails only if Loki cannot be reached, as a push would.
    pub(super) async fn fetch(options: &Options) -> Result<Self> {
        let fetch = async |path: &'static str| {
            let request = options.client.as_tenant(options.client.http.get(path.split('/')));
            match request.timeout(TIMEOUT.min(options.client.http.timeout())).send().await {
                Ok(reply) if reply.status() == 200 => {
                    let parsed = yaml_serde::Deserializer::from_slice(reply.body());
                    Ok((200, Value::deserialize(parsed).unwrap_or_default()))
                }
                Ok(reply) => Ok((reply.status(), Value::Null)),
                Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
                Err(_) => Ok((0, Value::Null)),
            }
        };
        let ((_, config), (status, tenant), (_, build)) = futures::future::try_join3(
            fetch("config"),
            fetch("config/tenant/v1/limits"),
            fetch("loki/api/v1/status/buildinfo"),
        )
        .await?;
        Ok(Self { config, tenant, build, has_no_tenant_limits: status == 404 })
    }

    fn global(&self, name: &str) -> &Value {
        &self.config["limits_config"][name]
    }

    /// The tenant's own limit, or else the global one.
    fn limit(&self, name: &str) -> &Value {
        self.tenant.get(name).unwrap_or_else(|| self.global(name))
    }

    fn truncates_lines(&self) -> bool {
        self.limit("max_line_size_truncate").as_bool() == Some(true)
    }

    /// How far a line may be behind its stream's newest: half of `max_chunk_age`, in whole seconds.
    fn window(&self) -> Option<i64> {
        let age = parse_duration(&self.config["ingester"]["max_chunk_age"])?;
        Some((age / 2 / SECOND).max(1) * SECOND)
    }

    pub(super) fn limits(&self) -> Limits {
        // A tenant may have an unpublished override, so a global limit below the default is not
        // applied. If it does hold, Loki's reply to a push says so. The exception is a limit that
        // Loki enforces silently, by truncating.
        let limit = |name, stock: usize, is_silent| match parse_size(&self.tenant[name]) {
            Some(own) => own,
            None if is_silent => parse_size(self.global(name)).unwrap_or(stock),
            None => parse_size(self.global(name)).unwrap_or(stock).max(stock),
        };
        let Limits { mut entry, labels, window } = Limits::STOCK;
        entry.line_bytes = limit("max_line_size", entry.line_bytes, self.truncates_lines());
        entry.metadata_bytes = limit("max_structured_metadata_size", entry.metadata_bytes, false);
        entry.metadata_pairs =
            limit("max_structured_metadata_entries_count", entry.metadata_pairs, false);
        let labels = limit("max_label_names_per_series", labels, false);
        Limits { entry, labels, window: self.window().unwrap_or(window) }
    }

    pub(super) fn increments_duplicate_timestamps(&self) -> bool {
        self.limit("increment_duplicate_timestamp").as_bool() == Some(true)
    }

    pub(super) fn max_entries(&self) -> usize {
        let limit = parse_size(self.limit("max_entries_limit_per_query"));
        limit.unwrap_or(usize::MAX).min(DEFAULT_MAX_ENTRIES)
    }

    /// Queries see lines up to this age even before they are flushed. By default, Loki asks its
    /// ingesters for the last `max_chunk_age` plus 41 minutes.
    pub(super) fn unflushed_lookback(&self) -> i64 {
        let within = &self.config["querier"]["query_ingesters_within"];
        let limits =
            [within, self.limit("max_query_lookback")].into_iter().filter_map(parse_duration);
        limits.fold(2 * self.window().unwrap_or(HOUR).min(HOUR) + HOUR / 2, i64::min)
    }

    /// Loki drops the metadata of lines before this time, as their schema is older than v13.
    fn drops_metadata_before(&self) -> i64 {
        let periods = self.config["schema_config"]["configs"].as_sequence().into_iter().flatten();
        let mut start = 0;
        for period in periods {
            let version = period["schema"].as_str().and_then(|it| it.get(1..)?.parse::<u32>().ok());
            let from = period["from"].as_str().and_then(|day| format!("{day}T00Z").parse().ok());
            match (version, from.map(|from: jiff::Timestamp| from.as_second())) {
                (Some(..13), _) => start = i64::MAX,
                (_, Some(from)) if start == i64::MAX => start = from.saturating_mul(SECOND),
                _ => {}
            }
        }
        start
    }

    /// Before this time, Loki is known to deduplicate lines that differ only in metadata.
    pub(super) fn merges_metadata_before(&self) -> i64 {
        let version = self.build["version"].as_str().unwrap_or_default().trim_start_matches('v');
        let mut numbers = version.split('.').map(str::parse::<u32>);
        let is_older = match (numbers.next(), numbers.next()) {
            (Some(Ok(major)), Some(Ok(minor))) => (major, minor) < (3, 7),
            _ => self.has_no_tenant_limits && self.config.is_mapping(),
        };
        if is_older { i64::MAX } else { self.drops_metadata_before() }
    }

    /// Warnings for each way in which this configuration and the user's limits put lines at risk.
    pub(super) fn conflicts_with(&self, given: &LokiLimits) -> Vec<String> {
        let mut conflicts = Vec::new();
        let has_override = self.global("max_line_size_truncate").as_bool() != Some(true);
        let is_unpublished = has_override && self.tenant.get("max_line_size").is_none();
        let line_bytes = self.limits().entry.line_bytes;
        match given.line_bytes {
            _ if !self.truncates_lines() => {}
            None if is_unpublished => conflicts.push(
                "Loki silently truncates lines over this tenant's max_line_size, and does not \
                 publish that size; set the line limit to it, so that longer lines are noticed"
                    .into(),
            ),
            Some(given) if given > line_bytes && !is_unpublished => {
                conflicts.push(format!("Loki silently truncates lines over {line_bytes} bytes"))
            }
            _ => {}
        }
        if let Some(window) = self.window().filter(|&window| given.window > Some(window)) {
            let window = Duration::from_nanos(window.unsigned_abs());
            conflicts.push(format!(
                "the out-of-order window that was given is longer than Loki's {window:?}"
            ));
        }
        conflicts
    }
}

/// A count, or a size such as `256KB`. Zero is no limit.
fn parse_size(value: &Value) -> Option<usize> {
    let number = value.as_u64().or_else(|| {
        let text = value.as_str()?;
        let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let power = ["B", "KB", "MB", "GB", "TB"].iter().position(|&known| known == unit)?;
        digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
    })?;
    Some(usize::try_from(number).ok().filter(|&number| number > 0).unwrap_or(usize::MAX))
}

/// A duration above zero, such as `2h0m0s` or `30d1h`.
fn parse_duration(value: &Value) -> Option<i64> {
    let mut seconds = 0i64;
    let text = value.as_str()?;
    for part in text.split_inclusive(char::is_alphabetic) {
        let (digits, unit) = part.split_at_checked(part.len() - 1)?;
        let units =
            [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800), ("y", 31_536_000)];
        let (_, length) = units.into_iter().find(|&(known, _)| known == unit)?;
        seconds = seconds.checked_add(digits.parse::<i64>().ok()?.checked_mul(length)?)?;
    }
    seconds.checked_mul(SECOND).filter(|&nanos| nanos > 0)
}

/// Counts the lines that Loki will accept, but then delete or strip of their metadata.
#[derive(Default)]
pub(super) struct ExpectedLosses {
    deleted_before: i64,
    to_be_deleted: u64,
    metadata_dropped_before: i64,
    losing_metadata: u64,
}

impl ExpectedLosses {
    pub(super) fn under(server: &ServerConfig) -> Self {
        let is_off = server.config["compactor"]["retention_enabled"].as_bool() == Some(false);
        let retention = parse_duration(server.limit("retention_period")).filter(|_| !is_off);
        Self {
            deleted_before: retention.map_or(0, |retention| now() - retention),
            metadata_dropped_before: server.drops_metadata_before(),
            ..Self::default()
        }
    }

    pub(super) fn count(&mut self, line: &Line) {
        self.to_be_deleted += u64::from(line.time < self.deleted_before);
        self.losing_metadata +=
            u64::from(line.time < self.metadata_dropped_before && !line.metadata.is_empty());
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.to_be_deleted > 0 {
            notes.push(format!(
                "{} lines are from before {:.0}, so Loki's retention_period will delete them",
                self.to_be_deleted,
                instant(self.deleted_before)
            ));
        }
        if self.losing_metadata > 0 {
            notes.push(format!(
                "{} lines fall in a schema period before v13, where Loki keeps no metadata",
                self.losing_metadata
            ));
        }
        notes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(config: &str, tenant: &str) -> ServerConfig {
        let [config, tenant] = [config, tenant].map(|text| yaml_serde::from_str(text).unwrap());
        ServerConfig { config, tenant, ..ServerConfig::default() }
    }

    #[test]
    fn a_global_limit_counts_only_where_a_reply_could_not_correct_it() {
        let line_bytes = |config, tenant| server(config, tenant).limits().entry.line_bytes;
        let small = "limits_config: {max_line_size: 1KB}";
        assert_eq!(line_bytes(small, "null"), 256 << 10);
        assert_eq!(line_bytes(small, "max_line_size_truncate: true"), 1024);
        assert_eq!(line_bytes(small, "max_line_size: 1500B"), 1500);
        assert_eq!(line_bytes("limits_config: {max_line_size: 2MB}", "null"), 2 << 20);
        assert_eq!(line_bytes("limits_config: {max_line_size: 0B}", "null"), usize::MAX);
        assert_eq!(server("<html>a login page</html>", "[1]").limits(), Limits::STOCK);
    }

    #[test]
    fn durations_and_schema_periods_are_read_as_loki_prints_them() {
        let config = server(
            "ingester: {max_chunk_age: 1h0m0s}\nschema_config:\n  configs:\n  - {from: '1970-01-01', \
             schema: v12}\n  - {from: '1970-01-02', schema: v13}\n  - {from: '1980-01-01', schema: v13}",
            "max_query_lookback: 30d1h",
        );
        assert_eq!((config.limits().window, config.unflushed_lookback()), (HOUR / 2, 3 * HOUR / 2));
        assert_eq!(config.merges_metadata_before(), 24 * HOUR);
        assert_eq!(parse_duration(config.limit("max_query_lookback")), Some(721 * HOUR));
        assert_eq!(["0s", "-1ns", "é", "5"].map(|text| parse_duration(&text.into())), [None; 4]);
    }
}
