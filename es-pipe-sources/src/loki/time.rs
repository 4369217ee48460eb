//! Parses the `since` and `until` options.

use es_pipe_core::Time;
use jiff::{Span, SpanRelativeTo, Timestamp};

/// Nanoseconds since 1970, for a time, a date, `now`, or an offset such as `now-1h`.
pub(super) fn parse_nanos(text: &str, now: Timestamp) -> Option<i64> {
    let instant = match text.trim().strip_prefix("now") {
        Some("") => now,
        // For Elasticsearch, `now-1M` means a month ago, so it must not pass for a minute here.
        Some(shift) if shift.starts_with(['-', '+']) && !shift.contains('M') => {
            let shift = shift.parse::<Span>().ok()?;
            now.checked_add(shift.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?).ok()?
        }
        Some(_) => return None,
        // A short number such as `2025` would be read as an epoch time in 1970.
        None if text.trim().len() < 9 => return None,
        None => Time::parse(text)?.timestamp(),
    };
    instant.as_nanosecond().max(0).try_into().ok()
}

pub(super) fn instant(nanos: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanos.into()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_a_date_or_counts_from_now() {
        let read = |text| parse_nanos(text, "2025-03-02T00:00:00Z".parse().unwrap()).map(instant);
        for text in ["now-1d", "now-24h", "now-1440m", "2025-03-01", "2025-03-01T01:00+01:00"] {
            assert_eq!(read(text), "2025-03-01T00:00:00Z".parse().ok(), "{text}");
        }
        for text in ["now-1M", "now-1d/d", "nowhere", "2025", "1h", ""] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
