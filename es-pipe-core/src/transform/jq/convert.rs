//! Between a record's text and jaq's values. Numbers keep their spelling both ways.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

use bytes::Bytes;
use jaq_json::{Map, Num, Val};

use super::limits::{Limit, TEXT_BYTES};
use super::reads::Needs;
use crate::json::{push_string, unescape};
use crate::{Field, Record};

/// Adds the members of `record` that a program `needs`.
pub(super) fn read_record(record: &Record, needs: &Needs, into: &mut Map) {
    let (Needs::Only(keys) | Needs::Edits(keys)) = needs else {
        // Each string counts a reference, which is slow on a buffer that other cores share.
        let text = Bytes::copy_from_slice(record.json());
        return read_members(Field::new(&text), &text, into);
    };
    let text = record.bytes();
    let mut members = record.root().members();
    let offset = |part: &[u8]| part.as_ptr().addr() - text.as_ptr().addr();
    let mut unseen: Option<Range<usize>> = None;
    while let Some((quoted, value)) = members.next_raw() {
        let key = unescape(quoted);
        if keys.iter().any(|needed| needed.as_bytes() == &*key) {
            into.extend(unseen.take().map(|run| unseen_members(text, run)));
            into.insert(string(key, text), read(value, text));
        } else if matches!(needs, Needs::Edits(_)) {
            let start = unseen.map_or(offset(quoted), |run| run.start);
            unseen = Some(start..offset(value.json()) + value.json().len());
        }
    }
    into.extend(unseen.map(|run| unseen_members(text, run)));
}

/// Neighbouring members as one that JSON cannot have. It holds their place and their text.
fn unseen_members(text: &Bytes, run: Range<usize>) -> (Val, Val) {
    (run.start.into(), Val::BStr(Box::new(text.slice(run))))
}

/// Their strings are slices of `text`, which holds `object`.
fn read_members(object: Field<'_>, text: &Bytes, into: &mut Map) {
    let mut members = object.members();
    while let Some((key, value)) = members.next_raw() {
        into.insert(string(unescape(key), text), read(value, text));
    }
}

fn read(field: Field<'_>, text: &Bytes) -> Val {
    match field.json() {
        [b'"', ..] => string(unescape(field.json()), text),
        [b'{', ..] => {
            let mut members = Map::default();
            read_members(field, text, &mut members);
            Val::obj(members)
        }
        [b'[', ..] => {
            // A loop, since `collect` would take much more stack for each level.
            let mut elements = Vec::new();
            for element in field.elements() {
                elements.push(read(element, text));
            }
            Val::Arr(elements.into())
        }
        [b'n', ..] => Val::Null,
        [first @ (b't' | b'f'), ..] => Val::Bool(*first == b't'),
        digits => number(digits),
    }
}

fn string(content: Cow<'_, [u8]>, text: &Bytes) -> Val {
    match content {
        Cow::Borrowed(content) => Val::utf8_str(text.slice_ref(content)),
        Cow::Owned(content) => Val::utf8_str(content),
    }
}

fn number(digits: &[u8]) -> Val {
    /// Reading a longer integer exactly would take quadratic time.
    const LONGEST_EXACT: usize = 4000;
    let digits = String::from_utf8_lossy(digits);
    let is_integer =
        digits != "-0" && digits.len() <= LONGEST_EXACT && !digits.contains(['.', 'e', 'E']);
    let integer = is_integer.then(|| Num::from_str_radix(&digits, 10)).flatten();
    Val::Num(integer.unwrap_or_else(|| Num::Dec(digits.into_owned().into())))
}

/// Appends `value`, which is `depth` deep. `Err` says what in it is not JSON.
pub(super) fn write(value: &Val, depth: usize, out: &mut Vec<u8>) -> Result<(), &'static str> {
    Limit::Size.check(out.len() > TEXT_BYTES);
    match value {
        Val::Null => out.extend_from_slice(b"null"),
        Val::Bool(value) => out.extend_from_slice(if *value { b"true" } else { b"false" }),
        Val::Num(Num::Float(number)) if !number.is_finite() => {
            return Err("a number that is not finite");
        }
        // As in jq, `6 / 2` is 3, so that an index does not take the field for a fraction.
        Val::Num(Num::Float(number)) if number.fract() == 0.0 && number.abs() < 1e17 => {
            _ = write!(out, "{number}");
        }
        Val::Num(number) => _ = write!(out, "{number}"),
        Val::TStr(text) | Val::BStr(text) => {
            push_string(out, std::str::from_utf8(text).or(Err("a string that is not Unicode"))?);
        }
        Val::Arr(elements) => {
            Limit::Depth.check(depth > Record::MAX_DEPTH);
            out.push(b'[');
            for (at, element) in elements.iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                write(element, depth + 1, out)?;
            }
            out.push(b']');
        }
        Val::Obj(members) => {
            Limit::Depth.check(depth > Record::MAX_DEPTH);
            out.push(b'{');
            for (at, (key, value)) in members.iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                match (key, value) {
                    (Val::TStr(_), _) => {
                        write(key, depth, out)?;
                        out.push(b':');
                        write(value, depth + 1, out)?;
                    }
                    (Val::Num(_), Val::BStr(unseen)) => out.extend_from_slice(unseen),
                    _ => return Err("a key that is not a string"),
                }
            }
            out.push(b'}');
        }
    }
    Ok(())
}
