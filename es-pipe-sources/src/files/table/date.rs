//! Dates as people type them, rewritten as ISO 8601.

use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;

pub(super) const AMBIGUOUS: &str = "is ambiguous without a pattern: either number may be the day";
const UNAMBIGUOUS: [&str; 10] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%B %d, %Y",
    "%b %d, %Y",
    "%b %d %Y",
];
const EITHER_WAY: [[&str; 2]; 2] = [["%d/%m/%Y", "%m/%d/%Y"], ["%d-%m-%Y", "%m-%d-%Y"]];
const TIMES: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];

/// `Err` completes "the cell …".
pub(super) fn any(text: &str) -> Result<String, &'static str> {
    if let Ok(pieces) = Pieces::parse(text) {
        // Elasticsearch reads no zone name, and without an offset the time would change.
        if pieces.time_zone_annotation().is_none() {
            return Ok(pieces.to_string());
        }
    }
    let with_any_time =
        |date: &str| TIMES.iter().find_map(|time| like(&format!("{date}{time}"), text));
    if let Some(date) = UNAMBIGUOUS.into_iter().find_map(with_any_time) {
        return Ok(date);
    }
    let mut readings = EITHER_WAY.into_iter().flatten().filter_map(with_any_time);
    let first = readings.next().ok_or("is not a date with a four-digit year")?;
    if readings.all(|other| other == first) {
        return Ok(first);
    }
    Err(AMBIGUOUS)
}

pub(super) fn like(pattern: &str, text: &str) -> Option<String> {
    // `strptime` cannot read a zone's name, so the cell is tried without it too.
    let pattern = pattern.strip_suffix("%Z").map_or(pattern, str::trim_end);
    let parsed = match pattern.split_once(" %Z") {
        Some((before, after)) => strtime::parse([before, after].concat(), text).ok()?,
        None => strtime::parse(pattern, text).ok()?,
    };
    // A year of two digits would match `%Y`, and land in antiquity.
    let mut pieces = Pieces::from(parsed.to_date().ok().filter(|date| date.year() >= 1000)?);
    if parsed.hour().is_some() {
        pieces = pieces.with_time(parsed.to_time().ok()?);
    }
    if let Some(offset) = parsed.offset() {
        pieces = pieces.with_offset(offset);
    }
    Some(pieces.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_day_agree() {
        for text in [
            "2024-03-25",
            "2024/3/25",
            "25.03.2024",
            "25 MAR 2024",
            "March 25, 2024",
            "3/25/2024",
            "25/03/2024",
        ] {
            assert_eq!(any(text).as_deref(), Ok("2024-03-25"), "{text}");
        }
        assert_eq!(any("3/25/2024 1:05 PM").as_deref(), Ok("2024-03-25T13:05:00"));
        assert_eq!(
            any("2024-03-25 13:05:00.5+02:00").as_deref(),
            Ok("2024-03-25T13:05:00.5+02:00")
        );
    }

    #[test]
    fn a_date_with_two_meanings_needs_its_pattern() {
        assert!(any("01/02/2024").unwrap_err().contains("ambiguous"));
        assert!(any("01/02/24").is_err() && any("2024-02-30").is_err());
        assert_eq!(like("%d/%m/%Y", "01/02/2024").unwrap(), "2024-02-01");
    }
}
