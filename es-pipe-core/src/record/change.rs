//! Deletes and changes, and the line that holds one.

use bytes::Bytes;

use super::{Action, MetadataField, Record, Rejection};

use crate::json::push_string;

const NO_DOCUMENT: Bytes = Bytes::from_static(b"{}");

impl Record {
    /// The news that the document with this id is gone. Its text is `{}`.
    ///
    /// It passes transforms unseen, and goes only to a sink that
    /// [takes deletes](crate::SinkInfo::with_deletes).
    pub fn delete(id: impl Into<String>) -> Self {
        Self::trusted(NO_DOCUMENT).with_id(id).into_delete()
    }

    /// The delete of this document, with the same id, routing and index.
    #[must_use]
    pub fn into_delete(mut self) -> Self {
        self.set_trusted_json(NO_DOCUMENT);
        self.set_action(Some(Action::Delete));
        self
    }

    /// Whether this is a [delete](Self::delete), and not a document.
    pub fn is_delete(&self) -> bool {
        self.action() == Some(Action::Delete)
    }

    /// Whether the record is the latest state of a document that the output is kept in step with.
    /// That holds for all records of a source that [gives deletes](crate::SourceInfo::with_deletes),
    /// and for those of change lines.
    pub fn is_change(&self) -> bool {
        self.is_change
    }

    /// Says whether it is a [change](Self::is_change), for a source that cannot tell beforehand.
    #[doc(hidden)]
    pub fn set_change(&mut self, is_change: bool) {
        self.is_change = is_change;
    }

    pub(crate) fn write_change_line(&self, out: &mut Vec<u8>) {
        let op = if self.is_delete() { r#"{"op":"delete""# } else { r#"{"op":"index""# };
        out.extend_from_slice(op.as_bytes());
        for field in [MetadataField::Index, MetadataField::Id, MetadataField::Routing] {
            if let Some(value) = self.metadata_value(field) {
                out.extend_from_slice(b",\"");
                out.extend_from_slice(field.name().as_bytes());
                out.extend_from_slice(b"\":");
                push_string(out, value);
            }
        }
        if !self.is_delete() {
            out.extend_from_slice(br#","_source":"#);
            out.extend_from_slice(&self.json);
        }
        out.push(b'}');
    }

    /// Reads the line that [`write_line`](Self::write_line) gives a [change](Self::is_change).
    ///
    /// ```
    /// let gone = es_pipe_core::Record::from_change_line(r#"{"op":"delete","_id":"a"}"#)?;
    /// assert!(gone.is_delete() && gone.id() == Some("a"));
    /// # es_pipe_core::Result::<()>::Ok(())
    /// ```
    ///
    /// # Errors
    /// If `text` is anything but such a line. Its members may come in any order.
    pub fn from_change_line(text: impl Into<Bytes>) -> Result<Self, Rejection> {
        let line = Self::from_document(text)?;
        line.change_inside().map_err(|flaw| {
            Rejection::of_text(line.json.clone(), format!("not a change line: {flaw}"))
        })
    }

    fn change_inside(&self) -> Result<Self, String> {
        let mut record = Self::trusted(NO_DOCUMENT);
        let mut op = None;
        let mut source = None;
        for (key, value) in self.root().members() {
            let text = || match value.is_number() || value.is_null() {
                true => Ok(value.text().map(String::from)),
                false => value
                    .as_str()
                    .map(|it| Some(it.into()))
                    .ok_or_else(|| format!("{key} is no text")),
            };
            match &*key {
                "op" => op = value.as_str(),
                "_source" => source = Some(value),
                "_id" => record.set_id(text()?),
                "_routing" => record.set_routing(text()?),
                "_index" => record.set_index(text()?),
                _ => return Err(format!("it has the member {key:?}")),
            }
        }
        if record.id().is_none() {
            return Err("it has no _id".into());
        }
        match (op.as_deref(), source) {
            (Some("delete"), None) => record.set_action(Some(Action::Delete)),
            (Some("index"), Some(source)) if source.is_object() => {
                let document = Self::from_document(self.json.slice_ref(source.json()));
                let document = document.map_err(|flaw| flaw.reason().to_owned())?;
                record = Self { metadata: record.metadata, ..document };
            }
            _ => return Err("its op must be index with a _source, or delete without one".into()),
        }
        record.is_change = true;
        Ok(record)
    }
}
