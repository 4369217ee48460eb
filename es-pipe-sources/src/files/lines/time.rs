//! Finds the time in a log's line.

use std::sync::LazyLock;

use es_pipe_core::{Error, Remedy, Result};
use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use crate::files::zone::{self, GivenZone, ZoneName};

/// How far into a record its time may start.
const REACH: usize = 256;
const ISO_NAME: &str = "iso8601";

static ISO: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let clock = "[0-9]{2}:[0-9]{2}(:[0-9]{2}([.,][0-9]{1,9})?)?";
    let offset = "Z|[+-][0-9]{2}(:?[0-9]{2})?";
    Regex::new(&format!("[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T ]{clock}({offset})?")).ok()
});

/// `iso8601`, or a `strftime` pattern.
#[derive(Debug, Clone)]
pub(in crate::files) struct TimePattern(String);

/// A time as a line has it.
struct ClockTime<'a> {
    civil: DateTime,
    zone: Option<ZoneName<'a>>,
}

impl TimePattern {
    pub(super) fn new(text: &str) -> Result<Self> {
        if text.eq_ignore_ascii_case(ISO_NAME) {
            return Ok(Self(ISO_NAME.into()));
        }
        let pattern = Self(text.into());
        let now = Timestamp::now();
        let example =
            BrokenDownTime::from(&now.to_zoned_datetime(TimeZone::UTC)).to_string(text).ok();
        if example.is_some_and(|example| pattern.search(&example, now).is_some()) {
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

    /// The first time in the record's first line, if it has one. `Err` completes "the time …".
    pub(super) fn find(
        &self,
        record: &str,
        written: Timestamp,
        given: Option<&GivenZone>,
    ) -> Result<Option<Timestamp>, &'static str> {
        let line = record.split('\n').next().unwrap_or_default();
        let Some((time, rest)) = self.search(line, written) else { return Ok(None) };
        let ClockTime { civil, zone } = time.completed_by(rest);
        Ok(zone::offset_of(civil, zone, given)?.to_timestamp(civil).ok())
    }

    /// Why [`Self::find`] refused a record's time, in full.
    pub(super) fn explain(&self, why: &str, record: &str, written: Timestamp) -> String {
        let line = record.split('\n').next().unwrap_or_default();
        let found = self.search(line, written);
        zone::explain(why, found.and_then(|(time, rest)| time.completed_by(rest).zone))
    }

    /// The time as jobs before version 3 read it: in UTC, unless the pattern covers an offset.
    pub(super) fn find_ignoring_names(
        &self,
        record: &str,
        written: Timestamp,
    ) -> Option<Timestamp> {
        let (time, rest) = self.search(record.split('\n').next()?, written)?;
        let spaced = match ZoneName::at_start(rest) {
            Some((name, 6 | 7))
                if self.0 == ISO_NAME && matches!(rest.get(..2), Some(" +" | " -")) =>
            {
                Some(name)
            }
            _ => None,
        };
        let offset = match time.zone.or(spaced) {
            Some(ZoneName::Offset(offset)) => offset,
            _ => Offset::UTC,
        };
        offset.to_timestamp(time.civil).ok()
    }

    /// Gives the text after the time too.
    fn search<'a>(&self, line: &'a str, written: Timestamp) -> Option<(ClockTime<'a>, &'a str)> {
        if self.0 == ISO_NAME {
            return iso_time(line);
        }
        let bytes = line.as_bytes();
        let is_in_a_word =
            |at: usize| at > 0 && bytes[at - 1..=at].iter().all(u8::is_ascii_alphanumeric);
        let mut starts = (0..line.len().min(REACH)).filter(|&at| !is_in_a_word(at));
        starts.find_map(|at| self.at_start(line.get(at..)?, written))
    }

    fn at_start<'a>(&self, text: &'a str, written: Timestamp) -> Option<(ClockTime<'a>, &'a str)> {
        let (parsed, length) = self.parse_prefix(text)?;
        let (matched, rest) = text.split_at_checked(length)?;
        if rest.starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        if let Some(counted) = parsed.timestamp() {
            // Any small number in the line would pass for a count of seconds.
            let civil = Offset::UTC.to_datetime(counted);
            let time = ClockTime { civil, zone: Some(ZoneName::Offset(Offset::UTC)) };
            return (counted.as_second() >= 100_000_000).then_some((time, rest));
        }
        // A pattern may spell out a zone's name, as it does any other text.
        let named = || ZoneName::within(matched).map(|(name, _)| name);
        let zone = parsed.offset().map(ZoneName::Offset).or_else(named);
        Some((ClockTime { civil: civil_time(parsed, written)?, zone }, rest))
    }

    /// `strptime` cannot read `%Z`, so the zone's name is put in its place.
    fn parse_prefix(&self, text: &str) -> Option<(BrokenDownTime, usize)> {
        let Some((before, after)) = self.0.split_once("%Z") else {
            return BrokenDownTime::parse_prefix(&self.0, text).ok();
        };
        let (_, start) = BrokenDownTime::parse_prefix(before, text).ok()?;
        let (_, length) = ZoneName::at_start(text.get(start..)?)?;
        let name = &text[start..start + length];
        BrokenDownTime::parse_prefix(format!("{before}{name}{after}"), text).ok()
    }
}

impl<'a> ClockTime<'a> {
    /// Takes what the pattern left out from the text after the time: AM or PM, and the zone.
    fn completed_by(mut self, rest: &'a str) -> Self {
        if self.zone.is_some() {
            return self;
        }
        let is_digit = |c: char| c.is_ascii_digit();
        let fraction = rest.strip_prefix(['.', ',', ':']).filter(|it| it.starts_with(is_digit));
        let mut rest = fraction.unwrap_or(rest).trim_start_matches(is_digit);
        for (mark, first_hour) in [(" AM", 0), (" PM", 12)] {
            if let Some(after) = rest.strip_prefix(mark)
                && !after.starts_with(char::is_alphanumeric)
            {
                if let hour @ 1..=12 = self.civil.hour() {
                    let changed = self.civil.with().hour(first_hour + hour % 12).build();
                    self.civil = changed.unwrap_or(self.civil);
                }
                rest = after;
            }
        }
        Self { zone: ZoneName::at_start(rest).map(|(name, _)| name), ..self }
    }
}

fn iso_time(line: &str) -> Option<(ClockTime<'_>, &str)> {
    let found = ISO.as_ref()?.find(line).filter(|found| found.start() < REACH)?;
    let pieces = Pieces::parse(found.as_str()).ok()?;
    let civil = pieces.date().to_datetime(pieces.time()?);
    let zone = pieces.to_numeric_offset().map(ZoneName::Offset);
    Some((ClockTime { civil, zone }, &line[found.end()..]))
}

fn civil_time(mut parsed: BrokenDownTime, written: Timestamp) -> Option<DateTime> {
    parsed.hour()?;
    let in_year =
        |parsed: &BrokenDownTime| parsed.to_datetime().ok().filter(|civil| civil.year() >= 1000);
    if parsed.year().is_some() {
        return in_year(&parsed);
    }
    // Syslog gives none, so it is the latest in which the line can have been written.
    let latest = Offset::UTC.to_datetime(written.checked_add(SignedDuration::from_hours(48)).ok()?);
    (latest.year() - 8..=latest.year()).rev().find_map(|year| {
        parsed.set_year(Some(year)).ok()?;
        in_year(&parsed).filter(|&civil| civil <= latest)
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
            let found = TimePattern::new(pattern).unwrap().find(line, written, None).unwrap();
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
