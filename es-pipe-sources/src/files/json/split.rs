//! Streams the children of an array or map, at the top level or behind a JSON Pointer.

use es_pipe_core::{Error, Remedy, Result};

use super::scan::{Scan, Step};
use crate::files::complaint::flaw;
use crate::files::frame::{Emit, Frame, Kind};
use crate::files::window::Window;

/// A step that leads into each child. No pointer that is typed can hold it.
pub(super) const EVERY_CHILD: &str = "\0*";

/// The pointer's steps. Both the empty pointer and `/` are the root.
pub(in crate::files) fn parse_pointer(pointer: &str) -> Result<Vec<String>> {
    let refuse = |why| {
        Error::usage(format!("{pointer:?} is not a JSON Pointer: {why}"))
            .with_remedy(Remedy::Set("split"))
    };
    let trimmed = pointer.strip_suffix('/').unwrap_or(pointer);
    if !trimmed.is_empty() && !trimmed.starts_with('/') {
        return Err(refuse("it must start with /, as in /data/items"));
    }
    if trimmed.split('~').skip(1).any(|after| !after.starts_with(['0', '1'])) {
        return Err(refuse("write ~ as ~0, and / inside a key as ~1"));
    }
    let steps = trimmed.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
    let steps: Vec<_> = steps.collect();
    if steps.len() > es_pipe_core::Record::MAX_DEPTH {
        return Err(refuse("it has too many steps"));
    }
    Ok(steps)
}

/// Emits the children of the value at `pointer`, in each top-level value.
pub(in crate::files) fn split(
    window: &mut Window,
    pointer: &[String],
    emit: Emit<'_>,
) -> Result<()> {
    loop {
        let line = window.line;
        if !descend(window, pointer, emit)? {
            let pointer = pointer.join("/").replace(EVERY_CHILD, "*");
            return Err(flaw(format!(
                "the value at line {line} has no array or map at /{pointer}"
            ))
            .with_remedy(Remedy::Set("split")));
        }
        if window.skip_space()?.is_none() {
            return Ok(());
        }
    }
}

/// Consumes one value, and gives whether it had a container at `pointer`.
fn descend(window: &mut Window, pointer: &[String], emit: Emit<'_>) -> Result<bool> {
    if !matches!(window.skip_space()?, Some(b'{' | b'[')) {
        return skip(window).map(|()| false);
    }
    let Some((step, rest)) = pointer.split_first() else {
        return children(window, emit).map(|()| true);
    };
    let mut index = 0u64;
    let mut is_found = false;
    let mut lacks_one = false;
    each_child(window, &mut |window, key| {
        let name = key.unwrap_or_else(|| index.to_string());
        index += 1;
        if name != *step && step != EVERY_CHILD {
            return skip(window);
        }
        let has_it = descend(window, rest, emit)?;
        is_found |= has_it;
        lacks_one |= !has_it && step == EVERY_CHILD;
        Ok(())
    })?;
    Ok(is_found && !lacks_one)
}

/// Emits each child of the array or map at the window's front.
pub(super) fn children(window: &mut Window, emit: Emit<'_>) -> Result<()> {
    each_child(window, &mut |window, key| {
        let frame = value(window)?;
        match key.filter(|_| frame.is_json()) {
            Some(key) => emit(Frame { kind: Kind::Member(key.into()), ..frame }),
            None => emit(frame),
        }
    })
}

type Visit<'a> = &'a mut dyn FnMut(&mut Window, Option<String>) -> Result<()>;

/// Calls `visit` with the window at each child, which it must consume.
fn each_child(window: &mut Window, visit: Visit<'_>) -> Result<()> {
    let is_map = window.take(1)[0] == b'{';
    let close = if is_map { b'}' } else { b']' };
    let mut is_first = true;
    while token(window)? != close {
        if !std::mem::take(&mut is_first) {
            expect(window, b',')?;
            // People leave a comma after the last child, and it can mean nothing else.
            if token(window)? == close {
                break;
            }
        }
        let mut key = None;
        if is_map {
            let text = value(window)?.text;
            key = Some(
                serde_json::from_slice(&text).map_err(|_| unexpected(window, "a quoted key"))?,
            );
            expect(window, b':')?;
            token(window)?;
        }
        visit(window, key)?;
    }
    window.take(1);
    Ok(())
}

fn value(window: &mut Window) -> Result<Frame> {
    match Scan::default().measure(window)? {
        Step::Ends(0) => Err(unexpected(window, "a value")),
        Step::Ends(length) => Ok(window.frame(length)),
        Step::Breaks(_) => Err(cut_off(window)),
        Step::TooLong => Scan::default().skip_long(window),
    }
}

fn skip(window: &mut Window) -> Result<()> {
    if Scan::default().skip(window)? { Ok(()) } else { Err(cut_off(window)) }
}

fn token(window: &mut Window) -> Result<u8> {
    window.skip_space()?.ok_or_else(|| cut_off(window))
}

fn expect(window: &mut Window, wanted: u8) -> Result<()> {
    if token(window)? != wanted {
        return Err(unexpected(window, &format!("`{}`", char::from(wanted))));
    }
    window.take(1);
    Ok(())
}

fn cut_off(window: &Window) -> Error {
    flaw(format!(
        "it is cut off: the JSON array or object is still open after line {}",
        window.line
    ))
}

fn unexpected(window: &Window, expected: &str) -> Error {
    flaw(format!(
        "not valid JSON: expected {expected} at line {}, byte {}",
        window.line,
        window.offset + 1
    ))
}
