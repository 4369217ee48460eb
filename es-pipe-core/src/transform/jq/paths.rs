//! Reading, setting and deleting the parts of a value.
//!
//! A key is a string, a number, or an object with `start` and `end` for a slice.

use std::ops::Range;

use super::limits::{self, Limit};
use super::value::{Array, Object, Outcome, Value, error};
use crate::Record;

pub(super) fn get(value: &Value, key: &Value) -> Outcome {
    Ok(match (value, key) {
        (Value::Object(members), Value::String(key)) => {
            members.get(key).cloned().unwrap_or_default()
        }
        (Value::Array(elements), Value::Number(at)) => {
            let element = position(at.as_f64(), elements.len()).and_then(|at| elements.get(at));
            element.cloned().unwrap_or_default()
        }
        (Value::Array(elements), Value::Object(bounds)) => {
            elements[slice(bounds, elements.len())?].iter().cloned().collect()
        }
        (Value::String(text), Value::Object(bounds)) => {
            limits::scan(text.len());
            let range = slice(bounds, text.chars().count())?;
            let offset = |at| text.char_indices().nth(at).map_or(text.len(), |(offset, _)| offset);
            text[offset(range.start)..offset(range.end)].into()
        }
        (Value::Array(_), Value::Array(part)) if part.is_empty() => Array::empty().into(),
        (Value::Array(elements), Value::Array(part)) => {
            let windows = elements.windows(part.len()).enumerate();
            windows.filter(|(_, window)| **window == part[..]).map(|(at, _)| at.into()).collect()
        }
        (Value::Null, Value::String(_) | Value::Number(_) | Value::Object(_)) => Value::Null,
        _ => {
            return Err(error(format!(
                "Cannot index {} with {}",
                value.type_name(),
                key.described()
            )));
        }
    })
}

/// A negative index counts from the end. `None` for NaN, and before the start.
fn position(index: f64, length: usize) -> Option<usize> {
    let index = index.trunc();
    let from_start = if index < 0.0 { index + length as f64 } else { index };
    (from_start >= 0.0).then_some(from_start as usize)
}

fn slice(bounds: &Object, length: usize) -> Outcome<Range<usize>> {
    let length = length as f64;
    let bound = |name: &str, default: f64| {
        let bound = match bounds.get(name) {
            Some(Value::Null) => default,
            Some(Value::Number(bound)) if bound.as_f64().is_nan() => default,
            Some(Value::Number(bound)) => bound.as_f64(),
            _ => return Err(error("Array/string slice indices must be integers")),
        };
        Ok((if bound < 0.0 { bound + length } else { bound }).clamp(0.0, length))
    };
    let start = bound("start", 0.0)?.floor() as usize;
    let end = bound("end", length)?.ceil() as usize;
    Ok(start..end.max(start))
}

fn set(container: Value, key: &Value, new: Value) -> Outcome {
    match (container, key) {
        (Value::Null, Value::String(_)) => set(Object::with_capacity(1).into(), key, new),
        (Value::Null, Value::Number(_) | Value::Object(_)) => set(Array::empty().into(), key, new),
        (Value::Object(mut members), Value::String(key)) => {
            members.insert(key.clone(), new);
            Ok(members.into())
        }
        (Value::Array(mut elements), Value::Number(index)) => {
            match position(index.as_f64(), elements.len()) {
                Some(at) => elements.set(at, new),
                None if index.as_f64().is_nan() => {
                    return Err(error("Cannot set array element at NaN index"));
                }
                None => return Err(error("Out of bounds negative array index")),
            }
            Ok(elements.into())
        }
        (Value::Array(elements), Value::Object(bounds)) => {
            let Range { start, end } = slice(bounds, elements.len())?;
            let Some(middle) = new.as_array() else {
                return Err(error("A slice of an array can only be assigned another array"));
            };
            Ok(elements[..start].iter().chain(middle).chain(&elements[end..]).cloned().collect())
        }
        (Value::String(_), Value::Object(_)) => Err(error("Cannot update string slices")),
        (other, _) => Err(error(format!(
            "Cannot update field at {} index of {}",
            key.type_name(),
            other.type_name()
        ))),
    }
}

/// The keys of a path that a program gives as a value.
pub(super) fn keys_of(path: &Value) -> Outcome<&[Value]> {
    let keys = path.as_array().ok_or_else(|| error("Path must be specified as an array"))?;
    Limit::Depth.check(keys.len() > Record::MAX_DEPTH);
    Ok(keys)
}

pub(super) fn get_path(root: &Value, path: &[Value]) -> Outcome {
    let mut value = root.clone();
    for key in path {
        limits::step();
        value = get(&value, key)?;
    }
    Ok(value)
}

/// Like [`get_path`], but it may leave `null` behind, so that the part can be changed without a copy.
pub(super) fn take_path(root: &mut Value, path: &[Value]) -> Outcome {
    limits::step();
    let Some((key, rest)) = path.split_first() else { return Ok(std::mem::take(root)) };
    let child = match (&mut *root, key) {
        (Value::Object(members), Value::String(key)) => members.rearrange().get_mut(key),
        (Value::Array(elements), Value::Number(index)) => {
            position(index.as_f64(), elements.len()).and_then(|at| elements.rearrange().get_mut(at))
        }
        _ => None,
    };
    match child {
        Some(child) => take_path(child, rest),
        None => get_path(root, path),
    }
}

pub(super) fn set_path(mut root: Value, path: &[Value], new: Value) -> Outcome {
    let Some((key, rest)) = path.split_first() else { return Ok(new) };
    let child = take_path(&mut root, &path[..1])?;
    set(root, key, set_path(child, rest, new)?)
}

/// Deletes all of `paths` at once, so that no removal moves what another names.
pub(super) fn delete_paths(root: Value, paths: &[Value]) -> Outcome {
    let mut sorted: Vec<_> = paths.iter().collect();
    sorted.sort_by(|a, b| a.sort_order(b));
    let keys = sorted.into_iter().map(|path| match path {
        Value::Array(_) => keys_of(path),
        _ => Err(error(format!("Path must be specified as array, not {}", path.type_name()))),
    });
    let paths = keys.collect::<Outcome<Vec<_>>>()?;
    match paths.first() {
        None => Ok(root),
        Some([]) => Ok(Value::Null),
        Some(_) => delete_below(root, &paths, 0),
    }
}

/// `paths` are sorted, and their first `depth` keys lead to `value`.
fn delete_below(mut value: Value, paths: &[&[Value]], depth: usize) -> Outcome {
    let mut doomed = Vec::new();
    for group in paths.chunk_by(|a, b| a[depth] == b[depth]) {
        let key = &group[0][depth];
        if group[0].len() == depth + 1 {
            doomed.push(key);
            continue;
        }
        let child = take_path(&mut value, std::slice::from_ref(key))?;
        if !child.is_null() {
            value = set(value, key, delete_below(child, group, depth + 1)?)?;
        }
    }
    match &mut value {
        _ if doomed.is_empty() => {}
        Value::Null => {}
        Value::Object(members) => delete_members(members, &doomed)?,
        Value::Array(elements) => delete_elements(elements, &doomed)?,
        other => return Err(error(format!("Cannot delete fields from {}", other.type_name()))),
    }
    Ok(value)
}

fn delete_members(members: &mut Object, sorted_keys: &[&Value]) -> Outcome<()> {
    if let Some(key) = sorted_keys.iter().find(|key| key.as_str().is_none()) {
        return Err(error(format!("Cannot delete {} field of object", key.type_name())));
    }
    limits::scan(members.len() * size_of::<Value>());
    members.rearrange().retain(|key, _| {
        sorted_keys.binary_search_by(|doomed| doomed.as_str().cmp(&Some(key))).is_err()
    });
    Ok(())
}

fn delete_elements(elements: &mut Array, keys: &[&Value]) -> Outcome<()> {
    let length = elements.len();
    let mut is_kept = vec![true; length];
    for key in keys {
        let range = match key {
            Value::Number(index) if -1.0 < index.as_f64() && index.as_f64() < 0.0 => 0..0,
            Value::Number(index) => position(index.as_f64(), length)
                .filter(|at| *at < length)
                .map_or(0..0, |at| at..at + 1),
            Value::Object(bounds) => slice(bounds, length)?,
            _ => return Err(error(format!("Cannot delete {} element of array", key.type_name()))),
        };
        limits::scan(range.len());
        is_kept[range].fill(false);
    }
    limits::scan(length * size_of::<Value>());
    let mut is_kept = is_kept.into_iter();
    elements.rearrange().retain(|_| is_kept.next() == Some(true));
    Ok(())
}
