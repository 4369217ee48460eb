//! From a wall clock's time to an instant, by the zone that the time names or that the user gave.

mod abbreviations;
mod name;

use es_pipe_core::{Error, Remedy, Result};
use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

pub(super) use self::name::ZoneName;

// Why a time is no one instant. Each completes "the time …".
const AMBIGUOUS: &str =
    "names a time zone that may stand for several, so give the one that is meant";
const UNKNOWN: &str = "names a time zone that this machine's time zone database lacks";
const REPEATED: &str = "came twice in its time zone, as the clocks went back, so give its offset";
const SKIPPED: &str = "never came in its time zone, as the clocks went forward, so give its offset";

/// What would mend a time, given why [`offset_of`] refused it.
pub(super) fn remedy(why: &str) -> Option<Remedy> {
    [AMBIGUOUS, REPEATED, SKIPPED].contains(&why).then_some(Remedy::Set("time_zone"))
}

/// `why` a time was refused, with the abbreviation that it `named` if that is the cause.
pub(super) fn explain(why: &str, named: Option<ZoneName<'_>>) -> String {
    match named {
        Some(ZoneName::Abbreviation(word)) if why == AMBIGUOUS => {
            why.replacen("a time zone that", &format!("the time zone {word}, which"), 1)
        }
        _ => why.into(),
    }
}

/// The zone that the user gave for times that do not settle their own.
#[derive(Debug, Clone)]
pub(super) struct GivenZone {
    pub(super) name: String,
    rules: TimeZone,
}

impl GivenZone {
    pub(super) fn new(text: &str) -> Result<Self> {
        let name = text.trim();
        let whole = ZoneName::at_start(name).filter(|&(_, length)| length == name.len());
        let rules = match whole {
            Some((ZoneName::Offset(offset), _)) => Some(TimeZone::fixed(offset)),
            _ if ["UTC", "GMT", "Z"].iter().any(|utc| utc.eq_ignore_ascii_case(name)) => {
                Some(TimeZone::UTC)
            }
            // An abbreviation such as CET does not say whether the clocks change in summer.
            _ if name.contains('/') => TimeZone::get(name).ok(),
            _ => None,
        };
        let rules = rules.ok_or_else(|| {
            let forms = "give a place such as Europe/Berlin, an offset such as +02:00, or UTC";
            Error::usage(format!("{text:?} is not a known time zone; {forms}"))
        })?;
        Ok(Self { name: name.into(), rules })
    }

    /// The first moment of a day, which is not midnight if the clocks skip that.
    pub(super) fn start_of(&self, day: jiff::civil::Date) -> Option<(DateTime, Offset)> {
        let start = day.to_zoned_datetime(self.rules.clone()).ok()?;
        Some((start.datetime(), start.offset()))
    }

    /// What `abbreviation` means here, at that time or else in another season.
    fn meaning(&self, abbreviation: &str, civil: DateTime) -> Option<Offset> {
        let about = Offset::UTC.to_timestamp(civil).ok()?;
        let meanings = abbreviations::offsets(abbreviation);
        [-1, 1, -120, 120].into_iter().find_map(|days: i64| {
            let moment = about.checked_add(SignedDuration::from_hours(24 * days)).ok()?;
            let known = self.rules.to_offset_info(moment);
            // An offset has no abbreviation, and nor have many places in the database.
            let is_nameless = known.abbreviation().starts_with(['+', '-']);
            let fits = is_nameless && meanings.contains(&known.offset().seconds());
            (fits || known.abbreviation() == abbreviation).then_some(known.offset())
        })
    }
}

/// The offset of a time that has none in digits. With no zone at all, it is in UTC.
pub(super) fn offset_of(
    civil: DateTime,
    named: Option<ZoneName<'_>>,
    given: Option<&GivenZone>,
) -> Result<Offset, &'static str> {
    match (named, given) {
        (None, None) => Ok(Offset::UTC),
        (Some(ZoneName::Offset(offset)), _) => Ok(offset),
        (Some(ZoneName::Place(place)), _) => {
            only_offset(&TimeZone::get(place).map_err(|_| UNKNOWN)?, civil)
        }
        (Some(ZoneName::Abbreviation(word)), _) => {
            match (given.and_then(|zone| zone.meaning(word, civil)), abbreviations::offsets(word)) {
                (Some(offset), _) => Ok(offset),
                (None, &[only]) => Offset::from_seconds(only).map_err(|_| UNKNOWN),
                (None, _) => Err(AMBIGUOUS),
            }
        }
        (Some(ZoneName::SpelledOut), None) => Err(AMBIGUOUS),
        (Some(ZoneName::SpelledOut) | None, Some(zone)) => only_offset(&zone.rules, civil),
    }
}

fn only_offset(zone: &TimeZone, civil: DateTime) -> Result<Offset, &'static str> {
    match zone.to_ambiguous_timestamp(civil).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok(offset),
        AmbiguousOffset::Fold { .. } => Err(REPEATED),
        AmbiguousOffset::Gap { .. } => Err(SKIPPED),
    }
}
