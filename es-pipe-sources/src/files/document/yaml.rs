//! YAML as JSON text. A value that JSON lacks, such as `.nan`, becomes a string and is not lost.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor,
};
use serde_json::Value;

use super::{Fields, push_fields};

/// The parser holds all of a text at once: a few copies of it, and up to 500 bytes for each entry.
const MOST_MIB: usize = 32;
const MOST_ENTRIES: usize = 700_000;

/// The fields of the one map in `text`, or `None` if it holds nothing.
pub(super) fn fields(text: &str, file: &str) -> Result<Option<Fields>, String> {
    if text.len() > MOST_MIB << 20 || most_entries(text) > MOST_ENTRIES {
        return Err(format!(
            "the YAML is over the limit of {MOST_MIB} MiB or {MOST_ENTRIES} entries; convert it to JSON"
        ));
    }
    let seed = Reader { file, room: &Cell::new((2 * MOST_MIB) << 20) };
    match seed.deserialize(yaml_serde::Deserializer::from_str(text)) {
        Ok(Json::Map(fields)) => Ok(Some(fields)),
        Ok(Json::Other(text)) if text == "null" => Ok(None),
        Ok(Json::Other(_)) => Err("the YAML is not a map of names to values".into()),
        Err(cause) => Err(match tabbed_line(text, &cause) {
            Some(line) => format!("line {line} of the YAML is indented with a tab; use spaces"),
            None => format!("the YAML is not valid: {cause}"),
        }),
    }
}

/// Counts the marks that can open an entry of a list or a map, inside strings too.
fn most_entries(text: &str) -> usize {
    let opens_entry = |pair: &&[u8]| match pair {
        [b',' | b'[' | b'{', _] => true,
        [b'-' | b':' | b'?', next] => !next.is_ascii_graphic(),
        _ => false,
    };
    text.as_bytes().windows(2).filter(opens_entry).count()
}

/// The line at which the parser gave up, if a tab indents it.
fn tabbed_line(text: &str, cause: &yaml_serde::Error) -> Option<usize> {
    let number = cause.location()?.line();
    let line = text.lines().nth(number.checked_sub(1)?)?;
    line.trim_start_matches(' ').starts_with('\t').then_some(number)
}

enum Json {
    Map(Fields),
    Other(String),
}

impl Json {
    fn text(self) -> String {
        match self {
            Self::Other(text) => text,
            Self::Map(fields) => {
                let mut out = Vec::new();
                push_fields(&fields, &mut out);
                format!("{{{}}}", String::from_utf8_lossy(&out))
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    file: &'a str,
    /// Aliases can make a short text expand without bound.
    room: &'a Cell<usize>,
}

impl Reader<'_> {
    fn scalar<E: de::Error>(self, value: impl ToString) -> Result<Json, E> {
        let text = value.to_string();
        self.take_room(text.len() + 1).map(|()| Json::Other(text))
    }

    fn take_room<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        let too_large = || E::custom(format!("its aliases expand to over {} MiB", 2 * MOST_MIB));
        self.room.set(self.room.get().checked_sub(bytes).ok_or_else(too_large)?);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! as_written {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Json, E> {
            self.scalar(value)
        }
    )*};
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    as_written!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Json, E> {
        match value {
            f64::INFINITY => self.visit_str(".inf"),
            f64::NEG_INFINITY => self.visit_str("-.inf"),
            _ if value.is_nan() => self.visit_str(".nan"),
            _ => self.scalar(Value::from(value)),
        }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Json, E> {
        self.scalar(Value::from(value))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Json, E> {
        self.scalar("null")
    }

    fn visit_none<E: de::Error>(self) -> Result<Json, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        self.take_room("[],".len())?;
        let mut text = String::from("[");
        while let Some(item) = items.next_element_seed(self)? {
            text.extend((text.len() > 1).then_some(','));
            text += &item.text();
        }
        Ok(Json::Other(text + "]"))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Json, A::Error> {
        self.take_room("{},".len())?;
        let mut fields = Fields::new();
        let mut places = HashMap::new();
        while let Some((key, value)) = entries.next_entry_seed(self, self)? {
            let key = key.text();
            let key = serde_json::from_str(&key).unwrap_or(key);
            let place = *places.entry(key.clone()).or_insert(fields.len());
            if let Some(field) = fields.get_mut(place) {
                tracing::warn!("{} has the key {key:?} twice; the last one counts", self.file);
                field.1 = value.text();
            } else {
                fields.push((key, value.text()));
            }
        }
        Ok(Json::Map(fields))
    }

    /// A tagged value counts as the value.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Json, A::Error> {
        tagged.variant::<String>()?.1.newtype_variant_seed(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_that_would_fill_the_memory_is_refused() {
        for entry in ["- 0\n", "? \n", "a:\n", "0,", "[{"] {
            let error = fields(&entry.repeat(MOST_ENTRIES + 2), "a.yml").unwrap_err();
            assert!(error.contains("over the limit"), "{entry}: {error}");
        }
        assert_eq!(most_entries("at: 2025-03-01T12:00:00Z\nurl: http://a/?b\n"), 2);

        let aliases = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(64));
        assert!(fields(&aliases, "a.yml").unwrap_err().contains("aliases expand"));
        let lists = fields("a: [[], [0, {}], '']", "a.yml").unwrap().unwrap();
        assert_eq!(lists, [("a".into(), r#"[[],[0,{}],""]"#.into())]);
    }
}
