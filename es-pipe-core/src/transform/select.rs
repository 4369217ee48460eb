//! Removing fields, or all but some.

use std::any::Any;

use serde_json::json;

use super::Transform;
use super::edit::{Edit, apply_alone, metadata_at};
use super::pattern::{Match, Pattern};
use super::tree::Container;
use crate::{MetadataField, Record, Result};

/// Removes fields, and all that is under them.
///
/// A path reaches through arrays, and `*` in it matches any text, dots included. `_id`, `_routing`
/// and `_index`, spelled out, remove that metadata.
#[derive(Debug, Clone)]
pub struct DropFields(Selection);

impl DropFields {
    /// Removes the fields at these dotted paths.
    pub fn new(paths: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(Selection::new(paths))
    }
}

impl Transform for DropFields {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        apply_alone(self, record, out)
    }

    fn identity(&self) -> String {
        json!(["drop", self.0.paths]).to_string()
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }

    /// A delete must lose its index or routing just as its document does.
    fn takes_deletes(&self) -> bool {
        !self.0.metadata.is_empty() && !self.0.metadata.contains(&MetadataField::Id)
    }

    fn as_stock(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

/// Removes all fields but some. Paths are as for [`DropFields`], and metadata always stays.
#[derive(Debug, Clone)]
pub struct KeepFields(Selection);

impl KeepFields {
    /// Keeps the fields at these dotted paths.
    pub fn new(paths: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(Selection::new(paths))
    }
}

impl Transform for KeepFields {
    fn apply(&mut self, record: Record, out: &mut Vec<Record>) -> Result<()> {
        apply_alone(self, record, out)
    }

    fn identity(&self) -> String {
        json!(["keep", self.0.paths]).to_string()
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }

    fn as_stock(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl Edit for DropFields {
    fn edit<'a>(&'a self, document: &mut Container<'a>, _: &'a Record) -> Result<()> {
        self.0.select(document, false, &mut Vec::new());
        Ok(())
    }

    fn cleared_metadata(&self) -> &[MetadataField] {
        &self.0.metadata
    }
}

impl Edit for KeepFields {
    fn edit<'a>(&'a self, document: &mut Container<'a>, _: &'a Record) -> Result<()> {
        self.0.select(document, true, &mut Vec::new());
        Ok(())
    }
}

#[derive(Debug, Clone)]
struct Selection {
    paths: Vec<String>,
    patterns: Vec<Pattern>,
    metadata: Vec<MetadataField>,
}

impl Selection {
    fn new(paths: impl IntoIterator<Item: Into<String>>) -> Self {
        let paths: Vec<String> = paths.into_iter().map(Into::into).collect();
        Self {
            patterns: paths.iter().map(|path| Pattern::new(path)).collect(),
            metadata: paths.iter().filter_map(|path| metadata_at(path)).collect(),
            paths,
        }
    }

    /// Leaves only (`keep`) or all but the fields that match. `path` leads to the container, and
    /// ends in a dot unless that is the document.
    fn select(&self, container: &mut Container<'_>, keep: bool, path: &mut Vec<u8>) {
        let is_object = container.is_object();
        let key_start = path.len();
        container.parts.retain_mut(|part| {
            path.truncate(key_start);
            let found = match (is_object, key_start) {
                (false, _) => Match::Inside,
                (true, 0) => self.test(part.name(), 0),
                (true, _) => {
                    path.extend_from_slice(part.name());
                    self.test(path, key_start)
                }
            };
            if found != Match::Inside {
                return (found == Match::Whole) == keep;
            }
            if is_object {
                path.truncate(key_start);
                path.extend_from_slice(part.name());
                path.push(b'.');
            }
            let Some(inner) = part.value.container() else { return !keep };
            self.select(inner, keep, path);
            !keep || !inner.parts.is_empty()
        });
    }

    fn test(&self, path: &[u8], key_start: usize) -> Match {
        let matches = self.patterns.iter().map(|pattern| pattern.test(path, key_start));
        matches.max().unwrap_or(Match::Nothing)
    }
}
