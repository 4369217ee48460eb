//! The format of a file whose name does not settle it, from its first lines.

use es_pipe_core::{Record, Result};

use super::complaint::{advise, flaw, set_to};
use super::format::Format;
use super::frame::is_comment;
use super::input::Input;
use super::window::Window;
use super::{json, stray_bytes};

const SAMPLE_BYTES: usize = 16 << 10;
const SAMPLE_LINES: usize = 30;

/// `named` is what the name suggests. `is_alone` says that the user named just this file.
pub(super) fn by_content(
    window: &mut Window,
    input: &Input,
    named: Format,
    is_alone: bool,
) -> Result<Format> {
    if !matches!(named, Format::Lines | Format::Text) {
        return Ok(named);
    }
    let is_cut = window.byte(SAMPLE_BYTES)?.is_some();
    let sample = &window.data()[..window.data().len().min(SAMPLE_BYTES)];
    if named == Format::Lines {
        return Ok(of_log(sample));
    }
    let sample = bytes::Bytes::copy_from_slice(sample);
    let mut lines: Vec<_> =
        sample.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end).collect();
    let is_one_long_line = is_cut && lines.pop().is_some() && lines.is_empty();
    lines.retain(|line| !line.is_empty());
    lines.truncate(SAMPLE_LINES);

    let is_prose_file = input.file_name().extension() == Some("txt");
    let is_object = |line: &[u8]| Record::from_document(sample.slice_ref(line)).is_ok();
    let data: Vec<_> = lines.iter().skip_while(|line| is_comment(line)).collect();
    let is_json = match data[..] {
        [first, second, ..] if is_object(first) && second.starts_with(b"{") => true,
        [first, ..] if is_object(first) && !is_prose_file => true,
        _ if opens_an_object(&sample) => is_one_long_line || data.windows(2).any(is_joint),
        _ => sample.trim_ascii_start().strip_prefix(b"[").is_some_and(opens_an_object),
    };
    if is_json || json::find_envelope(window)?.is_some() {
        advise(&format!("reading {} as JSON, and not as one text", input.name), "format", "text");
        return Ok(Format::Json);
    }

    let (what, format) = match lines.len() {
        ..3 => return Ok(Format::Text),
        _ if is_table(&lines) => ("a table", "csv"),
        _ if is_log(&lines) => ("a log", "lines"),
        _ => return Ok(Format::Text),
    };
    // Among a folder's notes, one that happens to look so is still a note.
    if is_prose_file && !is_alone {
        let message = format!("{} looks like {what}, but is read as one text", input.name);
        advise(&message, "format", format);
        return Ok(Format::Text);
    }
    let error = flaw(format!("it looks like {what}, but its name says that it is one text"));
    Err(error.with_remedy(set_to("format", format)).with_remedy(set_to("format", "text")))
}

/// Rows if an option asks for them or the workbook is one table, and otherwise a document.
#[cfg(feature = "sheets")]
pub(super) fn of_workbook(
    window: &mut Window,
    options: &super::options::Options,
) -> Result<Format> {
    let is_told = options.format.is_some() || options.sheet.is_some() || options.table.is_set();
    let is_rows = is_told
        || window.byte(Record::MAX_BYTES)?.is_some()
        || super::table::is_one_table(window.data());
    Ok(if is_rows { Format::Sheet } else { Format::Office })
}

/// Only the first bytes count, so that a log keeps its format as it grows.
pub(super) fn of_log(start: &[u8]) -> Format {
    let start = &start[stray_bytes::hole(start)..];
    if opens_an_object(start) { Format::Ndjson } else { Format::Lines }
}

fn opens_an_object(text: &[u8]) -> bool {
    let inside = text.trim_ascii_start().strip_prefix(b"{");
    inside.is_some_and(|inside| inside.trim_ascii_start().starts_with(b"\""))
}

/// Whether one pretty-printed object ends and the next starts.
fn is_joint(pair: &[&&[u8]]) -> bool {
    matches!(pair, [end, start] if **end == b"}" && start.starts_with(b"{"))
}

fn is_table(lines: &[&[u8]]) -> bool {
    // In prose, a space follows a comma, and a tab only indents.
    let cuts = |line: &[u8], delimiter: u8| {
        let mut in_quotes = false;
        let is_cut = |pair: &&[u8]| {
            in_quotes ^= pair[0] == b'"';
            pair[0] == delimiter && !in_quotes && pair[1] != b' '
        };
        line.trim_ascii_start().windows(2).filter(is_cut).count()
    };
    [b'\t', b',', b';', b'|'].into_iter().any(|delimiter| {
        let header = cuts(lines[0], delimiter);
        let fitting = lines.iter().filter(|line| cuts(line, delimiter) == header).count();
        header > 0 && fitting >= 3 && fitting * 10 >= lines.len() * 8
    })
}

/// Whether nearly each line that is not indented has a time of day near its start.
fn is_log(lines: &[&[u8]]) -> bool {
    let is_clock = |text: &[u8]| {
        text.iter().zip(b"00:00:00").all(|(byte, like)| match like {
            b'0' => byte.is_ascii_digit(),
            _ => byte == like,
        })
    };
    let starts = lines.iter().filter(|line| !line[0].is_ascii_whitespace());
    let timed = starts.clone().filter(|line| line.windows(8).take(80).any(is_clock)).count();
    timed >= 3 && timed * 10 >= starts.count() * 8
}
