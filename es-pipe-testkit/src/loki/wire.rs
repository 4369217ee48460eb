//! Decodes pushes and selectors as strictly as Loki does.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::Value;

use crate::Request;

pub(super) type Pairs = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) time: i64,
    pub(super) line: String,
    pub(super) metadata: Pairs,
}

#[derive(Message)]
struct Push {
    #[prost(message, repeated, tag = "1")]
    streams: Vec<Stream>,
}

#[derive(Message)]
struct Stream {
    #[prost(string, tag = "1")]
    labels: String,
    #[prost(message, repeated, tag = "2")]
    entries: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(message, required, tag = "1")]
    at: Instant,
    #[prost(string, tag = "2")]
    text: String,
    /// A repeated pair is a map on the wire.
    #[prost(btree_map = "string, string", tag = "3")]
    metadata: Pairs,
}

#[derive(Message)]
struct Instant {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int64, tag = "2")]
    nanos: i64,
}

/// `Err` is the text of a 400.
pub(super) fn decode(request: &Request) -> Result<Vec<(Pairs, Vec<Entry>)>, String> {
    let content_type = request.header("content-type").ok_or("mime: no media type")?;
    if content_type.starts_with("application/json") {
        let streams = request.json()["streams"].as_array().cloned().ok_or("not a push")?;
        return streams
            .iter()
            .map(|stream| from_json(stream).ok_or_else(|| "couldn't parse labels or values".into()))
            .collect();
    }
    let plain = snap::raw::Decoder::new()
        .decompress_vec(&request.body)
        .map_err(|_| "snappy: corrupt input")?;
    let entry = |line: Line| Entry {
        time: line.at.seconds * 1_000_000_000 + line.at.nanos,
        line: line.text,
        metadata: line.metadata,
    };
    let stream = |stream: Stream| {
        let labels = selector(&stream.labels).ok_or("couldn't parse labels")?;
        Ok((labels, stream.entries.into_iter().map(entry).collect()))
    };
    Push::decode(&plain[..])
        .map_err(|cause| cause.to_string())?
        .streams
        .into_iter()
        .map(stream)
        .collect()
}

fn from_json(stream: &Value) -> Option<(Pairs, Vec<Entry>)> {
    let labels: Pairs = serde_json::from_value(stream["stream"].clone()).ok()?;
    let entry = |value: &Value| {
        let metadata = value
            .get(2)
            .map_or(Some(Pairs::new()), |pairs| serde_json::from_value(pairs.clone()).ok())?;
        Some(Entry {
            time: value[0].as_str()?.parse().ok()?,
            line: value[1].as_str()?.into(),
            metadata,
        })
    };
    let entries = stream["values"].as_array()?.iter().map(entry).collect::<Option<_>>()?;
    labels.iter().all(|(name, value)| is_legal(name, value)).then_some((labels, entries))
}

fn is_legal(name: &str, value: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !value.contains('\u{fffd}')
}

/// `{a="x", b="y"}`.
fn selector(text: &str) -> Option<Pairs> {
    let only = |(name, values): (String, Vec<String>)| {
        <[String; 1]>::try_from(values).ok().map(|[value]| (name, value))
    };
    matchers(text)?.into_iter().map(only).collect()
}

/// The values that `{a="x", b=~"y|z"}` allows for each label. Its escapes are those that Go and
/// JSON share.
pub(super) fn matchers(text: &str) -> Option<BTreeMap<String, Vec<String>>> {
    let mut rest = text.strip_prefix('{')?.strip_suffix('}')?;
    let mut all = BTreeMap::new();
    while let Some((name, after)) = rest.split_once('=') {
        let (is_pattern, after) = after.strip_prefix('~').map_or((false, after), |it| (true, it));
        let mut strings = serde_json::Deserializer::from_str(after).into_iter::<String>();
        let value = strings.next()?.ok().filter(|value| is_legal(name, value))?;
        let values = if is_pattern { alternatives(&value)? } else { vec![value] };
        if all.insert(name.into(), values).is_some() {
            return None;
        }
        rest = after[strings.byte_offset()..].trim_start_matches([',', ' ']);
    }
    rest.is_empty().then_some(all)
}

/// Of regular expressions, the double knows only a choice among texts.
fn alternatives(pattern: &str) -> Option<Vec<String>> {
    let mut characters = pattern.chars();
    let mut texts = vec![String::new()];
    while let Some(character) = characters.next() {
        match character {
            '|' => texts.push(String::new()),
            '\\' => texts.last_mut()?.push(characters.next().filter(char::is_ascii_punctuation)?),
            _ if ".+*?()[]{}^$".contains(character) => return None,
            _ => texts.last_mut()?.push(character),
        }
    }
    Some(texts)
}
