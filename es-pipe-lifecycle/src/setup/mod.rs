//! What is installed in a cluster just before the first document is sent.

mod file;
mod pipeline;
mod template;

use es_pipe_core::{Error, Outcome, Record, Result, Sink, SinkContext, SinkInfo, async_trait};
use es_pipe_sinks::BulkSink;
use serde_json::Value;

pub use self::pipeline::IngestPipeline;
pub use self::template::Template;
use crate::backup::RestorePlan;
use crate::copy::{CopyTargets, RoutingCheck};
use crate::definitions::table::guard::Guard;
use es_pipe_client::cluster::Cluster;

/// A [`BulkSink`] that first installs an ingest pipeline, an index template, or both.
///
/// It does so when the runner opens it, which is after the input has opened and never in a dry run.
///
/// ```no_run
/// use es_pipe_core::Pipeline;
/// use es_pipe_lifecycle::{Setup, Template};
///
/// # async fn load(notes: es_pipe_sources::FileSource, bulk: es_pipe_sinks::BulkSink) -> es_pipe_core::Result<()> {
/// let sink = Setup::new(bulk, Some(Template::open_knowledge_format()), None)?;
/// Pipeline::new(notes, sink).run().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Setup {
    sink: BulkSink,
    template: Option<Template>,
    pipeline: Option<IngestPipeline>,
    copy: Option<CopyTargets>,
    restore: Option<RestorePlan>,
    /// Set if the records are to be checked against a mapping that the rows of a table made.
    guard: Option<Guard>,

    checks_routings: bool,
    routings: Option<RoutingCheck>,
}

impl Setup {
    /// Without a template, the documents are sent through the pipeline. With one, the template must
    /// name it as its `default_pipeline`.
    ///
    /// # Errors
    /// Of kind [`Usage`](es_pipe_core::ErrorKind::Usage), if the two do not fit together.
    pub fn new(
        mut sink: BulkSink,
        template: Option<Template>,
        pipeline: Option<IngestPipeline>,
    ) -> Result<Self> {
        match (&template, &pipeline) {
            (None, Some(pipeline)) => sink = sink.with_pipeline(pipeline.name()),
            (Some(template), Some(pipeline))
                if template.default_pipeline() != Some(pipeline.name()) =>
            {
                let template = template.name();
                let pipeline = pipeline.name();
                return Err(Error::usage(format!(
                    "template {template} must set index.default_pipeline to {pipeline}, or that \
                     pipeline would never run"
                )));
            }
            _ => {}
        }
        Ok(Self {
            sink,
            template,
            pipeline,
            copy: None,
            restore: None,
            guard: None,

            checks_routings: false,
            routings: None,
        })
    }

    /// Rejects a value that would be cut or misread in an index that was mapped from a table's rows.
    #[doc(hidden)]
    #[must_use]
    pub fn with_guard(mut self, is_guarded: bool) -> Self {
        self.guard = is_guarded.then(Guard::default);
        self
    }

    /// Fails at the end if documents with one id and several routings have replaced each other.
    #[doc(hidden)]
    #[must_use]
    pub fn with_routing_check(mut self, checks_routings: bool) -> Self {
        self.checks_routings = checks_routings;
        self
    }

    /// Refuses to begin a restore that does not pass its plan's check.
    #[doc(hidden)]
    #[must_use]
    pub fn with_restore(mut self, plan: Option<RestorePlan>) -> Self {
        self.restore = plan;
        self
    }

    /// Also readies the targets of a copy or a restore.
    #[doc(hidden)]
    #[must_use]
    pub fn with_targets(mut self, copy: CopyTargets) -> Self {
        self.copy = Some(copy);
        self
    }
}

#[async_trait]
impl Sink for Setup {
    fn info(&self) -> SinkInfo {
        self.sink.info()
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let has_begun = context.is_continued() || context.expects_replays();
        if let Some(plan) = self.restore.as_ref().filter(|_| !has_begun) {
            plan.check()?;
        }
        let cluster = Cluster::new(self.sink.client().clone(), context.retry_policy().clone());
        // A copy would create its missing target below.
        if self.copy.is_some() {
            self.sink.check_earlier_writes(context).await?;
        }
        // Each is taken, since a source that loses its snapshot has the sink opened again.
        let template = self.template.take();
        let pipeline = self.pipeline.take();
        match (&pipeline, template.as_ref().and_then(Template::default_pipeline)) {
            (Some(pipeline), _) => pipeline.install(&cluster).await?,
            (None, Some(name)) => pipeline::require(&cluster, name).await?,
            (None, None) => {}
        }
        if let Some(template) = template {
            let installed = template.install(&cluster, &self.sink.index().wildcard()).await;
            installed.map_err(|error| {
                error.context(format!("cannot install template {}", template.name()))
            })?;
        }
        if let Some(copy) = &mut self.copy {
            copy.open(&self.sink, has_begun).await?;
        }
        self.sink.open(context).await?;
        if let (Some(guard), Some(name)) = (&mut self.guard, self.sink.index().fixed()) {
            *guard = Guard::fetch(&cluster, name).await?;
        }
        // A run that continues a job may read a document twice: as it was, and as it is now.
        self.routings = (self.checks_routings && !has_begun).then(|| RoutingCheck::new(cluster));
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        let misfit = self.guard.as_ref().and_then(|guard| guard.check(record));
        misfit.or_else(|| self.sink.prepare(record))
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let outcomes = match &self.copy {
            Some(copy) => copy.write(&self.sink, records).await?,
            None => self.sink.write(records).await?,
        };
        if let Some(routings) = &self.routings {
            routings.note(self.sink.index(), records, &outcomes);
        }
        Ok(outcomes)
    }

    async fn flush(&self) -> Result<Option<Value>> {
        self.sink.flush().await
    }

    async fn finish(&self) -> Result<()> {
        self.sink.finish().await?;
        if let Some(routings) = &self.routings {
            routings.finish().await?;
        }
        match &self.copy {
            Some(copy) => copy.finish().await,
            None => Ok(()),
        }
    }

    async fn close(&self) -> Result<()> {
        match &self.copy {
            Some(copy) => copy.close().await,
            None => Ok(()),
        }
    }
}
