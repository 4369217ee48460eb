//! Creates the missing targets of a job that reads a table.

use std::collections::BTreeSet;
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

use super::{Templates, names_a_pipeline, survey};
use crate::copy::FieldChanges;
use crate::definitions::{IndexDefinition, SourceDefinitions, settings_behind};

/// The indices that a table goes to. Its rows are surveyed at most once, and only if one of those is
/// missing and has no template.
pub struct TableTargets {
    to: Cluster,
    names: IndexName,
    survey: Survey,
    /// The targets that are ready for documents.
    ready: BTreeSet<String>,
}

enum Survey {
    /// It is kept, so that a write which times out does not start it again.
    Pending(BoxFuture<'static, Result<IndexDefinition>>),
    Done(IndexDefinition),
    Failed(String),
}

/// What a target needs before it takes rows.
enum Need {
    Nothing,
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
        let pending = async move { survey(&*table, &changes, &retry, |it| Ok(shape(it))).await };
        Self { to, names, survey: Survey::Pending(Box::pin(pending)), ready: BTreeSet::new() }
    }

    /// The mappings that a run would create, as JSON. A dry run must work without the cluster.
    pub async fn preview(mut self) -> Result<Option<String>> {
        self.to.retry = self.to.retry.with_max_attempts(1);
        if let Some(name) = self.names.fixed()
            && let Ok(Need::Nothing) = need(&self.to, name).await
        {
            return Ok(None);
        }
        let mappings = self.survey.result().await?.mappings;
        Ok(Some(format!("{:#}\n", json!({ "mappings": mappings }))))
    }

    /// A sink that creates each missing target before `sink` writes to it. Nothing is changed yet.
    ///
    /// Where the name is known, the rows are surveyed now, so that no open input waits for that.
    pub async fn before(mut self, sink: Box<dyn Sink>) -> Result<Box<dyn Sink>> {
        if let Some(name) = self.names.fixed() {
            if let Need::Nothing = need(&self.to, name).await? {
                return Ok(sink);
            }
            self.survey.result().await?;
        }
        Ok(Box::new(TableSink { sink, names: self.names.clone(), targets: Mutex::new(self) }))
    }

    async fn make_ready(&mut self, name: &str) -> Result<()> {
        if self.ready.contains(name) {
            return Ok(());
        }
        let need = need(&self.to, name).await?;
        let table = match need {
            Need::Nothing => IndexDefinition::default(),
            _ => self.survey.result().await?,
        };
        let created = match need {
            _ if table.mappings.is_empty() => Ok(Vec::new()),
            Need::Creation(templates) => templates.plan(name, table).apply(&self.to).await,
            _ => match create_then_map(&self.to, name, table).await {
                // Such a login counts on its first write to create the index, as a template says.
                Err(error) if error.kind() == ErrorKind::Denied => Ok(vec![format!(
                    "the login may not map {name}, so that is left to its cluster"
                )]),
                created => created.map(|()| Vec::new()),
            },
        };
        let warnings = created.map_err(|error| {
            let message = format!("cannot give {name} a mapping that fits every row");
            error.context(message).with_remedy(Remedy::Set("no_definitions"))
        })?;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        self.ready.insert(name.into());
        Ok(())
    }
}

impl Survey {
    async fn result(&mut self) -> Result<IndexDefinition> {
        match self {
            Self::Done(definition) => Ok(definition.clone()),
            Self::Failed(why) => Err(Error::new(ErrorKind::Input, why.clone())),
            Self::Pending(pending) => {
                let result = pending.await;
                *self = match &result {
                    Ok(definition) => Self::Done(definition.clone()),
                    Err(error) => Self::Failed(format!("{error:#}")),
                };
                result
            }
        }
    }
}

async fn need(to: &Cluster, name: &str) -> Result<Need> {
    let exists = match settings_behind(to, name).await? {
        Some(indices) => !indices.is_empty(),
        // A login that may only write was given an index, or a template for one.
        None => to.visible_indices(name).await?.is_none_or(|indices| !indices.is_empty()),
    };
    if exists {
        return Ok(Need::Nothing);
    }
    Ok(match Templates::of(to).await? {
        Some(templates) if templates.define(name) => Need::Nothing,
        Some(templates) => Need::Creation(templates),
        None => Need::Unknown,
    })
}

/// Only the new index itself tells such a login whether a template defines it.
async fn create_then_map(to: &Cluster, name: &str, table: IndexDefinition) -> Result<()> {
    let reply = to.send(to.put([name]).json(&json!({ "settings": table.settings }))).await?;
    // The name is a data stream's, or another run has just taken it.
    if !reply.success_or(&[400])?.is_success() {
        return Ok(());
    }
    let created = SourceDefinitions::fetch(to, [name]).await?;
    let is_bare =
        |index: &IndexDefinition| index.mappings.is_empty() && !names_a_pipeline(&index.settings);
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
        if self.names.fixed().is_none() {
            let names: BTreeSet<_> =
                records.iter().filter_map(|record| self.names.for_record(record).ok()).collect();
            let mut targets = self.targets.lock().await;
            for name in names {
                targets.make_ready(&name).await?;
            }
        }
        self.sink.write(records).await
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
