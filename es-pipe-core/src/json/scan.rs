//! One pass over a document that checks its syntax and depth and finds its metadata members.
//!
//! Every byte that es-pipe moves goes through here once, so strings are skipped sixteen bytes at a time.

use std::ops::Range;

use wide::u8x16;

/// The deepest nesting of objects and arrays.
pub(crate) const MAX_DEPTH: usize = 1000;

/// Where a top-level member's key (with its quotes) and value stand.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Member {
    pub(crate) key: Range<usize>,
    pub(crate) value: Range<usize>,
}

/// What checking an object found.
#[derive(Debug, Default)]
pub(crate) struct Checked {
    /// Top-level members whose key may start with an underscore.
    pub(crate) underscored: Vec<Member>,
    pub(crate) has_line_breaks: bool,
}

/// Why text is not a JSON object.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("not valid UTF-8 at byte {}", .0 + 1)]
    NotUtf8(usize),
    #[error("not a JSON object")]
    NotAnObject,
    #[error("not valid JSON: it ends too early")]
    CutOff,
    #[error("not valid JSON: expected {expected} at byte {}", .at + 1)]
    Syntax { expected: &'static str, at: usize },
    #[error("nested more than {} deep", MAX_DEPTH)]
    TooDeep,
}

/// Checks that `text` is exactly one JSON object, with no space around it.
pub(crate) fn check_object(text: &[u8]) -> Result<Checked, Flaw> {
    std::str::from_utf8(text).map_err(|error| Flaw::NotUtf8(error.valid_up_to()))?;
    if text.first() != Some(&b'{') {
        return Err(Flaw::NotAnObject);
    }
    let mut scanner = Scanner { text, found: Checked::default() };
    match scanner.object(1, 1)? {
        end if end == text.len() => Ok(scanner.found),
        at => Err(Flaw::Syntax { expected: "nothing after the object", at }),
    }
}

/// Each method takes the offset to start at, and returns the offset after what it read.
struct Scanner<'a> {
    text: &'a [u8],
    found: Checked,
}

impl Scanner<'_> {
    fn object(&mut self, start: usize, depth: usize) -> Result<usize, Flaw> {
        let (mut at, mut next) = self.token(start);
        if next == b'}' {
            return Ok(at + 1);
        }
        loop {
            if next != b'"' {
                return Err(self.expected("a quoted key", at));
            }
            let key = at..self.string(at + 1)?;
            (at, next) = self.token(key.end);
            if next != b':' {
                return Err(self.expected("`:`", at));
            }
            (at, next) = self.token(at + 1);
            let value = at..self.value(at, next, depth)?;
            (at, next) = self.token(value.end);
            // A backslash may spell an underscore.
            if depth == 1 && matches!(self.byte(key.start + 1), b'_' | b'\\') {
                self.found.underscored.push(Member { key, value });
            }
            match next {
                b',' => (at, next) = self.token(at + 1),
                b'}' => return Ok(at + 1),
                _ => return Err(self.expected("`,` or `}`", at)),
            }
        }
    }

    fn array(&mut self, start: usize, depth: usize) -> Result<usize, Flaw> {
        let (mut at, mut next) = self.token(start);
        if next == b']' {
            return Ok(at + 1);
        }
        loop {
            let end = self.value(at, next, depth)?;
            (at, next) = self.token(end);
            match next {
                b',' => (at, next) = self.token(at + 1),
                b']' => return Ok(at + 1),
                _ => return Err(self.expected("`,` or `]`", at)),
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, at: usize, first: u8, depth: usize) -> Result<usize, Flaw> {
        match first {
            b'"' => self.string(at + 1),
            b'{' | b'[' if depth >= MAX_DEPTH => Err(Flaw::TooDeep),
            b'{' => self.object(at + 1, depth + 1),
            b'[' => self.array(at + 1, depth + 1),
            b'-' => self.number(at + 1),
            b'0'..=b'9' => self.number(at),
            _ => self.literal(at),
        }
    }

    #[inline(always)]
    fn string(&self, start: usize) -> Result<usize, Flaw> {
        let at = plain_text_end(self.text, start);
        if self.byte(at) == b'"' { Ok(at + 1) } else { self.escaped_string(at) }
    }

    fn escaped_string(&self, mut at: usize) -> Result<usize, Flaw> {
        loop {
            at += match self.text.get(at..).unwrap_or_default() {
                [b'"', ..] => return Ok(at + 1),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..]
                    if [a, b, c, d].iter().all(|x| x.is_ascii_hexdigit()) =>
                {
                    6
                }
                [b'\\', ..] => {
                    return Err(self.expected("an escape such as \\n or \\u00e9", at + 1));
                }
                _ => return Err(self.expected("a control character to be escaped", at)),
            };
            at = plain_text_end(self.text, at);
        }
    }

    fn number(&self, start: usize) -> Result<usize, Flaw> {
        let mut at = if self.byte(start) == b'0' { start + 1 } else { self.digits(start)? };
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if matches!(self.byte(at), b'e' | b'E') {
            let sign = usize::from(matches!(self.byte(at + 1), b'+' | b'-'));
            at = self.digits(at + 1 + sign)?;
        }
        Ok(at)
    }

    fn digits(&self, start: usize) -> Result<usize, Flaw> {
        let mut at = start;
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if at == start { Err(self.expected("a digit", at)) } else { Ok(at) }
    }

    fn literal(&self, at: usize) -> Result<usize, Flaw> {
        match self.text.get(at..).unwrap_or_default() {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(at + 4),
            [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
            _ => Err(self.expected("a value", at)),
        }
    }

    /// The offset and first byte of the next token.
    #[inline(always)]
    fn token(&mut self, mut at: usize) -> (usize, u8) {
        loop {
            match self.byte(at) {
                byte if byte > b' ' => return (at, byte),
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.found.has_line_breaks = true,
                byte => return (at, byte),
            }
            at += 1;
        }
    }

    /// Past the end this is NUL, which no rule accepts.
    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(0)
    }

    #[cold]
    fn expected(&self, expected: &'static str, at: usize) -> Flaw {
        if at >= self.text.len() { Flaw::CutOff } else { Flaw::Syntax { expected, at } }
    }
}

/// The offset of the first quote, backslash or control character at or after `at`, or the end.
#[inline(always)]
pub(super) fn plain_text_end(text: &[u8], mut at: usize) -> usize {
    while let Some(&chunk) = text.get(at..).and_then(<[u8]>::first_chunk) {
        let bytes = u8x16::from_array(chunk);
        let is_control = bytes.min(u8x16::splat(b' ' - 1)).simd_eq(bytes);
        let stops = (is_control | bytes.simd_eq(b'"') | bytes.simd_eq(b'\\')).to_bitmask();
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += chunk.len();
    }
    while text.get(at).is_some_and(|&byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        at += 1;
    }
    at
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::de::IgnoredAny;

    use super::*;
    use crate::seeded;

    fn nested(depth: usize) -> Vec<u8> {
        format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1)).into_bytes()
    }

    #[test]
    fn nesting_is_accepted_up_to_the_limit() {
        assert!(check_object(&nested(1000)).is_ok());
        assert_eq!(check_object(&nested(1001)).unwrap_err(), Flaw::TooDeep);
        assert_eq!(check_object(&nested(1_000_000)).unwrap_err(), Flaw::TooDeep);
    }

    #[test]
    fn a_flaw_names_its_byte() {
        let flaw = check_object(br#"{"a":1,}"#).unwrap_err();
        assert_eq!(flaw.to_string(), "not valid JSON: expected a quoted key at byte 8");
    }

    #[test]
    fn every_byte_inside_a_string_is_judged_at_every_offset() {
        for byte in 0..=u8::MAX {
            for offset in 0..40 {
                let mut text = [b'a'; 40];
                text[offset] = byte;
                let stops = byte < 0x20 || byte == b'"' || byte == b'\\';
                assert_eq!(plain_text_end(&text, 0), if stops { offset } else { 40 }, "{byte}");
            }
        }
    }

    const SAMPLE: &str = "{\"a\" : [1,-0.5e+3,true,false,null,{},[]],\n\"é\\u00e9\\n\":{\"b\":\"long enough text\\\\\"},\"_c\":0}";

    proptest! {
        #![proptest_config(seeded(4000))]

        #[test]
        fn agrees_with_serde_json_on_damaged_text(
            edits in prop::collection::vec((0..SAMPLE.len(), prop::option::of(any::<u8>()), 0..20usize), 0..3),
        ) {
            let mut text = SAMPLE.as_bytes().to_vec();
            for (at, byte, syntax) in edits {
                let at = at % text.len();
                match (b"{}[]\",:\\0.e- u".get(syntax).copied(), byte) {
                    (_, None) => drop(text.remove(at)),
                    (Some(byte), _) | (None, Some(byte)) => text.insert(at, byte),
                }
            }
            let text = text.trim_ascii();
            let valid = text.starts_with(b"{")
                && std::str::from_utf8(text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
            prop_assert_eq!(check_object(text).is_ok(), valid, "{}", String::from_utf8_lossy(text));
        }
    }
}
