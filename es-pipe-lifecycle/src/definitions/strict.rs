//! Lets documents that are older than their index's `dynamic: strict` into its copy.
//!
//! Such a document has fields that are stored but not mapped. When the target refuses one, its
//! strict objects become `dynamic: false`, which stores it just as the source has it, and they are
//! strict again when the run ends. Meanwhile the mappings' `_meta` lists them, so that the next run
//! can put back what a killed one could not.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{ErrorKind, Outcome, Record, Result, Sink, SinkContext, SinkInfo, async_trait};
use serde_json::{Value, json};

use super::dialect::Object;
use super::index::SOURCE_MARK;
use super::late_fields::LateFields;
use super::mappings::add_missing;

/// A stored format: pairs of a JSON pointer into the mappings, and the value to put back there.
const MARK: &str = "es_pipe_strict";

/// A target whose source has strict mappings.
#[derive(Debug, Clone)]
pub(crate) struct StrictTarget {
    name: String,
    source_mappings: Object,
}

impl StrictTarget {
    /// `None` if no object in the source's mappings is strict.
    pub(crate) fn new(name: &str, source_mappings: &Object) -> Option<Self> {
        let is_strict = !strict_objects(source_mappings, "").is_empty();
        is_strict.then(|| Self { name: name.into(), source_mappings: source_mappings.clone() })
    }

    /// Makes the target take the documents that it has just refused for a field that is not mapped,
    /// and turns their outcomes into retries.
    pub(crate) async fn admit(&self, to: &Cluster, outcomes: Vec<&mut Outcome>) -> Result<()> {
        let refused: Vec<_> = outcomes.into_iter().filter(|outcome| is_refused(outcome)).collect();
        if refused.is_empty() {
            return Ok(());
        }
        match self.relax(to).await {
            Ok(true) => {}
            Err(error) if error.kind() != ErrorKind::Denied => return Err(error),
            _ => return Ok(()),
        }
        for outcome in refused {
            *outcome = Outcome::retry("it is older than the index's strict mappings");
        }
        Ok(())
    }

    /// `false` if the target lacks a field that its source maps. Its owner then means the refusal.
    async fn relax(&self, to: &Cluster) -> Result<bool> {
        for (index, mappings) in self.mappings(to).await? {
            let mut with_source = mappings.clone();
            add_missing(&mut with_source, &self.source_mappings);
            // The copy of a backing index has the fields of that one alone.
            let is_copy = mappings.get("_meta").is_some_and(|meta| meta.get(SOURCE_MARK).is_some());
            if !is_copy && with_source.get("properties") != mappings.get("properties") {
                return Ok(false);
            }
            let strict = strict_objects(&mappings, "");
            if strict.is_empty() {
                continue;
            }
            let mut mappings = Value::from(mappings);
            set_all(&mut mappings, strict.iter().map(|(pointer, _)| (pointer, false.into())));
            mappings["_meta"][MARK] = json!(strict);
            put(to, &index, mappings).await?;
        }
        Ok(true)
    }

    /// Makes strict again whatever this run or a killed one has relaxed.
    pub(crate) async fn restore(&self, to: &Cluster) -> Result<()> {
        let indices = match self.mappings(to).await {
            Err(error) if error.kind() == ErrorKind::Denied => return Ok(()),
            indices => indices?,
        };
        for (index, mut mappings) in indices {
            let meta = mappings.get_mut("_meta").and_then(Value::as_object_mut);
            let Some(mark) = meta.and_then(|meta| meta.remove(MARK)) else { continue };
            let strict: Vec<(String, Value)> = serde_json::from_value(mark)?;
            let mut mappings = Value::from(mappings);
            set_all(&mut mappings, strict.iter().map(|(pointer, value)| (pointer, value.clone())));
            let restored = put(to, &index, mappings).await;
            restored.map_err(|error| error.context(format!("cannot make {index} strict again")))?;
        }
        Ok(())
    }

    /// What a change of `dynamic` must repeat of each index's mappings.
    async fn mappings(&self, to: &Cluster) -> Result<BTreeMap<String, Object>> {
        let found: Option<Object> = to.found(to.get([&self.name, "_mapping"])).await?;
        let mut indices = BTreeMap::new();
        for (index, found) in found.unwrap_or_default() {
            let mut mappings = found["mappings"].as_object().cloned().unwrap_or_default();
            mappings.retain(|key, _| ["dynamic", "properties", "_meta"].contains(&key.as_str()));
            indices.insert(index, mappings);
        }
        Ok(indices)
    }
}

/// A sink that writes to one target, which is relaxed as need be if there is a [`StrictTarget`].
pub(crate) struct StrictSink<S> {
    sink: S,
    to: Cluster,
    target: Option<StrictTarget>,
    late_fields: Option<Arc<LateFields>>,
}

impl<S> StrictSink<S> {
    pub(crate) fn new(sink: S, to: Cluster, target: Option<StrictTarget>) -> Self {
        Self { sink, to, target, late_fields: None }
    }

    /// Has the target's mappings keep up with its source's, ahead of each write.
    pub(crate) fn with_late_fields(self, late_fields: Option<Arc<LateFields>>) -> Self {
        Self { late_fields, ..self }
    }
}

#[async_trait]
impl<S: Sink> Sink for StrictSink<S> {
    fn info(&self) -> SinkInfo {
        self.sink.info()
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.sink.open(context).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.sink.prepare(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        if let Some(late_fields) = &self.late_fields {
            late_fields.map_fields_of(&self.to, &Vec::from_iter(records)).await?;
        }
        let mut outcomes = self.sink.write(records).await?;
        if let Some(target) = &self.target {
            target.admit(&self.to, outcomes.iter_mut().collect()).await?;
        }
        Ok(outcomes)
    }

    async fn finish(&self) -> Result<()> {
        self.sink.finish().await
    }

    async fn close(&self) -> Result<()> {
        match &self.target {
            Some(target) => target.restore(&self.to).await,
            None => Ok(()),
        }
    }
}

pub(crate) fn is_refused(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Rejected(why) if why.contains("strict_dynamic_mapping_exception"))
}

/// The pointer to each `dynamic` that is strict, and its value.
fn strict_objects(mapping: &Object, pointer: &str) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    if let Some(dynamic) = mapping.get("dynamic")
        && dynamic.as_str().is_some_and(|dynamic| dynamic.starts_with("strict"))
    {
        found.push((format!("{pointer}/dynamic"), dynamic.clone()));
    }
    for (name, field) in mapping.get("properties").and_then(Value::as_object).into_iter().flatten()
    {
        let name = name.replace('~', "~0").replace('/', "~1");
        if let Some(field) = field.as_object() {
            found.extend(strict_objects(field, &format!("{pointer}/properties/{name}")));
        }
    }
    found
}

fn set_all<'a>(mappings: &mut Value, changes: impl Iterator<Item = (&'a String, Value)>) {
    for (pointer, value) in changes {
        if let Some(dynamic) = mappings.pointer_mut(pointer) {
            *dynamic = value;
        }
    }
}

async fn put(to: &Cluster, index: &str, mappings: Value) -> Result<()> {
    to.change(to.put([index, "_mapping"]).json(&mappings)).await
}
