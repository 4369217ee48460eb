//! The `format` of a date field that is mapped from rows. Users' indices store it. No I/O.

use std::collections::BTreeSet;
use std::fmt;

use super::look::DateSpelling;

/// Queries spell their dates in these.
const USUAL: &str = "strict_date_optional_time||epoch_millis";
/// Databases and pandas put a space between this and the time.
const YEAR_FIRST: &str = "yyyy-M-d";
/// Any time of day, or none. A pattern's fraction takes only its own number of digits.
const CLOCK: &str = "[ H:mm[:ss[.SSSSSSSSS][.SSSSSSSS][.SSSSSSS][.SSSSSS][.SSSSS][.SSSS][.SSS][.SS][.S]][XXX][XX][X]]";

/// The patterns of the days that a field reads apart from ISO 8601.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct DateFormat(BTreeSet<String>);

impl DateFormat {
    pub(super) fn new(spellings: &BTreeSet<DateSpelling>, is_month_first: bool) -> Self {
        let days = spellings.iter().map(|spelling| spelling.day_pattern(is_month_first));
        Self(days.chain([YEAR_FIRST.into()]).collect())
    }

    /// `None` if the format is of anyone else's making.
    pub(super) fn parse(format: Option<&str>) -> Option<Self> {
        let Some(format) = format else { return Some(Self::default()) };
        let patterns = format.strip_prefix(USUAL)?.split("||").skip(1);
        let days = patterns.map(|pattern| pattern.strip_suffix(CLOCK).map(String::from));
        days.collect::<Option<_>>().map(Self)
    }

    /// `None` if it reads no date that could have either the day or the month first.
    pub(super) fn is_month_first(&self) -> Option<bool> {
        self.0.iter().find_map(|day| match day.get(..2)? {
            "M/" | "M-" => Some(true),
            "d/" | "d-" => Some(false),
            _ => None,
        })
    }

    pub(super) fn reads(&self, spelling: &DateSpelling) -> bool {
        self.0.contains(&spelling.day_pattern(self.is_month_first() == Some(true)))
    }
}

impl fmt::Display for DateFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(USUAL)?;
        self.0.iter().try_for_each(|day| write!(f, "||{day}{CLOCK}"))
    }
}
