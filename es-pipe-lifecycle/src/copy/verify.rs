//! Compares both sides of a copy, a page at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use es_pipe_client::{Flavor, Version};
use es_pipe_core::{
    Error, ErrorKind, Order, Outcome, Pipeline, Record, Resend, Result, Sink, SinkContext,
    SinkInfo, async_trait,
};
use es_pipe_sinks::IndexName;
use es_pipe_sources::IndexSource;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::IndexCopy;
use crate::api::Api;

const PAGE: usize = 1000;
const NAMED: usize = 10;

/// How the two sides of a copy differ. It prints as a report that names the first few documents.
#[derive(Debug, Clone, Default)]
pub struct Comparison {
    compared: u64,
    missing: Ids,
    different: Ids,
    extra: Ids,
}

#[derive(Debug, Clone, Default)]
struct Ids {
    count: u64,
    first: Vec<String>,
}

impl Ids {
    fn add(&mut self, index: &str, id: &str) {
        self.count += 1;
        self.first.extend((self.first.len() < NAMED).then(|| format!("{id:?} in {index}")));
    }
}

impl Comparison {
    /// Whether nothing differs.
    pub fn is_same(&self) -> bool {
        self.missing() + self.different() + self.extra() == 0
    }

    /// Documents that the target lacks.
    pub fn missing(&self) -> u64 {
        self.missing.count
    }

    /// Documents whose content or routing is not the same.
    pub fn different(&self) -> u64 {
        self.different.count
    }

    /// Documents that only the target has. They are not looked for if the source is filtered or
    /// sharded.
    pub fn extra(&self) -> u64 {
        self.extra.count
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let same = self.compared - self.missing() - self.different();
        write!(f, "{same} of {} documents are the same on both sides", self.compared)?;
        let kinds = [
            (&self.missing, "missing from the output"),
            (&self.different, "different"),
            (&self.extra, "only in the output"),
        ];
        for (ids, what) in kinds.into_iter().filter(|(ids, _)| ids.count > 0) {
            let more = if ids.count > ids.first.len() as u64 { ", …" } else { "" };
            write!(f, "\n{} {what}: {}{more}", ids.count, ids.first.join(", "))?;
        }
        Ok(())
    }
}

impl IndexCopy {
    /// Reads the source again and looks each document up in the target, by id and content.
    ///
    /// `configure` adds the copy's transforms and shard to that run.
    ///
    /// # Errors
    /// If either side cannot be read. Differences are not an error.
    pub async fn verify(&self, configure: impl FnOnce(Pipeline) -> Pipeline) -> Result<Comparison> {
        let targets: BTreeSet<_> = self
            .sources
            .iter()
            .map(|source| self.target_of(source).unwrap_or_else(|| self.target.wildcard()))
            .collect();
        let targets = Vec::from_iter(targets).join(",");
        self.to
            .found(self.to.post([&targets, "_refresh"]).query("ignore_unavailable", true))
            .await?;

        let lookup = Lookup::new(&self.to, Where::ByName(self.target.clone()));
        let sources = self.sources.clone();
        let pipeline = Pipeline::new(self.source.clone(), lookup.clone())
            // A pattern may match the targets too by now.
            .filter(move |record| record.index().is_some_and(|index| sources.contains(index)));
        lookup.run(configure(pipeline.retry(self.to.retry.clone()))).await?;
        let Found { mut comparison, is_whole } = std::mem::take(&mut *lookup.found());
        if self.source.is_filtered() || !is_whole {
            return Ok(comparison);
        }

        let counted = self
            .to
            .found(self.to.get([&targets, "_count"]).query("ignore_unavailable", true))
            .await?;
        let held = counted.and_then(|body| body["count"].as_u64()).unwrap_or(0);
        comparison.extra.count = held.saturating_sub(comparison.compared - comparison.missing());
        if comparison.extra() > 0 {
            let names = self.sources.iter().cloned().collect::<Vec<_>>().join(",");
            let back = Lookup::new(
                &self.from,
                Where::AnyOf(if self.sources.len() > 20 {
                    self.source.indices().into()
                } else {
                    names
                }),
            );
            let target = IndexSource::builder(self.to.client.clone(), targets).build()?;
            back.run(Pipeline::new(target, back.clone()).retry(self.from.retry.clone())).await?;
            // If a transform changed the ids, every document is unknown to the source.
            let unknown = std::mem::take(&mut back.found().comparison.missing);
            comparison.extra.first =
                if unknown.count == comparison.extra() { unknown.first } else { Vec::new() };
        }
        Ok(comparison)
    }
}

/// A sink that looks its records up, and stores nothing.
#[derive(Clone)]
struct Lookup {
    api: Api,
    place: Where,
    found: Arc<Mutex<Found>>,
}

#[derive(Clone)]
enum Where {
    ByName(IndexName),
    AnyOf(String),
}

#[derive(Default)]
struct Found {
    comparison: Comparison,
    is_whole: bool,
}

#[derive(Deserialize)]
struct Answer<'a> {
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
    fn new(api: &Api, place: Where) -> Self {
        Self { api: api.clone(), place, found: Arc::default() }
    }

    fn found(&self) -> MutexGuard<'_, Found> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the copy rejected is rejected again, and the copy has said so.
    async fn run(&self, pipeline: Pipeline) -> Result<()> {
        match pipeline.run().await {
            Err(error) if error.kind() != ErrorKind::Rejected => {
                Err(Error::from(error).context("cannot verify the copy"))
            }
            _ => Ok(()),
        }
    }

    async fn compare(&self, index: &str, records: &[&Record]) -> Result<()> {
        let ids: Vec<_> = records.iter().filter_map(|record| record.id()).collect();
        // An id may be there more than once, under several routings or behind an alias.
        let mut body =
            json!({ "size": (4 * ids.len()).max(100), "query": { "ids": { "values": ids } } });
        let info = self.api.connect(&self.api.retry).await?;
        if info.flavor() == Flavor::Serverless
            || (info.flavor() == Flavor::Elasticsearch
                && info.version() >= Some(Version::new(9, 2)))
        {
            body["_source"] = json!({ "exclude_vectors": false });
        }
        let request =
            self.api.post([index, "_search"]).query("allow_partial_search_results", false);
        let reply = self
            .api
            .send(request.query("ignore_unavailable", true).json(&body))
            .await?
            .success()?;
        let mut hits = HashMap::<String, Vec<Hit<'_>>>::new();
        for hit in reply.json::<Answer<'_>>()?.hits.hits {
            hits.entry(hit._id.clone()).or_default().push(hit);
        }

        let comparison = &mut self.found().comparison;
        for record in records {
            let id = record.id().unwrap_or_default();
            comparison.compared += 1;
            match (hits.get(id), &self.place) {
                (None, Where::AnyOf(_)) => {
                    comparison.missing.add(record.index().unwrap_or_default(), id)
                }
                (None, _) => comparison.missing.add(index, id),
                (Some(hits), _) if hits.iter().any(|hit| is_same(record, hit)) => {}
                _ => comparison.different.add(index, id),
            }
        }
        Ok(())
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
        for record in records {
            let index = match &self.place {
                Where::AnyOf(indices) => Ok(indices.into()),
                Where::ByName(name) => name.for_record(record),
            };
            // A record that names no legal index was rejected by the copy.
            index
                .into_iter()
                .for_each(|index| by_index.entry(index.into()).or_default().push(record));
        }
        for (index, records) in by_index {
            self.compare(&index, &records).await?;
        }
        Ok(vec![Outcome::Skipped; records.len()])
    }
}
