//! Giving a field a fixed value.

use std::str::FromStr;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Transform;
use super::path::{self, Piece};
use super::splice::{ensure_document, replace_text};
use crate::{Error, Field, Record, Result};

/// Sets a field in every record, in its place if it is there and last if not.
///
/// A record in which the path leads through something other than an object is rejected. `_id`,
/// `_routing` and `_index` set that metadata.
///
/// It parses from `PATH=VALUE`, where a value that is not JSON is text.
#[derive(Debug, Clone)]
pub struct SetField {
    path: String,
    json: String,
}

impl SetField {
    /// Sets the field at the dotted `path` to `value`.
    pub fn new(path: impl Into<String>, value: impl Into<Value>) -> Self {
        Self { path: path.into(), json: value.into().to_string() }
    }
}

impl FromStr for SetField {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (path, value) = path::split_assignment(text, "PATH=VALUE, such as env=prod")?;
        Ok(match serde_json::from_str::<&RawValue>(value) {
            Ok(json) => Self { path: path.to_owned(), json: json.get().to_owned() },
            Err(_) => Self::new(path, value),
        })
    }
}

impl Transform for SetField {
    fn apply(&mut self, mut record: Record, out: &mut Vec<Record>) -> Result<()> {
        ensure_document(&record)?;
        let mut unplaced = Some(self.json.as_bytes());
        let mut json = path::edit(record.root(), &self.path, &mut |part, _, suffix, out| {
            let Some(value) = unplaced.take_if(|_| suffix.is_empty()) else { return false };
            part.copy_key(out);
            out.extend_from_slice(value);
            true
        });
        if let Some(value) = unplaced {
            let piece = Piece { suffix: String::new(), value };
            json = path::insert(Field::new(&json), &self.path, &[piece])?;
        }
        replace_text(&mut record, json).map(|()| out.push(record))
    }

    fn identity(&self) -> String {
        json!(["set", self.path, self.json]).to_string()
    }
}
