//! A pandas index of evenly spaced numbers, which is in the footer and has no column.

use es_pipe_core::plumbing::push_string;
use parquet::file::metadata::FileMetaData;
use serde_json::Value;

use super::shape::children;

pub(super) struct RangeIndex {
    /// Its name, quoted, and followed by its colon.
    key: Vec<u8>,
    start: i128,
    step: i128,
}

impl RangeIndex {
    /// `None` unless it has a name that no column has. One without a name only counts the rows.
    pub(super) fn of(about: &FileMetaData) -> Option<Self> {
        let entry = about.key_value_metadata()?.iter().find(|entry| entry.key == "pandas")?;
        let pandas: Value = serde_json::from_str(entry.value.as_ref()?).ok()?;
        let [index] = pandas["index_columns"].as_array()?.as_slice() else { return None };
        let name = match &index["name"] {
            Value::String(name) => name.clone(),
            Value::Number(name) => name.to_string(),
            _ => return None,
        };
        let number = |key: &str| index[key].as_i64().map(i128::from);
        let (start, stop, step) = (number("start")?, number("stop")?, number("step")?);
        // A part that was cut from a table keeps the whole table's range, which says nothing of its rows.
        let length = (stop - start + step - step.signum()).checked_div(step)?;
        let columns = children(about.schema());
        let is_taken = columns.iter().any(|column| column.name() == name);
        if index["kind"] != "range" || length != i128::from(about.num_rows()) || is_taken {
            return None;
        }
        let mut key = Vec::new();
        push_string(&mut key, &name);
        key.push(b':');
        Some(Self { key, start, step })
    }

    /// Adds its value to `object`, which is the row after so many `earlier` ones.
    pub(super) fn add_to(&self, object: &mut Vec<u8>, earlier: u64) {
        let value = self.step.saturating_mul(earlier.into()).saturating_add(self.start);
        object.pop();
        object.extend((object.len() > 1).then_some(b','));
        object.extend_from_slice(&self.key);
        object.extend(format!("{value}}}").bytes());
    }
}
