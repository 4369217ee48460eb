//! Compares the order and the returned fields of the hits on two pages. No I/O.

use serde_json::Value;

use super::findings::contrast;
use super::multi_search::hits;
use super::replies::in_values;

/// Sort keys whose values are not the same on any two servers.
const LOCAL_KEYS: [&str; 4] = ["_score", "_doc", "_shard_doc", "_seq_no"];
/// A script with one of these words gives other values on each side.
const LOCAL_WORDS: [&str; 3] = ["_score", "random", "currentTimeMillis"];

/// How the first `size` hits of the search `body` differ, if they do.
pub(super) fn difference(body: &Value, replies: [&Value; 2], size: usize) -> Option<String> {
    let pages = replies.map(|reply| &hits(reply)[..size.min(hits(reply).len())]);
    in_order(body, pages).or_else(|| in_fields(body, pages))
}

fn is_local_script(script: &Value) -> bool {
    let text = script.to_string();
    LOCAL_WORDS.iter().any(|word| text.contains(word))
}

/// How many of the first sort keys depend on the documents alone.
fn comparable_keys(sort: &Value) -> usize {
    let mut keys = Vec::new();
    for entry in sort.as_array().map_or(std::slice::from_ref(sort), Vec::as_slice) {
        match entry {
            Value::String(name) => keys.push((name.as_str(), &Value::Null)),
            Value::Object(named) => keys.extend(named.iter().map(|(name, it)| (name.as_str(), it))),
            _ => {}
        }
    }
    let is_local = |&(name, options): &(&str, &Value)| {
        LOCAL_KEYS.contains(&name) || (name == "_script" && is_local_script(options))
    };
    keys.iter().position(is_local).unwrap_or(keys.len())
}

/// Two documents may share a place if they tie, and then their sort values are the same.
fn in_order(body: &Value, [ours, theirs]: [&[Value]; 2]) -> Option<String> {
    let keys = comparable_keys(&body["sort"]);
    // Versions stand for a missing number by the extremes of different types.
    let extremes = [i64::MIN, i64::MAX, i64::from(i32::MIN), i64::from(i32::MAX)];
    let values = |hit: &Value| -> Value {
        let values = hit["sort"].as_array().into_iter().flatten().take(keys);
        let is_missing = |value: &Value| value.as_i64().is_some_and(|it| extremes.contains(&it));
        values.map(|value| if is_missing(value) { Value::Null } else { value.clone() }).collect()
    };
    for (at, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        if ours["_id"] != theirs["_id"] && in_values("", &values(ours), &values(theirs)).is_some() {
            let verb = format!("sorts hit {} by", at + 1);
            return Some(contrast(&verb, &values(ours), &values(theirs)));
        }
    }
    None
}

/// A later version may give more fields, so only the input's are looked for.
fn in_fields(body: &Value, pages: [&[Value]; 2]) -> Option<String> {
    let [ours, theirs] = pages.map(|page| {
        let mut by_id = std::collections::BTreeMap::<&str, Vec<&Value>>::new();
        for hit in page {
            by_id.entry(hit["_id"].as_str().unwrap_or_default()).or_default().push(hit);
        }
        by_id
    });
    for (id, ours) in &ours {
        // An id that several indices have names no one document.
        let (&[ours], Some(&[theirs])) = (ours.as_slice(), theirs.get(id).map(Vec::as_slice))
        else {
            continue;
        };
        if ours["_source"] != theirs["_source"] {
            continue;
        }
        for (name, values) in ours["fields"].as_object().into_iter().flatten() {
            if name.starts_with('_') || is_local_script(&body["script_fields"][name]) {
                continue;
            }
            let path = format!("{name} of document {id:?}");
            if let Some(difference) = in_values(&path, values, &theirs["fields"][name]) {
                return Some(difference);
            }
        }
    }
    None
}
