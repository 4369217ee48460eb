//! Compares two replies to one of the user's searches. No I/O.

use serde_json::Value;

use super::findings::contrast;
use super::multi_search::{hits, ids, total};

/// The types of aggregation that are estimates, which depend on the order of the documents.
const ESTIMATES: [&str; 3] = ["cardinality", "percentile", "median_absolute_deviation"];
const ESTIMATE_TOLERANCE: f64 = 0.05;
/// Shards add up in any order, which changes the last digits of a sum.
const TOLERANCE: f64 = 1e-9;
/// Members that tell how a result came about. The top hits of a bucket depend on scores and ties.
const NOT_COMPARED: [&str; 3] = ["doc_count_error_upper_bound", "hits", "meta"];

/// How their totals or aggregations differ, if they do.
pub(super) fn difference([ours, theirs]: [&Value; 2]) -> Option<String> {
    if total(ours) != total(theirs) {
        return Some(contrast("has the total", &total(ours).into(), &total(theirs).into()));
    }
    in_aggregations("aggregations", &ours["aggregations"], &theirs["aggregations"], TOLERANCE)
}

/// How two values at `path` differ, if they do by more than the last digits.
pub(super) fn in_values(path: &str, ours: &Value, theirs: &Value) -> Option<String> {
    in_aggregations(path, ours, theirs, TOLERANCE)
}

/// A later version may give more members, so only the input's are looked for.
fn in_aggregations(path: &str, ours: &Value, theirs: &Value, tolerance: f64) -> Option<String> {
    let is_same = match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs))
            if !path.ends_with(".buckets") || ours.len() == theirs.len() =>
        {
            return ours.iter().find_map(|(key, ours)| {
                let (kind, name) = key.split_once('#').unwrap_or(("", key));
                let is_spelling = key.ends_with("_as_string") && key != "key_as_string";
                if NOT_COMPARED.contains(&key.as_str()) || is_spelling {
                    return None;
                }
                let retyped = || {
                    theirs
                        .iter()
                        .find(|(key, _)| key.split_once('#').is_some_and(|it| it.1 == name))
                };
                let theirs = theirs.get(key).or_else(|| Some(retyped()?.1)).unwrap_or(&Value::Null);
                let is_estimate = ESTIMATES.iter().any(|estimate| kind.contains(estimate));
                let tolerance = if is_estimate { ESTIMATE_TOLERANCE } else { tolerance };
                in_aggregations(&format!("{path}.{name}"), ours, theirs, tolerance)
            });
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            return ours.iter().zip(theirs).enumerate().find_map(|(at, (ours, theirs))| {
                in_aggregations(&format!("{path}[{at}]"), ours, theirs, tolerance)
            });
        }
        // Counts and keys are exact, unless they are estimates.
        _ if tolerance == TOLERANCE && !ours.is_f64() && !theirs.is_f64() => ours == theirs,
        _ => match ours.as_f64().zip(theirs.as_f64()) {
            Some((ours, theirs)) => {
                (ours - theirs).abs() <= tolerance * ours.abs().max(theirs.abs())
            }
            None => ours == theirs,
        },
    };
    (!is_same).then(|| contrast(&format!("has at {path}"), ours, theirs))
}

/// The share of the input's first `size` hits that the output's have too. The replies have one hit
/// more. Hits that rank the same as that one are on the page by chance, and do not count.
pub(super) fn overlap([ours, theirs]: [&Value; 2], size: usize) -> Option<f64> {
    let is_tied_with_next = |hit: &Value| {
        let next = hits(ours).get(size);
        next.is_some_and(|next| hit["_score"] == next["_score"] && hit["sort"] == next["sort"])
    };
    let ranked: Vec<_> =
        hits(ours).iter().take(size).filter(|hit| !is_tied_with_next(hit)).collect();
    let page: std::collections::BTreeSet<_> = ids(theirs).into_iter().take(size).collect();
    let shared =
        ranked.iter().filter(|hit| hit["_id"].as_str().is_some_and(|id| page.contains(id)));
    (!ranked.is_empty()).then(|| shared.count() as f64 / ranked.len() as f64)
}
