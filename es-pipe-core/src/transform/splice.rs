//! Writing an object or array again with some parts changed, and all else byte for byte.

use std::borrow::Cow;

use crate::{Action, Error, ErrorKind, Field, MetadataField, Record, Result};

/// A member of an object, or an element of an array.
pub(super) struct Part<'a> {
    /// Quoted and escaped. An element's is empty.
    pub(super) key: &'a [u8],
    /// What stands between the key and the value.
    pub(super) colon: &'a [u8],
    pub(super) value: Field<'a>,
}

impl<'a> Part<'a> {
    /// A member's key, or `None` for an element.
    pub(super) fn name(&self) -> Option<Cow<'a, str>> {
        Field::new(self.key).as_str()
    }

    /// Appends all of the part but its value.
    pub(super) fn copy_key(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.key);
        out.extend_from_slice(self.colon);
    }

    pub(super) fn copy(&self, out: &mut Vec<u8>) {
        self.copy_key(out);
        out.extend_from_slice(self.value.json());
    }
}

/// Appends `container`, with what `edit` writes in place of each part. If `edit` says `false`, the
/// part goes, with its comma. Gives whether any part stayed.
pub(super) fn rewrite<'a>(
    container: Field<'a>,
    out: &mut Vec<u8>,
    mut edit: impl FnMut(&Part<'a>, &mut Vec<u8>) -> bool,
) -> bool {
    let text = container.json();
    let offset = |inner: &[u8]| inner.as_ptr().addr() - text.as_ptr().addr();
    let mut members = container.members();
    let members = std::iter::from_fn(|| members.next_raw());
    let elements = container.elements().map(|value| (&value.json()[..0], value));

    let (mut read_to, mut any_stayed) = (0, false);
    for (key, value) in members.chain(elements) {
        let (start, value_start) = (offset(key), offset(value.json()));
        let lead = &text[read_to..start];
        if read_to == 0 {
            out.extend_from_slice(lead);
        }
        let before = out.len();
        if any_stayed {
            out.extend_from_slice(lead);
        }
        if edit(&Part { key, colon: &text[start + key.len()..value_start], value }, out) {
            any_stayed = true;
        } else {
            out.truncate(before);
        }
        read_to = value_start + value.json().len();
    }
    out.extend_from_slice(&text[read_to..]);
    any_stayed
}

/// Gives `record` the text `json`, unless it has that already and can stay as it was read.
pub(super) fn replace_text(record: &mut Record, json: Vec<u8>) -> Result<()> {
    if json == record.json() { Ok(()) } else { record.set_json(json.into_boxed_slice()) }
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
