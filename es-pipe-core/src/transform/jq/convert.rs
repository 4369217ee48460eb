//! From a record to the value that a program is given.

use std::ops::Range;
use std::sync::Arc;

use super::json::{self, Flaw, Spelling};
use super::reads::Needs;
use super::value::{Object, Value};
use crate::json::unescape;
use crate::{MetadataField, Record};

/// The key of [`Value::Unseen`] members starts with this, and no key that a program needs does.
pub(super) const UNSEEN: char = '\0';

/// The `metadata` of `record`, and then the members that a program `needs`.
pub(super) fn read_record(
    record: &Record,
    metadata: &[MetadataField],
    needs: &Needs,
) -> Result<Value, Flaw> {
    let mut object = Object::with_capacity(match needs {
        Needs::Only(keys) => keys.len(),
        Needs::Edits(keys) => 2 * keys.len() + 1,
        Needs::All => 14,
    });
    for &field in metadata {
        if let Some(value) = record.metadata_value(field) {
            object.insert(field.name().into(), value.into());
        }
    }
    let text = record.bytes();
    let offset = |part: &[u8]| part.as_ptr().addr() - text.as_ptr().addr();
    let pass_on = |object: &mut Object, unseen: Option<Range<usize>>| {
        if let Some(run) = unseen {
            let key = format!("{UNSEEN}{}", object.len());
            object.insert(key.into(), Value::Unseen(Arc::new(text.slice(run))));
        }
    };
    let mut unseen: Option<Range<usize>> = None;
    let mut members = record.root().members();
    while let Some((quoted, value)) = members.next_raw() {
        let key = unescape(quoted);
        if needs.includes(&key) {
            pass_on(&mut object, unseen.take());
            object.insert(
                as_str(&key)?.into(),
                json::read(as_str(value.json())?, Spelling::Original)?,
            );
        } else if matches!(needs, Needs::Edits(_)) {
            let start = unseen.map_or(offset(quoted), |run| run.start);
            unseen = Some(start..offset(value.json()) + value.json().len());
        }
    }
    pass_on(&mut object, unseen);
    Ok(object.into())
}

fn as_str(text: &[u8]) -> Result<&str, Flaw> {
    std::str::from_utf8(text).or(Err("a string is not Unicode"))
}
