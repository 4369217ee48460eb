//! Giving a field a fixed value.

use std::any::Any;
use std::str::FromStr;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Transform;
use super::edit::{Edit, apply_alone, metadata_at};
use super::path::{self, Piece};
use super::tree::{Container, Node};
use crate::{Error, MetadataField, Record, Result};

/// Sets a field in every record, in its place if it is there and last if not.
///
/// A record in which the path leads through something other than an object is rejected. `_id`,
/// `_routing` and `_index` set that metadata.
///
/// It parses from `PATH=VALUE`, where a value that is not JSON is text.
#[derive(Debug, Clone)]
pub struct SetField {
    path: String,
    /// As it was given, which the identity holds.
    json: String,
    on_one_line: String,
}

impl SetField {
    /// Sets the field at the dotted `path` to `value`.
    pub fn new(path: impl Into<String>, value: impl Into<Value>) -> Self {
        Self::of_json(path.into(), value.into().to_string())
    }

    fn of_json(path: String, json: String) -> Self {
        Self { path, on_one_line: json.replace(['\n', '\r'], ""), json }
    }

    pub(super) fn names_metadata(&self) -> bool {
        metadata_at(&self.path).is_some()
    }
}

impl Edit for SetField {
    fn edit<'a>(&'a self, document: &mut Container<'a>, _: &'a Record) -> Result<()> {
        let mut unplaced = Some(Node::Text(self.on_one_line.as_bytes()));
        path::retain(document, &self.path, &mut |part, spelled| {
            let value = unplaced.take_if(|_| part.name().len() == spelled.len());
            value.map(|value| part.value = value).is_some()
        });
        let piece = |value| [Piece { suffix: Vec::new(), value }];
        unplaced.map_or(Ok(()), |value| path::insert(document, &self.path, piece(value)))
    }
}

impl FromStr for SetField {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (path, value) = path::split_assignment(text, "PATH=VALUE, such as env=prod")?;
        Ok(match serde_json::from_str::<&RawValue>(value) {
            Ok(json) => Self::of_json(path.to_owned(), json.get().to_owned()),
            Err(_) => Self::new(path, value),
        })
    }
}

impl Record {
    /// The record with `value` at the dotted `path`, as [`SetField`] puts it there. The rest keeps
    /// its text.
    ///
    /// ```
    /// let visit = es_pipe_core::Record::parse(r#"{"paid":1.10}"#)?.with_field("geo.country", "pt")?;
    /// assert_eq!(visit.json(), br#"{"paid":1.10,"geo":{"country":"pt"}}"#);
    /// # Ok::<(), es_pipe_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the path leads through something that is not an object.
    pub fn with_field(self, path: &str, value: impl Into<Value>) -> Result<Self> {
        let mut out = Vec::with_capacity(1);
        SetField::new(path, value).apply(self, &mut out)?;
        out.pop().ok_or_else(|| crate::Error::other(format!("cannot set {path}")))
    }
}

impl Transform for SetField {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        apply_alone(self, record, out)
    }

    fn identity(&self) -> String {
        json!(["set", self.path, self.json]).to_string()
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }

    /// A fixed index or routing is the same for a document and its delete.
    fn takes_deletes(&self) -> bool {
        metadata_at(&self.path).is_some_and(|field| field != MetadataField::Id)
    }

    fn as_stock(&self) -> Option<&dyn Any> {
        Some(self)
    }
}
