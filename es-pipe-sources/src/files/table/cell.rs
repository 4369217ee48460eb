//! What a cell's text becomes.

use std::fmt;
use std::str::FromStr;

use es_pipe_core::plumbing::push_string;
use es_pipe_core::{Error, Remedy, Result};

use super::number::{self, Decimals};
use super::{convention, date};
use crate::files::zone;

/// How a table spells its values.
#[derive(Debug, Clone, Copy)]
pub(super) struct Spelling {
    pub(super) decimals: Decimals,
    /// Version 1 of a job rejected such dates, and its positions depend on that.
    pub(super) has_kibana_dates: bool,
}

/// Whether this is how R, pandas, a spreadsheet or a database writes that a number or a date has no
/// value.
pub fn is_missing(cell: &str) -> bool {
    const MARKS: [&str; 10] =
        ["NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "null", "None", "\\N", "-"];
    let cell = cell.trim();
    MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(cell)) || cell.starts_with("0000-00-00")
}

/// `inf` in any program's spelling, as the text that a query or a Parquet file gives for it.
pub fn infinity(cell: &str) -> Option<&'static str> {
    let (sign, word) = number::unsigned(cell.trim());
    let is_infinite = word.eq_ignore_ascii_case("inf") || word.eq_ignore_ascii_case("infinity");
    is_infinite.then_some(if sign.is_empty() { "Infinity" } else { "-Infinity" })
}

/// What would mend a cell, given why [`CellType::write`] refused it.
pub(super) fn remedy(why: &str, column: &str) -> Option<Remedy> {
    match why {
        number::AMBIGUOUS | convention::OTHER_MARK => Some(Remedy::Set("decimal_mark")),
        date::AMBIGUOUS | convention::OTHER_ORDER => {
            Some(Remedy::SetTo("column_type", format!("{column}=date:%d/%m/%Y")))
        }
        _ => zone::remedy(why),
    }
}

/// The type of a table's column. It parses from `string`, `int`, `float`, `bool`, `date` and
/// `date:PATTERN`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CellType {
    /// The text as it stands, which is the default.
    Text,
    /// A whole number of any size.
    Int,
    /// A number in any spelling that has one meaning, such as `1,5` or `1,234.5`, with its digits kept.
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
        Spelling { decimals, has_kibana_dates }: Spelling,
        out: &mut Vec<u8>,
    ) -> Result<(), &'static str> {
        match self {
            Self::Text => push_string(out, cell),
            Self::Int => out.extend(number::integer(cell.trim(), decimals)?.bytes()),
            Self::Float => out.extend(number::float(cell.trim(), decimals)?.bytes()),
            Self::Bool => match cell.trim().to_ascii_lowercase().as_str() {
                "true" | "yes" | "y" | "t" | "1" => out.extend(b"true"),
                "false" | "no" | "n" | "f" | "0" => out.extend(b"false"),
                _ => return Err("is neither true nor false"),
            },
            Self::Date if has_kibana_dates && cell.contains(" @ ") => {
                push_string(out, &date::any(&cell.trim().replacen(" @ ", " ", 1))?);
            }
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
    pub(in crate::files) fn name(self) -> &'static str {
        match self {
            Self::Keep => "keep",
            Self::Null => "null",
            Self::Omit => "omit",
        }
    }
}
