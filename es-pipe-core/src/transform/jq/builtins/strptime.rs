//! Reading a date, as the GNU C library does in the C locale.

use std::ops::RangeInclusive;

use super::time::{Fields, MONTHS, Moment, WEEKDAYS, expansion, unsupported};
use crate::transform::jq::limits;

pub(super) struct Reading<'t> {
    pub(super) fields: Fields,
    pub(super) weekday: Option<i64>,
    pub(super) day_of_year: Option<i64>,
    /// What follows the date, from a space on.
    pub(super) rest: &'t str,
    has_year: bool,
    has_month: bool,
    has_twelve_hours: bool,
    is_afternoon: bool,
}

fn is_space(letter: char) -> bool {
    matches!(letter, ' ' | '\t'..='\r')
}

/// The letter of the conversion that follows a `%`. Flags for padding mean nothing here.
fn conversion(format: &mut std::str::Chars<'_>) -> Option<char> {
    format.find(|letter| !"-_0^".contains(*letter))
}

/// `Err` names a conversion that is not supported.
pub(super) fn check(format: &str) -> Result<(), String> {
    limits::scan(format.len());
    let mut letters = format.chars();
    while letters.any(|letter| letter == '%') {
        match conversion(&mut letters) {
            Some(known)
                if "YymBbhdejAauwHkIlpMSszZnt%".contains(known) || expansion(known).is_some() => {}
            other => return Err(unsupported(format, other)),
        }
    }
    Ok(())
}

pub(super) fn parse<'t>(text: &'t str, format: &str) -> Option<Reading<'t>> {
    let mut read = Reading {
        fields: Fields::UNSET,
        weekday: None,
        day_of_year: None,
        rest: text,
        has_year: false,
        has_month: false,
        has_twelve_hours: false,
        is_afternoon: false,
    };
    read.follow(format)?;
    if read.has_twelve_hours && read.is_afternoon {
        read.fields.hour += 12;
    }
    if read.has_year || read.has_month || read.fields.day != 0 {
        read.complete_the_date();
    }
    (read.rest.is_empty() || read.rest.starts_with(is_space)).then_some(read)
}

impl Reading<'_> {
    fn follow(&mut self, format: &str) -> Option<()> {
        let mut letters = format.chars();
        while let Some(letter) = letters.next() {
            match letter {
                '%' => self.convert(conversion(&mut letters)?)?,
                _ if is_space(letter) => self.skip_spaces(),
                _ => self.rest = self.rest.strip_prefix(letter)?,
            }
        }
        Some(())
    }

    fn convert(&mut self, conversion: char) -> Option<()> {
        self.has_year |= matches!(conversion, 'Y' | 'y' | 's');
        self.has_month |= matches!(conversion, 'm' | 'B' | 'b' | 'h' | 's');
        match conversion {
            'Y' => self.fields.year = self.number(0..=9999)?,
            'y' => self.fields.year = (self.number(0..=99)? + 31) % 100 + 1969,
            'm' => self.fields.month = self.number(1..=12)? - 1,
            'B' | 'b' | 'h' => self.fields.month = self.name(&MONTHS)?,
            'd' | 'e' => self.fields.day = self.number(1..=31)?,
            'j' => self.day_of_year = Some(self.number(1..=366)? - 1),
            'A' | 'a' => self.weekday = Some(self.name(&WEEKDAYS)?),
            'u' => self.weekday = Some(self.number(1..=7)? % 7),
            'w' => self.weekday = Some(self.number(0..=6)?),
            'H' | 'k' => (self.fields.hour, self.has_twelve_hours) = (self.number(0..=23)?, false),
            'I' | 'l' => {
                (self.fields.hour, self.has_twelve_hours) = (self.number(1..=12)? % 12, true)
            }
            'p' => self.is_afternoon = self.name(&["AM", "PM"])? == 1,
            'M' => self.fields.minute = self.number(0..=59)?,
            'S' => self.fields.second = self.number(0..=61)?,
            's' => {
                let (digits, rest) =
                    self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
                self.fields =
                    Moment::local(digits.parse().ok().filter(|seconds| *seconds < 1 << 55)?).fields;
                self.rest = rest;
            }
            'z' => self.skip_offset()?,
            'Z' => {
                self.skip_spaces();
                self.rest = self.rest.trim_start_matches(|letter| !is_space(letter));
            }
            'n' | 't' => self.skip_spaces(),
            '%' => self.rest = self.rest.strip_prefix('%')?,
            _ => self.follow(expansion(conversion)?)?,
        }
        Some(())
    }

    fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start_matches(is_space);
    }

    /// Takes digits for as long as another could still fit.
    fn number(&mut self, allowed: RangeInclusive<i64>) -> Option<i64> {
        self.skip_spaces();
        let mut number = self.digit()?;
        for _ in 0..allowed.end().ilog10() {
            if number * 10 <= *allowed.end()
                && let Some(digit) = self.digit()
            {
                number = number * 10 + digit;
            }
        }
        allowed.contains(&number).then_some(number)
    }

    fn digit(&mut self) -> Option<i64> {
        let digit = self.rest.chars().next()?.to_digit(10)?;
        self.rest = &self.rest[1..];
        Some(digit.into())
    }

    /// Takes one of `names`, whole or as its first three letters, and gives its number.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        for (number, name) in (0..).zip(names) {
            for spelling in [name, name.get(..3).unwrap_or(name)] {
                if let Some((start, rest)) = self.rest.split_at_checked(spelling.len())
                    && start.eq_ignore_ascii_case(spelling)
                {
                    self.rest = rest;
                    return Some(number);
                }
            }
        }
        None
    }

    /// jq reads an offset, but does not apply it.
    fn skip_offset(&mut self) -> Option<()> {
        self.skip_spaces();
        if let Some(rest) = self.rest.strip_prefix('Z') {
            self.rest = rest;
            return Some(());
        }
        self.rest = self.rest.strip_prefix(['+', '-'])?;
        self.digit().and(self.digit())?;
        self.rest = self.rest.strip_prefix(':').unwrap_or(self.rest);
        match self.digit() {
            Some(tens) => self.digit().filter(|_| tens < 6).map(drop),
            None => Some(()),
        }
    }

    /// Works out the parts of the date that were not given from those that were.
    fn complete_the_date(&mut self) {
        let new_year = Fields { year: self.fields.year, day: 1, ..Fields::UNSET }.clock();
        if let Some(days) = self.day_of_year {
            let named = Moment::utc(new_year + days * 86_400).fields;
            self.fields.month = if self.has_month { self.fields.month } else { named.month };
            self.fields.day = if self.fields.day != 0 { self.fields.day } else { named.day };
        }
        let midnight = Fields { hour: 0, minute: 0, second: 0, ..self.fields }.clock();
        self.weekday.get_or_insert(Moment::utc(midnight).weekday());
        self.day_of_year.get_or_insert((midnight - new_year) / 86_400);
    }
}
