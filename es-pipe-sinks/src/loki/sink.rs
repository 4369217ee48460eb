//! `impl Sink` for Loki: one stream's records, in as many pushes as they need.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use es_pipe_core::{
    Error, ErrorKind, Order, Outcome, Record, Resend, Result, Sink, SinkContext, SinkInfo,
};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::config::{ExpectedLosses, ServerConfig};
use super::entry::{self, Entry, StreamName, entries_of};
use super::labeling::Labeling;
use super::limits::Limits;
use super::lock;
use super::options::Options;
use super::push_state::PushState;
use super::query::Queries;
use super::state::SavedState;
use super::timeline::{NewLine, Rules, Timeline};

/// Pushes records to Grafana Loki: each as one line, at its own time.
///
/// Records should come in order of time. One that lies further behind its stream's newest than
/// Loki takes is rejected, as is one with no usable time. Loki would merge lines with the same time
/// and text, so each duplicate is moved by a nanosecond. The sink asks Loki for the
/// [limits](super::LokiLimits) that are not given.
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
    pub(super) config: ServerConfig,
    pub(super) labeling: Labeling,
    /// The limits that Loki publishes, or that it published when the lines now replayed were
    /// pushed.
    published: Limits,
    /// The limits that lines are checked against: the user's, or else the published ones.
    pub(super) limits: Limits,
    pub(super) queries: Arc<Queries>,
    /// The streams so far by their key, and the lines that Loki will not keep whole.
    seen: Mutex<(HashMap<u64, Arc<StreamName>>, ExpectedLosses)>,
    pub(super) timeline: Mutex<Timeline>,
    pub(super) push_state: Mutex<PushState>,
}

impl LokiSink {
    pub(super) fn new(options: Options) -> Self {
        Self::with(Arc::new(options), SinkContext::default(), ServerConfig::default(), None)
    }

    /// The sink for one pass over the input. `saved` is `None` if the job has no checkpoint.
    pub(super) fn with(
        options: Arc<Options>,
        context: SinkContext,
        config: ServerConfig,
        saved: Option<SavedState>,
    ) -> Self {
        let is_checkpointed = saved.is_some();
        let saved = saved.unwrap_or_else(SavedState::of_new_job);
        let published = match saved.timeline.counts_pushed_lines() {
            true => saved.published.unwrap_or(Limits::STOCK),
            false => config.limits(),
        };
        let limits = options.limits.or(published);
        let rules = Rules {
            window: limits.window.max(1),
            forbids_shared_times: config.increments_duplicate_timestamps(),
            ignores_metadata_before: config.merges_metadata_before(),
            is_checkpointed,
        };
        let mut push_state = PushState::new(limits.entry, options.push_bytes);
        push_state.limits.lower_to(saved.limits.unwrap_or(limits.entry));
        push_state.resent = saved.resent;
        push_state.resent_shifted = saved.resent_shifted;
        Self {
            queries: Arc::new(Queries::new(options.client.clone(), config.max_entries())),
            seen: Mutex::new((HashMap::new(), ExpectedLosses::under(&config))),
            timeline: Mutex::new(Timeline::new(rules, saved.timeline)),
            push_state: Mutex::new(push_state),
            limits: Limits { window: rules.window, ..limits },
            labeling: Labeling::of_version(saved.labeling, &options),
            options,
            context,
            config,
            published,
        }
    }

    /// Gives the record its stream and timestamp. `Err` is the outcome of one that is not to be
    /// pushed.
    pub(super) fn admit(&self, record: &Record) -> Result<Entry, Outcome> {
        let (labels, line) = entry::describe(
            record,
            &self.options,
            &self.labeling,
            &self.limits,
            self.context.shard(),
        )?;
        let (names, losses) = &mut *lock(&self.seen);
        let name = names.entry(labels.key(0));
        let stream = name.or_insert_with(|| StreamName::new(labels, self.options.pin_shard).into());
        let new_line = NewLine {
            stream: stream.key,
            stream_in_loki: stream.key_in_loki,
            sequence: record.sequence(),
            is_replayed: record.is_replayed(),
            original_time: line.time,
            text_hash: xxh3_64(&line.text),
            metadata: &line.metadata,
            is_whole_document: line.is_whole_document,
        };
        let placement = lock(&self.timeline).place(&new_line).map_err(Outcome::Rejected)?;
        losses.count(&line);
        Ok(Entry { stream: Arc::clone(stream), line, placement })
    }

    /// Warnings about what Loki's configuration will do to the lines admitted so far.
    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = lock(&self.seen).1.notes();
        warnings.extend(self.config.conflicts_with(&self.options.limits));
        warnings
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
        let saved = context.saved_state::<Value>()?.as_ref().map(SavedState::from_json).transpose();
        let saved = saved.map_err(|cause| {
            Error::new(ErrorKind::JobChanged, "the checkpoint was not saved by a Loki sink")
                .with_source(cause)
        })?;
        let config = context.retry_policy().run(|| ServerConfig::fetch(&self.options)).await?;
        let saved = saved.or(context.job_token().map(|_| SavedState::of_new_job()));
        *self = Self::with(Arc::clone(&self.options), context.clone(), config, saved);
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        if let Some(rejected) = crate::file::reject_unless_document(record) {
            return Some(rejected);
        }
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
                // The sink tracks which lines are in doubt and reads them back, so the runner can
                // simply retry, without counting them as possible duplicates.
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
        let timeline = lock(&self.timeline).save(self.context.settled_sequence());
        let push_state = lock(&self.push_state);
        let may_replay = timeline.counts_pushed_lines();
        let state = SavedState {
            timeline,
            labeling: self.labeling.version(),
            limits: Some(push_state.limits)
                .filter(|&limits| may_replay && limits != self.limits.entry),
            published: Some(self.published).filter(|&limits| may_replay && limits != Limits::STOCK),
            resent: push_state.resent.clone(),
            resent_shifted: push_state.resent_shifted.clone(),
        };
        Ok(Some(serde_json::to_value(state)?))
    }

    async fn finish(&self) -> Result<()> {
        let mut notes = self.warnings();
        notes.extend(lock(&self.timeline).notes());
        let push_state = lock(&self.push_state);
        notes.extend(push_state.resent.ranges().map(|range| {
            format!(
                "metric queries may overcount {range}: lines there could not be read back, and \
                 were sent again"
            )
        }));
        notes.extend(push_state.resent_shifted.ranges().map(|range| {
            format!(
                "lines may show twice in {range}: they were sent again, perhaps with other \
                 timestamps, since the checkpoint did not hold those of the first attempt"
            )
        }));
        notes.into_iter().for_each(|note| self.context.note(note));
        Ok(())
    }
}

impl std::fmt::Debug for LokiSink {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("LokiSink").field(&self.options).finish()
    }
}
