//! The action lines of a bulk file.

use std::sync::Once;

use bytes::Bytes;
use es_pipe_core::{Action, Field, Record, Rejection};

use super::metadata;
use crate::files::complaint::set_to;
use crate::files::frame::Frame;

const VERBS: [&str; 4] = ["index", "create", "update", "delete"];
const KEYS: [&str; 7] =
    ["_index", "_id", "_type", "routing", "_routing", "require_alias", "retry_on_conflict"];
const OLD_KEYS: [&str; 3] = ["_parent", "parent", "_retry_on_conflict"];
/// These change what an action does, and are not carried over.
const DROPPED_KEYS: [&str; 6] =
    ["pipeline", "version", "version_type", "if_seq_no", "if_primary_term", "dynamic_templates"];
const OLD_DROPPED_KEYS: [&str; 4] = ["_version", "_version_type", "_timestamp", "_ttl"];

fn is_dropped(key: &str) -> bool {
    DROPPED_KEYS.contains(&key) || OLD_DROPPED_KEYS.contains(&key)
}

/// The verb, if the frame is an object that holds only that, with details that `fit`.
#[inline]
fn verb_with(frame: &Frame, fit: impl FnOnce(Field<'_>) -> bool) -> Option<&'static str> {
    let key = frame.text.strip_prefix(b"{")?.trim_ascii_start().strip_prefix(b"\"")?;
    let verb =
        VERBS.into_iter().find(|verb| key.starts_with(verb.as_bytes()) && frame.is_json())?;
    // Many records start with a field named `index` or `created`, which must cost little.
    let after = key[verb.len()..].strip_prefix(b"\"")?.trim_ascii_start().strip_prefix(b":")?;
    after.trim_ascii_start().strip_prefix(b"{")?;
    let record = Record::from_document(frame.text.clone()).ok()?;
    let mut members = record.root().members();
    let (_, details) = members.next()?;
    (members.next().is_none() && fit(details)).then_some(verb)
}

/// The verb, if the frame is exactly an action line. `inspects` allows old servers' keys.
pub(super) fn verb(frame: &Frame, inspects: bool) -> Option<&'static str> {
    let is_known = |key: &str| {
        let is_old = OLD_KEYS.contains(&key) || OLD_DROPPED_KEYS.contains(&key);
        KEYS.contains(&key) || DROPPED_KEYS.contains(&key) || (inspects && is_old)
    };
    verb_with(frame, |details| details.members().all(|(key, _)| is_known(&key)))
}

/// Whether the frame can hardly be anything but an action line, whatever else it holds.
#[inline]
pub(super) fn resembles_action(frame: &Frame) -> bool {
    let is_telling = |details: Field<'_>| {
        details.members().next().is_none() || details.get("_id").or(details.get("_index")).is_some()
    };
    verb_with(frame, is_telling).is_some()
}

/// Whether the line is like `POST logs/_bulk`, as in Kibana's console.
pub(super) fn is_request_line(line: &[u8]) -> bool {
    (line.starts_with(b"POST ") || line.starts_with(b"PUT "))
        && memchr::memmem::find(line, b"_bulk").is_some()
}

/// `changes` says whether updates and deletes are carried out. `warned` is the input's own.
pub(in crate::files) fn from_bulk(
    action: Bytes,
    text: Bytes,
    changes: bool,
    warned: &Once,
) -> Result<Record, Rejection> {
    let line = Record::from_document(action)?;
    let mut record = Record::parse(text)?;
    let Some((verb, details)) = line.root().members().next() else { return Ok(record) };
    if let Some((key, _)) = details.members().find(|(key, _)| is_dropped(key)) {
        warned.call_once(|| tracing::warn!("{key:?} in bulk action lines is not carried over"));
    }
    let action = match &*verb {
        "create" => Some(Action::Create),
        "delete" => Some(Action::Delete),
        "update" => Some(unwrap_update(&mut record)?),
        _ => None,
    };
    metadata::copy(details, &mut record, warned);
    record.set_action(action);
    if changes || matches!(action, None | Some(Action::Create)) {
        return Ok(record);
    }
    let reason = format!("a bulk {verb} is carried out only when the format is given");
    Err(Rejection::of_record(record, reason).with_remedy(set_to("format", "bulk")))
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
