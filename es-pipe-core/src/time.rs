//! Instants as documents spell them.

use std::fmt;

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

/// An instant, to the nanosecond, with the UTC offset it was written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Time {
    instant: Timestamp,
    offset: Offset,
}

impl Time {
    /// Reads an ISO 8601 date or time, or a count since the Unix epoch.
    ///
    /// A time without an offset is in UTC, as in Elasticsearch, whatever the host's zone. A
    /// count's unit follows from its size: seconds below 10¹¹, then milliseconds below 10¹⁴,
    /// microseconds below 10¹⁷, and nanoseconds. It may have a decimal fraction. A time that only
    /// names its zone, as `CEST` or `[Europe/Paris]`, is not read.
    ///
    /// ```
    /// # use es_pipe_core::Time;
    /// let nanos = |text| Time::parse(text).map(Time::unix_nanos);
    /// assert_eq!(nanos("2024-03-01T13:00:00.5+01:00"), Some(1_709_294_400_500_000_000));
    /// assert_eq!(nanos("1709294400500"), Some(1_709_294_400_500_000_000));
    /// assert_eq!(nanos("yesterday"), None);
    /// ```
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        match epoch_nanos(text) {
            Some(nanos) => Self::from_unix_nanos(nanos),
            None => Self::parse_iso(text),
        }
    }

    /// The instant so many nanoseconds after the Unix epoch, if it lies in years -9999 to 9999.
    pub fn from_unix_nanos(nanos: i128) -> Option<Self> {
        Timestamp::from_nanosecond(nanos).ok().map(Self::from)
    }

    /// Nanoseconds since the Unix epoch.
    pub fn unix_nanos(self) -> i128 {
        self.instant.as_nanosecond()
    }

    /// The instant.
    pub fn timestamp(self) -> Timestamp {
        self.instant
    }

    /// The offset from UTC that the time was written in.
    pub fn offset(self) -> Offset {
        self.offset
    }

    fn parse_iso(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        let offset = match pieces.to_numeric_offset() {
            Some(offset) => offset,
            // A zone's name alone would need its rules, and UTC would be a wrong guess.
            None if pieces.time_zone_annotation().is_some() => return None,
            None => Offset::UTC,
        };
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Some(Self { instant: offset.to_timestamp(civil).ok()?, offset })
    }
}

/// Works on the digits, since an `f64` cannot hold nanoseconds.
fn epoch_nanos(text: &str) -> Option<i128> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let whole: u64 = whole.parse().ok()?;
    let places = match whole {
        ..100_000_000_000 => 9,
        100_000_000_000..100_000_000_000_000 => 6,
        100_000_000_000_000..100_000_000_000_000_000 => 3,
        _ => 0,
    };
    let mut fraction = fraction.chars().chain(std::iter::repeat('0')).take(places);
    let nanos = fraction.try_fold(i128::from(whole), |sum, digit| {
        Some(sum * 10 + i128::from(digit.to_digit(10)?))
    })?;
    Some(if digits.len() < text.len() { -nanos } else { nanos })
}

impl From<Timestamp> for Time {
    fn from(instant: Timestamp) -> Self {
        Self { instant, offset: Offset::UTC }
    }
}

/// RFC 3339, in UTC.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.instant.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_instant_agree() {
        for text in [
            "2024-03-01T12:00:00.25Z",
            "2024-03-01 12:00:00,250",
            "2024-03-01t06:30:00.250000000-0530",
            "1709294400.25",
            "1709294400250",
            "1709294400250000",
            "1709294400250000000",
        ] {
            let nanos = Time::parse(text).map(Time::unix_nanos);
            assert_eq!(nanos, Some(1_709_294_400_250_000_000), "{text}");
        }
    }

    #[test]
    fn ambiguous_text_is_no_time() {
        for text in [
            "",
            "01/02/2024",
            "1.2.3",
            "2024-03-01T12:00[Europe/Paris]",
            "2024-03-01 12:00:00 CET",
            "-",
        ] {
            assert_eq!(Time::parse(text), None, "{text}");
        }
    }
}
