//! Compares each field over all documents: how many have it, its range and sum, or its commonest
//! terms. A difference here counts only if the source has stood still.

use es_pipe_core::Result;
use serde_json::{Map, Value, json};

use super::definitions::{Comparison, Probe};
use super::fields::Kind;
use super::findings::{Finding, contrast};
use super::multi_search::{self, Search, total};
use super::options::TOTALS;
use super::{AnswerOptions, Sides};

const FIELDS_AT_ONCE: usize = 50;
/// Terms are counted in memory, which a larger index should be spared. Its sample compares them.
const MOST_DOCUMENTS_FOR_TERMS: u64 = 10_000_000;
/// Shards add up in any order, which changes the last digits of a sum.
const SUM_TOLERANCE: f64 = 1e-13;

enum Outcome {
    Same,
    Different(String),
    /// The number of documents is the same, and no more can be told.
    Unclear,
}

pub(super) async fn probe(
    sides: Sides<'_>,
    all: &mut [Comparison],
    options: &AnswerOptions,
) -> Result<()> {
    let mut groups = Vec::new();
    let mut searches = Vec::new();
    for (place, comparison) in all.iter().enumerate() {
        let is_due = |probe: &Probe| probe.is_searchable() && !probe.state.has_failed;
        let due: Vec<_> =
            (0..comparison.probes.len()).filter(|&at| is_due(&comparison.probes[at])).collect();
        for probes in due.chunks(FIELDS_AT_ONCE) {
            searches.push([0, 1].map(|side| search(comparison, probes, side)));
            groups.push((place, probes.to_vec()));
        }
    }
    for ((place, probes), replies) in
        groups.into_iter().zip(multi_search::on_both(sides, searches).await?)
    {
        let comparison = &mut all[place];
        match replies {
            [Ok(ours), Ok(theirs)] => judge(comparison, &probes, [&ours, &theirs]),
            [Err(why), _] | [_, Err(why)] => {
                let target = &comparison.pair.target;
                if !options.accepts(target, TOTALS) {
                    let what = format!("of its fields cannot be counted: {why}");
                    let finding = Finding::new(target, TOTALS, what);
                    comparison.findings.push(finding.unproved().if_still());
                }
            }
        }
    }
    Ok(())
}

fn search(comparison: &Comparison, probes: &[usize], side: usize) -> Search {
    let mut aggregations = Map::new();
    for &at in probes {
        let probe = &comparison.probes[at];
        let field = &probe.paths[side];
        let mut aggregation = json!({ "filter": { "exists": { "field": field } } });
        let values = match probe.kind {
            Kind::Number => Some(json!({ "stats": { "field": field } })),
            Kind::Date => Some(json!({ "stats": { "field": field, "format": "epoch_millis" } })),
            Kind::Term if comparison.documents <= MOST_DOCUMENTS_FOR_TERMS => {
                Some(json!({ "terms": { "field": field, "size": 10, "shard_size": 100 } }))
            }
            _ => None,
        };
        if let Some(values) = values {
            aggregation["aggs"] = json!({ "values": values });
        }
        if let Some(path) = &probe.mapped[side].nested_in {
            aggregation = json!({ "nested": { "path": path }, "aggs": { "inner": aggregation } });
        }
        aggregations.insert(format!("field{at}"), aggregation);
    }
    let body = json!({ "size": 0, "track_total_hits": true, "aggs": aggregations });
    Search::of(&comparison.sides[side], body)
}

fn judge(comparison: &mut Comparison, probes: &[usize], replies: [&Value; 2]) {
    // Otherwise the documents are not the same, as when the input is a filtered alias.
    let has_same_count = total(replies[0]) == total(replies[1]);
    for &at in probes {
        let probe = &mut comparison.probes[at];
        let found = replies.map(|reply| {
            let outer = named(&reply["aggregations"], &format!("field{at}"))?;
            if probe.mapped[0].nested_in.is_some() { named(outer, "inner") } else { Some(outer) }
        });
        let [Some(ours), Some(theirs)] = found else { continue };
        probe.state.is_in_use |= ours["doc_count"] != 0;
        match compare(probe.kind, [ours, theirs]) {
            Outcome::Same => probe.state.has_same_totals = true,
            Outcome::Different(what) if has_same_count && probe.is_untouched => {
                let finding = Finding::new(&comparison.pair.target, probe.name(), what);
                comparison.findings.push(finding.if_still());
            }
            _ => {}
        }
    }
}

/// An aggregation, whose key has its type before its name.
fn named<'a>(parent: &'a Value, name: &str) -> Option<&'a Value> {
    let is_it = |key: &str| key.rsplit('#').next() == Some(name);
    parent.as_object()?.iter().find_map(|(key, value)| is_it(key).then_some(value))
}

fn compare(kind: Kind, [ours, theirs]: [&Value; 2]) -> Outcome {
    let counts = [&ours["doc_count"], &theirs["doc_count"]];
    if counts[0] != counts[1] {
        return Outcome::Different(contrast("has a count of documents of", counts[0], counts[1]));
    } else if *counts[0] == 0 || matches!(kind, Kind::Text | Kind::Opaque) {
        return Outcome::Same;
    }
    match (named(ours, "values"), named(theirs, "values")) {
        (Some(ours), Some(theirs)) if kind == Kind::Term => compare_terms([ours, theirs]),
        (Some(ours), Some(theirs)) => compare_statistics([ours, theirs]),
        _ => Outcome::Unclear,
    }
}

fn compare_terms(both: [&Value; 2]) -> Outcome {
    // Each shard names only its own commonest terms, so the counts may be too low.
    if both.iter().any(|terms| terms["doc_count_error_upper_bound"] != 0) {
        return Outcome::Unclear;
    }
    let [ours, theirs] = both.map(|terms| {
        let buckets = terms["buckets"].as_array().into_iter().flatten();
        Value::from_iter(buckets.map(|bucket| json!([bucket["key"], bucket["doc_count"]])))
    });
    match ours == theirs {
        true => Outcome::Same,
        false => Outcome::Different(contrast("has the commonest terms", &ours, &theirs)),
    }
}

fn compare_statistics([ours, theirs]: [&Value; 2]) -> Outcome {
    let size = |name: &str| ours[name].as_f64().unwrap_or_default().abs();
    let slack = SUM_TOLERANCE * size("count") * size("min").max(size("max"));
    let all = [
        ("min", "minimum", 0.0),
        ("max", "maximum", 0.0),
        ("count", "number of values", 0.0),
        ("sum", "sum", slack),
    ];
    for (name, word, slack) in all {
        let (ours, theirs) = (&ours[name], &theirs[name]);
        let is_near =
            ours.as_f64().zip(theirs.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= slack);
        if ours != theirs && !is_near {
            return Outcome::Different(contrast(&format!("has the {word}"), ours, theirs));
        }
    }
    Outcome::Same
}
