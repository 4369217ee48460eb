//! Making records from text and values.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::Serialize;

use super::document::IdKind;
use super::rejection::{MARKER, VERSION};
use super::write::WRAPPER;
use super::{Action, MetadataField, Record, Rejection};
use crate::json::{Member, check_object};
use crate::{Field, Result};

impl Record {
    /// Checks that `text` is one JSON object, and lifts a top-level `_id`, `_routing` and `_index`
    /// out of it. The rest keeps its bytes, except that line breaks between tokens go.
    ///
    /// A number there counts as its text, and `null` as absent; any other value that is not a
    /// string stays in the document. An entry of a rejects file gives the record inside it, and
    /// so does a [wrapped line](Self::write_line).
    ///
    /// # Errors
    /// If `text` is not a JSON object in UTF-8, or passes [`MAX_BYTES`](Self::MAX_BYTES) or
    /// [`MAX_DEPTH`](Self::MAX_DEPTH).
    pub fn parse(text: impl Into<Bytes>) -> Result<Self, Rejection> {
        let (mut record, underscored) = Self::check(text.into())?;
        if underscored.iter().any(|member| record.key_of(member) == MARKER) {
            return unwrap_entry(&record);
        }
        record.take_apart(&underscored);
        Ok(record)
    }

    /// Like [`parse`](Self::parse), but no member has a special meaning.
    ///
    /// # Errors
    /// As for [`parse`](Self::parse).
    pub fn from_document(text: impl Into<Bytes>) -> Result<Self, Rejection> {
        let (mut record, underscored) = Self::check(text.into())?;
        record.has_reserved_member = underscored.iter().any(|member| record.is_reserved(member));
        Ok(record)
    }

    /// Serializes `value` and [parses](Self::parse) it, so a field renamed to `_id` is the id.
    ///
    /// # Errors
    /// If `value` does not serialize to a JSON object.
    pub fn from_value<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        Ok(Self::parse(serde_json::to_vec(value)?.into_boxed_slice())?)
    }

    /// Replaces the document's text. Metadata members in it are lifted out as by
    /// [`parse`](Self::parse); all other metadata stays. So does a member that the document
    /// itself had, with the same value.
    ///
    /// # Errors
    /// As for [`parse`](Self::parse). The record is then unchanged.
    pub fn set_json(&mut self, text: impl Into<Bytes>) -> Result<()> {
        let (new, mut underscored) = Self::check(text.into())?;
        let is_kept = |member: &Member| {
            let key = new.key_of(member);
            let value = &new.json[member.value.clone()];
            key == MARKER
                || key == WRAPPER
                || (self.has_reserved_member
                    && new.is_reserved(member)
                    && self.root().members().any(|old| old.0 == key && old.1.json() == value))
        };
        let found = underscored.len();
        underscored.retain(|member| !is_kept(member));
        self.has_reserved_member = underscored.len() < found;
        self.json = new.json;
        self.lift(&underscored);
        self.forget_line_as_read();
        Ok(())
    }

    /// Like [`set_json`](Self::set_json), for one object on one line, within the limits, that has
    /// no metadata member.
    pub(crate) fn set_trusted_json(&mut self, json: Bytes) {
        self.json = json;
        self.has_reserved_member = false;
        self.forget_line_as_read();
    }

    fn forget_line_as_read(&mut self) {
        if self.metadata.is_some() {
            self.edit();
        }
    }

    /// Replaces the document with `value`, serialized. See [`set_json`](Self::set_json).
    ///
    /// # Errors
    /// If `value` does not serialize to a JSON object.
    pub fn set_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.set_json(serde_json::to_vec(value)?.into_boxed_slice())
    }

    fn check(mut text: Bytes) -> Result<(Self, Vec<Member>), Rejection> {
        if text.len() > Self::MAX_BYTES {
            return Err(Rejection::too_long(&text, text.len() as u64));
        }
        let trimmed = text.trim_ascii();
        if trimmed.len() < text.len() {
            text = text.slice_ref(trimmed);
        }
        match check_object(&text) {
            Err(flaw) => Err(Rejection::of_text(text, flaw.to_string())),
            Ok(found) if found.has_line_breaks => {
                let mut line = text.to_vec();
                line.retain(|byte| !matches!(byte, b'\n' | b'\r'));
                Self::check(line.into())
            }
            Ok(found) => Ok((Self::trusted(text), found.underscored)),
        }
    }

    fn key_of(&self, member: &Member) -> std::borrow::Cow<'_, str> {
        Field::new(&self.json[member.key.clone()]).as_str().unwrap_or_default()
    }

    /// Whether [`parse`](Self::parse) gives this member a meaning.
    fn is_reserved(&self, member: &Member) -> bool {
        match &*self.key_of(member) {
            MARKER | WRAPPER => true,
            key => {
                MetadataField::ALL.iter().any(|field| field.name() == key)
                    && scalar(Field::new(&self.json[member.value.clone()])).is_some()
            }
        }
    }

    /// Splits a line into its metadata and its document.
    #[inline]
    fn take_apart(&mut self, underscored: &[Member]) {
        let has_wrapper = underscored.iter().any(|member| self.key_of(member) == WRAPPER);
        self.lift(underscored);
        if !has_wrapper {
            return;
        }
        self.has_reserved_member = true;
        let mut members = self.root().members();
        let only = members.next().filter(|_| members.next().is_none());
        if let Some((_, document)) = only.filter(|(_, document)| document.is_object()) {
            self.json = self.json.slice_ref(document.json());
        }
    }

    /// Moves the metadata members out of the text.
    fn lift(&mut self, underscored: &[Member]) {
        let mut rest = Vec::new();
        let mut copied_to = 0;
        for member in underscored {
            let Ok(field) = self.key_of(member).parse::<MetadataField>() else { continue };
            let Some(value) = scalar(Field::new(&self.json[member.value.clone()])) else {
                continue;
            };
            self.derived_id.take_if(|_| field == MetadataField::Id);
            let metadata = self.annotate();
            match field {
                MetadataField::Id => metadata.id = value.map(|id| (id, IdKind::Own)),
                MetadataField::Routing => metadata.routing = value,
                MetadataField::Index => (metadata.index, metadata.shows_index) = (value, true),
            }

            rest.reserve_exact(self.json.len() - copied_to);
            rest.extend_from_slice(&self.json[copied_to..member.key.start]);
            // One comma goes with the member: the one after it, or before it if it is the last.
            let after = self.json[member.value.end..].trim_ascii_start();
            if let Some(next) = after.strip_prefix(b",") {
                copied_to = self.json.len() - next.trim_ascii_start().len();
            } else {
                let before = rest.trim_ascii_end();
                rest.truncate(before.strip_suffix(b",").unwrap_or(before).len());
                copied_to = member.value.end;
            }
        }
        if copied_to > 0 {
            rest.extend_from_slice(&self.json[copied_to..]);
            self.annotate().verbatim = Some(std::mem::replace(&mut self.json, rest.into()));
        }
    }
}

/// The record inside an entry, which someone may have mended.
fn unwrap_entry(entry: &Record) -> Result<Record, Rejection> {
    let refuse = |reason: &str| Rejection::of_text(entry.json.clone(), reason);
    if entry.get(MARKER).and_then(|version| version.as_i64()) != Some(VERSION) {
        return Err(refuse("a rejects entry from a newer es-pipe; upgrade to load it"));
    }
    let text = if let Some(document) = entry.get("document") {
        entry.json.slice_ref(document.json())
    } else if let Some(text) = entry.text("text") {
        text.into_owned().into()
    } else if let Some(bytes) = entry.text("base64").and_then(|text| STANDARD.decode(&*text).ok()) {
        bytes.into()
    } else {
        return Err(refuse("a rejects entry without its document; take the line from the input"));
    };
    let (mut record, underscored) = Record::check(text)?;
    record.take_apart(&underscored);
    if let Some(action) = entry.get("action") {
        let action: Action = action.deserialize().map_err(|_| refuse("an unknown action"))?;
        record.set_action(Some(action));
    }
    record.is_change = entry.get("change").and_then(Field::as_bool) == Some(true);
    Ok(record)
}

/// The text of a value that can be metadata, where `null` is `Some(None)`.
fn scalar(value: Field<'_>) -> Option<Option<String>> {
    if value.is_number() {
        return Some(value.text().map(Into::into));
    }
    value.deserialize().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn document(line: &'static str) -> String {
        String::from_utf8(Record::parse(line).unwrap().json().to_vec()).unwrap()
    }

    #[test]
    fn metadata_leaves_from_any_place_and_the_rest_keeps_its_bytes() {
        for (line, rest) in [
            (r#"{"_id":"x"}"#, "{}"),
            (r#"{"_id":"x","a":1.10}"#, r#"{"a":1.10}"#),
            (r#"{"a":"\u00e9", "_id": 7, "b":1E3}"#, r#"{"a":"\u00e9", "b":1E3}"#),
            (r#"{"a":1 , "_id":"x", "_routing":"r" }"#, r#"{"a":1  }"#),
            (r#"{"_index":"i","_id":null,"_routing":"r"}"#, "{}"),
            (r#"{"\u005fid":"x","_other":1,"a":{"_id":2}}"#, r#"{"_other":1,"a":{"_id":2}}"#),
        ] {
            assert_eq!(document(line), rest, "{line}");
        }
    }

    #[test]
    fn an_id_is_a_string_or_a_number_as_written() {
        let id = |line| Record::parse(line).unwrap().id().map(str::to_owned);
        assert_eq!(id(r#"{"_id":"a\"é"}"#).as_deref(), Some("a\"é"));
        let long = r#"{"_id":123456789012345678901234567890}"#;
        assert_eq!(id(long).as_deref(), Some("123456789012345678901234567890"));
        assert_eq!(id(r#"{"_id":null}"#), None);
    }

    #[test]
    fn an_id_of_another_type_stays_in_the_document_for_a_transform_to_mend() {
        let line = r#"{"_id":{"$oid":"5f"},"a":1}"#;
        assert_eq!(document(line), line);
    }

    #[test]
    fn only_line_breaks_are_removed() {
        assert_eq!(document(" {\r\n \"a\": \"x\\n\",\n \"_id\": 1\n}\n"), r#"{ "a": "x\n"}"#);
    }
}
