//! A view of one value inside a checked document.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Visitor};

use super::scan::plain_text_end;
use crate::{Result, Time};

/// One JSON value, read where it stands in a [`Record`](crate::Record).
///
/// ```
/// # use es_pipe_core::Record;
/// let record = Record::parse(r#"{"log":{"level":"warn"},"http.status":503}"#)?;
/// assert_eq!(record.get("log.level").and_then(|level| level.as_str()).as_deref(), Some("warn"));
/// assert_eq!(record.get("http.status").and_then(|status| status.as_i64()), Some(503));
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Field<'a>(&'a [u8]);

impl<'a> Field<'a> {
    /// `json` must be one checked value.
    pub(crate) fn new(json: &'a [u8]) -> Self {
        Self(json)
    }

    /// The value's JSON text, as it stands.
    pub fn json(self) -> &'a [u8] {
        self.0
    }

    /// The value at a dotted path, which reaches nested and flat keys alike: `a.b` finds both
    /// `{"a":{"b":1}}` and `{"a.b":1}`. The first match in the text wins.
    pub fn get(self, path: &str) -> Option<Field<'a>> {
        let mut members = self.members();
        while let Some((key, value)) = members.next_raw() {
            let found = match path.as_bytes().strip_prefix(&*unescape(key)) {
                Some([]) => Some(value),
                Some([b'.', rest @ ..]) => value.get(&path[path.len() - rest.len()..]),
                _ => None,
            };
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// An object's keys and values, in order. Any other value has none.
    pub fn members(self) -> Members<'a> {
        Members(self.0.strip_prefix(b"{").unwrap_or_default())
    }

    /// An array's elements, in order. Any other value has none.
    pub fn elements(self) -> impl Iterator<Item = Field<'a>> {
        let mut rest = self.0.strip_prefix(b"[").unwrap_or_default();
        std::iter::from_fn(move || take_value(&mut rest).map(Field))
    }

    /// A string's content. An unpaired surrogate escape becomes U+FFFD.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.0.starts_with(b"\"").then(|| decode(self.0))
    }

    /// A string's content, or the JSON text of any other value but `null`.
    pub fn text(self) -> Option<Cow<'a, str>> {
        self.as_str().or_else(|| (!self.is_null()).then(|| String::from_utf8_lossy(self.0)))
    }

    /// An integer that fits in 64 bits.
    pub fn as_i64(self) -> Option<i64> {
        self.number()?.parse().ok()
    }

    /// Any number, rounded to the nearest `f64`.
    pub fn as_f64(self) -> Option<f64> {
        self.number()?.parse().ok()
    }

    /// `true` or `false`.
    pub fn as_bool(self) -> Option<bool> {
        matches!(self.0, b"true" | b"false").then(|| self.0 == b"true")
    }

    /// A string or number that [`Time::parse`] accepts.
    pub fn as_time(self) -> Option<Time> {
        Time::parse(&self.text()?)
    }

    /// Whether this is `null`.
    pub fn is_null(self) -> bool {
        self.0 == b"null"
    }

    /// Whether this is a number.
    pub fn is_number(self) -> bool {
        matches!(self.0.first(), Some(b'-' | b'0'..=b'9'))
    }

    /// Whether this is an object.
    pub fn is_object(self) -> bool {
        self.0.starts_with(b"{")
    }

    /// Whether this is an array.
    pub fn is_array(self) -> bool {
        self.0.starts_with(b"[")
    }

    /// Reads the value as a `T`.
    ///
    /// # Errors
    /// If the value does not have the shape of a `T`.
    pub fn deserialize<T: Deserialize<'a>>(self) -> Result<T> {
        Ok(serde_json::from_slice(self.0)?)
    }

    fn number(self) -> Option<&'a str> {
        std::str::from_utf8(self.0).ok().filter(|_| self.is_number())
    }
}

impl fmt::Debug for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(self.0))
    }
}

/// The members of an object. See [`Field::members`].
#[derive(Debug, Clone)]
pub struct Members<'a>(&'a [u8]);

impl<'a> Members<'a> {
    /// The next member, with its key still quoted and escaped.
    #[inline]
    pub(crate) fn next_raw(&mut self) -> Option<(&'a [u8], Field<'a>)> {
        Some((take_value(&mut self.0)?, Field(take_value(&mut self.0)?)))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Field<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.next_raw().map(|(key, value)| (decode(key), value))
    }
}

/// Splits the next key or value off the inside of a checked object or array.
#[inline]
pub(super) fn take_value<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let start = rest.iter().position(|&byte| byte > b' ' && byte != b',' && byte != b':')?;
    let text = &rest[start..];
    let len = match text[0] {
        b'}' | b']' => return None,
        b'"' => string_end(text, 1),
        b'{' | b'[' => container_end(text),
        _ => text.iter().position(|&byte| byte <= b' ' || matches!(byte, b',' | b'}' | b']'))?,
    };
    let (value, after) = text.split_at_checked(len)?;
    *rest = after;
    Some(value)
}

fn string_end(text: &[u8], mut at: usize) -> usize {
    loop {
        at = plain_text_end(text, at);
        match text.get(at) {
            Some(b'\\') => at += 2,
            _ => return at + 1,
        }
    }
}

fn container_end(text: &[u8]) -> usize {
    let mut at = 1;
    let mut depth = 1;
    while let Some(byte) = text.get(at).filter(|_| depth > 0) {
        at += 1;
        match byte {
            b'"' => at = string_end(text, at),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    at
}

#[inline]
fn decode(quoted: &[u8]) -> Cow<'_, str> {
    let bytes = unescape(quoted);
    // The strict check is several times faster than the lossy one.
    if let Cow::Borrowed(bytes) = bytes
        && let Ok(text) = std::str::from_utf8(bytes)
    {
        return text.into();
    }
    lossy(&bytes).into()
}

/// Each unpaired surrogate takes three bytes in `content`, and becomes one U+FFFD.
fn lossy(content: &[u8]) -> String {
    let mut text = String::with_capacity(content.len());
    for chunk in content.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend((chunk.invalid() == [0xed]).then_some(char::REPLACEMENT_CHARACTER));
    }
    text
}

/// A string's content as bytes, which is how serde_json lets unpaired surrogates through.
#[inline]
pub(crate) fn unescape(quoted: &[u8]) -> Cow<'_, [u8]> {
    match quoted {
        [_, content @ .., _] if plain_text_end(content, 0) == content.len() => content.into(),
        _ => read_escapes(quoted).into(),
    }
}

fn read_escapes(quoted: &[u8]) -> Vec<u8> {
    struct Content;
    impl Visitor<'_> for Content {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }

    serde_json::Deserializer::from_slice(quoted).deserialize_bytes(Content).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::seeded;

    #[test]
    fn a_path_reaches_flat_nested_and_mixed_keys() {
        let document = Field(br#"{"a":{"x":0},"a.b":{"c":1},"ab":2,"d":{"e.f":3},"\u0067":4}"#);
        let number = |path| document.get(path).and_then(Field::as_i64);
        assert_eq!(["a.b.c", "ab", "d.e.f", "g"].map(number), [1, 2, 3, 4].map(Some));
        assert_eq!(["a.b.x", "a.x.y", "b", ""].map(|path| document.get(path)), [None; 4]);
    }

    #[test]
    fn half_of_a_surrogate_pair_is_one_replacement_character() {
        let text = Field(br#""\ud83d\ude00 \ud83d \udc00\ud7ff""#).as_str();
        assert_eq!(text.as_deref(), Some("😀 \u{fffd} \u{fffd}\u{d7ff}"));
    }

    fn values() -> impl Strategy<Value = Value> {
        let text = r#"[a"\\{}\[\],:é\n ]{0,12}"#;
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            text.prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 40, 5, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    fn rebuild(field: Field<'_>) -> Value {
        if field.is_object() {
            field.members().map(|(key, value)| (key, rebuild(value))).collect()
        } else if field.is_array() {
            field.elements().map(rebuild).collect()
        } else {
            let scalar = field.as_str().map(Value::from).or(field.as_i64().map(Value::from));
            scalar.unwrap_or_else(|| field.as_bool().into())
        }
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn walking_a_value_finds_what_serde_json_wrote(value in values()) {
            for text in [format!("{value}"), format!("{value:#}")] {
                prop_assert_eq!(&rebuild(Field(text.as_bytes())), &value);
            }
        }
    }
}
