//! Ids from a record's content. Stored documents have them, so they must never change.

use std::borrow::Cow;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::Transform;
use super::edit::{ensure_document, metadata_at, reject};
use crate::{Action, Field, Record, Result};

/// Takes each record's id from a field, which stays in the document.
///
/// A number counts as its text. A record is rejected if the field is missing, `null`, empty, or
/// neither a string nor a number.
#[derive(Debug, Clone)]
pub struct IdField(String);

impl IdField {
    /// Takes the id from the field at this dotted path.
    pub fn new(path: impl Into<String>) -> Self {
        Self(path.into())
    }
}

impl Transform for IdField {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        let json = id_value(&record, &self.0)?;
        let value = Field::new(&json);
        let id = if value.is_number() { value.text() } else { value.as_str() };
        let flaw = match id.map(Cow::into_owned) {
            None => "neither a string nor a number",
            Some(id) if id.is_empty() => "empty",
            Some(id) => {
                out.push(record.with_id(id));
                return Ok(());
            }
        };
        Err(reject(format!("its id field {} is {flaw}", self.0)))
    }

    fn identity(&self) -> String {
        json!(["id-field", self.0]).to_string()
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }
}

/// Makes each record's id a hash of its content, so that equal records become one document.
///
/// The id is the first 32 hex digits of the SHA-256 of the JSON text without the spaces between
/// its tokens. Key order and the spelling of numbers and escapes count.
#[derive(Debug, Clone)]
pub struct IdHash(Vec<String>);

impl IdHash {
    /// Hashes the whole document, without its metadata.
    pub fn of_document() -> Self {
        Self(Vec::new())
    }

    /// Hashes a JSON array of the values at these dotted paths, or the whole document if there are
    /// no paths. A record is rejected if a value is missing or `null`, or if all are empty.
    pub fn of_fields(paths: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(paths.into_iter().map(Into::into).collect())
    }

    fn text<'a>(&self, record: &'a Record) -> Result<Cow<'a, [u8]>> {
        if self.0.is_empty() {
            ensure_document(record)?;
            if record.action() == Some(Action::Delete) {
                return Err(reject("a delete has no document to make its id from"));
            }
            return Ok(record.json().into());
        }
        let values = self.0.iter().map(|path| id_value(record, path));
        let values = values.collect::<Result<Vec<_>>>()?;
        if values.iter().all(|value| **value == *b"\"\"") {
            return Err(reject(format!("its id fields are empty: {}", self.0.join(", "))));
        }
        Ok([b"[", &*values.join(&b','), b"]"].concat().into())
    }
}

impl Transform for IdHash {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        let id = hash_without_spaces(&self.text(&record)?);
        out.push(record.with_id(id));
        Ok(())
    }

    fn identity(&self) -> String {
        json!(["id-hash", self.0]).to_string()
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }
}

/// The JSON text of a field or a piece of metadata that an id is made from.
fn id_value<'a>(record: &'a Record, path: &str) -> Result<Cow<'a, [u8]>> {
    if let Some(text) = metadata_at(path).and_then(|field| record.metadata_value(field)) {
        return Ok(json!(text).to_string().into_bytes().into());
    }
    match record.get(path) {
        None => Err(reject(format!("its id field {path} is missing"))),
        Some(value) if value.is_null() => Err(reject(format!("its id field {path} is null"))),
        Some(value) => Ok(value.json().into()),
    }
}

fn hash_without_spaces(json: &[u8]) -> String {
    let mut in_string = false;
    let mut escaped = false;
    let is_space = |&byte: &u8| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        !in_string && byte <= b' '
    };
    let digest = json.split(is_space).fold(Sha256::new(), Sha256::chain_update).finalize();
    let first = digest.iter().take(16).fold(0, |number, &byte| number << 8 | u128::from(byte));
    format!("{first:032x}")
}
