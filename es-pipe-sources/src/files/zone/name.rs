//! Finds a time zone's name in text.

use std::ops::Range;

use jiff::tz::Offset;

use super::abbreviations;

/// How the names in the time zone database start.
const AREAS: &str =
    "Africa America Antarctica Arctic Asia Atlantic Australia Etc Europe Indian Pacific US";

/// A zone as a time names it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::files) enum ZoneName<'a> {
    /// `+02`, or `GMT+02:00`.
    Offset(Offset),
    /// `CEST`.
    Abbreviation(&'a str),
    /// `Europe/Berlin`.
    Place(&'a str),
    /// `Central European Summer Time`.
    SpelledOut,
}

impl<'a> ZoneName<'a> {
    /// The zone that `text` opens with, after any spaces or in brackets, and the bytes that it takes.
    pub(in crate::files) fn at_start(text: &'a str) -> Option<(Self, usize)> {
        let bracketed = text.trim_start_matches([' ', '\u{a0}', '\u{202f}']);
        let inside = bracketed.strip_prefix(['[', '(']);
        let (name, mut rest) = Self::bare(inside.unwrap_or(bracketed))?;
        if inside.is_some() {
            rest = rest.strip_prefix([']', ')'])?;
        }
        let goes_on = |c: char| c.is_alphanumeric() || "_=/-".contains(c);
        let is_a_number = rest.strip_prefix(['.', ':']).is_some_and(starts_with_digit);
        (!rest.starts_with(goes_on) && !is_a_number).then_some((name, text.len() - rest.len()))
    }

    /// The first zone in `text` that has letters in its name, and where it is.
    pub(in crate::files) fn within(text: &'a str) -> Option<(Self, Range<usize>)> {
        let is_start = |at: usize| {
            text[..at].ends_with(|c: char| c.is_ascii_digit() || " ]".contains(c)) || at == 0
        };
        let starts = text.match_indices(|c: char| c.is_ascii_uppercase() || "[(".contains(c));
        starts.filter(|&(at, _)| is_start(at)).find_map(|(at, _)| {
            let (name, length) = Self::at_start(&text[at..])?;
            Some((name, text[..at].trim_end().len()..at + length))
        })
    }

    /// Gives the text after the name too.
    fn bare(text: &'a str) -> Option<(Self, &'a str)> {
        if text.starts_with(['+', '-']) {
            // One digit is more likely a number in the message.
            let (offset, rest) = offset(text)?;
            return (text.len() - rest.len() >= 3).then_some((Self::Offset(offset), rest));
        }
        let (word, rest) = split_while(text, |c| c.is_ascii_alphabetic());
        if rest.starts_with('/') && AREAS.split(' ').any(|area| area == word) {
            let (place, rest) =
                split_while(text, |c| c.is_ascii_alphanumeric() || "/_+-".contains(c));
            return Some((Self::Place(place), rest));
        }
        if let Some((offset, rest)) = offset(rest).filter(|_| matches!(word, "UTC" | "GMT")) {
            return Some((Self::Offset(offset), rest));
        }
        if !abbreviations::offsets(word).is_empty() {
            return Some((Self::Abbreviation(word), rest));
        }
        spelled_out(text).map(|rest| (Self::SpelledOut, rest))
    }
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

fn split_while(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

/// `+2`, `+02`, `+0200` or `+02:00`, and the text after it.
fn offset(text: &str) -> Option<(Offset, &str)> {
    let (digits, rest) = split_while(text.strip_prefix(['+', '-'])?, |c| c.is_ascii_digit());
    let after_colon = rest.strip_prefix(':').filter(|rest| starts_with_digit(rest));
    let (hours, (minutes, rest)) = match (digits.len(), after_colon) {
        (1 | 2, Some(rest)) => (digits, rest.split_at_checked(2)?),
        (1 | 2, None) => (digits, ("0", rest)),
        (4, _) => (&digits[..2], (&digits[2..], rest)),
        _ => return None,
    };
    let hours = hours.parse::<i32>().ok().filter(|&hours| hours <= 14)?;
    let minutes = minutes.parse::<i32>().ok().filter(|&minutes| minutes < 60)?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Some((Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok()?, rest))
}

/// The text after a name such as `Pacific Daylight Time`.
fn spelled_out(text: &str) -> Option<&str> {
    let words = text.split(' ').take(4);
    let mut length = 0;
    for word in words.take_while(|word| word.starts_with(|c: char| c.is_ascii_uppercase())) {
        length += word.len() + 1;
        if matches!(word, "Standard" | "Daylight" | "Summer") {
            return text.get(length..)?.strip_prefix("Time");
        }
    }
    None
}
