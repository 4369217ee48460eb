//! Removing fields, or all but some.

use serde_json::json;

use super::Transform;
use super::pattern::{Match, Patterns};
use super::splice::{clear_metadata, ensure_document, metadata_at, replace_text, rewrite};
use crate::{Field, Record, Result};

/// Removes fields, and all that is under them.
///
/// A path reaches through arrays, and `*` in it matches any text, dots included. `_id`, `_routing`
/// and `_index`, spelled out, remove that metadata.
#[derive(Debug, Clone)]
pub struct DropFields(Vec<String>);

impl DropFields {
    /// Removes the fields at these dotted paths.
    pub fn new(paths: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(paths.into_iter().map(Into::into).collect())
    }
}

impl Transform for DropFields {
    fn apply(&mut self, mut record: Record, out: &mut Vec<Record>) -> Result<()> {
        for field in self.0.iter().filter_map(|path| metadata_at(path)) {
            clear_metadata(&mut record, field);
        }
        select_in(record, &self.0, false).map(|record| out.push(record))
    }

    fn identity(&self) -> String {
        json!(["drop", self.0]).to_string()
    }
}

/// Removes all fields but some. Paths are as for [`DropFields`], and metadata always stays.
#[derive(Debug, Clone)]
pub struct KeepFields(Vec<String>);

impl KeepFields {
    /// Keeps the fields at these dotted paths.
    pub fn new(paths: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(paths.into_iter().map(Into::into).collect())
    }
}

impl Transform for KeepFields {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        select_in(record, &self.0, true).map(|record| out.push(record))
    }

    fn identity(&self) -> String {
        json!(["keep", self.0]).to_string()
    }
}

fn select_in(mut record: Record, paths: &[String], keep: bool) -> Result<Record> {
    ensure_document(&record)?;
    let mut json = Vec::with_capacity(record.json().len());
    select(record.root(), &Patterns::new(paths), keep, &mut json);
    replace_text(&mut record, json).map(|()| record)
}

/// Appends `container` with only (`keep`) or without the fields that match. Gives whether anything
/// is left in it.
fn select(container: Field<'_>, patterns: &Patterns<'_>, keep: bool, out: &mut Vec<u8>) -> bool {
    rewrite(container, out, |part, out| {
        let found = part.name().map(|name| patterns.enter(&name));
        let inside = match &found {
            None => Some(patterns),
            Some(Match::Inside(patterns)) => Some(patterns),
            Some(_) => None,
        };
        if let Some(inside) = inside.filter(|_| part.value.is_object() || part.value.is_array()) {
            part.copy_key(out);
            return select(part.value, inside, keep, out) || !keep;
        }
        let stays = matches!(found, Some(Match::Whole)) == keep;
        if stays {
            part.copy(out);
        }
        stays
    })
}
