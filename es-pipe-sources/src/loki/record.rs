//! Turns a Loki line into a record.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use es_pipe_client::loki::{Line, Pairs};
use es_pipe_core::{Record, Rejection};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::time::instant;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(rename = "@timestamp")]
    time: jiff::Timestamp,
    message: &'a str,
    labels: &'a Pairs,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    metadata: &'a Pairs,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    parsed: &'a Pairs,
}

/// `duplicates` is the number of identical lines before this one. It gives each its own id.
pub(super) fn to_record(line: &Line, duplicates: u64) -> Result<Record, Rejection> {
    let Line { time, labels, text, metadata, parsed } = line;
    let document = Document { time: instant(*time), message: text, labels, metadata, parsed };
    let json = serde_json::to_vec(&document)
        .map_err(|cause| Rejection::of_text(text.clone(), cause.to_string()))?;
    // The ids are stored in users' indices, so the way they are computed must never change.
    let id = URL_SAFE_NO_PAD.encode(xxh3_128_with_seed(&json, duplicates).to_be_bytes());
    let mut record = Record::from_document(json)?;
    record.set_generated_id(id);
    Ok(record)
}
