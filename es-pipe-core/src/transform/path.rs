//! Finding, removing and adding the field at one dotted path, in nested and flat keys alike.

use super::splice::{Part, reject, rewrite};
use crate::json::push_string;
use crate::{Error, Field, Result};

/// The field at a path, or a piece of it: in `{"a.b":1}`, `a` has a piece with the suffix `.b`.
pub(super) struct Piece<'a> {
    pub(super) suffix: String,
    pub(super) value: &'a [u8],
}

/// How a key stands to a path.
enum Relation<'a> {
    /// The key is the path, and then this suffix.
    At(&'a str),
    /// The path goes on with this, inside the key's value.
    Above(&'a str),
    Apart,
}

fn relate<'a>(key: &'a str, path: &'a str) -> Relation<'a> {
    match (key.strip_prefix(path), path.strip_prefix(key)) {
        (Some(suffix), _) if suffix.is_empty() || suffix.starts_with('.') => Relation::At(suffix),
        (_, Some(rest)) if rest.starts_with('.') => Relation::Above(&rest[1..]),
        _ => Relation::Apart,
    }
}

pub(super) fn find<'a>(object: Field<'a>, path: &str) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    for (key, value) in object.members() {
        match relate(&key, path) {
            Relation::At(suffix) => {
                pieces.push(Piece { suffix: suffix.into(), value: value.json() })
            }
            Relation::Above(rest) => pieces.extend(find(value, rest)),
            Relation::Apart => {}
        }
    }
    pieces
}

/// What to write in place of a member at the path, given the part of the path that its key spells
/// and its suffix. `false` removes it.
type Edit<'a> = dyn FnMut(&Part<'_>, &str, &str, &mut Vec<u8>) -> bool + 'a;

/// The text of `object`, with each piece of the field at `path` edited.
pub(super) fn edit(object: Field<'_>, path: &str, change: &mut Edit<'_>) -> Vec<u8> {
    fn walk(object: Field<'_>, path: &str, change: &mut Edit<'_>, out: &mut Vec<u8>) {
        rewrite(object, out, |part, out| {
            match relate(&part.name().unwrap_or_default(), path) {
                Relation::At(suffix) => return change(part, path, suffix, out),
                Relation::Above(rest) if part.value.is_object() => {
                    part.copy_key(out);
                    walk(part.value, rest, change, out);
                }
                _ => part.copy(out),
            }
            true
        });
    }
    let mut out = Vec::with_capacity(object.json().len());
    walk(object, path, change, &mut out);
    out
}

pub(super) fn remove(object: Field<'_>, path: &str) -> Vec<u8> {
    edit(object, path, &mut |_, _, _, _| false)
}

/// The text of `object` with `pieces` at `path`, where nothing is yet. They go last in the deepest
/// object on the path, inside new objects for the rest of it.
///
/// # Errors
/// If a value that is neither an object nor `null` is in the way.
pub(super) fn insert(object: Field<'_>, path: &str, pieces: &[Piece<'_>]) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(object.json().len() + path.len());
    insert_into(object, path, pieces, &mut out).map_err(|rest| {
        let blocker = &path[..path.len() - rest - 1];
        reject(format!("cannot write {path}, because {blocker} is not an object"))
    })?;
    Ok(out)
}

/// The error is the length of the path past the value in the way.
fn insert_into(
    object: Field<'_>,
    path: &str,
    pieces: &[Piece<'_>],
    out: &mut Vec<u8>,
) -> Result<(), usize> {
    let mut inserted = None;
    let has_members = rewrite(object, out, |part, out| {
        match relate(&part.name().unwrap_or_default(), path) {
            Relation::Above(rest) if inserted.is_none() => {
                part.copy_key(out);
                inserted = Some(match part.value {
                    value if value.is_object() => insert_into(value, rest, pieces, out),
                    value if value.is_null() => insert_into(Field::new(b"{}"), rest, pieces, out),
                    _ => Err(rest.len()),
                });
            }
            _ => part.copy(out),
        }
        true
    });
    if let Some(result) = inserted {
        return result;
    }
    let closing = out.split_off(out[..out.len() - 1].trim_ascii_end().len());
    out.extend(has_members.then_some(b','));
    push_nested(path, pieces, out);
    out.extend(closing);
    Ok(())
}

fn push_nested(path: &str, pieces: &[Piece<'_>], out: &mut Vec<u8>) {
    let mut keys = path.split('.');
    let leaf = keys.next_back().unwrap_or_default();
    for parent in keys.clone() {
        push_string(out, parent);
        out.extend_from_slice(b":{");
    }
    for (at, Piece { suffix, value }) in pieces.iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        push_string(out, &format!("{leaf}{suffix}"));
        out.push(b':');
        out.extend_from_slice(value);
    }
    out.extend(keys.map(|_| b'}'));
}

/// Splits `PATH=REST` as a user typed it. `form` is how it should look.
pub(super) fn split_assignment<'a>(text: &'a str, form: &str) -> Result<(&'a str, &'a str)> {
    let (path, rest) = text.split_once('=').ok_or_else(|| Error::usage(format!("write {form}")))?;
    Ok((typed(path)?, rest))
}

/// A path as a user typed it.
pub(super) fn typed(path: &str) -> Result<&str> {
    let path = path.trim();
    if path.split('.').any(str::is_empty) || path.contains('*') {
        let advice = "write one field's name or dotted path in full, such as user.name";
        return Err(Error::usage(format!("{path:?} is not a field: {advice}")));
    }
    Ok(path)
}
