//! `impl Sink` for Loki: one stream's records, in as many pushes as they need.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use es_pipe_client::Http;
use es_pipe_core::{
    ErrorKind, Order, Outcome, Record, Resend, Result, Sink, SinkContext, SinkInfo,
};
use serde_json::Value;

use super::builder::Options;
use super::entry::{self, Entry};
use super::intake::Intake;
use super::push::{Progress, entries_of};
use super::state::State;
use super::stream::Stream;
use super::{LokiSinkBuilder, lock};

/// Pushes records to Grafana Loki: each as one line, at its own time.
///
/// Records should come in order of time. One that lies further behind its stream's newest than
/// Loki takes is rejected, as is one with no usable time. Identical records stay apart, by a
/// nanosecond each.
///
/// After a crash or a lost reply, the sink reads the lines in doubt back and sends only those that
/// do not show. Where Loki cannot show them, it sends them all: log queries still give each line
/// once, and the report's notes name the ranges that metric queries may overcount.
///
/// ```no_run
/// use es_pipe_client::{ConnectionOptions, Http};
/// use es_pipe_core::{Pipeline, Record, StreamSource};
/// use es_pipe_sinks::{Labels, LokiSink};
///
/// # async fn push() -> es_pipe_core::Result<()> {
/// let loki = Http::new("http://localhost:3100", &ConnectionOptions::default())?;
/// let by_app = |log: &Record| Some(Labels::new().with_field("app", log.get("app")));
/// let sink = LokiSink::builder(loki).tenant("team-a").extractor(by_app).build();
/// let logs = [serde_json::json!({ "@timestamp": "2025-03-01T12:00:00Z", "app": "shop" })];
/// Pipeline::new(StreamSource::from_values(logs), sink).run().await?;
/// # Ok(()) }
/// ```
pub struct LokiSink {
    pub(super) options: Arc<Options>,
    pub(super) context: SinkContext,
    intake: Mutex<Intake>,
    pub(super) progress: Mutex<Progress>,
}

impl LokiSink {
    /// The options for pushing to the Loki at `http`, whose login it uses.
    pub fn builder(http: Http) -> LokiSinkBuilder {
        LokiSinkBuilder::new(http)
    }

    pub(super) fn new(options: Options) -> Self {
        let progress = Progress::new(&options);
        let (context, intake) = Default::default();
        Self { options: Arc::new(options), context, intake, progress: Mutex::new(progress) }
    }

    /// The record's entry, or else its outcome.
    pub(super) fn admit(&self, record: &Record) -> Result<Entry, Outcome> {
        let (labels, line) = entry::describe(record, &self.options, self.context.shard())?;
        lock(&self.intake).admit(record, labels, line, &self.options).map_err(Outcome::Rejected)
    }
}

#[async_trait]
impl Sink for LokiSink {
    fn info(&self) -> SinkInfo {
        SinkInfo::new(self.options.name())
            .with_identity(self.options.identity())
            .with_order(Order::OneKeyPerRequest)
            .with_resend(Resend::Safe)
            // What fits one push, once each entry's overhead is added.
            .with_max_bytes(self.options.push_bytes / 8 * 7)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let saved: State = context.saved_state()?.unwrap_or_default();
        self.context = context.clone();
        *lock(&self.intake) = Intake::resuming(saved.streams.clone().into_iter());
        let mut progress = lock(&self.progress);
        progress.streams =
            saved.streams.into_iter().map(|(key, saved)| (key, Stream::resuming(saved))).collect();
        progress.limits.lower_to(saved.limits.unwrap_or(self.options.limits.entry));
        progress.resent = saved.resent;
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        let admitted = self.admit(record).map(|entry| {
            record.set_key(entry.stream.key);
            record.attach(entry);
        });
        admitted.err()
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        let entries = entries_of(records)?;
        let mut outcomes = Vec::with_capacity(records.len());
        while outcomes.len() < records.len() {
            let start = outcomes.len();
            let end = start + self.push_length(&entries[start..]);
            match self.deliver(&records[start..end], &entries[start..end]).await {
                Ok(more) => outcomes.extend(more),
                // The push was over the limit, which is lower now.
                Err(error)
                    if error.kind() == ErrorKind::TooLarge
                        && self.push_length(&entries[start..]) < end - start => {}
                Err(error) if error.kind().is_transient() && start > 0 => {
                    outcomes.resize(records.len(), Outcome::retry(format!("{error:#}")));
                }
                // The stream knows exactly which lines are in doubt, so the runner need not.
                Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                    return Err(error.with_kind(ErrorKind::Unavailable));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(outcomes)
    }

    async fn flush(&self) -> Result<Option<Value>> {
        if self.context.job_token().is_none() {
            return Ok(None);
        }
        let (settled, mut progress) = (self.context.settled_sequence(), lock(&self.progress));
        let mut state = State { resent: progress.resent.clone(), ..State::default() };
        state.streams.extend(
            progress.streams.iter_mut().map(|(&key, stream)| (key, stream.snapshot(settled))),
        );
        let may_replay = state.streams.values().any(|stream| stream.1 > 0);
        state.limits = Some(progress.limits)
            .filter(|&limits| may_replay && limits != self.options.limits.entry);
        Ok(Some(serde_json::to_value(state)?))
    }

    async fn finish(&self) -> Result<()> {
        lock(&self.progress).resent.notes().for_each(|note| self.context.note(note));
        Ok(())
    }
}

impl std::fmt::Debug for LokiSink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("LokiSink").field(&self.options).finish()
    }
}
