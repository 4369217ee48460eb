//! What the stock transforms that edit fields share: a record is taken apart once for any number of
//! them, and written once.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use super::Transform;
use super::tree::Container;
use crate::{Action, Error, ErrorKind, MetadataField, Record, Result};

/// Edited records share buffers of this size, which spares two allocations each.
const SHARED_BUFFER: usize = 64 << 10;

/// A change to a record's fields.
pub(super) trait Edit: Send + Sync {
    /// `record` still has its old text, and is there for its metadata.
    fn edit<'a>(&'a self, document: &mut Container<'a>, record: &'a Record) -> Result<()>;

    /// The metadata to remove along with the edit.
    fn cleared_metadata(&self) -> &[MetadataField] {
        &[]
    }
}

/// Edits that run in one pass.
#[derive(Clone, Default)]
pub(super) struct Edits {
    pub(super) edits: Vec<Arc<dyn Edit>>,
    text: Vec<u8>,
    shared: BytesMut,
    /// How many members the last record had.
    members: usize,
}

impl Transform for Edits {
    fn apply(&mut self, mut record: Record, out: &mut Vec<Record>) -> Result<()> {
        let edits = self.edits.iter().map(|edit| &**edit);
        let rewritten = rewrite(&record, edits, &mut self.members, &mut self.text)?;
        if self.text.len() > SHARED_BUFFER / 8 {
            let text = std::mem::take(&mut self.text).into_boxed_slice();
            rewritten.store(text.into(), &mut record)?;
        } else if !matches!(rewritten, Rewritten::Same) {
            if self.shared.capacity() < self.text.len() {
                self.shared = BytesMut::with_capacity(SHARED_BUFFER);
            }
            self.shared.extend_from_slice(&self.text);
            rewritten.store(self.shared.split().freeze(), &mut record)?;
        }
        out.push(record);
        Ok(())
    }

    fn fork(&self) -> Option<Box<dyn Transform>> {
        Some(Box::new(self.clone()))
    }
}

/// Applies one edit in a pass of its own, as one that names metadata needs.
pub(super) fn apply_alone(
    edit: &dyn Edit,
    mut record: Record,
    out: &mut Vec<Record>,
) -> Result<()> {
    let mut text = Vec::with_capacity(record.json().len());
    let rewritten = rewrite(&record, [edit].into_iter(), &mut 0, &mut text)?;
    for &field in edit.cleared_metadata() {
        clear_metadata(&mut record, field);
    }
    rewritten.store(text.into_boxed_slice().into(), &mut record).map(|()| out.push(record))
}

enum Rewritten {
    Same,
    /// It is within the limits, and has no member that could be metadata.
    Plain,
    NeedsCheck,
}

impl Rewritten {
    fn store(self, text: Bytes, record: &mut Record) -> Result<()> {
        match self {
            Self::Same => {}
            Self::Plain => record.set_trusted_json(text),
            Self::NeedsCheck => record.set_json(text)?,
        }
        Ok(())
    }
}

fn rewrite<'a>(
    record: &'a Record,
    edits: impl Iterator<Item = &'a (dyn Edit + 'a)>,
    members: &mut usize,
    text: &mut Vec<u8>,
) -> Result<Rewritten> {
    ensure_document(record)?;
    let mut document = Container::of(record.json(), *members);
    for edit in edits {
        edit.edit(&mut document, record)?;
    }
    *members = document.parts.capacity().min(64);
    text.clear();
    document.write(record.json(), text);
    let may_be_deep = || memchr::memchr2_iter(b'{', b'[', text).count() > Record::MAX_DEPTH;
    Ok(if text == record.json() {
        Rewritten::Same
    } else if document.parts.iter().any(|part| part.name().starts_with(b"_"))
        || text.len() > Record::MAX_BYTES
        || (text.len() > 2 * Record::MAX_DEPTH && may_be_deep())
    {
        Rewritten::NeedsCheck
    } else {
        Rewritten::Plain
    })
}

/// The piece of metadata that `path` names, if it names one.
pub(super) fn metadata_at(path: &str) -> Option<MetadataField> {
    MetadataField::ALL.into_iter().find(|field| field.name() == path)
}

pub(super) fn clear_metadata(record: &mut Record, field: MetadataField) {
    match field {
        _ if record.metadata_value(field).is_none() => {}
        MetadataField::Id => record.set_id(None),
        MetadataField::Routing => record.set_routing(None),
        MetadataField::Index => record.set_index(None),
    }
}

/// The fields of an update request are not those of its document, so no edit would reach them.
pub(super) fn ensure_document(record: &Record) -> Result<()> {
    if record.action() == Some(Action::RawUpdate) {
        return Err(reject("an update request is not a document, so it cannot be transformed"));
    }
    Ok(())
}

pub(super) fn reject(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::BadRecord, reason)
}
