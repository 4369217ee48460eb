//! The keys that documents are sorted by, and their values.

use std::cmp::Ordering;
use std::str::FromStr;

use es_pipe_core::{Error, Result};
use serde_json::{Value, json};

/// One key of an [`IndexSource`](super::IndexSource)'s sort.
///
/// It parses from `field`, `field:asc` or `field:desc`. Documents that lack the field come last.
///
/// ```
/// # use es_pipe_sources::SortKey;
/// assert_eq!("price:desc".parse::<SortKey>()?, SortKey::descending("price"));
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SortKey(pub(super) Key);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Key {
    Field { name: String, descending: bool },
    Dsl(Value),
}

impl SortKey {
    /// The field's values, from the least.
    pub fn ascending(field: impl Into<String>) -> Self {
        Self(Key::Field { name: field.into(), descending: false })
    }

    /// The field's values, from the greatest.
    pub fn descending(field: impl Into<String>) -> Self {
        Self(Key::Field { name: field.into(), descending: true })
    }

    /// One element of a search's `sort`, sent as it is. As the first key, it gives no position that
    /// outlasts a snapshot.
    pub fn dsl(sort: Value) -> Self {
        Self(Key::Dsl(sort))
    }

    /// The field, unless this is [DSL](Self::dsl).
    pub fn field(&self) -> Option<&str> {
        match &self.0 {
            Key::Field { name, .. } => Some(name),
            Key::Dsl(_) => None,
        }
    }

    pub(super) fn names_several_fields(&self) -> bool {
        matches!(&self.0, Key::Dsl(Value::Object(fields)) if fields.len() > 1)
    }

    pub(super) fn is_descending(&self) -> bool {
        matches!(self.0, Key::Field { descending: true, .. })
    }

    pub(super) fn to_json(&self) -> Value {
        match &self.0 {
            Key::Field { name, descending } => {
                json!({name: {"order": if *descending { "desc" } else { "asc" }}})
            }
            Key::Dsl(sort) => sort.clone(),
        }
    }
}

impl FromStr for SortKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (field, order) = text.rsplit_once(':').unwrap_or((text, "asc"));
        match (field.trim(), order.trim().to_ascii_lowercase().as_str()) {
            (field, "asc") if !field.is_empty() => Ok(Self::ascending(field)),
            (field, "desc") if !field.is_empty() => Ok(Self::descending(field)),
            _ => Err(Error::usage(format!(
                "{text:?} is not a sort: write FIELD, FIELD:asc or FIELD:desc"
            ))),
        }
    }
}

/// One of a hit's sort values. Numbers are read from their text, since rounding would lose hits.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum SortValue {
    Integer(i128),
    Float(f64),
    Text(String),
    Missing,
}

impl SortValue {
    pub(super) fn from_json(json: &str) -> Self {
        if let Ok(integer) = json.parse() {
            return Self::Integer(integer);
        }
        match json {
            "\"Infinity\"" => Self::Float(f64::INFINITY),
            "\"-Infinity\"" => Self::Float(f64::NEG_INFINITY),
            _ if json.starts_with('"') => {
                serde_json::from_str(json).map_or(Self::Missing, Self::Text)
            }
            _ => json.parse().map_or(Self::Missing, Self::Float),
        }
    }

    /// Which of two values the server puts first.
    pub(super) fn compare(&self, other: &Self, descending: bool) -> Ordering {
        let ascending = match (self, other) {
            (Self::Missing, Self::Missing) => return Ordering::Equal,
            (Self::Missing, _) => return Ordering::Greater,
            (_, Self::Missing) => return Ordering::Less,
            (Self::Integer(a), Self::Integer(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (a, b) => a.as_float().total_cmp(&b.as_float()),
        };
        if descending { ascending.reverse() } else { ascending }
    }

    fn as_float(&self) -> f64 {
        match self {
            Self::Integer(integer) => *integer as f64,
            Self::Float(float) => *float,
            Self::Text(text) => text.parse().unwrap_or(f64::NAN),
            Self::Missing => f64::NAN,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sort_is_a_field_and_perhaps_a_direction() {
        assert_eq!(" a.b : DESC".parse::<SortKey>().unwrap(), SortKey::descending("a.b"));
        assert_eq!("a:b:asc".parse::<SortKey>().unwrap(), SortKey::ascending("a:b"));
        for text in ["", ":desc", "a:down"] {
            assert!(text.parse::<SortKey>().is_err(), "{text}");
        }
    }

    #[test]
    fn integers_beyond_a_float_stay_apart_and_a_missing_value_is_last_both_ways() {
        let [a, b, none] =
            ["18446744073709551614", "18446744073709551615", "null"].map(SortValue::from_json);
        assert!(a.compare(&b, false).is_lt() && a.compare(&b, true).is_gt());
        assert!(a.compare(&none, false).is_lt() && a.compare(&none, true).is_lt());
    }
}
