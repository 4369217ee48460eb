//! A record as one line of text, with its metadata put back.

use std::str::FromStr;

use super::document::{IdKind, Record};
use crate::json::push_string;
use crate::{Error, Result};

/// The member that holds a whole document, where its own members could be taken for metadata.
pub(super) const WRAPPER: &str = "_es_pipe_document";

/// A piece of metadata that a line of NDJSON can carry as a top-level member.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MetadataField {
    /// `_id`
    Id,
    /// `_routing`
    Routing,
    /// `_index`
    Index,
}

impl MetadataField {
    pub(crate) const ALL: [Self; 3] = [Self::Id, Self::Routing, Self::Index];

    /// The member's name, with its underscore.
    pub fn name(self) -> &'static str {
        match self {
            Self::Id => "_id",
            Self::Routing => "_routing",
            Self::Index => "_index",
        }
    }
}

impl FromStr for MetadataField {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|field| field.name() == name);
        known
            .ok_or_else(|| Error::usage(format!("{name:?} is not one of _id, _routing and _index")))
    }
}

impl Record {
    /// The value of one piece of metadata.
    pub fn metadata_value(&self, field: MetadataField) -> Option<&str> {
        match field {
            MetadataField::Id => self.id(),
            MetadataField::Routing => self.routing(),
            MetadataField::Index => self.index(),
        }
    }

    /// Appends the record as a file holds it, without a line break.
    ///
    /// An unchanged line comes out as it went in. Any other record is
    /// `{"_id":…,"_routing":…, …the document}`, less an id that was made up on the way, and with
    /// `_index` only if its line had one or its input has several indices.
    ///
    /// A document that itself holds a member such as `_id` is wrapped, so that
    /// [`parse`](Self::parse) gives it back: `{"_id":…,"_es_pipe_document":{…}}`.
    ///
    /// A [change](Self::is_change) is `{"op":"index","_index":…,"_id":…,"_routing":…,"_source":{…}}`,
    /// or `{"op":"delete",…}` without the `_source`.
    pub fn write_line(&self, out: &mut Vec<u8>) {
        if self.is_change {
            return self.write_change_line(out);
        }
        let metadata = self.metadata();
        match metadata.and_then(|metadata| metadata.verbatim.as_ref()) {
            Some(line) => return out.extend_from_slice(line),
            None if metadata.is_none() && !self.has_reserved_member => {
                return out.extend_from_slice(&self.json);
            }
            None => {}
        }
        let first = usize::from(self.id_kind() != Some(IdKind::Own));
        let end = 2 + usize::from(metadata.is_some_and(|metadata| metadata.shows_index));
        self.write_line_with(&MetadataField::ALL[first..end], out);
    }

    /// Appends the document, led by those of `fields` that the record has, without a line break.
    /// With no `fields`, it is never [wrapped](Self::write_line).
    pub fn write_line_with(&self, fields: &[MetadataField], out: &mut Vec<u8>) {
        let mut separator = b'{';
        for &field in fields {
            if let Some(value) = self.metadata_value(field) {
                out.extend_from_slice(&[separator, b'"']);
                out.extend_from_slice(field.name().as_bytes());
                out.extend_from_slice(b"\":");
                push_string(out, value);
                separator = b',';
            }
        }
        if self.has_reserved_member && !fields.is_empty() {
            for part in [&[separator, b'"'][..], WRAPPER.as_bytes(), b"\":", &self.json, b"}"] {
                out.extend_from_slice(part);
            }
            return;
        }
        let members = &self.json[1..];
        if separator == b'{' || !members.trim_ascii_start().starts_with(b"}") {
            out.push(separator);
        }
        out.extend_from_slice(members);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(record: &Record) -> String {
        let mut out = Vec::new();
        record.write_line(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn an_unchanged_line_is_written_as_read() {
        let text = r#"{"a":1.10, "_id": 7,"_index":"i"}"#;
        assert_eq!(line(&Record::parse(text).unwrap()), text);
    }

    #[test]
    fn an_edited_record_keeps_the_metadata_its_line_had() {
        let mut record = Record::parse(r#"{"a":1,"_index":"i","_id":"x"}"#).unwrap();
        record.set_json("{ }").unwrap();
        assert_eq!(line(&record), r#"{"_id":"x","_index":"i" }"#);
    }

    /// Files that hold this line must load in every release.
    #[test]
    fn a_document_with_reserved_members_is_wrapped_and_comes_back() {
        let stored = r#"{"_id":"a","_es_pipe_document":{"_id":"b","_es_pipe_reject":1}}"#;
        let mut record = Record::parse(stored).unwrap();
        assert_eq!(record.json(), br#"{"_id":"b","_es_pipe_reject":1}"#);
        record.set_json(record.bytes().clone()).unwrap();
        assert_eq!(line(&record), stored);
        let entry = crate::Rejection::of_record(record, "no").to_entry();
        assert_eq!(line(&Record::parse(entry.bytes().clone()).unwrap()), stored);
    }

    #[test]
    fn a_generated_id_and_the_source_index_stay_out_of_files() {
        let mut record = Record::parse(r#"{"a":1}"#).unwrap();
        record.set_generated_id("g".into());
        record.set_index(Some("i".into()));
        record.set_routing(Some("r\"".into()));
        assert_eq!(line(&record), r#"{"_routing":"r\"","a":1}"#);
    }
}
