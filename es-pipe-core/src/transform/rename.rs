//! Moving a field.

use std::collections::HashSet;
use std::str::FromStr;

use serde_json::json;

use super::Transform;
use super::path::{self, Piece};
use super::splice::{clear_metadata, ensure_document, metadata_at, reject, replace_text};
use crate::json::push_string;
use crate::{Error, Field, Record, Result};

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
}

impl Rename {
    /// Moves the field at the dotted path `from` to `to`.
    pub fn new(from: impl Into<String>, to: impl Into<String>) -> Self {
        Self { from: from.into(), to: to.into() }
    }

    fn moved(&self, document: Field<'_>, pieces: &[Piece<'_>]) -> Result<Vec<u8>> {
        let Self { from, to } = self;
        let (old, new) = (split_leaf(from), split_leaf(to));
        if old.0 == new.0 && metadata_at(from).is_none() && path::find(document, to).is_empty() {
            return Ok(path::edit(document, from, &mut |part, spelled, suffix, out| {
                push_string(out, &[split_leaf(spelled).0, new.1, suffix].concat());
                out.extend_from_slice(part.colon);
                out.extend_from_slice(part.value.json());
                true
            }));
        }
        let mut suffixes = HashSet::new();
        if !pieces.iter().all(|piece| suffixes.insert(&piece.suffix)) {
            return Err(reject(format!("cannot rename {from}, because it is there twice")));
        }
        let rest = path::remove(document, from);
        if path::find(Field::new(&rest), to).iter().any(|piece| piece.value != b"null") {
            return Err(reject(format!("cannot rename {from}, because {to} already has a value")));
        }
        path::insert(Field::new(&path::remove(Field::new(&rest), to)), to, pieces)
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
    fn apply(&mut self, mut record: Record, out: &mut Vec<Record>) -> Result<()> {
        ensure_document(&record)?;
        let metadata = metadata_at(&self.from);
        let text = metadata.and_then(|field| record.metadata_value(field));
        let text = text.map(|text| json!(text).to_string());
        let pieces = match &text {
            Some(text) => vec![Piece { suffix: String::new(), value: text.as_bytes() }],
            None => path::find(record.root(), &self.from),
        };
        if !pieces.is_empty() && self.from != self.to {
            let json = self.moved(record.root(), &pieces)?;
            if let Some(field) = metadata {
                clear_metadata(&mut record, field);
            }
            replace_text(&mut record, json)?;
        }
        out.push(record);
        Ok(())
    }

    fn identity(&self) -> String {
        json!(["rename", self.from, self.to]).to_string()
    }
}
