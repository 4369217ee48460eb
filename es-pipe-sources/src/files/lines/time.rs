//! Finds the time in a log's line.

use std::sync::LazyLock;

use es_pipe_core::{Error, Remedy, Result, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

/// How far into a record its time may start.
const REACH: usize = 256;
const ISO_NAME: &str = "iso8601";

static ISO: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let clock = "[0-9]{2}:[0-9]{2}(:[0-9]{2}([.,][0-9]{1,9})?)?";
    let offset = "Z|[+-][0-9]{2}(:?[0-9]{2})?| [+-][0-9]{2}:?[0-9]{2}";
    Regex::new(&format!("[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T ]{clock}({offset})?")).ok()
});

/// `iso8601`, or a `strftime` pattern.
#[derive(Debug, Clone)]
pub(in crate::files) struct TimePattern(String);

impl TimePattern {
    pub(super) fn new(text: &str) -> Result<Self> {
        if text.eq_ignore_ascii_case(ISO_NAME) {
            return Ok(Self(ISO_NAME.into()));
        }
        let pattern = Self(text.into());
        let now = Timestamp::now();
        let example = BrokenDownTime::from(now).to_string(text).ok();
        if example.is_some_and(|example| pattern.find(&example, now).is_some()) {
            return Ok(pattern);
        }
        let rule =
            "it is iso8601, or has a month, a day and a time, as '%d/%b/%Y:%H:%M:%S %z' does";
        let error = Error::usage(format!("{text:?} is not a time's pattern: {rule}"));
        Err(error.with_remedy(Remedy::Set("time_pattern")))
    }

    pub(in crate::files) fn as_str(&self) -> &str {
        &self.0
    }

    /// The first time in the record's first line. One with no offset is in UTC.
    pub(super) fn find(&self, record: &str, written: Timestamp) -> Option<Timestamp> {
        let line = record.split('\n').next()?;
        if self.0 == ISO_NAME {
            let found = ISO.as_ref()?.find(line).filter(|found| found.start() < REACH)?.as_str();
            let time = Time::parse(found).or_else(|| {
                let (civil, offset) = found.rsplit_once(' ')?;
                Time::parse(&format!("{civil}{offset}"))
            });
            return time.map(Time::timestamp);
        }
        let line = line.as_bytes();
        let is_in_a_word =
            |at: usize| at > 0 && line[at - 1..=at].iter().all(u8::is_ascii_alphanumeric);
        (0..line.len().min(REACH)).filter(|&at| !is_in_a_word(at)).find_map(|at| {
            let (parsed, length) = BrokenDownTime::parse_prefix(&self.0, &line[at..]).ok()?;
            let cuts_a_number = line.get(at + length).is_some_and(u8::is_ascii_digit);
            instant(parsed, written).filter(|_| !cuts_a_number)
        })
    }
}

fn instant(mut parsed: BrokenDownTime, written: Timestamp) -> Option<Timestamp> {
    if let Some(counted) = parsed.timestamp() {
        // Any small number in the line would pass for a count of seconds.
        return (counted.as_second() >= 100_000_000).then_some(counted);
    }
    parsed.hour()?;
    let has_year = parsed.year().is_some();
    let offset = parsed.offset().unwrap_or(Offset::UTC);
    let in_year = |parsed: &BrokenDownTime| {
        offset.to_timestamp(parsed.to_datetime().ok().filter(|civil| civil.year() >= 1000)?).ok()
    };
    if has_year {
        return in_year(&parsed);
    }
    // Syslog gives none, so it is the latest in which the line can have been written.
    let latest = written.checked_add(SignedDuration::from_hours(48)).ok()?;
    let last_year = Offset::UTC.to_datetime(latest).year();
    (last_year - 8..=last_year).rev().find_map(|year| {
        parsed.set_year(Some(year)).ok()?;
        in_year(&parsed).filter(|&time| time <= latest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_is_found_wherever_common_logs_put_it() {
        let written: Timestamp = "2025-01-02T00:00:00Z".parse().unwrap();
        for (pattern, line) in [
            ("%d/%b/%Y:%H:%M:%S %z", "10.0.0.1 - - [31/Dec/2024:13:00:05 +0100] \"GET /\" 200"),
            ("%b %e %H:%M:%S", "Dec 31 12:00:05 host sshd[1]: opened"),
            ("%Y-%m-%d %H:%M:%S,%3f", "app-2024-12-31 12:00:05,000 INFO é"),
            ("%s", "[7] 1735646405 up"),
            ("iso8601", "INFO 2024-12-31 13:00:05.000 +0100 up"),
            ("iso8601", "ts=2024-12-31T12:00:05Z next=2030-01-01T00:00:00Z"),
        ] {
            let found = TimePattern::new(pattern).unwrap().find(line, written);
            assert_eq!(
                found.map(|time| time.to_string()).as_deref(),
                Some("2024-12-31T12:00:05Z"),
                "{line}"
            );
        }
    }

    #[test]
    fn a_pattern_that_cannot_give_an_instant_is_refused() {
        for pattern in ["%H:%M:%S", "%Y-%m-%d", "yyyy-MM-dd HH:mm", "%Y-%m-%d %H:%M %J", ""] {
            assert!(TimePattern::new(pattern).is_err(), "{pattern}");
        }
    }
}
