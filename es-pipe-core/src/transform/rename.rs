//! Moving a field.

use std::any::Any;
use std::collections::HashSet;
use std::str::FromStr;

use serde_json::json;

use super::Transform;
use super::edit::{Edit, apply_alone, metadata_at, reject};
use super::path::{self, Piece};
use super::tree::{Container, Node};
use crate::{Error, MetadataField, Record, Result};

/// Moves a field, with all that is under it. Within one object it keeps its place.
///
/// A record without the field passes unchanged. One that already has a value at the new path is
/// rejected, so that nothing is lost. `_id`, `_routing` and `_index` stand for that metadata, which
/// a field moved there replaces.
///
/// It parses from `FROM=TO`.
#[derive(Debug, Clone)]
pub struct Rename {
    from: String,
    to: String,
    from_metadata: Option<MetadataField>,
}

impl Rename {
    /// Moves the field at the dotted path `from` to `to`.
    pub fn new(from: impl Into<String>, to: impl Into<String>) -> Self {
        let from = from.into();
        Self { from_metadata: metadata_at(&from), from, to: to.into() }
    }

    pub(crate) fn paths(&self) -> (String, String) {
        (self.from.clone(), self.to.clone())
    }

    pub(super) fn names_metadata(&self) -> bool {
        metadata_at(&self.from).or(metadata_at(&self.to)).is_some()
    }
}

impl Edit for Rename {
    fn edit<'a>(&'a self, document: &mut Container<'a>, record: &'a Record) -> Result<()> {
        let Self { from, to, from_metadata } = self;
        let metadata = from_metadata.and_then(|field| record.metadata_value(field));
        if from == to || (metadata.is_none() && !path::exists(document, from)) {
            return Ok(());
        }
        let old = split_leaf(from);
        let new = split_leaf(to);
        if old.0 == new.0 && from_metadata.is_none() && !path::exists(document, to) {
            path::retain(document, from, &mut |part, spelled| {
                let suffix = &part.name()[spelled.len()..];
                part.rename(path::joined(split_leaf(spelled).0.as_bytes(), new.1, suffix));
                true
            });
            return Ok(());
        }

        let mut pieces = path::take(document, from);
        if let Some(text) = metadata {
            pieces = vec![Piece { suffix: Vec::new(), value: Node::String(text) }];
        }
        let mut suffixes = HashSet::new();
        if pieces.len() > 1 && !pieces.iter().all(|piece| suffixes.insert(&piece.suffix)) {
            return Err(reject(format!("cannot rename {from}, because it is there twice")));
        }
        if path::take(document, to).iter().any(|piece| !piece.value.is_null()) {
            return Err(reject(format!("cannot rename {from}, because {to} already has a value")));
        }
        path::insert(document, to, pieces)
    }

    fn cleared_metadata(&self) -> &[MetadataField] {
        if self.from == self.to { &[] } else { self.from_metadata.as_slice() }
    }
}

/// The path up to and with its last dot, and its last key.
fn split_leaf(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('.').map_or(0, |dot| dot + 1))
}

impl FromStr for Rename {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (from, to) = path::split_assignment(text, "FROM=TO, such as msg=message")?;
        Ok(Self::new(from, path::typed(to)?))
    }
}

impl Transform for Rename {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        apply_alone(self, record, out)
    }

    fn identity(&self) -> String {
        json!(["rename", self.from, self.to]).to_string()
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }

    /// A delete must lose its index or routing just as its document does.
    fn takes_deletes(&self) -> bool {
        self.from_metadata.is_some_and(|field| field != MetadataField::Id)
            && metadata_at(&self.to).is_none()
    }

    fn as_stock(&self) -> Option<&dyn Any> {
        Some(self)
    }
}
