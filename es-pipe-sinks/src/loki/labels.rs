//! Names and values, in the form that Loki takes.

use std::borrow::Cow;
use std::fmt::{self, Write};

use es_pipe_core::Field;

/// The most values whose names may be the same once they are made legal.
const MAX_NAMESAKES: usize = 1000;

/// A stream's labels, or an entry's structured metadata.
///
/// A name is made legal: all but ASCII letters, digits and `_` become `_`. A value stays text
/// whatever it holds, except that U+FFFD, which Loki refuses, becomes `?`. An empty value leaves its
/// label out. It prints as a LogQL selector.
///
/// ```
/// # use es_pipe_core::Record;
/// # use es_pipe_sinks::Labels;
/// let record = Record::parse(r#"{"log":{"level":"say \"hi\""}}"#)?;
/// let labels = Labels::new()
///     .with("job", "logs")
///     .with_field("log.level", record.get("log.level"))
///     .with_field("node", record.get("host.name"));
/// assert_eq!(labels.to_string(), r#"{job="logs", log_level="say \"hi\""}"#);
/// # es_pipe_core::Result::<()>::Ok(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels(Vec<(Cow<'static, str>, Cow<'static, str>)>);

impl Labels {
    /// No labels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a label, over any earlier one of that name.
    pub fn set(&mut self, name: impl Into<Cow<'static, str>>, value: impl Into<Cow<'static, str>>) {
        let name = legal_name(name.into());
        let mut value = value.into();
        if !value.is_ascii() && value.contains('\u{fffd}') {
            value = value.replace('\u{fffd}', "?").into();
        }
        match (self.0.binary_search_by(|(other, _)| other.cmp(&name)), value.is_empty()) {
            (Ok(at), true) => drop(self.0.remove(at)),
            (Ok(at), false) => self.0[at].1 = value,
            (Err(at), false) => self.0.insert(at, (name, value)),
            (Err(_), true) => {}
        }
    }

    /// The labels, with one more [set](Self::set).
    #[must_use]
    pub fn with(
        mut self,
        name: impl Into<Cow<'static, str>>,
        value: impl Into<Cow<'static, str>>,
    ) -> Self {
        self.set(name, value);
        self
    }

    /// The labels, with a field's [text](Field::text) if the field is there.
    #[must_use]
    pub fn with_field(self, name: impl Into<Cow<'static, str>>, field: Option<Field<'_>>) -> Self {
        match field.and_then(Field::text) {
            Some(value) => self.with(name, value.into_owned()),
            None => self,
        }
    }

    /// Sets a label and keeps any other value of that name: this one then goes under the first free
    /// name of `name_2`, `name_3` and so on.
    pub(super) fn set_beside(&mut self, name: &str, value: &str) {
        let name = legal_name(name.to_owned().into());
        let value = value.replace('\u{fffd}', "?");
        let mut free = name.to_string();
        // Loki takes far fewer labels or pairs of metadata, so past this the record is rejected.
        for number in 2..=MAX_NAMESAKES {
            if self.get(&free).is_none_or(|taken| taken == value) {
                break;
            }
            free = format!("{name}_{number}");
        }
        if !value.is_empty() {
            self.set(free, value);
        }
    }

    /// The value of the label with this legal name.
    pub fn get(&self, name: &str) -> Option<&str> {
        let at = self.0.binary_search_by(|(other, _)| (**other).cmp(name)).ok()?;
        Some(&self.0[at].1)
    }

    /// The names and values, by name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Saved jobs know a stream by this, so it must never change.
    pub(super) fn key(&self, seed: u64) -> u64 {
        let hash = |seed, text: &str| xxhash_rust::xxh3::xxh3_64_with_seed(text.as_bytes(), seed);
        self.iter().fold(seed, |key, (name, value)| hash(hash(key, name), value))
    }
}

pub(super) fn legal_name(name: Cow<'static, str>) -> Cow<'static, str> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_legal) {
        return name;
    }
    let name = name.replace(|c| !is_legal(c), "_");
    // Names that start with two underscores are Loki's own.
    match name.trim_start_matches('_') {
        "" => "unnamed".into(),
        rest if rest.len() == name.len() && !rest.starts_with(|c: char| c.is_ascii_digit()) => {
            name.into()
        }
        rest => format!("_{rest}").into(),
    }
}

/// Writes `{a="x", b="y"}`.
pub(super) fn write_selector<'a>(
    out: &mut impl Write,
    pairs: impl Iterator<Item = (&'a str, &'a str)>,
) -> fmt::Result {
    out.write_char('{')?;
    for (index, (name, value)) in pairs.enumerate() {
        write!(out, "{}{name}=", if index > 0 { ", " } else { "" })?;
        write_quoted(out, value)?;
    }
    out.write_char('}')
}

/// Writes a string of LogQL.
pub(super) fn write_quoted(out: &mut impl Write, text: &str) -> fmt::Result {
    out.write_char('"')?;
    for character in text.chars() {
        match character {
            '"' | '\\' => write!(out, "\\{character}")?,
            '\n' => out.write_str("\\n")?,
            ..' ' | '\u{feff}' => write!(out, "\\u{:04x}", u32::from(character))?,
            _ => out.write_char(character)?,
        }
    }
    out.write_char('"')
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_selector(f, self.iter())
    }
}

impl<N: Into<Cow<'static, str>>, V: Into<Cow<'static, str>>> FromIterator<(N, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::new(), |labels, (name, value)| labels.with(name, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_made_legal_and_never_lokis_own() {
        let names = ["a.b-c", "1x", "é", "", "__name__", "_id"].map(|name| legal_name(name.into()));
        assert_eq!(names, ["a_b_c", "_1x", "unnamed", "unnamed", "_name__", "_id"]);
    }

    #[test]
    fn a_streams_key_is_stable_and_follows_only_its_labels() {
        let key = |pairs: [(&'static str, &'static str); 2]| Labels::from_iter(pairs).key(0);
        assert_eq!(key([("b", "2"), ("a", "1")]), key([("a", "1"), ("b", "2")]));
        assert_ne!(key([("a", "1b"), ("c", "2")]), key([("a", "1"), ("bc", "2")]));
        assert_eq!(key([("a", "1"), ("b", "2")]), 16_022_598_018_935_179_195);
    }
}
