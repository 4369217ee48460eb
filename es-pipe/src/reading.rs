//! What every pass over a job's input has in common: its order, its transforms and its share.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use es_pipe_client::cluster::Stop;
use es_pipe_core::transform::KeepFields;
use es_pipe_core::{ErrorKind, Event, Pipeline, Record, Resend, Result, RetryPolicy, Shard, Sink};
use es_pipe_lifecycle::compare::DifferenceFile;
use es_pipe_sources::SortedByTime;

use crate::input::Input;
use crate::options::Change;
use crate::output::Output;

#[derive(Clone)]
pub(crate) struct JobInput {
    pub(crate) input: Arc<dyn Input>,
    pub(crate) time_order: Option<String>,
    pub(crate) steps: Vec<Change<Pipeline>>,
    pub(crate) fields: Vec<String>,
    pub(crate) retry: RetryPolicy,
    pub(crate) shard: Shard,
    pub(crate) stop: Stop,
}

impl JobInput {
    /// The input, in the order that the output needs, joined to `sink`.
    pub(crate) async fn join(&self, sink: impl Sink + 'static) -> Result<Pipeline> {
        let source = self.input.source().await?;
        let Some(time_field) = &self.time_order else { return Ok(Pipeline::new(source, sink)) };
        Ok(match self.input.sort().first() {
            None if source.info().is_resumable() && !self.input.is_endless() => {
                Pipeline::new(SortedByTime::new(source, time_field), sink)
            }
            // A sort on another field gives records that field's time, which is not the one meant.
            Some(key) if key.field() != Some(time_field) => {
                Pipeline::new(source, sink).map(|mut record: Record| {
                    record.set_time(None);
                    Ok(record)
                })
            }
            _ => Pipeline::new(source, sink),
        })
    }

    /// `sink` as `output` wants it for the input, if that is a table.
    pub(crate) async fn fit(
        &self,
        output: &dyn Output,
        sink: Box<dyn Sink>,
        is_dry: bool,
    ) -> Result<Box<dyn Sink>> {
        let Some(table) = self.input.table() else { return Ok(sink) };
        let reading = self.clone();
        let shape = Box::new(move |pipeline| reading.shape(pipeline));
        self.stop.unless_stopped(output.for_table(sink, table, shape, is_dry)).await
    }

    pub(crate) fn shape(&self, pipeline: Pipeline) -> Pipeline {
        let pipeline = pipeline.retry(self.retry.clone()).shard(self.shard);
        let pipeline = pipeline.stop_when(self.stop.signal());
        let pipeline = self.steps.iter().fold(pipeline, |pipeline, step| step(pipeline));
        match self.fields.is_empty() {
            true => pipeline,
            false => pipeline.transform(KeepFields::new(&self.fields)),
        }
    }
}

/// A job's input, for a [`Verifier`](crate::Verifier) to read again.
pub struct SecondReading {
    pub(crate) reading: JobInput,
    /// What the output's sink does with a record that it has already.
    pub(crate) resend: Resend,
    pub(crate) differences: Option<DifferenceFile>,
    /// The records and inputs that could not be read, and so were not compared.
    pub(crate) unread: Arc<AtomicU64>,
}

impl SecondReading {
    /// Gives `sink` the records as the output got them: transformed, and only this shard's.
    ///
    /// # Errors
    /// If the pass does not reach its end. Rejections are the job's to report.
    pub async fn read_into(&self, sink: impl Sink + 'static) -> Result<()> {
        // Each pass meets the same rejections, so only the last one's count is kept.
        self.unread.store(0, Ordering::Relaxed);
        let unread = Arc::clone(&self.unread);
        let pipeline = self.reading.shape(self.reading.join(sink).await?).observe(move |event| {
            if matches!(event, Event::Rejected(_) | Event::InputRejected { .. }) {
                unread.fetch_add(1, Ordering::Relaxed);
            }
        });
        match pipeline.run().await {
            Err(error) if error.kind() != ErrorKind::Rejected => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// The share of the input that this job moves. The output may hold the other shares too.
    pub fn shard(&self) -> Shard {
        self.reading.shard
    }

    /// How the user wants passing faults retried.
    pub fn retry_policy(&self) -> &RetryPolicy {
        &self.reading.retry
    }

    /// The same reading, without the records that come from these indices.
    pub(crate) fn without_indices(&self, indices: BTreeSet<String>) -> Self {
        let indices = Arc::new(indices);
        let is_kept = move |record: &Record| record.index().is_none_or(|it| !indices.contains(it));
        let mut reading = self.reading.clone();
        reading
            .steps
            .insert(0, Arc::new(move |pipeline: Pipeline| pipeline.filter(is_kept.clone())));
        self.with_reading(reading)
    }

    /// The same reading, of another input.
    pub(crate) fn of(&self, input: impl Input) -> Self {
        self.with_reading(JobInput { input: Arc::new(input), ..self.reading.clone() })
    }

    fn with_reading(&self, reading: JobInput) -> Self {
        Self {
            reading,
            differences: self.differences.clone(),
            unread: self.unread.clone(),
            ..*self
        }
    }
}

impl fmt::Debug for SecondReading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecondReading").field("shard", &self.shard()).finish_non_exhaustive()
    }
}
