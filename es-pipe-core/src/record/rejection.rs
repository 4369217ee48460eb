//! A record that cannot be delivered, and its entry in the rejects.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;

use super::{Location, MetadataField, Record};
use crate::json::push_string;
use crate::{Error, ErrorKind, Remedy};

/// The member that marks a line as a rejects entry. Its value is the format's version.
pub(super) const MARKER: &str = "_es_pipe_reject";
pub(super) const VERSION: i64 = 1;
/// How much of an over-long line its entry keeps.
const KEPT_OF_LONG_LINE: usize = 1024;

/// Something from the input that cannot be delivered, with the reason.
#[derive(Debug, Clone)]
pub struct Rejection(Box<Inner>);

#[derive(Debug, Clone)]
struct Inner {
    reason: String,
    location: Location,
    content: Content,
    remedies: Vec<Remedy>,
}

#[derive(Debug, Clone)]
enum Content {
    Record(Record),
    Text(Bytes),
    Start { start: Bytes, length: u64 },
}

impl Rejection {
    /// Rejects a record.
    pub fn of_record(record: Record, reason: impl Into<String>) -> Self {
        let location = record.location.clone();
        Self::new(Content::Record(record), reason.into()).at(location)
    }

    /// Rejects input that did not make a record.
    pub fn of_text(text: impl Into<Bytes>, reason: impl Into<String>) -> Self {
        Self::new(Content::Text(text.into()), reason.into())
    }

    /// Rejects a line of `length` bytes for passing [`Record::MAX_BYTES`]. Only the first KiB of
    /// `start` is kept, so the caller need not hold the line.
    pub fn too_long(start: &[u8], length: u64) -> Self {
        let start = Bytes::copy_from_slice(&start[..start.len().min(KEPT_OF_LONG_LINE)]);
        let limit = Record::MAX_BYTES >> 20;
        let reason = format!("{length} bytes long, over the limit of {limit} MiB");
        Self::new(Content::Start { start, length }, reason)
    }

    fn new(content: Content, reason: String) -> Self {
        Self(Box::new(Inner { reason, location: Location::default(), content, remedies: vec![] }))
    }

    /// Says where the input was read.
    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        self.0.location = location;
        self
    }

    /// Offers a change of options that would mend it. Several are alternatives.
    #[must_use]
    pub fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedies.push(remedy);
        self
    }

    /// The changes of options that would mend it. The reason does not name them.
    pub fn remedies(&self) -> &[Remedy] {
        &self.0.remedies
    }

    /// Why it was rejected.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// Where it was read.
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// The record, if the input made one.
    pub fn record(&self) -> Option<&Record> {
        match &self.0.content {
            Content::Record(record) => Some(record),
            _ => None,
        }
    }

    /// A derived id means nothing to the user.
    fn own_id(&self) -> Option<&str> {
        self.record().filter(|record| !record.has_derived_id())?.id()
    }

    /// All that is known of which record it is, and the reason.
    pub(crate) fn in_full(&self) -> String {
        let place = self.location().input().map(|_| self.location().to_string());
        let id = self.own_id().map(|id| format!("_id {id:?}"));
        match Vec::from_iter(place.into_iter().chain(id)).join(", ") {
            name if name.is_empty() => self.reason().into(),
            name => format!("{name}: {}", self.reason()),
        }
    }

    pub(crate) fn footprint(&self) -> usize {
        let content = match &self.0.content {
            Content::Record(record) => record.footprint(),
            Content::Text(text) | Content::Start { start: text, .. } => text.len(),
        };
        size_of::<Inner>() + self.0.reason.len() + content
    }

    /// The entry for the rejects, which [`Record::parse`] turns back into the record:
    /// `{"_es_pipe_reject":1,"input":…,"line":…,"reason":…,"document":{…}}`.
    ///
    /// Input that made no record has `text` in place of `document`, or `base64` if it is not UTF-8.
    /// An over-long line has its `length` and its `start`.
    pub fn to_entry(&self) -> Record {
        let mut out = format!("{{\"{MARKER}\":{VERSION}").into_bytes();
        if let Some(input) = self.location().input() {
            push_string(member(&mut out, "input"), input);
        }
        if let Some(line) = self.location().line() {
            member(&mut out, "line").extend(line.to_string().bytes());
        }
        push_string(member(&mut out, "reason"), self.reason());
        match &self.0.content {
            Content::Record(record) => {
                if let Some(action) = record.action() {
                    let name = serde_json::json!(action).to_string();
                    member(&mut out, "action").extend(name.bytes());
                }
                if record.is_change() {
                    member(&mut out, "change").extend(b"true");
                }
                // A derived id belongs to its job, and loading the entry is another job.
                let fields = &MetadataField::ALL[usize::from(record.has_derived_id())..];
                record.write_line_with(fields, member(&mut out, "document"));
            }
            Content::Text(text) => match std::str::from_utf8(text) {
                Ok(text) => push_string(member(&mut out, "text"), text),
                Err(_) => push_string(member(&mut out, "base64"), &STANDARD.encode(text)),
            },
            Content::Start { start, length } => {
                member(&mut out, "length").extend(length.to_string().bytes());
                push_string(member(&mut out, "start"), &String::from_utf8_lossy(start));
            }
        }
        out.push(b'}');
        Record::trusted(out.into_boxed_slice().into()).at(self.location().clone())
    }
}

fn member<'a>(out: &'a mut Vec<u8>, name: &str) -> &'a mut Vec<u8> {
    out.extend(format!(",\"{name}\":").bytes());
    out
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An index has no lines, so there the id tells which record it is.
        let id = self.own_id().filter(|_| self.location().line().is_none());
        match (self.location().input(), id) {
            (Some(input), Some(id)) => write!(f, "{input}, _id {id:?}: ")?,
            (Some(_), None) => write!(f, "{}: ", self.location())?,
            (None, _) => {}
        }
        f.write_str(self.reason())
    }
}

impl std::error::Error for Rejection {}

impl From<Rejection> for Error {
    fn from(rejection: Rejection) -> Self {
        Self::new(ErrorKind::BadRecord, rejection.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Action;

    fn entry(rejection: &Rejection) -> String {
        String::from_utf8(rejection.to_entry().json().to_vec()).unwrap()
    }

    /// Version 1 of the format. Files that hold these lines must load in every release.
    #[test]
    fn a_refused_record_loads_again_with_its_metadata() {
        let stored = r#"{"_es_pipe_reject":1,"input":"a.ndjson","line":3,"reason":"no","action":"create","document":{"_id":"x","_routing":"r","n":1.10}}"#;
        let record = Record::parse(stored).unwrap().at(Location::new("a.ndjson", 3));
        assert_eq!((record.id(), record.routing()), (Some("x"), Some("r")));
        assert_eq!((record.action(), record.json()), (Some(Action::Create), &br#"{"n":1.10}"#[..]));
        assert_eq!(entry(&Rejection::of_record(record, "no")), stored);
    }

    #[test]
    fn a_broken_line_is_rejected_again_until_it_is_mended() {
        let first = entry(&Record::parse(r#"{"a":oops}"#).unwrap_err());
        assert_eq!(entry(&Record::parse(first.clone()).unwrap_err()), first);
        assert_eq!(Record::parse(first.replace("oops", "1")).unwrap().json(), br#"{"a":1}"#);
    }

    #[test]
    fn bytes_that_are_not_text_are_kept_whole() {
        let first = entry(&Record::parse(&b"{\"a\":\"\xe9\"}"[..]).unwrap_err());
        assert!(first.ends_with(r#""base64":"eyJhIjoi6SJ9"}"#), "{first}");
        assert_eq!(entry(&Record::parse(first.clone()).unwrap_err()), first);
    }

    #[test]
    fn an_over_long_line_keeps_its_length_and_first_kib_and_never_loads() {
        let entry = Rejection::too_long(&[b'x'; 5000], 300_000_000).to_entry();
        assert_eq!(entry.text("length").unwrap(), "300000000");
        assert_eq!(entry.text("start").unwrap().len(), 1024);
        assert!(Record::parse(entry.bytes().clone()).is_err());
    }
}
