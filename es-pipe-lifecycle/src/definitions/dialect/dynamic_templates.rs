//! Dynamic templates whose conditions are lists, for a server that takes only one text in each.
//! Such a server stores a list as one pattern that matches nothing. No I/O.

use serde_json::{Value, json};

use super::Object;

const PATTERNS: [&str; 4] = ["match", "unmatch", "path_match", "path_unmatch"];
const TYPE: &str = "match_mapping_type";
const EXCLUDED_TYPE: &str = "unmatch_mapping_type";
/// What a server can detect in a document.
const TYPES: [&str; 7] = ["string", "long", "double", "boolean", "date", "binary", "object"];

/// Templates with no list that match the same fields, each as `{name: template}`. `None` if this
/// one has no list.
pub(super) fn without_lists(name: &str, template: &Object) -> Option<Vec<Value>> {
    let is_list = |key: &&str| template.get(*key).is_some_and(Value::is_array);
    let has_patterns = PATTERNS.iter().any(is_list);
    let has_types = is_list(&TYPE) || template.contains_key(EXCLUDED_TYPE);
    if !has_patterns && !has_types {
        return None;
    }
    let mut template = template.clone();
    if has_patterns {
        join_patterns(&mut template);
    }
    if !has_types {
        return Some(vec![json!({ name: template })]);
    }
    let wanted = texts(template.remove(TYPE));
    let excluded = texts(template.remove(EXCLUDED_TYPE));
    let has = |types: &[String], kind: &str| types.iter().any(|it| it == kind || it == "*");
    let kinds = TYPES.into_iter().filter(|kind| wanted.is_empty() || has(&wanted, kind));
    let for_kind = |kind: &str| {
        template.insert(TYPE.into(), kind.into());
        json!({ format!("{name}_{kind}"): template })
    };
    Some(kinds.filter(|kind| !has(&excluded, kind)).map(for_kind).collect())
}

/// Makes one regular expression of each list. `match_pattern` holds for all four conditions.
fn join_patterns(template: &mut Object) {
    let old_syntax = template.insert("match_pattern".into(), "regex".into());
    let is_regex = old_syntax.is_some_and(|syntax| syntax == "regex");
    for key in PATTERNS {
        let as_regex = |pattern: String| match is_regex {
            true => format!("(?:{pattern})"),
            false => regex_for(&pattern),
        };
        let patterns: Vec<_> = texts(template.remove(key)).into_iter().map(as_regex).collect();
        if !patterns.is_empty() {
            template.insert(key.into(), patterns.join("|").into());
        }
    }
}

/// For a pattern in which `*` is any text.
fn regex_for(pattern: &str) -> String {
    let piece = |next: char| match next {
        '*' => ".*".into(),
        _ if "\\.+?^$|()[]{}".contains(next) => format!("\\{next}"),
        _ => String::from(next),
    };
    pattern.chars().map(piece).collect()
}

fn texts(one_or_more: Option<Value>) -> Vec<String> {
    let values = match one_or_more {
        Some(Value::Array(values)) => values,
        one => Vec::from_iter(one),
    };
    values.iter().filter_map(Value::as_str).map(String::from).collect()
}
