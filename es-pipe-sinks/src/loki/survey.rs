//! What a migration would push, without pushing it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use es_pipe_core::{
    Error, Order, Outcome, Record, Resend, Result, RetryPolicy, Sink, SinkContext, SinkInfo,
};
use tokio::sync::RwLock;

use super::config::ServerConfig;
use super::entry::StreamName;
use super::labeling::Labeling;
use super::verify::Hours;
use super::{HOUR, LokiSink, LokiVerification, instant, lock, now, verify};

const SAMPLES: usize = 5;
const STOCK_STREAMS: usize = 5000;
const STOCK_AGE: i64 = 7 * 24 * HOUR;

/// A sink that counts the lines that a [`LokiSink`] would push, by stream and hour. Records that it
/// would push count as filtered. Clones share their counts.
///
/// It prints as a preview: sample lines, the streams, each label's number of values, and what a
/// stock Loki would refuse.
///
/// ```
/// use es_pipe_client::{ConnectionOptions, Http};
/// use es_pipe_core::{Pipeline, StreamSource};
/// use es_pipe_sinks::{LokiSink, LokiSurvey};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> es_pipe_core::Result<()> {
/// let loki = Http::new("http://localhost:3100", &ConnectionOptions::default())?;
/// let survey = LokiSurvey::new(LokiSink::builder(loki).build());
/// let logs = StreamSource::from_values([serde_json::json!({ "@timestamp": "2020-03-01" })]);
/// Pipeline::new(logs, survey.clone()).run().await?;
/// assert!(survey.to_string().contains("reject_old_samples"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct LokiSurvey {
    info: SinkInfo,
    sink: Arc<RwLock<LokiSink>>,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Default)]
struct Tally {
    streams: HashMap<u64, (Arc<StreamName>, Hours)>,
    samples: Vec<String>,
    too_old: u64,
}

impl LokiSurvey {
    /// A survey of what `sink` would do.
    pub fn new(sink: LokiSink) -> Self {
        let info = SinkInfo::new(sink.info().name())
            .with_identity(format!("survey of {}", sink.info().identity()));
        let info = info.with_order(Order::Any).with_resend(Resend::Safe);
        Self { info, sink: Arc::new(RwLock::new(sink)), tally: Arc::default() }
    }

    /// A new survey under the labels that the first release gave, if those may differ.
    #[doc(hidden)]
    pub async fn as_first_released(&self) -> Option<Self> {
        let options = Arc::clone(&self.sink.read().await.options);
        let labeling = Labeling::FirstRelease(Some(options.extractor.as_first_released()?));
        let mut sink =
            LokiSink::with(options, SinkContext::default(), ServerConfig::default(), None);
        sink.labeling = labeling;
        Some(Self::new(sink))
    }

    /// How many streams there would be.
    pub fn streams(&self) -> usize {
        lock(&self.tally).streams.len()
    }

    /// Compares the counts with what Loki shows.
    ///
    /// # Errors
    /// If Loki cannot be queried.
    pub async fn verify(&self, retry: &RetryPolicy) -> Result<LokiVerification> {
        let sink = self.sink.read().await;
        let streams = lock(&self.tally).streams.values().cloned().collect();
        verify::compare(&sink.queries, streams, sink.config.unflushed_lookback(), retry).await
    }
}

#[async_trait]
impl Sink for LokiSurvey {
    fn info(&self) -> SinkInfo {
        self.info.clone()
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        let mut sink = self.sink.write().await;
        // A preview must work even if Loki cannot be reached. It has no checkpoint.
        let config = ServerConfig::fetch(&sink.options).await.unwrap_or_default();
        let labeling = Labeling::of_version(sink.labeling.version(), &sink.options);
        *sink = LokiSink::with(Arc::clone(&sink.options), context.clone(), config, None);
        sink.labeling = labeling;
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        let entry = match self.sink.try_read().ok()?.admit(record) {
            Ok(entry) => entry,
            Err(outcome) => return Some(outcome),
        };
        let mut tally = lock(&self.tally);
        if tally.samples.len() < SAMPLES {
            let line = String::from_utf8_lossy(&entry.line.text);
            let line: String =
                line.chars().take(160).map(|c| if c.is_control() { ' ' } else { c }).collect();
            tally.samples.push(format!("{} {} {line}", instant(entry.time()), entry.stream.labels));
        }
        tally.too_old += u64::from(entry.time() < now() - STOCK_AGE);
        let (_, hours) = tally
            .streams
            .entry(entry.stream.key)
            .or_insert((Arc::clone(&entry.stream), Hours::new()));
        *hours.entry(entry.time() - entry.time() % HOUR).or_default() += 1;
        Some(Outcome::Skipped)
    }

    async fn write(&self, _: &[Record]) -> Result<Vec<Outcome>> {
        Err(Error::usage("a survey serves one run at a time"))
    }
}

impl fmt::Display for LokiSurvey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { streams, samples, too_old } = &*lock(&self.tally);
        let lines: u64 = streams.values().flat_map(|(_, hours)| hours.values()).sum();
        writeln!(f, "Sample lines:")?;
        samples.iter().try_for_each(|sample| writeln!(f, "  {sample}"))?;
        writeln!(f, "{lines} lines in {} streams. Values of each label:", streams.len())?;
        let mut values = BTreeMap::<&str, HashSet<&str>>::new();
        for (name, value) in streams.values().flat_map(|(stream, _)| stream.labels.iter()) {
            values.entry(name).or_default().insert(value);
        }
        values.iter().try_for_each(|(name, values)| writeln!(f, "  {name}: {}", values.len()))?;
        if *too_old > 0 {
            writeln!(
                f,
                "warning: {too_old} lines are over 7 days old, which a stock Loki refuses; see reject_old_samples"
            )?;
        }
        let warnings = self.sink.try_read().map(|sink| sink.warnings()).unwrap_or_default();
        warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        if streams.len() > STOCK_STREAMS {
            writeln!(
                f,
                "warning: a stock Loki takes {STOCK_STREAMS} active streams; use fewer labels, or see max_global_streams_per_user"
            )?;
        }
        Ok(())
    }
}

impl fmt::Debug for LokiSurvey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LokiSurvey").field("streams", &self.streams()).finish_non_exhaustive()
    }
}
