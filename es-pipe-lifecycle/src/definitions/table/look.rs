//! What a server can make of one value as it stands. No I/O.

use es_pipe_sources::table::{infinity, is_missing, is_number, may_have_thousands};
use jiff::civil::Date;

/// A `double` holds every whole number up to this one.
pub(super) const EXACT_IN_A_DOUBLE: u64 = 1 << 53;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    Empty,
    /// It stands for no number or date, or for one that no index holds, such as infinity.
    Odd,
    Whole,
    /// A whole number that a `long` holds and a `double` does not.
    Wide,
    Decimal,
    /// Text such as `1.250`, which a server takes for a decimal.
    PointBeforeThree,
    /// Text such as `0,75` or `1 400`, which is a number to people and not to a server.
    LocalNumber,
    Boolean,
    /// Text such as `True`, which is a boolean to people and not to a server.
    CapitalBoolean,
    Date,
    /// A date such as `31/01/2025`. Its pattern has the day first, and so have the next two's.
    DayFirst,
    MonthFirst,
    EitherFirst,
    Text,
    Object,
    /// An array that a server may want to take for an embedding.
    Vector,
}

/// How a date that is not ISO 8601 is written.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct DateSpelling {
    /// Its pattern without the time, with the day before the month unless the year is first.
    day: String,
    pub(super) has_offset: bool,
}

impl DateSpelling {
    pub(super) fn day_pattern(&self, is_month_first: bool) -> String {
        match is_month_first {
            true => self.day.replace("d/M/", "M/d/").replace("d-M-", "M-d-"),
            false => self.day.clone(),
        }
    }
}

/// A set of looks.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Looks(u32);

impl Looks {
    pub(super) fn add(&mut self, look: Look) {
        self.0 |= 1 << look as u32;
    }

    pub(super) fn has(self, look: Look) -> bool {
        self.0 & (1 << look as u32) != 0
    }

    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether nothing settles what `1.250` means, in a table where it `may_group` thousands.
    pub(super) fn may_have_thousands(self, may_group: bool) -> bool {
        may_group && self.has(Look::PointBeforeThree) && !self.has(Look::Decimal)
    }

    /// Whether it has some of these, and apart from them only empty and odd cells.
    pub(super) fn are(self, looks: &[Look]) -> bool {
        let mut allowed = Self::default();
        looks.iter().for_each(|&look| allowed.add(look));
        let has_some = self.0 & allowed.0 != 0;
        allowed.add(Look::Empty);
        allowed.add(Look::Odd);
        has_some && self.0 & !allowed.0 == 0
    }
}

/// `json` is a number as JSON spells it.
pub(super) fn of_number(json: &str) -> Look {
    match json.parse::<i64>() {
        Ok(whole) if whole.unsigned_abs() > EXACT_IN_A_DOUBLE => Look::Wide,
        Ok(_) => Look::Whole,
        Err(_) if json.parse().is_ok_and(f64::is_finite) => Look::Decimal,
        Err(_) => Look::Odd,
    }
}

/// Gives a date's spelling too, unless it is ISO 8601. Only `untyped` text can be a number or a
/// boolean.
pub(super) fn of_text(text: &str, is_untyped: bool) -> (Look, Option<DateSpelling>) {
    let look = match text {
        "" => Look::Empty,
        // The commonest cell that is not plain text.
        _ if is_untyped && text.bytes().all(|byte| byte.is_ascii_digit()) => of_digits(text),
        _ if text.trim().is_empty() || is_missing(text) || infinity(text).is_some() => Look::Odd,
        "true" | "false" if is_untyped => Look::Boolean,
        "True" | "False" | "TRUE" | "FALSE" if is_untyped => Look::CapitalBoolean,
        _ => match of_date(text) {
            Some(date) => return date,
            None if is_untyped => of_digits(text),
            None => Look::Text,
        },
    };
    (look, None)
}

/// Codes and phone numbers are text: `00123`, `+4420`, `12E3`, and more digits than a `long` has.
fn of_digits(text: &str) -> Look {
    let trimmed = text.trim_matches(' ');
    let size = trimmed.strip_prefix('-').unwrap_or(trimmed);
    match size.as_bytes() {
        [b'0', b'0'..=b'9', ..] => return Look::Text,
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {}
        _ => return Look::Text,
    }
    if size.bytes().all(|byte| byte.is_ascii_digit()) {
        return match of_number(trimmed) {
            // A server takes spaces around a `double`, and not around a `long`.
            Look::Whole if trimmed != text => Look::Decimal,
            look @ (Look::Whole | Look::Wide) if trimmed == text => look,
            _ => Look::Text,
        };
    }
    match size.parse::<f64>() {
        Ok(_) if !size.contains(['.', '+', '-']) => Look::Text,
        Ok(_) if may_have_thousands(size) => Look::PointBeforeThree,
        Ok(number) if number.is_finite() => Look::Decimal,
        Err(_) if is_number(size) => Look::LocalNumber,
        _ => Look::Text,
    }
}

/// `None` unless it has the shape of a date. One that no calendar has is odd.
fn of_date(text: &str) -> Option<(Look, Option<DateSpelling>)> {
    let (first, rest) = take_digits(text)?;
    let mark = rest.chars().next().filter(|mark| matches!(mark, '-' | '/' | '.'))?;
    let (second, rest) = take_digits(&rest[1..])?;
    let (third, time) = take_digits(rest.strip_prefix(mark)?)?;
    let exists = |year: &str, month: &str, day: &str| {
        Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
    };
    let look = match (first.len(), second.len(), third.len()) {
        (4, 1..=2, 1..=2) => exists(first, second, third).map(|_| Look::Date),
        (1..=2, 1..=2, 4) => match (exists(third, second, first), exists(third, first, second)) {
            (None, Some(_)) if mark == '.' => return None,
            (day_first, _) if mark == '.' => day_first.map(|_| Look::Date),
            (Some(_), Some(_)) => Some(Look::EitherFirst),
            (Some(_), None) => Some(Look::DayFirst),
            (None, month_first) => month_first.map(|_| Look::MonthFirst),
        },
        _ => return None,
    };
    let spelled = |has_offset| {
        let day = match first.len() {
            4 => format!("yyyy{mark}M{mark}d"),
            _ => format!("d{mark}M{mark}yyyy"),
        };
        DateSpelling { day, has_offset }
    };
    let has_iso_date = mark == '-' && (first.len(), second.len(), third.len()) == (4, 2, 2);
    let spelling = match time.split_at_checked(1) {
        None if time.is_empty() => (!has_iso_date).then(|| spelled(false)),
        Some(("T", clock)) if has_iso_date && clock.find(':') == Some(2) => {
            has_offset(clock).map(|_| None)?
        }
        Some((" ", clock)) => Some(spelled(has_offset(clock)?)),
        _ => return None,
    };
    Some(look.map_or((Look::Odd, None), |look| (look, spelling)))
}

/// `None` unless it is a time of day, such as `09:30`, `9:30:00.25` or `09:30:00+01:00`.
fn has_offset(clock: &str) -> Option<bool> {
    let is_below = |digits: &str, limit: u8| digits.parse().is_ok_and(|number: u8| number < limit);
    // How long the minutes or seconds are that `text` starts with, their colon included.
    let sixtieths = |text: &str| {
        let (digits, _) = take_digits(text.strip_prefix(':')?)?;
        (digits.len() == 2 && is_below(digits, 60)).then_some(3)
    };
    let (_, rest) = take_digits(clock).filter(|(hour, _)| hour.len() < 3 && is_below(hour, 24))?;
    let mut rest = &rest[sixtieths(rest)?..];
    if let Some(length) = sixtieths(rest) {
        rest = &rest[length..];
        if let Some((fraction, after)) = rest.strip_prefix('.').and_then(take_digits) {
            rest = (fraction.len() <= 9).then_some(after)?;
        }
    }
    if matches!(rest, "" | "Z") {
        return Some(rest == "Z");
    }
    let (digits, minutes) = take_digits(rest.strip_prefix(['+', '-'])?)?;
    let is_offset = match (digits.len(), minutes) {
        (2, "") => true,
        (2, _) => sixtieths(minutes) == Some(minutes.len()),
        (4, "") => is_below(&digits[2..], 60),
        _ => false,
    };
    (is_offset && is_below(&digits[..2], 18)).then_some(true)
}

/// The digits that `text` starts with, if it does, and the rest.
fn take_digits(text: &str) -> Option<(&str, &str)> {
    let length = text.bytes().take_while(u8::is_ascii_digit).count();
    (length > 0).then(|| text.split_at(length))
}
