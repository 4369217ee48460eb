//! A line as a log query shows it, and the record that it becomes.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use es_pipe_core::{Record, Rejection};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::moment::instant;

pub(super) type Pairs = BTreeMap<String, String>;

/// These say how Loki dealt a stream out, which can change in a replay.
pub(super) const SHARD_LABELS: [&str; 2] = ["__stream_shard__", "__time_shard__"];

#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Line {
    pub(super) time: i64,
    pub(super) labels: Arc<Pairs>,
    pub(super) text: String,
    pub(super) metadata: Pairs,
    /// What the query's own stages extracted.
    pub(super) parsed: Pairs,
}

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

impl Line {
    pub(super) fn pairs(&self) -> impl Iterator<Item = (&String, &String)> {
        self.labels.iter().chain(&self.metadata).chain(&self.parsed)
    }

    /// `repeat` counts the equal lines before it, which keeps their ids apart.
    pub(super) fn record(&self, repeat: u64) -> Result<Record, Rejection> {
        let Self { time, labels, text, metadata, parsed } = self;
        let document = Document { time: instant(*time), message: text, labels, metadata, parsed };
        let json = serde_json::to_vec(&document)
            .map_err(|cause| Rejection::of_text(text.clone(), cause.to_string()))?;
        // The ids are stored in users' indices, so the recipe can never change.
        let id = URL_SAFE_NO_PAD.encode(xxh3_128_with_seed(&json, repeat).to_be_bytes());
        let mut record = Record::from_document(json)?;
        record.set_generated_id(id);
        Ok(record)
    }
}
