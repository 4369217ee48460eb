//! Creates the missing targets of a job that reads a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{
    Error, ErrorKind, Outcome, Pipeline, Record, Remedy, Result, Sink, SinkContext, SinkInfo,
    async_trait,
};
use es_pipe_sinks::IndexName;
use es_pipe_sources::table::Table;
use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::guard::{Guard, is_from_rows};
use super::survey::Rows;
use super::{Templates, names_a_pipeline, survey};
use crate::copy::FieldChanges;
use crate::definitions::dialect::Object;
use crate::definitions::{IndexDefinition, SourceDefinitions};

/// The indices that a table goes to. Its rows are surveyed at most once, and only if one of those is
/// missing and has no template, or was mapped from other rows.
pub struct TableTargets {
    to: Cluster,
    names: IndexName,
    table: Arc<dyn Table>,
    survey: Survey,
    /// The targets that are ready for documents.
    ready: BTreeMap<String, Arc<Guard>>,
}

enum Survey {
    /// It is kept, so that a write which times out does not start it again.
    Pending(BoxFuture<'static, Result<Rows>>),
    Done(Arc<Rows>),
    Failed(String),
}

/// What a target needs before it takes rows.
enum Need {
    /// It exists, or a template defines it.
    Nothing(Guard),
    /// Other rows gave it these properties, and it needs one for each new column.
    NewColumns(Guard, Object),
    Creation(Templates),
    /// It is missing, and the login may not see whether a template defines it.
    Unknown,
}

impl TableTargets {
    /// `shape` gives a pipeline the job's transforms, which make these `changes`.
    pub fn new(
        table: Arc<dyn Table>,
        changes: FieldChanges,
        shape: impl FnOnce(Pipeline) -> Pipeline + Send + 'static,
        to: Cluster,
        names: IndexName,
    ) -> Self {
        let retry = to.retry.clone();
        let rows = Arc::clone(&table);
        let pending = async move { survey(&*rows, &changes, &retry, |it| Ok(shape(it))).await };
        Self {
            to,
            names,
            table,
            survey: Survey::Pending(Box::pin(pending)),
            ready: BTreeMap::new(),
        }
    }

    /// The mappings that a run would create, as JSON. A dry run must work without the cluster.
    pub async fn preview(mut self) -> Result<Option<String>> {
        self.to.retry = self.to.retry.with_max_attempts(1);
        if let Some(name) = self.names.fixed()
            && let Ok(Need::Nothing(_) | Need::NewColumns(..)) = need(&self.to, name).await
        {
            return Ok(None);
        }
        let mappings = self.survey.result().await?.definition().mappings;
        Ok(Some(format!("{:#}\n", json!({ "mappings": mappings }))))
    }

    /// A sink that creates each missing target before `sink` writes to it. Nothing is changed yet.
    ///
    /// Where the name is known, the rows are surveyed now, so that no open input waits for that.
    pub async fn before(mut self, sink: Box<dyn Sink>) -> Result<Box<dyn Sink>> {
        let names = self.names.clone();
        if let Some(name) = names.fixed() {
            match need(&self.to, name).await? {
                Need::Nothing(guard) => _ = self.keep_ready(name, guard).await?,
                Need::NewColumns(..) => _ = self.survey.result().await?,
                _ => _ = self.survey.result().await?.definition(),
            }
        }
        Ok(Box::new(TableSink { sink, names, targets: Mutex::new(self) }))
    }

    async fn make_ready(&mut self, name: &str) -> Result<Arc<Guard>> {
        if let Some(guard) = self.ready.get(name) {
            return Ok(Arc::clone(guard));
        }
        let guard = match need(&self.to, name).await? {
            Need::Nothing(guard) => guard,
            Need::NewColumns(guard, mapped) => {
                self.map_new_columns(name, &mapped).await?;
                guard
            }
            Need::Creation(templates) => self.create(name, Some(templates)).await?,
            Need::Unknown => self.create(name, None).await?,
        };
        self.keep_ready(name, guard).await
    }

    async fn keep_ready(&mut self, name: &str, mut guard: Guard) -> Result<Arc<Guard>> {
        if !guard.is_empty() && guard.needs_rows(&self.table.schema(&self.to.retry).await?) {
            guard.learn(&*self.survey.result().await?);
        }
        Ok(Arc::clone(self.ready.entry(name.into()).or_insert(Arc::new(guard))))
    }

    async fn map_new_columns(&mut self, name: &str, mapped: &Object) -> Result<()> {
        let new = self.survey.result().await?.definition_without(mapped);
        let Some(properties) = new.mappings.get("properties") else { return Ok(()) };
        // An index that had no mapping is now one that rows have made.
        let body = if mapped.is_empty() {
            json!(new.mappings)
        } else {
            json!({ "properties": properties })
        };
        let changed = self.to.change(self.to.put([name, "_mapping"]).json(&body)).await;
        changed.map_err(|error| not_mapped(error, format!("cannot map the new columns of {name}")))
    }

    /// The rows fit its mapping, so none needs to be checked.
    async fn create(&mut self, name: &str, templates: Option<Templates>) -> Result<Guard> {
        let table = self.survey.result().await?.definition();
        let created = match templates {
            _ if table.mappings.is_empty() => Ok(Vec::new()),
            Some(templates) => templates.plan(name, table).apply(&self.to).await,
            None => create_then_map(&self.to, name, table).await.map(|()| Vec::new()),
        };
        let warnings = created.map_err(|error| {
            not_mapped(error, format!("cannot give {name} a mapping that fits every row"))
        })?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Guard::default())
    }
}

impl Survey {
    async fn result(&mut self) -> Result<Arc<Rows>> {
        match self {
            Self::Done(rows) => Ok(Arc::clone(rows)),
            Self::Failed(why) => Err(Error::new(ErrorKind::Input, why.clone())),
            Self::Pending(pending) => {
                let result = pending.await.map(Arc::new);
                *self = match &result {
                    Ok(rows) => Self::Done(Arc::clone(rows)),
                    Err(error) => Self::Failed(format!("{error:#}")),
                };
                result
            }
        }
    }
}

async fn need(to: &Cluster, name: &str) -> Result<Need> {
    let mut denial = None;
    match SourceDefinitions::fetch(to, [name]).await {
        Ok(found) if found.indices.is_empty() => {}
        Ok(found) => {
            let guard = Guard::of(found.indices.values().map(|index| &index.mappings));
            let mapped = found.indices.values().next().filter(|_| found.indices.len() == 1);
            return Ok(match mapped.and_then(properties_from_rows) {
                Some(mapped) => Need::NewColumns(guard, mapped),
                None => Need::Nothing(guard),
            });
        }
        Err(error) if error.kind() == ErrorKind::Denied => {
            let message = format!(
                "the login may not read the mapping of {name}, so a \
                 cell could be cut or misread there"
            );
            let error = not_mapped(error, message);
            if to.visible_indices(name).await?.is_none_or(|indices| !indices.is_empty()) {
                return Err(error);
            }
            denial = Some(error);
        }
        Err(error) => return Err(error.context(format!("cannot look for {name}"))),
    }
    match Templates::of(to).await? {
        Some(templates) if templates.define(name) => Ok(Need::Nothing(Guard::default())),
        Some(templates) => Ok(Need::Creation(templates)),
        None => denial.map_or(Ok(Need::Unknown), Err),
    }
}

/// Only the user may leave a table's mapping to the server's guess.
fn not_mapped(cause: Error, message: String) -> Error {
    cause.context(message).with_remedy(Remedy::Set("no_definitions"))
}

fn is_bare(index: &IndexDefinition) -> bool {
    index.mappings.is_empty() && !names_a_pipeline(&index.settings)
}

/// `None` unless rows made them or there are none, and the index's owner has not said what becomes of
/// new fields.
fn properties_from_rows(index: &IndexDefinition) -> Option<Object> {
    if is_bare(index) {
        return Some(Object::new());
    }
    let has_rules =
        ["dynamic", "dynamic_templates"].iter().any(|key| index.mappings.contains_key(*key));
    let is_ours = is_from_rows(&index.mappings) && !has_rules && !names_a_pipeline(&index.settings);
    index.mappings.get("properties")?.as_object().filter(|_| is_ours).cloned()
}

/// Only the new index itself tells such a login whether a template defines it.
async fn create_then_map(to: &Cluster, name: &str, table: IndexDefinition) -> Result<()> {
    let reply = to.send(to.put([name]).json(&json!({ "settings": table.settings }))).await?;
    // The name is a data stream's, or another run has just taken it.
    if !reply.success_or(&[400])?.is_success() {
        return Ok(());
    }
    let created = SourceDefinitions::fetch(to, [name]).await?;

    if created.indices.values().all(is_bare) {
        to.change(to.put([name, "_mapping"]).json(&table.mappings)).await?;
    }
    Ok(())
}

struct TableSink {
    sink: Box<dyn Sink>,
    names: IndexName,
    targets: Mutex<TableTargets>,
}

#[async_trait]
impl Sink for TableSink {
    fn info(&self) -> SinkInfo {
        self.sink.info()
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        if let Some(name) = self.names.fixed() {
            self.targets.get_mut().make_ready(name).await?;
        }
        self.sink.open(context).await
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        self.sink.prepare(record)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let mut rejections = Vec::with_capacity(records.len());
        let mut targets = self.targets.lock().await;
        for record in records {
            rejections.push(match self.names.for_record(record) {
                Ok(name) => targets.make_ready(&name).await?.check(record),
                Err(_) => None,
            });
        }
        drop(targets);
        if rejections.iter().all(Option::is_none) {
            return self.sink.write(records).await;
        }
        let fitting = records.iter().zip(&rejections).filter(|(_, rejection)| rejection.is_none());
        let fitting = Vec::from_iter(fitting.map(|(record, _)| record.clone()));
        let outcomes =
            if fitting.is_empty() { Vec::new() } else { self.sink.write(&fitting).await? };
        let mut outcomes = outcomes.into_iter();
        Ok(rejections
            .into_iter()
            .filter_map(|rejection| rejection.or_else(|| outcomes.next()))
            .collect())
    }

    async fn flush(&self) -> Result<Option<Value>> {
        self.sink.flush().await
    }

    async fn finish(&self) -> Result<()> {
        self.sink.finish().await
    }

    async fn close(&self) -> Result<()> {
        self.sink.close().await
    }
}
