//! A document that is taken apart only as far as edits reach, and written again with all else byte
//! for byte.

use std::borrow::Cow;
use std::ops::Range;

use crate::Field;
use crate::json::{push_string, unescape};

pub(super) enum Node<'a> {
    /// One checked value.
    Text(&'a [u8]),
    /// A string's content.
    String(&'a str),
    Open(Box<Container<'a>>),
}

/// An object or an array.
pub(super) struct Container<'a> {
    /// The bracket, with the space up to the first part.
    opening: &'a [u8],
    pub(super) parts: Vec<Part<'a>>,
    closing: &'a [u8],
}

/// A member of an object, or an element of an array.
pub(super) struct Part<'a> {
    /// The comma before it, with its spaces.
    comma: &'a [u8],
    /// A member's key, without quotes or escapes.
    name: Cow<'a, [u8]>,
    /// The key as written. It is empty for an element, and `None` for a new name.
    key: Option<&'a [u8]>,
    colon: &'a [u8],
    pub(super) value: Node<'a>,
}

impl<'a> Part<'a> {
    pub(super) fn member(name: Cow<'a, [u8]>, value: Node<'a>) -> Self {
        Self { comma: b",", name, key: None, colon: b":", value }
    }

    pub(super) fn name(&self) -> &[u8] {
        &self.name
    }

    pub(super) fn rename(&mut self, name: Cow<'a, [u8]>) {
        self.name = name;
        self.key = None;
    }
}

impl<'a> Node<'a> {
    pub(super) const NULL: Self = Self::Text(b"null");
    pub(super) const EMPTY_OBJECT: Self = Self::Text(b"{}");

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Text(b"null"))
    }

    /// The value taken apart, if it is an object or an array.
    pub(super) fn container(&mut self) -> Option<&mut Container<'a>> {
        if let Self::Text(text @ [b'{' | b'[', ..]) = *self {
            *self = Self::Open(Box::new(Container::of(text, 0)));
        }
        if let Self::Open(container) = self { Some(container) } else { None }
    }

    /// The value taken apart, if it is an object.
    pub(super) fn object(&mut self) -> Option<&mut Container<'a>> {
        match self {
            Self::Text([b'{', ..]) => self.container(),
            Self::Open(container) if container.is_object() => Some(container),
            _ => None,
        }
    }
}

impl<'a> Container<'a> {
    /// `text` must be one checked object or array, of about so many parts.
    pub(super) fn of(text: &'a [u8], expected_parts: usize) -> Self {
        let offset = |inner: &[u8]| inner.as_ptr().addr() - text.as_ptr().addr();
        let mut members = Field::new(text).members();
        let members = std::iter::from_fn(|| members.next_raw());
        let elements = Field::new(text).elements().map(|value| (&value.json()[..0], value));

        let mut opening = &text[..1];
        let mut parts = Vec::with_capacity(expected_parts);
        let mut read_to = 1;
        for (key, value) in members.chain(elements) {
            let start = offset(key);
            let value_start = offset(value.json());
            let mut comma = &text[read_to..start];
            if parts.is_empty() {
                opening = &text[..start];
                comma = b",";
            }
            let name = if key.is_empty() { key.into() } else { unescape(key) };
            let colon = &text[start + key.len()..value_start];
            parts.push(Part {
                comma,
                name,
                key: Some(key),
                colon,
                value: Node::Text(value.json()),
            });
            read_to = value_start + value.json().len();
        }
        Self { opening, parts, closing: &text[read_to..] }
    }

    pub(super) fn is_object(&self) -> bool {
        self.opening.starts_with(b"{")
    }

    /// Appends the container's text. `original` is the text that it was made of.
    pub(super) fn write(&self, original: &[u8], out: &mut Vec<u8>) {
        let mut writer = Writer { original, run: 0..0, out };
        writer.container(self);
        writer.flush();
    }
}

/// Copies pieces that were neighbours in the original in one go.
struct Writer<'a> {
    original: &'a [u8],
    run: Range<usize>,
    out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    fn container(&mut self, container: &Container<'_>) {
        self.piece(container.opening);
        for (at, part) in container.parts.iter().enumerate() {
            if at > 0 {
                self.piece(part.comma);
            }
            match part.key {
                Some(key) => self.piece(key),
                None => self.string(&String::from_utf8_lossy(&part.name)),
            }
            self.piece(part.colon);
            match &part.value {
                Node::Text(text) => self.piece(text),
                Node::String(text) => self.string(text),
                Node::Open(inner) => self.container(inner),
            }
        }
        self.piece(container.closing);
    }

    #[inline]
    fn piece(&mut self, piece: &[u8]) {
        let start = piece.as_ptr().addr().wrapping_sub(self.original.as_ptr().addr());
        let end = start.saturating_add(piece.len());
        if end > self.original.len() {
            self.flush();
            self.out.extend_from_slice(piece);
        } else if start == self.run.end {
            self.run.end = end;
        } else {
            self.flush();
            self.run = start..end;
        }
    }

    fn string(&mut self, text: &str) {
        self.flush();
        push_string(self.out, text);
    }

    fn flush(&mut self) {
        self.out.extend_from_slice(&self.original[std::mem::take(&mut self.run)]);
    }
}
