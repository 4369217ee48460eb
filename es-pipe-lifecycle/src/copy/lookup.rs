//! A sink that looks its records up, and stores nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::ShardCounts;
use es_pipe_client::{Flavor, Reply, Version};
use es_pipe_core::{
    Error, ErrorKind, Order, Outcome, Pipeline, Record, Resend, Result, Sink, SinkContext,
    SinkInfo, async_trait,
};
use es_pipe_sinks::IndexName;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::comparison::Comparison;

const PAGE: usize = 1000;
/// An id may be there more than once, under several routings or behind an alias.
const HITS_PER_ID: usize = 4;
const LEAST_HITS: usize = 100;

#[derive(Clone)]
pub(super) struct Lookup {
    api: Cluster,
    indices: LookIn,
    /// The most hits to ask for. It shrinks to fit an index's `max_result_window`.
    window: Arc<AtomicUsize>,
    found: Arc<Mutex<Found>>,
}

#[derive(Clone)]
pub(super) enum LookIn {
    /// The index that the record was written to.
    ItsTarget(IndexName),
    AnyOf(String),
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) comparison: Comparison,
    /// Records that a copy rejects, and so cannot be looked for.
    pub(super) rejected: u64,
    /// The run was not one share of a job.
    pub(super) is_whole: bool,
}

#[derive(Deserialize)]
struct Answer<'a> {
    timed_out: bool,
    _shards: ShardCounts,
    #[serde(borrow)]
    hits: Hits<'a>,
}

#[derive(Deserialize)]
struct Hits<'a> {
    #[serde(borrow)]
    hits: Vec<Hit<'a>>,
}

#[derive(Deserialize)]
struct Hit<'a> {
    _id: String,
    _routing: Option<String>,
    #[serde(borrow)]
    _source: Option<&'a RawValue>,
}

impl Lookup {
    pub(super) fn new(api: &Cluster, indices: LookIn) -> Self {
        let window = Arc::new((HITS_PER_ID * PAGE).into());
        Self { api: api.clone(), indices, window, found: Arc::default() }
    }

    fn found(&self) -> MutexGuard<'_, Found> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs a pipeline whose sink is a clone of this.
    pub(super) async fn run(&self, pipeline: Pipeline) -> Result<Found> {
        let rejected = match pipeline.run().await {
            Ok(_) => 0,
            Err(error) if error.kind() == ErrorKind::Rejected => error.report().rejected(),
            Err(error) => return Err(Error::from(error).context("cannot verify the copy")),
        };
        Ok(Found { rejected, ..std::mem::take(&mut *self.found()) })
    }

    /// Adds to `replies` the searches that cover `records`.
    async fn search<'a>(
        &self,
        index: &'a str,
        mut records: &'a [&'a Record],
        replies: &mut Vec<(&'a str, &'a [&'a Record], Reply)>,
    ) -> Result<()> {
        let info = self.api.connect(&self.api.retry).await?;
        let hides_vectors = info.flavor() == Flavor::Serverless
            || (info.flavor() == Flavor::Elasticsearch
                && info.version() >= Some(Version::new(9, 2)));
        while !records.is_empty() {
            let window = self.window.load(Ordering::Relaxed);
            let (some, rest) = records.split_at((window / HITS_PER_ID).clamp(1, records.len()));
            let ids: Vec<_> = some.iter().filter_map(|record| record.id()).collect();
            let size = (HITS_PER_ID * ids.len()).max(LEAST_HITS).min(window);
            let mut body = json!({ "size": size, "query": { "ids": { "values": ids } } });
            if hides_vectors {
                body["_source"] = json!({ "exclude_vectors": false });
            }
            let request = (self.api.post([index, "_search"]))
                .query("allow_partial_search_results", false)
                .query("ignore_unavailable", true);
            match self.api.send(request.json(&body)).await?.success() {
                Ok(reply) => {
                    replies.push((index, some, reply));
                    records = rest;
                }
                Err(error) if size > 1 && error.to_string().contains("max_result_window") => {
                    self.window.fetch_min(size / 2, Ordering::Relaxed);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn compare(&self, index: &str, records: &[&Record], hits: Vec<Hit<'_>>) {
        let mut by_id = HashMap::<String, Vec<Hit<'_>>>::new();
        for hit in hits {
            by_id.entry(hit._id.clone()).or_default().push(hit);
        }
        let comparison = &mut self.found().comparison;
        for record in records {
            let id = record.id().unwrap_or_default();
            comparison.compared += 1;
            match (by_id.get(id), &self.indices) {
                (None, LookIn::AnyOf(_)) => {
                    comparison.missing.add(record.index().unwrap_or_default(), id)
                }
                (None, _) => comparison.missing.add(index, id),
                (Some(hits), _) if hits.iter().any(|hit| is_same(record, hit)) => {}
                _ => comparison.different.add(index, id),
            }
        }
    }
}

fn is_same(record: &Record, hit: &Hit<'_>) -> bool {
    let Some(source) = hit._source.map(RawValue::get) else { return false };
    let has_same_members = || {
        Record::from_document(source.to_owned())
            .is_ok_and(|copy| is_equal(record.root(), copy.root()))
    };
    hit._routing.as_deref() == record.routing()
        && (source.as_bytes() == record.json() || has_same_members())
}

/// Equal but for spacing, escapes and the order of keys. Numbers go by their text, as rounding
/// would hide a difference.
fn is_equal(a: es_pipe_core::Field<'_>, b: es_pipe_core::Field<'_>) -> bool {
    if a.is_object() && b.is_object() {
        let [a, b] = [a, b].map(|object| object.members().collect::<BTreeMap<_, _>>());
        a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(&a, &b)| is_equal(a, b))
    } else if a.is_array() && b.is_array() {
        a.elements().count() == b.elements().count()
            && a.elements().zip(b.elements()).all(|(a, b)| is_equal(a, b))
    } else {
        a == b || a.as_str().is_some_and(|text| Some(text) == b.as_str())
    }
}

#[async_trait]
impl Sink for Lookup {
    fn info(&self) -> SinkInfo {
        SinkInfo::new(self.api.to_string())
            .with_order(Order::Any)
            .with_resend(Resend::Safe)
            .with_max_records(PAGE)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.found().is_whole = context.shard().is_whole();
        Ok(())
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut by_index = BTreeMap::<String, Vec<&Record>>::new();
        let mut outcomes = Vec::with_capacity(records.len());
        for record in records {
            let index = match &self.indices {
                LookIn::AnyOf(indices) => Ok(indices.into()),
                LookIn::ItsTarget(name) => name.for_record(record),
            };
            outcomes.push(match index {
                Ok(index) => {
                    by_index.entry(index.into()).or_default().push(record);
                    Outcome::Skipped
                }
                Err(why) => Outcome::Rejected(why.to_string()),
            });
        }
        // Nothing is counted until all is answered, since the runner may send it all again.
        let mut replies = Vec::new();
        for (index, records) in &by_index {
            self.search(index, records, &mut replies).await?;
        }
        let mut answers = Vec::new();
        for (index, records, reply) in &replies {
            let answer: Answer<'_> = reply.json()?;
            if answer.timed_out || !answer._shards.all_answered() {
                let message = format!("not all shards of {index} answered a search in time");
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
            answers.push((index, records, answer.hits.hits));
        }
        answers.into_iter().for_each(|(index, records, hits)| self.compare(index, records, hits));
        Ok(outcomes)
    }
}
