//! Checks a later run's values against the mapping that an earlier run's rows made. A server would
//! cut off a decimal, take `45689` for a moment in 1970, or leave a value unindexed, and say nothing.

use std::collections::BTreeMap;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Field, Outcome, Record, Result};
use es_pipe_sources::table::Schema;
use serde_json::Value;

use super::date_format::DateFormat;
use super::look::{self, Look, Looks};
use super::survey::Rows;
use crate::declared::Object;

/// The key in the `_meta` of mappings that were made from rows. Users' indices store it.
pub(super) const FROM_ROWS: &str = "es_pipe_from_rows";
const SHOWN_CHARS: usize = 40;

// Why a value does not fit, and what to do. Each completes "the value …".
const HAS_DECIMALS: &str = "would lose its decimals, since the field was mapped for whole numbers; \
    load all the rows into a new index";
const NO_NUMBER: &str = "is not a plain number, which the field was mapped for; \
    give the column a type if it holds numbers, or else load all the rows into a new index";
const MAY_BE_THOUSANDS: &str =
    "may have decimals or thousands; give the column a type and a decimal mark";
const NO_BOOLEAN: &str = "is neither true nor false, which the field was mapped for; \
    give the column the type bool, or load all the rows into a new index";
const NO_DATE: &str = "is not a date as the field was mapped to read them; \
    give the column a date type with its pattern, or load all the rows into a new index";
const OTHER_ORDER: &str = "is among dates whose day and month are the other way round than the \
    field was mapped for; give the column a date type with its pattern";
const NO_OFFSET: &str = "would be taken for a time in UTC; give the column a date type";
const NO_VALUE: &str = "stands for no value, which the field does not take; give the column a type";

pub(crate) fn is_from_rows(mappings: &Object) -> bool {
    mappings.get("_meta").is_some_and(|meta| meta[FROM_ROWS] == true)
}

/// The fields of such mappings that are not text, by their paths.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Guard {
    /// An alias may have several indices, which need not agree.
    fields: BTreeMap<String, Vec<Mapped>>,
    columns: BTreeMap<String, Column>,
    has_time_zone: bool,
}

#[derive(Debug, Clone, PartialEq)]
struct Mapped {
    kind: Kind,
    ignores_malformed: bool,
}

#[derive(Debug, Clone, PartialEq)]
enum Kind {
    Whole,
    Decimal,
    Boolean,
    Date(DateFormat),
}

/// What all the later rows show about the cells that have two meanings.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Column {
    looks: Looks,
    may_have_thousands: bool,
}

impl Guard {
    /// Mappings of anyone else's making are meant as they are.
    pub(crate) fn of<'a>(of_each_index: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut guard = Self::default();
        for mappings in of_each_index {
            if is_from_rows(mappings) {
                guard.add(mappings.get("properties"), "");
            }
        }
        guard
    }

    fn add(&mut self, properties: Option<&Value>, prefix: &str) {
        for (name, mapping) in properties.and_then(Value::as_object).into_iter().flatten() {
            let kind = match mapping["type"].as_str() {
                Some("long") => Some(Kind::Whole),
                Some("double") => Some(Kind::Decimal),
                Some("boolean") => Some(Kind::Boolean),
                Some("date") => DateFormat::parse(mapping["format"].as_str()).map(Kind::Date),
                _ => None,
            };
            if let Some(kind) = kind {
                let mapped =
                    Mapped { kind, ignores_malformed: mapping["ignore_malformed"] == true };
                let known = self.fields.entry(format!("{prefix}{name}")).or_default();
                if !known.contains(&mapped) {
                    known.push(mapped);
                }
            }
            self.add(mapping.get("properties"), &format!("{prefix}{name}."));
        }
    }

    /// The guard of the indices behind `name`. It is empty if the login may not see their mappings.
    pub(crate) async fn fetch(to: &Cluster, name: &str) -> Result<Self> {
        let request = to
            .get([name, "_mapping"])
            .query("filter_path", "*.mappings._meta,*.mappings.properties");
        let reply = to.if_allowed(request).await?;
        let indices: Object = reply.and_then(|reply| reply.json().ok()).unwrap_or_default();
        Ok(Self::of(indices.values().filter_map(|index| index["mappings"].as_object())))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Whether a cell of this table may mean something that only its whole column shows.
    pub(crate) fn needs_rows(&self, schema: &Schema) -> bool {
        self.fields.values().flatten().any(|mapped| match &mapped.kind {
            Kind::Whole | Kind::Decimal => schema.has_untyped_text,
            Kind::Boolean => false,
            Kind::Date(format) => schema.has_time_zone || format.is_month_first().is_some(),
        })
    }

    /// Notes what the rows that are to be checked show together.
    pub(crate) fn learn(&mut self, rows: &Rows) {
        let column = |path: &String| {
            let looks = rows.root.looks_at(path);
            (
                path.clone(),
                Column { looks, may_have_thousands: looks.may_have_thousands(rows.may_group) },
            )
        };
        self.columns = self.fields.keys().map(column).collect();
        self.has_time_zone = rows.has_time_zone;
    }

    /// The rejection of a record with a value that does not fit its field.
    pub(crate) fn check(&self, record: &Record) -> Option<Outcome> {
        if self.is_empty() {
            return None;
        }
        self.find_misfit(record.root(), "").map(Outcome::rejected)
    }

    fn find_misfit(&self, value: Field<'_>, path: &str) -> Option<String> {
        if value.is_array() {
            return value.elements().find_map(|element| self.find_misfit(element, path));
        }
        let Some(fields) = self.fields.get(path) else {
            if !value.is_object() {
                return None;
            }
            return value.members().find_map(|(name, member)| match path {
                "" => self.find_misfit(member, name.trim_end_matches('.')),
                _ => self.find_misfit(member, &format!("{path}.{name}")),
            });
        };
        if value.is_null() {
            return None;
        }
        let column = self.columns.get(path).copied().unwrap_or_default();
        let why = fields.iter().find_map(|mapped| self.fit(value, mapped, column).err())?;
        let json = String::from_utf8_lossy(value.json());
        let shown = String::from_iter(json.chars().take(SHOWN_CHARS));
        Some(format!("{shown} in column {path:?} {why}"))
    }

    fn fit(&self, value: Field<'_>, mapped: &Mapped, column: Column) -> Result<(), &'static str> {
        let text = value.text().unwrap_or_default();
        let (look, spelling) = match value.as_str() {
            Some(text) => look::of_text(&text, true),
            None if value.is_number() => (look::of_number(&text), None),
            None if value.is_object() => (Look::Object, None),
            None => (Look::Boolean, None),
        };
        let require = |fits: bool, why| if fits { Ok(()) } else { Err(why) };
        match (&mapped.kind, look) {
            (Kind::Boolean, _) => require(look == Look::Boolean, NO_BOOLEAN),
            (Kind::Whole | Kind::Decimal, Look::Empty | Look::Whole | Look::Wide) => Ok(()),
            (_, Look::Empty | Look::Odd) => require(mapped.ignores_malformed, NO_VALUE),
            (Kind::Whole | Kind::Decimal, Look::PointBeforeThree) if column.may_have_thousands => {
                Err(MAY_BE_THOUSANDS)
            }
            (Kind::Decimal, Look::Decimal | Look::PointBeforeThree) => Ok(()),
            (Kind::Whole, Look::Decimal | Look::PointBeforeThree) => {
                // A server takes no spaces around a `long`, and nor does this.
                let number: f64 = text.parse().map_err(|_| NO_NUMBER)?;
                require(number.fract() == 0.0, HAS_DECIMALS)?;
                require(number.abs() <= look::EXACT_IN_A_DOUBLE as f64, NO_NUMBER)
            }
            (Kind::Whole | Kind::Decimal, _) => Err(NO_NUMBER),
            (
                Kind::Date(format),
                Look::Date | Look::DayFirst | Look::MonthFirst | Look::EitherFirst,
            ) => {
                let Some(spelling) = spelling else { return Ok(()) };
                require(format.reads(&spelling), NO_DATE)?;
                let other = match format.is_month_first() {
                    Some(true) => Look::DayFirst,
                    _ => Look::MonthFirst,
                };
                let is_other =
                    look == other || (look == Look::EitherFirst && column.looks.has(other));
                require(!is_other, OTHER_ORDER)?;
                require(spelling.has_offset || !self.has_time_zone, NO_OFFSET)
            }
            (Kind::Date(_), _) => Err(NO_DATE),
        }
    }
}
