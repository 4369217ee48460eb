//! One pass over nested objects, where [`Field::members`] would go over each level's text again.

use std::borrow::Cow;

use super::field::{Field, take_value, unescape};

/// A place inside an object. After each [key](Self::key), take its [value](Self::value) or
/// [enter](Self::enter) it.
#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// Before the first key of `object`. Any other value has none.
    #[inline]
    pub fn inside(object: Field<'a>) -> Self {
        Self(object.json().strip_prefix(b"{").unwrap_or_default())
    }

    /// The next key's content. At the end of an object, it moves out of that, and gives `None`.
    #[inline]
    pub fn key(&mut self) -> Option<Cow<'a, [u8]>> {
        let key = take_value(&mut self.0).map(unescape);
        if key.is_none() {
            self.0 = self.0.trim_ascii_start().get(1..).unwrap_or_default();
        }
        key
    }

    /// Moves past the value.
    #[inline]
    pub fn value(&mut self) -> Option<Field<'a>> {
        take_value(&mut self.0).map(Field::new)
    }

    /// Moves to before the value's first key, if it is an object.
    #[inline]
    pub fn enter(&mut self) -> bool {
        let value = self.0.trim_ascii_start().get(1..).unwrap_or_default().trim_ascii_start();
        value.strip_prefix(b"{").map(|inside| self.0 = inside).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leaves(cursor: &mut Cursor<'_>, prefix: &str, found: &mut Vec<String>) {
        while let Some(key) = cursor.key() {
            let path = format!("{prefix}/{}", String::from_utf8_lossy(&key));
            if cursor.enter() {
                leaves(cursor, &path, found);
            } else {
                found.push(format!("{path}={:?}", cursor.value().unwrap()));
            }
        }
    }

    #[test]
    fn it_finds_every_leaf_whatever_the_spacing() {
        let text =
            br#"{ "a" : { "b":{} , "\u0063" : { "d" : 1 } } ,"e":[{"f":"}"}],"g":{"h":null}}"#;
        let mut found = Vec::new();
        leaves(&mut Cursor::inside(Field::new(text)), "", &mut found);
        assert_eq!(found, ["/a/c/d=1", r#"/e=[{"f":"}"}]"#, "/g/h=null"]);
    }
}
