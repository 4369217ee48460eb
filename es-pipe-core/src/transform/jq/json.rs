//! Between JSON text and values.

use std::io::Write;

use super::limits::{self, Limit, TEXT_BYTES};
use super::number::Number;
use super::value::{Array, Object, Text, Value};

/// jq takes deeper text for invalid.
const DEEPEST: usize = 10_000;
const EXCERPT_BYTES: usize = 29;

/// How numbers are spelled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    /// As the record had them.
    Original,
    /// As jq prints them.
    Jq,
}

/// What is wrong with a text.
pub(super) type Flaw = &'static str;

/// An array or an object whose end is still to come. An object has the key of its next value.
enum Open {
    Array(Array),
    Object(Object, Text),
}

/// Reads one value. It does not recurse, so depth costs no stack.
pub(super) fn read(text: &str, spelling: Spelling) -> Result<Value, Flaw> {
    let mut reader = Reader(text);
    let mut open = Vec::new();
    loop {
        if open.len() > DEEPEST {
            return Err("Exceeds depth limit for parsing");
        }
        let mut value = if reader.take(b'"') {
            reader.string()?.into()
        } else if reader.take(b'[') {
            if !reader.take(b']') {
                open.push(Open::Array(Array::empty()));
                continue;
            }
            Array::empty().into()
        } else if reader.take(b'{') {
            if !reader.take(b'}') {
                open.push(Open::Object(Object::with_capacity(0), reader.key()?));
                continue;
            }
            Object::with_capacity(0).into()
        } else {
            reader.word(spelling)?
        };
        loop {
            value = match open.pop() {
                None if reader.is_at_end() => return Ok(value),
                None => return Err("Unexpected extra JSON values"),
                Some(Open::Array(mut elements)) => {
                    elements.push(value);
                    if reader.has_more_before(b']')? {
                        open.push(Open::Array(elements));
                        break;
                    }
                    elements.into()
                }
                Some(Open::Object(mut members, key)) => {
                    members.insert(key, value);
                    if reader.has_more_before(b'}')? {
                        open.push(Open::Object(members, reader.key()?));
                        break;
                    }
                    members.into()
                }
            };
        }
    }
}

/// The text that is left.
struct Reader<'a>(&'a str);

impl Reader<'_> {
    fn is_at_end(&mut self) -> bool {
        while let [b' ' | b'\t' | b'\r' | b'\n', ..] = self.0.as_bytes() {
            self.0 = &self.0[1..];
        }
        self.0.is_empty()
    }

    fn take(&mut self, byte: u8) -> bool {
        let is_next = !self.is_at_end() && self.0.as_bytes()[0] == byte;
        self.0 = &self.0[usize::from(is_next)..];
        is_next
    }

    fn has_more_before(&mut self, end: u8) -> Result<bool, Flaw> {
        let has_more = self.take(b',');
        if has_more || self.take(end) {
            Ok(has_more)
        } else {
            Err("Expected separator between values")
        }
    }

    fn key(&mut self) -> Result<Text, Flaw> {
        if !self.take(b'"') {
            return Err("Object keys must be strings");
        }
        let key = self.string()?;
        if self.take(b':') { Ok(key) } else { Err("Objects must consist of key:value pairs") }
    }

    fn string(&mut self) -> Result<Text, Flaw> {
        let mut content = String::new();
        loop {
            let end = memchr::memchr2(b'"', b'\\', self.0.as_bytes()).ok_or("Unfinished string")?;
            let (plain, rest) = self.0.split_at(end);
            if plain.bytes().min().is_some_and(|byte| byte < b' ') {
                return Err("Unescaped control character in a string");
            }
            content.push_str(plain);
            self.0 = &rest[1..];
            if rest.starts_with('"') {
                return Ok(content.into());
            }
            content.push(read_escape(&mut self.0)?);
        }
    }

    fn word(&mut self, spelling: Spelling) -> Result<Value, Flaw> {
        let is_inside =
            |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.');
        let (word, rest) = self.0.split_at(self.0.bytes().take_while(is_inside).count());
        self.0 = rest;
        let number = match word {
            "" => return Err("Expected JSON value"),
            "null" => return Ok(Value::Null),
            "true" | "false" => return Ok(Value::Bool(word == "true")),
            _ if spelling == Spelling::Original => Number::from_json(word),
            _ => Number::parse(word),
        };
        number.map(Value::Number).ok_or("Invalid literal")
    }
}

/// Takes what follows a backslash from the start of `rest`.
pub(super) fn read_escape(rest: &mut &str) -> Result<char, Flaw> {
    fn code_unit(rest: &mut &str) -> Option<u16> {
        let (digits, after) =
            rest.split_at_checked(4).filter(|(digits, _)| !digits.starts_with('+'))?;
        *rest = after;
        u16::from_str_radix(digits, 16).ok()
    }
    fn code_point(rest: &mut &str) -> Option<char> {
        let first = code_unit(rest)?;
        if !(0xD800..0xDC00).contains(&first) {
            return Some(char::from_u32(first.into()).unwrap_or(char::REPLACEMENT_CHARACTER));
        }
        *rest = rest.strip_prefix("\\u")?;
        char::decode_utf16([first, code_unit(rest)?]).next()?.ok()
    }
    let mut chars = rest.chars();
    let letter = chars.next();
    *rest = chars.as_str();
    Ok(match letter {
        Some(same @ ('"' | '\\' | '/')) => same,
        Some('b') => '\u{8}',
        Some('f') => '\u{c}',
        Some('n') => '\n',
        Some('r') => '\r',
        Some('t') => '\t',
        Some('u') => {
            code_point(rest).ok_or("Invalid \\uXXXX escape, or half of a surrogate pair")?
        }
        _ => return Err("Invalid escape"),
    })
}

/// What `tojson` gives.
pub(super) fn to_text(value: &Value) -> Text {
    let text = write(value, Spelling::Jq, 0);
    String::from_utf8(text).unwrap_or_default().into()
}

/// The text of `value`, in a buffer that starts out with `capacity`.
pub(super) fn write(value: &Value, spelling: Spelling, capacity: usize) -> Vec<u8> {
    let mut writer = Writer { out: Vec::with_capacity(capacity), spelling, most: TEXT_BYTES };
    Limit::Size.check(writer.value(value).is_none());
    limits::scan(writer.out.len());
    writer.out
}

/// The start of the text of `value`, cut as in jq's messages.
pub(super) fn excerpt(value: &Value) -> String {
    let mut writer = Writer { out: Vec::new(), spelling: Spelling::Jq, most: EXCERPT_BYTES };
    let is_whole = writer.value(value).is_some();
    let text = String::from_utf8_lossy(&writer.out);
    if is_whole {
        return text.into_owned();
    }
    let end = match value {
        Value::String(_) => "...\"",
        Value::Array(_) => "...]",
        Value::Object(_) => "...}",
        _ => "...",
    };
    [&text[..text.floor_char_boundary(EXCERPT_BYTES - end.len())], end].concat()
}

/// Its methods give `None` once the text is longer than `most`.
struct Writer {
    out: Vec<u8>,
    spelling: Spelling,
    most: usize,
}

impl Writer {
    fn push(&mut self, text: &[u8]) -> Option<()> {
        let room = (self.most + 1).saturating_sub(self.out.len());
        self.out.extend_from_slice(&text[..text.len().min(room)]);
        (self.out.len() <= self.most).then_some(())
    }

    fn value(&mut self, value: &Value) -> Option<()> {
        limits::step();
        match value {
            Value::Null => self.push(b"null"),
            Value::Bool(value) => self.push(if *value { b"true" } else { b"false" }),
            Value::Number(number) => self.number(number),
            Value::String(text) => self.string(text),
            Value::Array(elements) => self.array(elements),
            Value::Object(members) => self.object(members),
            Value::Unseen(text) => self.push(text),
        }
    }

    fn number(&mut self, number: &Number) -> Option<()> {
        if let (Number::Literal(literal), Spelling::Original) = (number, self.spelling) {
            return self.push(literal.0.as_bytes());
        }
        write!(self.out, "{number}").ok()?;
        self.push(b"")
    }

    fn array(&mut self, elements: &[Value]) -> Option<()> {
        self.out.push(b'[');
        for (at, element) in elements.iter().enumerate() {
            self.out.extend((at > 0).then_some(b','));
            self.value(element)?;
        }
        self.push(b"]")
    }

    fn object(&mut self, members: &Object) -> Option<()> {
        self.out.push(b'{');
        for (at, (key, value)) in members.iter().enumerate() {
            self.out.extend((at > 0).then_some(b','));
            if !matches!(value, Value::Unseen(_)) {
                self.string(key)?;
                self.out.push(b':');
            }
            self.value(value)?;
        }
        self.push(b"}")
    }

    fn string(&mut self, text: &str) -> Option<()> {
        let needs_escape = |byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\' | 0x7f);
        let mut rest = &text.as_bytes()[..text.len().min(self.most + 1)];
        self.out.push(b'"');
        while let Some(at) = rest.iter().position(needs_escape) {
            self.push(&rest[..at])?;
            match rest[at] {
                byte @ (b'"' | b'\\') => self.push(&[b'\\', byte]),
                0x08 => self.push(b"\\b"),
                0x0c => self.push(b"\\f"),
                b'\n' => self.push(b"\\n"),
                b'\r' => self.push(b"\\r"),
                b'\t' => self.push(b"\\t"),
                byte => write!(self.out, "\\u{byte:04x}").ok(),
            }?;
            rest = &rest[at + 1..];
        }
        self.push(rest)?;
        self.push(b"\"")
    }
}
