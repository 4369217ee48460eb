//! What an index's settings say about reading it. No I/O.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

/// An index's settings as `flat_settings` gives them, each under its whole name.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct IndexSettings(pub Map<String, Value>);

impl IndexSettings {
    pub const UUID: &str = "index.uuid";
    /// A restore over a closed index keeps its uuid, and sets this one anew.
    pub const RESTORE_UUID: &str = "index.history.uuid";
    pub const SHARDS: &str = "index.number_of_shards";
    pub const REFRESH_INTERVAL: &str = "index.refresh_interval";
    pub const REPLICATION: &str = "index.replication.type";

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.text(name) == Some("true")
    }

    /// Changes when the index is made anew or restored. It is empty on serverless.
    pub fn identity(&self) -> String {
        [Self::UUID, Self::RESTORE_UUID].map(|name| self.text(name).unwrap_or_default()).concat()
    }

    /// With segment replication, a replica shows a write only some time after a refresh.
    pub fn has_lagging_replicas(&self) -> bool {
        self.text(Self::REPLICATION) == Some("SEGMENT")
    }

    /// How often the index refreshes itself, or `None` if it never does.
    pub fn refresh_interval(&self) -> Option<Duration> {
        let text = self.text(Self::REFRESH_INTERVAL).unwrap_or("1s").trim().to_ascii_lowercase();
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let unit = match unit.trim() {
            "nanos" => Duration::from_nanos(1),
            "micros" => Duration::from_micros(1),
            "ms" => Duration::from_millis(1),
            "s" => Duration::from_secs(1),
            "m" => Duration::from_secs(60),
            "h" => Duration::from_secs(3600),
            "d" => Duration::from_secs(86_400),
            _ => return None,
        };
        unit.checked_mul(digits.parse().ok()?).filter(|interval| !interval.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refresh_interval_is_read_in_the_servers_units() {
        let millis = |text: &str| {
            let settings = Map::from_iter([(IndexSettings::REFRESH_INTERVAL.into(), text.into())]);
            IndexSettings(settings).refresh_interval().map(|interval| interval.as_millis())
        };
        assert_eq!(["250ms", "30s", "2m"].map(millis), [Some(250), Some(30_000), Some(120_000)]);
        assert_eq!(["-1", "0", "0s", ""].map(millis), [None; 4]);
        assert_eq!(IndexSettings::default().refresh_interval(), Some(Duration::from_secs(1)));
    }
}
