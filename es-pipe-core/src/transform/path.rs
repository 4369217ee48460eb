//! Finding, removing and adding the field at one dotted path, in nested and flat keys alike.

use std::borrow::Cow;

use super::edit::reject;
use super::tree::{Container, Node, Part};
use crate::{Error, Record, Result};

/// The field at a path, or a piece of it: in `{"a.b":1}`, `a` has a piece with the suffix `.b`.
pub(super) struct Piece<'a> {
    pub(super) suffix: Vec<u8>,
    pub(super) value: Node<'a>,
}

/// How a key stands to a path.
enum Relation<'a> {
    /// The key is the path, or goes on from it with a dot.
    At,
    /// The path goes on with this, inside the key's value.
    Above(&'a str),
    Apart,
}

#[inline]
fn relate<'a>(key: &[u8], path: &'a str) -> Relation<'a> {
    let shared = key.len().min(path.len());
    match (key.get(shared), path.as_bytes().get(shared)) {
        (None | Some(b'.'), None) if key.starts_with(path.as_bytes()) => Relation::At,
        (None, Some(b'.')) if path.as_bytes().starts_with(key) => {
            Relation::Above(&path[shared + 1..])
        }
        _ => Relation::Apart,
    }
}

/// Shows `keep` each member at `path`, with the part of the path that its key spells. `false`
/// removes the member.
pub(super) fn retain<'a>(
    object: &mut Container<'a>,
    path: &str,
    keep: &mut impl FnMut(&mut Part<'a>, &str) -> bool,
) {
    object.parts.retain_mut(|part| match relate(part.name(), path) {
        Relation::At => keep(part, path),
        Relation::Above(rest) => {
            if let Some(inner) = part.value.object() {
                retain(inner, rest, keep);
            }
            true
        }
        Relation::Apart => true,
    });
}

pub(super) fn exists(object: &mut Container<'_>, path: &str) -> bool {
    let mut found = false;
    retain(object, path, &mut |_, _| {
        found = true;
        true
    });
    found
}

/// Removes the field at `path`, and gives its pieces.
pub(super) fn take<'a>(object: &mut Container<'a>, path: &str) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    retain(object, path, &mut |part, spelled| {
        let value = std::mem::replace(&mut part.value, Node::NULL);
        pieces.push(Piece { suffix: part.name()[spelled.len()..].to_vec(), value });
        false
    });
    pieces
}

/// Puts `pieces` at `path`, where nothing is yet. They go last in the deepest object on the path,
/// inside new objects for the rest of it.
///
/// # Errors
/// If a value that is neither an object nor `null` is in the way.
pub(super) fn insert<'a>(
    mut object: &mut Container<'a>,
    path: &'a str,
    pieces: impl IntoIterator<Item = Piece<'a>>,
) -> Result<()> {
    if path.len() > Record::MAX_DEPTH && path.split('.').count() > Record::MAX_DEPTH {
        return Err(reject(format!("nested more than {} deep", Record::MAX_DEPTH)));
    }
    let mut rest = path;
    loop {
        let inside = |(at, part): (usize, &Part<'_>)| match relate(part.name(), rest) {
            Relation::Above(inside) => Some((at, inside)),
            _ => None,
        };
        let parent;
        (parent, rest) = match object.parts.iter().enumerate().find_map(inside) {
            Some(found) => found,
            None => {
                let Some((key, inside)) = rest.split_once('.') else { break };
                object.parts.push(Part::member(key.as_bytes().into(), Node::NULL));
                (object.parts.len() - 1, inside)
            }
        };
        let value = &mut object.parts[parent].value;
        if value.is_null() {
            *value = Node::EMPTY_OBJECT;
        }
        object = value.object().ok_or_else(|| {
            let blocker = &path[..path.len() - rest.len() - 1];
            reject(format!("cannot write {path}, because {blocker} is not an object"))
        })?;
    }
    for Piece { suffix, value } in pieces {
        object.parts.push(Part::member(joined(b"", rest, &suffix), value));
    }
    Ok(())
}

/// A key of three pieces, which is mostly just the middle one.
pub(super) fn joined<'a>(prefix: &[u8], leaf: &'a str, suffix: &[u8]) -> Cow<'a, [u8]> {
    match (prefix, suffix) {
        ([], []) => leaf.as_bytes().into(),
        _ => [prefix, leaf.as_bytes(), suffix].concat().into(),
    }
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
