//! Search hits, as elasticdump and people save them.

use std::sync::Once;

use bytes::Bytes;
use es_pipe_core::{Field, Record, Rejection, Remedy};

use super::metadata;

const ELASTICDUMP_KEYS: &str =
    "_index _type _id _score _source _routing _version _ignored _seq_no _primary_term fields sort";
const OTHER_KEYS: &str = "_parent _timestamp _ttl _size _shard _node _rank _nested _explanation \
    _ignored_source ignored_field_values highlight inner_hits matched_queries found";

fn has(keys: &str, key: &str) -> bool {
    keys.split(' ').any(|known| known == key)
}

pub(in crate::files) fn has_only_hit_keys(record: &Record) -> bool {
    record.root().members().all(|(key, _)| has(ELASTICDUMP_KEYS, &key) || has(OTHER_KEYS, &key))
        && ["_source", "_index"].into_iter().any(|key| record.get(key).is_some())
}

/// Unless `inspects`, only elasticdump's own shape counts.
pub(super) fn is_hit(record: &Record, inspects: bool) -> bool {
    let is_elasticdumps = record.get("_id").is_some()
        && record.root().members().all(|(key, _)| has(ELASTICDUMP_KEYS, &key));
    record.get("_source").is_some_and(Field::is_object)
        && (is_elasticdumps || (inspects && has_only_hit_keys(record)))
}

pub(in crate::files) fn from_hit(text: Bytes, warned: &Once) -> Result<Record, Rejection> {
    let hit = Record::from_document(text)?;
    let Some(source) = hit.get("_source").filter(|source| source.is_object()) else {
        let rejection = Rejection::of_text(hit.bytes().clone(), "a hit with no _source");
        return Err(rejection.with_remedy(Remedy::Set("split")));
    };
    let mut record = Record::parse(hit.bytes().slice_ref(source.json()))?;
    metadata::copy(hit.root(), &mut record, warned);
    Ok(record)
}
