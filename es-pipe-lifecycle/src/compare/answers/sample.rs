//! Compares what both sides have indexed for some documents.
//!
//! A hit brings its `_source` and its indexed values in one reply. A field is compared only in
//! documents that have the same value for it on both sides, so that neither a write to the source
//! nor a transform can cause a difference.

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Sides;
use super::definitions::{Comparison, Probe};
use super::fields::Kind;
use super::findings::contrast;
use super::multi_search::{self, Search, hits, ids, total};
use crate::definitions::mappings::below;

/// The first sample is of all documents. Later ones are of those with fields that it lacked.
pub(super) const ROUNDS: usize = 4;
const DOCUMENTS: usize = 100;
const FIELDS_AT_ONCE: usize = 100;
/// So many samples are held in memory.
const SAMPLES_AT_ONCE: usize = 25;
const TEXTS_KEPT: usize = 10;

/// Some probes of one comparison, by their places.
type Group = (usize, Vec<usize>);

/// Takes one sample for the fields that are not decided. The sides take turns to choose it, since a
/// field may be indexed on only one of them.
pub(super) async fn probe(sides: Sides<'_>, all: &mut [Comparison], round: usize) -> Result<()> {
    let mut groups = Vec::<Group>::new();
    for (place, comparison) in all.iter().enumerate() {
        let is_due = |probe: &Probe| !probe.is_decided() && (round == 0 || probe.is_searchable());
        let due: Vec<_> =
            (0..comparison.probes.len()).filter(|&at| is_due(&comparison.probes[at])).collect();
        let limits =
            comparison.sides.iter().map(|side| side.limit("index.max_docvalue_fields_search", 100));
        let most = limits.fold(FIELDS_AT_ONCE, usize::min);
        groups.extend(due.chunks(most).map(|chunk| (place, chunk.to_vec())));
    }
    let chooser = 1 - round % 2;
    let follower = 1 - chooser;
    for groups in groups.chunks(SAMPLES_AT_ONCE) {
        let choose = |group: &Group| {
            search(&all[group.0], &group.1, chooser, choice(all, group, chooser, round))
        };
        let chosen = send(sides, chooser, groups.iter().map(choose).collect()).await?;
        let (groups, chosen): (Vec<&Group>, Vec<Value>) =
            groups.iter().zip(chosen).filter(|(_, reply)| !hits(reply).is_empty()).unzip();
        let follow = |(group, reply): (&&Group, &Value)| {
            search(&all[group.0], &group.1, follower, json!({ "ids": { "values": ids(reply) } }))
        };
        let followed =
            send(sides, follower, groups.iter().zip(&chosen).map(follow).collect()).await?;
        for (((place, probes), chosen), followed) in groups.into_iter().zip(chosen).zip(followed) {
            let comparison = &mut all[*place];
            if round == 0 {
                comparison.documents = total(&chosen).unwrap_or_default();
            }
            let replies = if chooser == 0 { [chosen, followed] } else { [followed, chosen] };
            judge(comparison, probes, &replies);
        }
    }
    Ok(())
}

async fn send(sides: Sides<'_>, side: usize, searches: Vec<Search>) -> Result<Vec<Value>> {
    let replies = multi_search::send(sides[side], &searches).await?;
    let checked = |(search, reply): (&Search, Result<Value, String>)| {
        reply.map_err(|why| {
            let message = format!("cannot probe the fields of {}: {why}", search.index());
            let kind = [ErrorKind::Input, ErrorKind::Output][side];
            Error::new(kind, message).with_remedy(Remedy::Set("accept_difference"))
        })
    };
    searches.iter().zip(replies).map(checked).collect()
}

/// The query for a random sample.
fn choice(all: &[Comparison], (place, probes): &Group, side: usize, round: usize) -> Value {
    let with_field = probes.iter().map(|&at| has_value(&all[*place].probes[at], side));
    let among = match round {
        0 => json!({ "match_all": {} }),
        _ => json!({ "bool": { "should": Value::from_iter(with_field) } }),
    };
    json!({ "function_score": { "query": among, "random_score": {}, "boost_mode": "replace" } })
}

/// The query for the documents that have the field.
fn has_value(probe: &Probe, side: usize) -> Value {
    let exists = json!({ "exists": { "field": probe.paths[side] } });
    match &probe.mapped[side].nested_in {
        Some(path) => {
            json!({ "nested": { "path": path, "ignore_unmapped": true, "query": exists } })
        }
        None => exists,
    }
}

/// Whether a hit can show the field's indexed values, and not only that it has some.
fn shows_values(probe: &Probe) -> bool {
    matches!(probe.kind, Kind::Number | Kind::Date | Kind::Term)
        && probe.mapped[0].nested_in.is_none()
}

fn search(comparison: &Comparison, probes: &[usize], side: usize, query: Value) -> Search {
    let mut values = Vec::new();
    let mut presence = Vec::new();
    let mut inputs = Vec::new();
    for &at in probes {
        let probe = &comparison.probes[at];
        let field = &probe.paths[side];
        inputs.extend(probe.inputs.iter().map(|paths| &paths[side]));
        if shows_values(probe) && probe.kind == Kind::Date {
            values.push(json!({ "field": field, "format": "epoch_millis" }));
        } else if shows_values(probe) {
            values.push(json!({ "field": field }));
        } else if probe.is_searchable() {
            let named =
                json!({ "filter": has_value(probe, side), "boost": 0, "_name": at.to_string() });
            presence.push(json!({ "constant_score": named }));
        }
    }
    let windows =
        comparison.sides.iter().map(|side| side.limit("index.max_result_window", DOCUMENTS));
    let body = json!({
        "size": windows.fold(DOCUMENTS, usize::min),
        "track_total_hits": true,
        "query": { "bool": { "must": query, "should": presence } },
        "_source": inputs,
        "docvalue_fields": values,
    });
    Search::of(&comparison.sides[side], body)
}

fn judge(comparison: &mut Comparison, probes: &[usize], replies: &[Value; 2]) {
    let key = |hit: &Value| (hit["_id"].clone(), hit["_routing"].clone());
    let twins: Vec<[&Value; 2]> = hits(&replies[0])
        .iter()
        .filter_map(|ours| Some([ours, hits(&replies[1]).iter().find(|it| key(it) == key(ours))?]))
        .collect();
    for &at in probes {
        let probe = &mut comparison.probes[at];
        let mut sampled = hits(&replies[0]).iter();
        probe.state.is_in_use |= sampled.any(|hit| !given(probe, 0, hit).concat().is_empty());
        if let Some(what) = twins.iter().find_map(|twin| compare(probe, at, twin)) {
            probe.state.has_failed = true;
            let name = probe.name().to_owned();
            comparison.fail(&name, what);
        }
    }
}

/// How one document's field differs, if it does although its value is the same.
fn compare(probe: &mut Probe, at: usize, twin: &[&Value; 2]) -> Option<String> {
    let values = given(probe, 0, twin[0]);
    if values.concat().is_empty() || values != given(probe, 1, twin[1]) {
        return None;
    }
    let values = values.concat();
    // A null shows too little of how the field reads a value.
    probe.state.is_sampled |= values.iter().any(|value| !value.is_null());
    let texts = values.iter().filter_map(|value| value.as_str()).map(String::from);
    probe.texts.extend(texts.take(TEXTS_KEPT.saturating_sub(probe.texts.len())));

    let id = &twin[0]["_id"];
    if !shows_values(probe) {
        let name = Value::from(at.to_string());
        let [ours, theirs] =
            twin.map(|hit| hit["matched_queries"].as_array().is_some_and(|it| it.contains(&name)));
        let side = if ours { "input" } else { "output" };
        return (ours != theirs).then(|| format!("of document {id} is indexed only in the {side}"));
    }
    let [ours, theirs] =
        [0, 1].map(|side| indexed(probe.kind, &twin[side]["fields"][&probe.paths[side]]));
    let verb = format!("of document {id} is indexed as");
    (ours != theirs).then(|| contrast(&verb, &ours.into(), &theirs.into()))
}

/// The values in a hit's `_source` for each of the field's inputs.
fn given<'a>(probe: &Probe, side: usize, hit: &'a Value) -> Vec<Vec<&'a Value>> {
    let values_at = |paths: &[String; 2]| {
        let mut values = Vec::new();
        collect(&hit["_source"], Some(&paths[side]), &mut values);
        values
    };
    probe.inputs.iter().map(values_at).collect()
}

/// Follows a dotted path through objects, arrays and keys that have dots themselves.
fn collect<'a>(value: &'a Value, path: Option<&str>, values: &mut Vec<&'a Value>) {
    match (value, path) {
        (Value::Array(items), _) => items.iter().for_each(|item| collect(item, path, values)),
        (Value::Object(members), Some(path)) => {
            for (key, member) in members {
                if let Some(rest) = below(path, key) {
                    collect(member, rest.strip_prefix('.'), values);
                }
            }
        }

        (_, None) => values.push(value),
        _ => {}
    }
}

/// Doc values in a form that is the same for every type of their kind, and that people can read.
fn indexed(kind: Kind, values: &Value) -> Vec<Value> {
    let readable = |value: &Value| match (kind, value.as_str(), value.as_f64()) {
        (Kind::Date, Some(millis), _) => {
            let time = millis.parse().ok().and_then(|it| Timestamp::from_millisecond(it).ok());
            time.map_or_else(|| value.clone(), |time| time.to_string().into())
        }
        (Kind::Number, _, Some(number)) if value.is_f64() && number == (number as i64) as f64 => {
            (number as i64).into()
        }
        _ => value.clone(),
    };
    values.as_array().into_iter().flatten().map(readable).collect()
}
