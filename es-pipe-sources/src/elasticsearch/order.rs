//! A sort, fitted to the types that the indices give its fields.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use es_pipe_core::{Error, ErrorKind, Result, Time};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::bookmark::SavedValue;
use super::query::{instant_bound, millis_bound};
use super::sort::{SortKey, SortValue};

const NANOS_PER_MILLI: i128 = 1_000_000;
const INTEGERS: [&str; 5] = ["byte", "short", "integer", "long", "unsigned_long"];
const FLOATS: [&str; 4] = ["half_float", "float", "double", "scaled_float"];

/// What a key's sort values are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Millis,
    Nanos,
    Number,
    /// No index has the field, so every document lacks it.
    Unmapped,
    Other,
}

impl Unit {
    pub(super) fn of(types: &BTreeSet<String>) -> Self {
        let all = |known: &[&str]| types.iter().all(|name| known.contains(&name.as_str()));
        if types.is_empty() {
            Self::Unmapped
        } else if all(&["date"]) {
            Self::Millis
        } else if all(&["date", "date_nanos"]) {
            Self::Nanos
        } else if all(&[&INTEGERS[..], &FLOATS].concat()) {
            Self::Number
        } else {
            Self::Other
        }
    }

    pub(super) fn is_time(self) -> bool {
        matches!(self, Self::Millis | Self::Nanos)
    }
}

/// A hit's values for the user's keys, with times in nanoseconds.
pub(super) type SortValues = Vec<SortValue>;

#[derive(Debug, Default)]
pub(super) struct Order {
    keys: Vec<(SortKey, Unit)>,
    dsl: Vec<Value>,
}

impl Order {
    pub(super) fn new(keys: &[SortKey], types_of: impl Fn(&str) -> BTreeSet<String>) -> Self {
        let mut order = Self::default();
        for key in keys {
            let mut dsl = key.to_json();
            let mut unit = Unit::Other;
            if let Some(field) = key.field().filter(|field| !is_built_in(field)) {
                let types = types_of(field);
                unit = Unit::of(&types);
                dsl[field]["unmapped_type"] = types.last().map_or("long", String::as_str).into();
                if let Some(common) = common_type(unit, &types) {
                    dsl[field]["numeric_type"] = common.into();
                }
            }
            order.keys.push((key.clone(), unit));
            order.dsl.push(dsl);
        }
        order
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(super) fn dsl(&self) -> &[Value] {
        &self.dsl
    }

    /// The first key's field, if one of its values can say where to go on in another snapshot.
    pub(super) fn position_field(&self) -> Option<&str> {
        self.keys.first().filter(|(_, unit)| *unit != Unit::Other)?.0.field()
    }

    pub(super) fn first_unit(&self) -> Unit {
        self.keys.first().map_or(Unit::Other, |&(_, unit)| unit)
    }

    /// Reads a hit's `sort`, less the tie-breakers at its end.
    pub(super) fn values(&self, sort: &[u8]) -> serde_json::Result<SortValues> {
        let values: Vec<&RawValue> = serde_json::from_slice(sort)?;
        if values.len() < self.keys.len() {
            return Err(serde::de::Error::custom("a hit lacks a sort value"));
        }
        let values = values.iter().map(|value| SortValue::from_json(value.get()));
        Ok(values.zip(&self.keys).map(|(value, &(_, unit))| in_nanos(value, unit)).collect())
    }

    /// Reads a user's `search_after`, in which a time may also be text.
    pub(super) fn start(&self, after: &[Value]) -> SortValues {
        let read = |(value, &(_, unit)): (&Value, &(SortKey, Unit))| match value
            .as_str()
            .filter(|_| unit.is_time())
            .and_then(Time::parse)
        {
            Some(time) => SortValue::Integer(time.unix_nanos()),
            None => in_nanos(SortValue::from_json(&value.to_string()), unit),
        };
        after.iter().zip(&self.keys).map(read).collect()
    }

    /// Compares as many keys as both have.
    pub(super) fn compare(&self, a: &[SortValue], b: &[SortValue]) -> Ordering {
        let pairs = a.iter().zip(b).zip(&self.keys);
        let mut each = pairs.map(|((a, b), (key, _))| a.compare(b, key.is_descending()));
        each.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    pub(super) fn time(&self, values: &[SortValue]) -> Option<Time> {
        match values.first()? {
            SortValue::Integer(nanos) if self.first_unit().is_time() => {
                Time::from_unix_nanos(*nanos)
            }
            _ => None,
        }
    }

    pub(super) fn saved(&self, value: &SortValue) -> Option<SavedValue> {
        match value {
            SortValue::Integer(nanos) if self.first_unit().is_time() => {
                Some(SavedValue::Nanos(nanos.to_string()))
            }
            SortValue::Integer(integer) => Some(SavedValue::Number(integer.to_string())),
            SortValue::Float(float) => Some(SavedValue::Number(format!("{float:?}"))),
            _ => None,
        }
    }

    pub(super) fn value_of(&self, mark: &SavedValue) -> Result<SortValue> {
        match (mark, self.first_unit()) {
            (SavedValue::Nanos(text), Unit::Millis | Unit::Nanos | Unit::Unmapped)
            | (SavedValue::Number(text), Unit::Number | Unit::Unmapped) => {
                Ok(SortValue::from_json(text))
            }
            _ => Err(Error::new(
                ErrorKind::JobChanged,
                "the sort field has another type than it had when the job was saved",
            )),
        }
    }

    /// A filter that passes every document whose first key is at or past `value`. It errs on the
    /// wide side, as a server rounds a bound to each field's type.
    pub(super) fn onward_from(&self, value: &SortValue) -> Option<Value> {
        self.range(value, self.keys.first()?.0.is_descending())
    }

    /// The same for a first key that is at or before `value`.
    pub(super) fn up_to(&self, value: &SortValue) -> Option<Value> {
        self.range(value, !self.keys.first()?.0.is_descending())
    }

    fn range(&self, value: &SortValue, at_most: bool) -> Option<Value> {
        let field = self.position_field()?;
        let number = |text: String| {
            Some(json!({"range": {field: {if at_most { "lte" } else { "gte" }: text}}}))
        };
        match (value, self.first_unit()) {
            (SortValue::Integer(nanos), Unit::Millis | Unit::Nanos) => {
                // `lte` would be rounded up, in a way that depends on the version.
                let operator = if at_most { "lt" } else { "gte" };
                let millis = nanos.div_euclid(NANOS_PER_MILLI) + i128::from(at_most);
                if millis < 0 {
                    let time = Time::from_unix_nanos(millis * NANOS_PER_MILLI)?;
                    return Some(instant_bound(field, operator, time));
                }
                Some(millis_bound(field, operator, millis))
            }
            (SortValue::Integer(integer), Unit::Number) => number(integer.to_string()),
            (SortValue::Float(float), Unit::Number) => number(format!("{float:?}")),
            _ => None,
        }
    }
}

/// Such a key takes no `unmapped_type`, or has values that change with the snapshot.
fn is_built_in(field: &str) -> bool {
    matches!(field, "_doc" | "_shard_doc" | "_score" | "_id" | "_index" | "_seq_no")
}

/// The type to sort as where indices disagree, which a server would otherwise get wrong or refuse.
fn common_type(unit: Unit, types: &BTreeSet<String>) -> Option<&'static str> {
    match unit {
        _ if types.len() < 2 => None,
        Unit::Nanos => Some("date_nanos"),
        Unit::Number if types.iter().any(|name| FLOATS.contains(&name.as_str())) => Some("double"),
        Unit::Number => Some("long"),
        _ => None,
    }
}

fn in_nanos(value: SortValue, unit: Unit) -> SortValue {
    match (value, unit) {
        (SortValue::Integer(millis), Unit::Millis) => {
            SortValue::Integer(millis.saturating_mul(NANOS_PER_MILLI))
        }
        (value, _) => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(key: SortKey, types: &[&str]) -> Order {
        Order::new(&[key], |_| types.iter().map(|&name| name.to_owned()).collect())
    }

    #[test]
    fn only_a_time_or_a_number_gives_a_position() {
        let usable = |types| order(SortKey::ascending("f"), types).position_field().is_some();
        assert!(usable(&["date", "date_nanos"]) && usable(&["long", "float"]) && usable(&[]));
        assert!(!usable(&["keyword"]) && !usable(&["date", "long"]));
        assert_eq!(order(SortKey::ascending("_doc"), &[]).position_field(), None);
    }

    #[test]
    fn a_mark_saved_in_milliseconds_holds_once_an_index_has_nanoseconds() {
        let sort = b"[1700000000123,7]";
        let before = order(SortKey::ascending("t"), &["date"]);
        let mark = before.saved(&before.values(sort).unwrap()[0]).unwrap();
        let after = order(SortKey::ascending("t"), &["date", "date_nanos"]);
        assert_eq!(after.value_of(&mark).unwrap(), SortValue::Integer(1_700_000_000_123_000_000));
        assert!(order(SortKey::ascending("t"), &["long"]).value_of(&mark).is_err());
    }
}
