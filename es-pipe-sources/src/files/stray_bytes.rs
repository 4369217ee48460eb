//! Bytes in a line that are no part of its text.

use bytes::Bytes;

/// Text in UTF-16 or UTF-32 starts with fewer NULs than this.
const SHORTEST_HOLE: usize = 4;

/// How many NULs `text` opens with, if they are a hole. A program leaves one when it writes on at
/// its old offset in a log that was truncated.
#[inline]
pub(super) fn hole(text: &[u8]) -> usize {
    let length = text.iter().take_while(|&&byte| byte == 0).count();
    if length < SHORTEST_HOLE { 0 } else { length }
}

/// The line without a hole before it. `replaces` makes U+FFFD of other NULs and of invalid UTF-8.
#[inline]
pub(super) fn mend(mut line: Bytes, replaces: bool) -> Bytes {
    let hole = hole(&line);
    if hole > 0 && hole < line.len() {
        line = line.slice(hole..);
    }
    if replaces && (line.contains(&0) || std::str::from_utf8(&line).is_err()) {
        return String::from_utf8_lossy(&line).replace('\0', "\u{fffd}").into();
    }
    line
}
