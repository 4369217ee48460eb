//! The passes over a load's documents.

mod sink;
mod spool;

use std::sync::{Arc, OnceLock};

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::Stop;
use es_pipe_core::{
    DryRun, Error, ErrorKind, Event, Pipeline, Remedy, Report, Result, Sink, Source, SourceContext,
};
use es_pipe_sinks::BulkSink;
use es_pipe_sources::IndexSource;
use es_pipe_sources::table::Table;

use super::options::Options;
use super::step::Destination;
use crate::copy::keeping_ids_apart;
use crate::definitions::Origin;
use crate::definitions::late_fields::{LateFields, Start};
use crate::definitions::strict::{StrictSink, StrictTarget};
use crate::definitions::table::guard::Guard;
use crate::definitions::table::survey;
use crate::stored::StoredIndices;
use sink::{Census, LoadSink};
use spool::Spool;

/// Why a [`Load`](crate::Load) is reading its data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pass {
    /// To see that it is whole, before anything is deleted. Nothing is sent, so the records that
    /// pass count as filtered.
    Check,
    /// To store it in a trial index, and so see that the server accepts it.
    Trial,
    /// To store it.
    Store,
    /// To find the mapping that fits every row of a table. Its rejections come again.
    Survey,
}

pub(super) enum Input {
    Once(Box<dyn Source>),
    Again(Box<dyn FnMut() -> Result<Box<dyn Source>> + Send>),
    Index(Box<IndexSource>),
}

pub(super) struct Data {
    pub(super) input: Option<Input>,
    pub(super) configure: Box<dyn FnMut(Pipeline, Pass) -> Result<Pipeline> + Send>,
    pub(super) stop: Stop,
    pub(super) origin: Option<Origin>,
    pub(super) stored: Option<StoredIndices>,
    pub(super) table: Option<Arc<dyn Table>>,
    /// The records that the check read.
    checked: u64,
}

/// How storing the data ended.
pub(super) struct Stored {
    pub(super) report: Report,
    pub(super) error: Option<Error>,
    /// The fewest documents that a new index must now hold.
    pub(super) at_least: u64,
}

impl Default for Data {
    fn default() -> Self {
        Self {
            input: None,
            configure: Box::new(|pipeline, _| Ok(pipeline)),
            stop: Stop::default(),
            origin: None,
            stored: None,
            table: None,
            checked: 0,
        }
    }
}

impl Data {
    /// The index that the data comes from, if it does.
    pub(super) fn index(&self) -> Option<IndexSource> {
        let Some(Input::Index(source)) = &self.input else { return None };
        Some(IndexSource::clone(source))
    }

    /// Where the data's definitions are, if it has any.
    pub(super) fn origin(&self, target: &Cluster) -> Option<Origin> {
        let Some(source) = self.index() else { return self.origin.clone() };
        let cluster = Cluster::new(source.client().clone(), target.retry.clone());
        Some(Origin::Indices { cluster, expression: source.indices().into() })
    }

    /// Finds a missing input before anything is changed, where that does not use the input up.
    pub(super) async fn probe(&mut self) -> Result<()> {
        let Some(Input::Again(open)) = &mut self.input else { return Ok(()) };
        let mut source = open()?;
        let opened = source.open(&SourceContext::default()).await;
        source.close().await;
        opened
    }

    /// Reads the data to its end, fails if too much is rejected, and counts its documents. With
    /// `keep`, it can be read again afterwards.
    pub(super) async fn check(
        &mut self,
        cluster: &Cluster,
        options: &Options,
        keep: bool,
    ) -> Result<(Report, u64)> {
        let mut source = self.source()?;
        if keep && self.input.is_none() {
            let spool = Spool::new(source.info())?;
            source = Box::new(spool.record(source));
            self.input = Some(Input::Again(Box::new(move || Ok(Box::new(spool.again())))));
        }
        let census = Arc::<Census>::default();
        let bulk = BulkSink::new(cluster.client.clone(), &options.index)?;
        let sink = DryRun::new(LoadSink::checking(bulk, census.clone()));

        let pipeline = self.pipeline(source, sink, cluster, options, Pass::Check)?;
        let report = run_as_check(pipeline, options).await?;
        self.checked = report.read();
        Ok((report, census.documents()))
    }

    /// Stores the data in a trial index, and fails if too much is rejected.
    pub(super) async fn try_out(
        &mut self,
        cluster: &Cluster,
        options: &Options,
        to: &Destination,
    ) -> Result<Report> {
        let pipeline = self.storing(cluster, options, to, Pass::Trial, Arc::default()).await?;
        run_as_check(pipeline, options).await
    }

    pub(super) async fn store(
        &mut self,
        cluster: &Cluster,
        options: &Options,
        to: &Destination,
    ) -> Result<Stored> {
        let census = Arc::<Census>::default();
        let pipeline = self.storing(cluster, options, to, Pass::Store, census.clone()).await?;
        let (mut error, report) = match pipeline.run().await {
            Ok(report) => (None, report),
            Err(error) => {
                let (error, report) = error.into_parts();
                (Some(error), report)
            }
        };
        let has_ended = error.as_ref().is_none_or(|error| error.kind() == ErrorKind::Rejected);
        if has_ended && report.read() < self.checked {
            let then = self.checked;
            let now = report.read();
            let message =
                format!("the data changed during the run: it had {then} records, now {now}");
            error = Some(Error::new(ErrorKind::Input, message));
        }
        let counts = report.counts();
        // A delete counts as written, and takes a document away too.
        let gone = counts.overwritten() + counts.in_doubt() + 2 * census.deletes();
        Ok(Stored { at_least: counts.written().saturating_sub(gone), report, error })
    }

    /// The guard of `to`, which knows the rows if it needs to.
    async fn guard(
        &mut self,
        cluster: &Cluster,
        options: &Options,
        to: &Destination,
    ) -> Result<Guard> {
        let mut guard = to.guard.clone();
        if let Some(table) = self.table.clone().filter(|_| !guard.is_empty())
            && guard.needs_rows(&table.schema(&cluster.retry).await?)
        {
            let configure = &mut self.configure;
            let shape = |pipeline| configure(pipeline, Pass::Survey);
            guard.learn(&survey(&*table, &options.field_changes, &cluster.retry, shape).await?);
        }
        Ok(guard)
    }

    async fn storing(
        &mut self,
        cluster: &Cluster,
        options: &Options,
        to: &Destination,
        pass: Pass,
        census: Arc<Census>,
    ) -> Result<Pipeline> {
        let guard = self.guard(cluster, options, to).await?;
        let source = self.source()?;
        let mut bulk = BulkSink::new(cluster.client.clone(), &to.index)?.with_merge(options.merge);
        if let Some(origin) = self.origin(cluster) {
            bulk = keeping_ids_apart(bulk, &origin);
        }
        if let Some(pipeline) = &to.pipeline {
            bulk = bulk.with_pipeline(pipeline);
        }
        if to.skips_default_pipeline {
            bulk.skip_default_pipeline_of(&to.index);
        }
        let strict = to.source_mappings.as_ref().and_then(|it| StrictTarget::new(&to.index, it));
        let sink = LoadSink::new(bulk, to, guard, census);
        let late_fields = match (self.origin(cluster), &to.inherited_mappings) {
            (Some(Origin::Indices { cluster, expression }), Some(mappings)) => {
                let start = Start::With(mappings);
                let changes = &options.field_changes;
                Some(Arc::new(LateFields::new(
                    &cluster,
                    vec![expression],
                    &to.index,
                    start,
                    changes,
                )))
            }
            _ => None,
        };
        let sink = StrictSink::new(sink, cluster.clone(), strict).with_late_fields(late_fields);
        self.pipeline(source, sink, cluster, options, pass)
    }

    fn source(&mut self) -> Result<Box<dyn Source>> {
        match &mut self.input {
            Some(Input::Again(open)) => return open(),
            Some(Input::Index(source)) => return Ok(source.clone()),
            _ => {}
        }
        match self.input.take() {
            Some(Input::Once(source)) => Ok(source),
            _ => Err(Error::usage("the load has no data")),
        }
    }

    fn pipeline(
        &mut self,
        source: Box<dyn Source>,
        sink: impl Sink + 'static,
        cluster: &Cluster,
        options: &Options,
        pass: Pass,
    ) -> Result<Pipeline> {
        let pipeline = Pipeline::new(source, sink).retry(cluster.retry.clone());
        let pipeline = pipeline.max_rejects(options.max_rejects.unwrap_or(u64::MAX));
        (self.configure)(pipeline.stop_when(self.stop.signal()), pass)
    }
}

/// Runs a pass that comes before any removal. If too much is rejected, the error has the first.
async fn run_as_check(pipeline: Pipeline, options: &Options) -> Result<Report> {
    let first = Arc::new(OnceLock::new());
    let seen = first.clone();
    let pipeline = pipeline.observe(move |event| match event {
        Event::Rejected(rejection) => _ = seen.get_or_init(|| rejection.to_string()),
        Event::InputRejected { input, reason, .. } => _ = seen.set(format!("{input}: {reason}")),
        _ => {}
    });
    let report = match pipeline.run().await {
        Ok(report) => report,
        Err(error) if matches!(error.kind(), ErrorKind::Rejected | ErrorKind::TooManyRejects) => {
            error.into_parts().1
        }
        Err(error) => return Err(error.into()),
    };
    check_rejects(&report, options, first.get())?;
    Ok(report)
}

/// Fails if too much was rejected for the data to take the place of other data.
pub(super) fn check_rejects(
    report: &Report,
    options: &Options,
    first: Option<&String>,
) -> Result<()> {
    let records = report.rejected();
    let inputs = report.counts().rejected_inputs();
    let first = first.map(|first| format!(" (the first: {first})")).unwrap_or_default();
    if inputs > 0 {
        let message =
            format!("{inputs} of the inputs could not be read{first}; mend or remove them");
        return Err(Error::new(ErrorKind::TooManyRejects, message));
    }
    if records > options.max_rejects.unwrap_or(0) {
        let message =
            format!("{records} of {} records rejected{first}; mend the data", report.read());
        let error = Error::new(ErrorKind::TooManyRejects, message);
        return Err(error.with_remedy(Remedy::Set("max_rejects")));
    }
    Ok(())
}
