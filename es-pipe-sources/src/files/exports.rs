//! Bulk files and elasticdump's files: recognising them, and taking their documents out.

use std::sync::Once;

use bytes::Bytes;
use es_pipe_core::{Action, Field, Record, Rejection, Result};

use super::Format;
use super::frame::{Emit, Frame, Kind};

/// How many opening frames must fit.
const OPENING: usize = 6;
const VERBS: [&str; 4] = ["index", "create", "update", "delete"];
const ACTION_KEYS: [&str; 7] =
    ["_index", "_id", "_type", "routing", "_routing", "require_alias", "retry_on_conflict"];
/// These change what an action does, and are not carried over.
const DROPPED_ACTION_KEYS: [&str; 6] =
    ["pipeline", "version", "version_type", "if_seq_no", "if_primary_term", "dynamic_templates"];
const HIT_KEYS: [&str; 12] = [
    "_index",
    "_type",
    "_id",
    "_score",
    "_source",
    "_routing",
    "_version",
    "_ignored",
    "_seq_no",
    "_primary_term",
    "fields",
    "sort",
];

/// Passes JSON frames on, marked as the export's format says.
pub(super) struct Exports<'a> {
    name: &'a str,
    /// `None` while the opening frames may still fit one.
    format: Option<Format>,
    opening: Vec<Frame>,
    action: Option<Frame>,
    emit: Emit<'a>,
}

impl<'a> Exports<'a> {
    pub(super) fn new(name: &'a str, format: Option<Format>, emit: Emit<'a>) -> Self {
        Self { name, format, opening: Vec::new(), action: None, emit }
    }

    #[inline]
    pub(super) fn push(&mut self, frame: Frame) -> Result<()> {
        match self.format {
            Some(Format::Bulk) => self.pair(frame),
            Some(Format::Elasticdump) if frame.is_json() => {
                (self.emit)(Frame { kind: Kind::Hit, ..frame })
            }
            Some(_) => (self.emit)(frame),
            None => {
                self.opening.push(frame);
                let fits = fitting(&self.opening, false).is_some();
                if fits && self.opening.len() < OPENING { Ok(()) } else { self.decide(false) }
            }
        }
    }

    pub(super) fn finish(mut self) -> Result<()> {
        if self.format.is_none() {
            self.decide(true)?;
        }
        self.reject_lone_action()
    }

    fn decide(&mut self, is_all: bool) -> Result<()> {
        let format = fitting(&self.opening, is_all);
        if let Some(format) = format {
            let (name, format) = (self.name, format.name());
            tracing::warn!("reading {name} in {format} format; --format ndjson turns that off");
        }
        self.format = format.or(Some(Format::Ndjson));
        std::mem::take(&mut self.opening).into_iter().try_for_each(|frame| self.push(frame))
    }

    fn pair(&mut self, frame: Frame) -> Result<()> {
        let Some(verb) = verb(&frame) else {
            let frame = match self.action.take() {
                _ if !frame.is_json() => frame,
                Some(action) => Frame { kind: Kind::Bulk(action.text.into()), ..frame },
                None => frame.rejected("a bulk action line must come here, such as {\"index\":{}}"),
            };
            return (self.emit)(frame);
        };
        self.reject_lone_action()?;
        if verb == "delete" {
            return (self.emit)(Frame {
                text: "{}".into(),
                kind: Kind::Bulk(frame.text.into()),
                ..frame
            });
        }
        self.action = Some(frame);
        Ok(())
    }

    fn reject_lone_action(&mut self) -> Result<()> {
        let lone = self.action.take();
        lone.map_or(Ok(()), |action| {
            (self.emit)(action.rejected("a bulk action with no document after it"))
        })
    }
}

fn fitting(opening: &[Frame], is_all: bool) -> Option<Format> {
    if !opening.is_empty() && opening.iter().all(is_hit) {
        return Some(Format::Elasticdump);
    }
    let mut needs_document = false;
    for frame in opening {
        needs_document = match (needs_document, verb(frame)) {
            (false, Some(verb)) => verb != "delete",
            (true, None) => false,
            _ => return None,
        };
    }
    let is_lone = is_all && needs_document && opening.len() == 1;
    (!opening.is_empty() && !is_lone).then_some(Format::Bulk)
}

/// The verb, if the frame is exactly an action line.
fn verb(frame: &Frame) -> Option<&'static str> {
    let key = frame.text.strip_prefix(b"{")?.trim_ascii_start().strip_prefix(b"\"")?;
    let verb =
        VERBS.into_iter().find(|verb| key.starts_with(verb.as_bytes()) && frame.is_json())?;
    let record = Record::from_document(frame.text.clone()).ok()?;
    let mut members = record.root().members();
    let (name, details) = members.next()?;
    let is_known = |key: &str| ACTION_KEYS.contains(&key) || DROPPED_ACTION_KEYS.contains(&key);
    let fits = details.is_object() && details.members().all(|(key, _)| is_known(&key));
    (name == verb && fits && members.next().is_none()).then_some(verb)
}

fn is_hit(frame: &Frame) -> bool {
    Record::from_document(frame.text.clone()).is_ok_and(|hit| {
        hit.root().members().all(|(key, _)| HIT_KEYS.contains(&&*key))
            && hit.get("_source").is_some_and(Field::is_object)
            && hit.get("_id").is_some()
    })
}

fn set_metadata(record: &mut Record, from: Field<'_>) {
    let text = |path| from.get(path).and_then(Field::text).map(String::from);
    record.set_id(text("_id").or(record.id().map(String::from)));
    record.set_index(text("_index"));
    record.set_routing(
        text("_routing").or_else(|| text("routing")).or_else(|| text("fields._routing")),
    );
}

pub(super) fn from_hit(text: Bytes) -> Result<Record, Rejection> {
    let hit = Record::from_document(text)?;
    let Some(source) = hit.get("_source").filter(|source| source.is_object()) else {
        return Err(Rejection::of_text(hit.bytes().clone(), "a hit with no _source"));
    };
    let mut record = Record::parse(hit.bytes().slice_ref(source.json()))?;
    set_metadata(&mut record, hit.root());
    Ok(record)
}

/// `changes` says whether updates and deletes are carried out. `warned` is the input's own.
pub(super) fn from_bulk(
    action: Bytes,
    text: Bytes,
    changes: bool,
    warned: &Once,
) -> Result<Record, Rejection> {
    let line = Record::from_document(action)?;
    let mut record = Record::parse(text)?;
    let Some((verb, details)) = line.root().members().next() else { return Ok(record) };
    if let Some((key, _)) = details.members().find(|(key, _)| DROPPED_ACTION_KEYS.contains(&&**key))
    {
        warned.call_once(|| tracing::warn!("{key:?} in bulk action lines is not carried over"));
    }
    let action = match &*verb {
        "create" => Some(Action::Create),
        "delete" => Some(Action::Delete),
        "update" => Some(unwrap_update(&mut record)?),
        _ => None,
    };
    set_metadata(&mut record, details);
    record.set_action(action);
    if changes || matches!(action, None | Some(Action::Create)) {
        return Ok(record);
    }
    Err(Rejection::of_record(
        record,
        format!("a bulk {verb} is carried out only with --format bulk"),
    ))
}

/// Leaves just the partial document, if the request is no more than that.
fn unwrap_update(record: &mut Record) -> Result<Action, Rejection> {
    let is_plain = record.root().members().all(|(key, _)| key == "doc" || key == "doc_as_upsert");
    let Some(document) = record.get("doc").filter(|document| is_plain && document.is_object())
    else {
        return Ok(Action::RawUpdate);
    };
    let upserts = record.get("doc_as_upsert").and_then(Field::as_bool) == Some(true);
    *record = Record::from_document(record.bytes().slice_ref(document.json()))?;
    Ok(if upserts { Action::Upsert } else { Action::Update })
}
