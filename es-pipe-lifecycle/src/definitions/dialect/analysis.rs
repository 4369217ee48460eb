//! The analysis settings of Elasticsearch 6.8, as later servers take them. No I/O.

use serde_json::Value;

use super::Object;

/// The kind of a part, its old name, and its new one. A filter with none did nothing.
const RENAMED: [(&str, &str, Option<&str>); 9] = [
    ("analyzer", "standard_html_strip", Some("standard")),
    ("char_filter", "htmlStrip", Some("html_strip")),
    ("filter", "delimited_payload_filter", Some("delimited_payload")),
    ("filter", "edgeNGram", Some("edge_ngram")),
    ("filter", "nGram", Some("ngram")),
    ("filter", "standard", None),
    ("tokenizer", "PathHierarchy", Some("path_hierarchy")),
    ("tokenizer", "edgeNGram", Some("edge_ngram")),
    ("tokenizer", "nGram", Some("ngram")),
];

const PREFIX: &str = "index.analysis.";

/// What has become of a built-in part, if its name is gone.
fn successor(kind: &str, name: &str) -> Option<Option<&'static str>> {
    RENAMED.iter().find(|old| old.0 == kind && old.1 == name).map(|old| old.2)
}

/// The new name of a built-in analyser, if its old one is gone.
pub(super) fn renamed_analyzer(name: &str) -> Option<&'static str> {
    successor("analyzer", name).flatten()
}

/// Rewrites settings, each under its whole name, and gives a note for each change.
pub(super) fn rewrite(settings: &mut Object) -> Vec<String> {
    let old = settings.clone();
    let mut notes = Vec::new();
    let mut rename = |kind: &str, name: &str, is_type: bool| {
        let own_type = old.get(&format!("{PREFIX}{kind}.{name}.type")).filter(|_| !is_type);
        // A part that the index defines keeps its name, unless its type is gone for good.
        let new = match own_type.and_then(Value::as_str) {
            Some(own_type) => successor(kind, own_type).filter(Option::is_none),
            None => successor(kind, name),
        };
        let Some(new) = new else { return Some(Value::from(name)) };
        notes.push(match new {
            Some(new) => format!("the {kind} {name} is now {new}"),
            None => format!("the {kind} {name}, which did nothing, is dropped"),
        });
        new.map(Value::from)
    };
    settings.retain(|setting, value| {
        let Some((kind, _, option)) = parts_of(setting) else { return true };
        let kind = match option {
            "type" => kind,
            "tokenizer" | "filter" | "char_filter" => option,
            _ => return true,
        };
        match value {
            Value::Array(names) => {
                *names = names.iter().filter_map(|it| rename(kind, it.as_str()?, false)).collect();
                true
            }
            Value::String(name) => {
                let new = rename(kind, name, option == "type");
                new.map(|new| *value = new).is_some()
            }
            _ => true,
        }
    });
    notes.sort();
    notes.dedup();
    notes.extend(allow_spans(settings));
    notes
}

/// The kind and the name of the part that a setting defines, and which option of it that is.
fn parts_of(setting: &str) -> Option<(&str, &str, &str)> {
    let (kind, rest) = setting.strip_prefix(PREFIX)?.split_once('.')?;
    let (name, option) = rest.rsplit_once('.')?;
    Some((kind, name, option))
}

/// Raises the limits on n-grams and shingles, which 6.8 only warned of.
fn allow_spans(settings: &mut Object) -> Vec<String> {
    let mut notes = Vec::new();
    for (setting, kind) in settings.clone() {
        let Some(part) = setting.strip_suffix(".type").filter(|it| it.starts_with(PREFIX)) else {
            continue;
        };
        let number = |name: &str, default: i32| {
            let given = settings.get(name).and_then(|it| it.as_str()?.parse().ok());
            i64::from(given.unwrap_or(default))
        };
        let option = |name: &str, default| number(&format!("{part}.{name}"), default);
        let (limit, stock, span) = match kind.as_str() {
            Some("ngram") => {
                ("index.max_ngram_diff", 1, option("max_gram", 2) - option("min_gram", 1))
            }
            Some("shingle") => {
                let unigrams = settings.get(&format!("{part}.output_unigrams"));
                let span = option("max_shingle_size", 2) - option("min_shingle_size", 2);
                let with_unigrams = unigrams.is_none_or(|it| it != "false");
                ("index.max_shingle_diff", 3, span + i64::from(with_unigrams))
            }
            _ => continue,
        };
        if span > number(limit, stock) {
            settings.insert(limit.into(), span.to_string().into());
            notes.push(format!("{limit} is raised to {span}"));
        }
    }
    notes
}
