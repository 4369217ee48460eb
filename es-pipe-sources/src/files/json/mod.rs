//! Cuts JSON into frames: lines, values in any layout, or the children of one value.

mod envelope;
mod scan;
mod split;

use es_pipe_core::Result;
use memchr::{memchr, memmem};

pub(super) use self::envelope::find as find_envelope;
use self::scan::{Scan, Step};
pub(super) use self::split::{parse_pointer, split};
use super::frame::Emit;
use super::window::Window;

/// One frame for each line that is not blank.
pub(super) fn lines(window: &mut Window, emit: Emit<'_>) -> Result<()> {
    while window.skip_space()?.is_some() {
        let length = window.line_end(0)?;
        emit(window.take_line(length)?)?;
    }
    Ok(())
}

/// Whether input that should be lines opens as an array of objects, or a pretty-printed object.
pub(super) fn opens_as_values(window: &mut Window) -> Result<bool> {
    let Some(first @ (b'{' | b'[')) = window.skip_space()? else { return Ok(false) };
    let mut breaks_line = false;
    for at in 1..4096 {
        match window.byte(at)? {
            Some(b'\n') => breaks_line = true,
            Some(byte) if byte.is_ascii_whitespace() => {}
            Some(byte) if first == b'[' => return Ok(matches!(byte, b'{' | b']')),
            Some(byte) => return Ok(breaks_line && byte != b'{'),
            None => return Ok(first == b'['),
        }
    }
    Ok(true)
}

/// Objects in any layout. If the input opens with an array, each array gives its elements.
pub(super) fn values(window: &mut Window, emit: Emit<'_>) -> Result<()> {
    let has_arrays = window.skip_space()? == Some(b'[');
    let joints = [memmem::Finder::new("}{"), memmem::Finder::new("} {")];
    // Looking for a line's end again after each of its many objects would take quadratic time.
    let mut crowded_until = 0;
    while let Some(first) = window.skip_space()? {
        if first == b'[' && has_arrays {
            split::children(window, emit)?;
            continue;
        }
        if first != b'{' || window.offset >= crowded_until {
            let length = window.line_end(0)?;
            let line = window.data()[..length.unwrap_or(0)].trim_ascii_end();
            let is_alone =
                line.ends_with(b"}") && joints.iter().all(|joint| joint.find(line).is_none());
            if first != b'{' || is_alone {
                emit(window.take_line(length)?)?;
                continue;
            }
            crowded_until = window.offset + length.unwrap_or(window.data().len()) as u64;
        }
        let frame = match Scan::top_level().measure(window)? {
            Step::Ends(length) => window.frame(length),
            Step::TooLong => Scan::top_level().skip_long(window)?,
            Step::Breaks(length) => {
                // If the next line opens an object, this one was meant to stand alone.
                let broken = &window.data()[..length];
                let alone = memchr(b'\n', broken).filter(|&end| broken.get(end + 1) == Some(&b'{'));
                window.frame(alone.unwrap_or(length))
            }
        };
        emit(frame)?;
    }
    Ok(())
}
