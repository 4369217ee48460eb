//! Keeps a later run's decimals out of a field that an earlier run's rows made a `long`. A server
//! would cut them off, and say nothing. No I/O.

use std::collections::BTreeSet;

use es_pipe_core::{Field, Outcome, Record};
use serde_json::Value;

use crate::declared::Object;

/// The key in the `_meta` of mappings that were made from rows. Users' indices store it.
pub(super) const FROM_ROWS: &str = "es_pipe_from_rows";

/// The paths of such fields.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct WholeFields(BTreeSet<String>);

impl WholeFields {
    /// Mappings of anyone else's making are meant as they are.
    pub(crate) fn of<'a>(of_each_index: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut fields = Self::default();
        for mappings in of_each_index {
            if mappings.get("_meta").is_some_and(|meta| meta[FROM_ROWS] == true) {
                fields.add(mappings.get("properties"), "");
            }
        }
        fields
    }

    fn add(&mut self, properties: Option<&Value>, prefix: &str) {
        for (name, mapping) in properties.and_then(Value::as_object).into_iter().flatten() {
            if mapping["type"] == "long" {
                self.0.insert(format!("{prefix}{name}"));
            }
            self.add(mapping.get("properties"), &format!("{prefix}{name}."));
        }
    }

    /// The rejection of a record that has decimals in one of them.
    pub(crate) fn check(&self, record: &Record) -> Option<Outcome> {
        if self.0.is_empty() {
            return None;
        }
        let (path, number) = self.find_decimal(record.root(), "")?;
        Some(Outcome::rejected(format!(
            "{number} would lose its decimals in {path:?}, which was mapped for whole numbers; \
             load all the rows into a new index"
        )))
    }

    fn find_decimal(&self, value: Field<'_>, path: &str) -> Option<(String, f64)> {
        if !value.json().iter().any(|byte| matches!(byte, b'.' | b'-')) {
            return None;
        }
        if value.is_object() {
            return value.members().find_map(|(name, member)| match path {
                "" => self.find_decimal(member, &name),
                _ => self.find_decimal(member, &format!("{path}.{name}")),
            });
        }
        if value.is_array() {
            return value.elements().find_map(|element| self.find_decimal(element, path));
        }
        let path = self.0.get(path)?;
        let number: f64 = value.text()?.trim().parse().ok()?;
        (number.is_finite() && number.fract() != 0.0).then(|| (path.clone(), number))
    }
}
