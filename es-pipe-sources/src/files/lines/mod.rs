//! Plain logs: one record for each line, or for each line with those that continue it.

mod time;

use std::sync::{Arc, Once};

use bytes::Bytes;
use es_pipe_core::plumbing::push_string;
use es_pipe_core::{Error, Record, Rejection, Remedy, Result};
use jiff::Timestamp;
use memchr::{memchr, memchr2};
use regex::bytes::Regex;

pub(super) use self::time::TimePattern;
use super::complaint::{NOT_UTF8, reject_bytes};
use super::frame::{Emit, Kind};
use super::options::Options;
use super::window::Window;
use super::zone;

/// A record takes no further line once it has this many bytes.
const MOST_JOINED: usize = 8 << 20;

#[derive(Debug, Clone)]
pub(super) struct LineOptions {
    pub(super) record_start: Option<Regex>,
    pub(super) time: Option<TimePattern>,
    /// Of times that an older job reads wrongly.
    warned: Arc<Once>,
}

impl Default for LineOptions {
    fn default() -> Self {
        Self { record_start: None, time: None, warned: Arc::new(Once::new()) }
    }
}

impl LineOptions {
    pub(super) fn new(record_start: Option<&str>, time: Option<&str>) -> Result<Self> {
        let record_start = record_start.map(Regex::new).transpose().map_err(|cause| {
            let error = Error::usage("the pattern for a record's start is not valid");
            error.with_source(cause).with_remedy(Remedy::Set("record_start"))
        })?;
        Ok(Self { record_start, time: time.map(TimePattern::new).transpose()?, ..Self::default() })
    }

    pub(super) fn is_set(&self) -> bool {
        self.record_start.is_some() || self.time.is_some()
    }
}

/// One frame for each record. Blank lines count only inside one.
pub(super) fn frames(window: &mut Window, options: &LineOptions, emit: Emit<'_>) -> Result<()> {
    while window.byte(0)?.is_some() {
        let Some(mut end) = window.line_end(0)? else {
            emit(window.take_line(None)?)?;
            continue;
        };
        let mut may_continue = false;
        let starts = |start: &Regex, line: &[u8]| start.is_match(without_line_end(line));
        if let Some(start) = &options.record_start
            && starts(start, &window.data()[..end])
        {
            while end < MOST_JOINED {
                may_continue = window.byte(end + 1)?.is_none();
                let next = if may_continue { None } else { window.line_end(end + 1)? };
                match next.filter(|&next| !starts(start, &window.data()[end + 1..next])) {
                    Some(next) => end = next,
                    None => break,
                }
            }
        }
        let is_torn = end == window.data().len();
        // It may be the indent of a line that is still being written.
        if is_torn && window.data().trim_ascii_start().is_empty() {
            break;
        }
        let mut frame = window.frame(end + usize::from(!is_torn));
        frame.text.truncate(without_blank_lines(&frame.text).len());
        frame.kind = Kind::Line { is_torn, may_continue };
        if !frame.text.trim_ascii_start().is_empty() {
            emit(frame)?;
        }
    }
    Ok(())
}

fn without_blank_lines(text: &[u8]) -> &[u8] {
    let filled = text.trim_ascii_end().len();
    &text[..memchr2(b'\r', b'\n', &text[filled..]).map_or(text.len(), |end| filled + end)]
}

fn without_line_end(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|byte| !matches!(byte, b'\r' | b'\n')).map_or(0, |last| last + 1)]
}

/// `{"@timestamp":…,"message":…}`. `written` is when the file last was, for a time with no year.
#[inline]
pub(super) fn record(
    text: Bytes,
    all_options: &Options,
    written: Timestamp,
) -> Result<Record, Rejection> {
    let options = &all_options.lines;
    let Some(message) = std::str::from_utf8(&text).ok().filter(|_| memchr(0, &text).is_none())
    else {
        return Err(reject_bytes(text, format!("binary, or {NOT_UTF8}"), all_options));
    };
    let time = options.time.as_ref().map(|pattern| time_of(message, pattern, all_options, written));
    let mut out = Vec::with_capacity(text.len() + text.len() / 8 + 64);
    out.push(b'{');
    if let Some(Ok(Some(time))) = time {
        out.extend(format!("\"@timestamp\":\"{time}\",").bytes());
    }
    out.extend_from_slice(b"\"message\":");
    match options.record_start.is_some() && message.contains('\r') {
        true => push_string(&mut out, &message.replace("\r\n", "\n")),
        false => push_string(&mut out, message),
    }
    out.push(b'}');
    let record = Record::from_document(out)?;
    match time {
        None | Some(Ok(Some(_))) => return Ok(record),
        Some(Ok(None)) => {}
        Some(Err(why)) => {
            let cause = options.time.as_ref().map(|time| time.explain(why, message, written));
            let reason = format!("the line's time {}", cause.as_deref().unwrap_or(why));
            let mut rejection = Rejection::of_record(record, reason);
            if let Some(remedy) = zone::remedy(why) {
                rejection = rejection.with_remedy(remedy);
            }
            return Err(rejection);
        }
    }
    let rejection = Rejection::of_record(record, "the line has no time in that pattern");
    let rejection = rejection.with_remedy(Remedy::Set("time_pattern"));
    Err(match options.record_start {
        None => rejection.with_remedy(Remedy::Set("record_start")),
        Some(_) => rejection,
    })
}

/// A job keeps the times that it began with, since Loki refuses a stream that jumps back.
fn time_of(
    message: &str,
    pattern: &TimePattern,
    options: &Options,
    written: Timestamp,
) -> Result<Option<Timestamp>, &'static str> {
    let time = pattern.find(message, written, options.table.time_zone.as_ref());
    if options.version > 2 {
        return time;
    }
    let as_begun = pattern.find_ignoring_names(message, written);
    if time != Ok(as_begun) {
        options.lines.warned.call_once(|| {
            tracing::warn!(
                "an older es-pipe began this job, so it goes on ignoring the zone that a time \
                 names; start the job over to have the right times"
            );
        });
    }
    Ok(as_begun)
}
