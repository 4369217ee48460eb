//! What a cell's text becomes.

use std::fmt;
use std::str::FromStr;

use es_pipe_core::{Error, Result};

use super::date;
use crate::files::push_string;

/// The type of a table's column. It parses from `string`, `int`, `float`, `bool`, `date` and
/// `date:PATTERN`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CellType {
    /// The text as it stands, which is the default.
    Text,
    /// A whole number of any size.
    Int,
    /// A number, with its digits kept. Where cells are not separated by commas, `1,5` is 1.5.
    Float,
    /// `true`, `yes` or `1`, and `false`, `no` or `0`, in any case.
    Bool,
    /// A date or time in any spelling that has one meaning, written as ISO 8601.
    Date,
    /// A date or time in this `strftime` pattern, such as `%d/%m/%Y`, written as ISO 8601.
    DateLike(String),
}

impl CellType {
    /// `Err` completes "the cell …", and leaves `out` as it was.
    #[inline]
    pub(super) fn write(
        &self,
        cell: &str,
        has_decimal_commas: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        match self {
            Self::Text => push_string(out, cell),
            Self::Int => out.extend(integer(cell.trim()).ok_or("is not a whole number")?.bytes()),
            Self::Float => out.extend(float(cell.trim(), has_decimal_commas)?.bytes()),
            Self::Bool => match cell.trim().to_ascii_lowercase().as_str() {
                "true" | "yes" | "y" | "t" | "1" => out.extend(b"true"),
                "false" | "no" | "n" | "f" | "0" => out.extend(b"false"),
                _ => return Err("is neither true nor false"),
            },
            Self::Date => push_string(out, &date::any(cell.trim())?),
            Self::DateLike(pattern) => {
                push_string(
                    out,
                    &date::like(pattern, cell.trim()).ok_or("is not a date in that pattern")?,
                );
            }
        }
        Ok(())
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn unsigned(text: &str) -> (&str, &str) {
    text.strip_prefix('-').map_or(("", text.strip_prefix('+').unwrap_or(text)), |rest| ("-", rest))
}

fn integer(text: &str) -> Option<String> {
    let (sign, digits) = unsigned(text);
    let significant = Some(digits.trim_start_matches('0')).filter(|rest| !rest.is_empty());
    (!digits.is_empty() && is_digits(digits))
        .then(|| format!("{sign}{}", significant.unwrap_or("0")))
}

/// Works on the digits, so that none is rounded away.
fn float(text: &str, has_decimal_commas: bool) -> Result<String, &'static str> {
    let (sign, rest) = unsigned(text);
    let (mantissa, exponent) = rest.split_at(rest.find(['e', 'E']).unwrap_or(rest.len()));
    let (whole, fraction) = match mantissa.split_once(',').filter(|_| has_decimal_commas) {
        Some((whole, fraction))
            if fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0') =>
        {
            return Err("is ambiguous: its comma may mark decimals or thousands");
        }
        parts => parts.or(mantissa.split_once('.')).unwrap_or((mantissa, "")),
    };
    let is_number = is_digits(whole)
        && is_digits(fraction)
        && whole.len() + fraction.len() > 0
        && (exponent.is_empty() || integer(&exponent[1..]).is_some());
    let whole =
        integer(&format!("{sign}0{whole}")).filter(|_| is_number).ok_or("is not a number")?;
    Ok(format!("{whole}{}{fraction}{exponent}", if fraction.is_empty() { "" } else { "." }))
}

impl FromStr for CellType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, pattern) =
            text.split_once(':').map_or((text, None), |(name, rest)| (name, Some(rest)));
        match (name.trim().to_ascii_lowercase().as_str(), pattern) {
            ("string" | "str" | "text" | "keyword", None) => Ok(Self::Text),
            ("int" | "integer" | "long", None) => Ok(Self::Int),
            ("float" | "double" | "number", None) => Ok(Self::Float),
            ("bool" | "boolean", None) => Ok(Self::Bool),
            ("date", None) => Ok(Self::Date),
            ("date", Some(pattern)) => Ok(Self::DateLike(pattern.into())),
            _ => Err(Error::usage(format!(
                "{text:?} is not a type; the types are string, int, float, bool, date and date:PATTERN"
            ))),
        }
    }
}

impl fmt::Display for CellType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text => f.write_str("string"),
            Self::Int => f.write_str("int"),
            Self::Float => f.write_str("float"),
            Self::Bool => f.write_str("bool"),
            Self::Date => f.write_str("date"),
            Self::DateLike(pattern) => write!(f, "date:{pattern}"),
        }
    }
}

/// What a table's empty cells become.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EmptyCells {
    /// An empty string, or `null` in a column of another type.
    #[default]
    Keep,
    /// `null`.
    Null,
    /// No field.
    Omit,
}

impl EmptyCells {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Keep => "keep",
            Self::Null => "null",
            Self::Omit => "omit",
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn numbers_keep_their_digits() {
        assert_eq!(
            integer("+00123456789012345678901234567890").unwrap(),
            "123456789012345678901234567890"
        );
        for (cell, json) in
            [("1.10", "1.10"), ("-.5", "-0.5"), ("007.", "7"), ("1,50", "1.50"), ("1E+3", "1E+3")]
        {
            assert_eq!(float(cell, true).as_deref(), Ok(json));
        }
        for cell in ["1,234", "1.234,5", "NaN", "1e", "-", "."] {
            assert!(float(cell, true).is_err(), "{cell}");
        }
    }

    proptest! {
        #![proptest_config(es_pipe_testkit::seeded(2000))]

        #[test]
        fn a_float_is_what_rust_reads_and_is_json(cell in "[-+0-9.eE]{0,6}") {
            let ours = float(&cell, false).ok();
            prop_assert!(ours.iter().all(|json| serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok()));
            prop_assert_eq!(ours.map(|json| json.parse::<f64>().unwrap()), cell.parse().ok());
        }
    }
}
