//! What is asked of the cluster for each record. No I/O.

use std::borrow::Cow;
use std::collections::HashMap;

use es_pipe_core::{Action, Record, Result};

use super::IndexName;

/// A longer id fails the whole request.
const MAX_ID_BYTES: usize = 512;

/// The index that a record named, kept with it so that it is worked out once.
struct Destination(String);

/// Checks `record` for `action`, and notes its index. `Err` is the reason to reject it.
pub(super) fn prepare(
    record: &mut Record,
    action: Action,
    index: &IndexName,
) -> Result<(), String> {
    // A derived id names no document that the user could mean.
    let own_id = if record.has_derived_id() { None } else { record.id() };
    match own_id.map(str::len) {
        Some(0) => return Err("its _id is empty".into()),
        Some(length) if length > MAX_ID_BYTES => {
            return Err(format!(
                "its _id is {length} bytes long, over the limit of {MAX_ID_BYTES}"
            ));
        }
        None if !matches!(action, Action::Index | Action::Create) => {
            let verb = verb(action);
            return Err(format!("it has no _id to {verb}; give it one, or take one from a field"));
        }
        _ => {}
    }
    if index.fixed().is_none() {
        let name = index.for_record(record).map_err(|error| error.to_string())?;
        record.attach(Destination(name.into_owned()));
    }
    Ok(())
}

/// The index that `record` goes to.
pub(super) fn destination<'a>(record: &'a Record, index: &'a IndexName) -> Result<Cow<'a, str>> {
    match record.attachment() {
        Some(Destination(name)) if index.fixed().is_none() => Ok(name.into()),
        _ => index.for_record(record),
    }
}

/// The action's name on the wire.
pub(super) fn verb(action: Action) -> &'static str {
    match action {
        Action::Create => "create",
        Action::Update | Action::Upsert | Action::RawUpdate => "update",
        Action::Delete => "delete",
        _ => "index",
    }
}

/// Without an id, `index` can only add a document.
pub(super) fn needs_right_to_replace(record: &Record, action: Action) -> bool {
    action == Action::Index && record.id().is_some()
}

/// Whether the action leaves the same document whatever was there.
fn replaces(action: Action) -> bool {
    matches!(action, Action::Index | Action::Delete)
}

/// Whether `later` may overtake `earlier` of the same id, because sending both again in order undoes
/// that. A merge sets each field that it names, so a run of merges ends the same when it is redone.
pub(super) fn may_overtake(earlier: Action, later: Action) -> bool {
    let merges = matches!(later, Action::Update | Action::Upsert);
    (replaces(earlier) && replaces(later)) || (merges && earlier == later)
}

/// How many of the leading records can share a request: any of them may fail alone, and be sent
/// again, without a later one of its id having done harm.
pub(super) fn safe_together(records: &[Record], actions: &[Action]) -> usize {
    if actions.iter().all(|&action| may_overtake(actions[0], action)) {
        return records.len();
    }
    let mut latest = HashMap::new();
    let first_unsafe = records.iter().zip(actions).position(|(record, &action)| {
        let earlier = record.id().and_then(|id| latest.insert(id, action));
        earlier.is_some_and(|earlier| !may_overtake(earlier, action))
    });
    first_unsafe.unwrap_or(records.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(id: Option<&str>) -> Record {
        let mut record = Record::parse("{}").unwrap();
        record.set_id(id.map(Into::into));
        record
    }

    #[test]
    fn an_id_is_limited_in_bytes_and_needed_to_change_a_document() {
        let check = |id, action| prepare(&mut record(id), action, &"i".parse().unwrap());
        let longest = "é".repeat(256);
        let too_long = "é".repeat(257);
        assert_eq!(check(Some(&longest), Action::Index), Ok(()));
        assert!(check(Some(&too_long), Action::Index).unwrap_err().contains("514 bytes"));
        assert!(check(Some(""), Action::Create).unwrap_err().contains("empty"));
        assert_eq!(check(None, Action::Create), Ok(()));
        for action in [Action::Update, Action::Upsert, Action::RawUpdate, Action::Delete] {
            assert!(check(None, action).unwrap_err().contains("no _id"));
        }
    }

    #[test]
    fn an_id_repeats_in_a_request_only_among_actions_that_can_be_redone() {
        let records = [Some("a"), None, None, Some("b"), Some("a")].map(record);
        let mut actions = [Action::Index; 5];
        actions[3] = Action::Delete;
        assert_eq!(safe_together(&records, &actions), 5);
        actions[4] = Action::Update;
        assert_eq!(safe_together(&records, &actions), 4);
        actions[0] = Action::Update;
        assert_eq!(safe_together(&records, &actions), 5);
        for action in [Action::Create, Action::RawUpdate] {
            assert_eq!(safe_together(&records, &[action; 5]), 4);
        }
    }
}
