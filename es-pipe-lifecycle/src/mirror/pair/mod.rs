//! One source and its target, and what makes them equal.

mod catch_up;
mod deletes;
mod proof;
mod seed;
mod target_keys;
mod watch;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::Flavor;
use es_pipe_client::cluster::search::Key;
use es_pipe_client::cluster::shards::Shard;
use es_pipe_core::{Pipeline, Report, Result, Source};
use es_pipe_sources::changes::{SourceIndex, Tracker};
use tokio::time::Instant;

pub(super) use self::catch_up::Round;
pub(super) use self::proof::Writes;
use super::config::MirrorConfig;
use super::state::PairState;
use super::target::Target;
use super::together::Saver;
use super::writer::{self, LossGuard, Mode, SharedFindings, Writer};
use crate::definitions::late_fields::LateFields;
use crate::definitions::strict::{StrictSink, StrictTarget};

const SAVE_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Pair {
    config: Arc<MirrorConfig>,
    pub(super) source: Tracker,
    pub(super) target: Target,
    /// Its `reached` is unused, as the tracker has that.
    saved: PairState,
    pub(super) strict: Option<StrictTarget>,
    pub(super) late_fields: Option<Arc<LateFields>>,
    /// For each shard, the sequence number below which every document was read back from the target.
    proven: BTreeMap<String, u64>,
    findings: SharedFindings,
    /// The last round left nothing to do.
    pub(super) is_caught_up: bool,
    /// When it was last checked that nothing else had changed the target.
    pub(super) target_checked_at: Instant,
    /// When a round last had something to do.
    pub(super) busy_at: Instant,
    /// The target's documents at the last count.
    target_count: u64,
    /// The most that it had at the start of any round of this run. A loss is measured from that.
    peak_count: u64,
    /// The user has said that the source is right as it is, even if that is empty.
    may_be_empty: bool,
    /// Full comparisons in a row after which the two sides still seemed to differ.
    failed_comparisons: u32,
}

impl Pair {
    /// Finds out how the source can be read. `saved` is `None` if the target is new to the job.
    pub(super) async fn new(
        config: Arc<MirrorConfig>,
        source_index: SourceIndex,
        target: Target,
        saved: Option<PairState>,
        ledger: PathBuf,
    ) -> Result<Self> {
        let reached = saved.as_ref().map(|saved| saved.reached.clone());
        let mut source = Tracker::new(&config.from, source_index, reached, ledger).await?;
        // Serverless lacks the setting that lets a version fall.
        let takes_versions = !target.is_stream
            && (config.keep_versions || config.to.flavor().await? != Flavor::Serverless);
        source.with_versions = config.course.keeps_versions && takes_versions;
        let name = &source.index.name;
        if !source.can_refresh {
            config.warn_once(format!(
                "this login may not refresh {name}, so each round compares both sides in full, and \
                 sees only what a search shows"
            ));
        } else if !source.has_seq_nos {
            config.warn_once(format!(
                "{name} has documents without a sequence number, so each round compares both sides in full"
            ));
        }
        let fresh =
            || PairState { target: target.identity(), is_comparing: true, ..Default::default() };
        Ok(Self {
            saved: saved.unwrap_or_else(fresh),
            may_be_empty: config.start_over,
            config,
            source,
            target,
            strict: None,
            late_fields: None,
            proven: BTreeMap::new(),
            findings: SharedFindings::default(),
            is_caught_up: false,
            target_checked_at: Instant::now(),
            busy_at: Instant::now(),
            target_count: 0,
            peak_count: 0,
            failed_comparisons: 0,
        })
    }

    /// Takes a newer survey of the source. The caller has checked that it was not restored.
    pub(super) fn update_source(&mut self, source_index: SourceIndex) {
        self.source.update(source_index);
        self.is_caught_up = false;
    }

    /// Whether the target has the definitions that a survey shows.
    pub(super) fn has_definitions_of(&self, source_index: &SourceIndex) -> bool {
        self.saved.definitions.as_ref() == Some(&source_index.definitions_version)
    }

    /// Notes that the target has taken those of the last survey.
    pub(super) fn note_definitions(&mut self) {
        let version = &self.source.index.definitions_version;
        self.saved.definitions = (!version.is_empty()).then(|| version.clone());
    }

    /// Whether a survey shows nothing for this pair to do.
    pub(super) fn is_caught_up_with(&self, source_index: &SourceIndex) -> bool {
        self.is_caught_up
            && source_index.is_unchanged_since(&self.source.index)
            && self.has_definitions_of(source_index)
    }

    /// About how many bytes the next round has to read, if that is known.
    pub(super) fn bytes_to_copy(&self) -> Option<u64> {
        self.bytes_from(|shard| self.source.next_of(shard))
    }

    fn bytes_from(&self, start: impl Fn(&Shard) -> u64) -> Option<u64> {
        // A shard's size is that of compressed documents, and leaves the newest out.
        let bytes = |shard: &Shard| {
            let each = (4 * shard.bytes / shard.end().max(1)).max(1024);
            shard.end().saturating_sub(start(shard)) * each
        };
        let shards = &self.source.index.shards;
        (!shards.is_empty()).then(|| shards.iter().map(bytes).sum())
    }

    /// Forgets what was read, so that the next round compares everything.
    pub(super) fn start_anew(&mut self) {
        self.source.discard();
        self.source.start_anew();
        self.saved.target = self.target.identity();
        self.saved.target_writes = None;
        self.saved.is_comparing = true;
        self.saved.has_other_writes &= self.config.spares_other_writes();
        self.proven.clear();
        self.is_caught_up = false;
    }

    /// Notes that the target has the block of the way back again.
    pub(super) fn note_blocked(&mut self) {
        self.saved.is_open = false;
    }

    pub(super) fn state(&self) -> PairState {
        PairState { reached: self.source.reached().clone(), ..self.saved.clone() }
    }

    async fn save(&mut self, saver: &Saver<'_>) -> Result<()> {
        self.source.sync().await?;
        saver.save(&self.source.index.name, self.state()).await
    }

    fn pipeline(&self, source: impl Source + 'static, mode: Mode) -> Result<Pipeline> {
        let guard = LossGuard {
            source: self.source.index.scope(&self.config.from),
            peak_count: self.peak_count,
            may_be_empty: self.may_be_empty,
            max_shrink: self.config.max_shrink,
        };
        let writer = Writer::new(&self.config, &self.target, mode, guard, self.findings.clone())?;
        let stores = matches!(mode, Mode::Write | Mode::Mend);
        let strict = self.strict.clone().filter(|_| stores);
        let writer = StrictSink::new(writer, self.config.to.unstoppable(), strict)
            .with_late_fields(self.late_fields.clone().filter(|_| stores));
        let mut pipeline = (self.config.configure)(Pipeline::new(source, writer));
        if let Some(transform) = self.config.transform.as_ref().filter(|_| mode != Mode::Remove) {
            pipeline = transform(pipeline.map(|mut record| {
                record.attach(Key::of(&record));
                Ok(record)
            }));
        }
        Ok(pipeline.retry(self.config.to.retry.clone()).stop_when(self.config.to.stop.signal()))
    }

    /// Runs `source` into the target, and saves as it goes.
    async fn deliver(
        &mut self,
        saver: &Saver<'_>,
        source: impl Source + 'static,
        mode: Mode,
    ) -> Result<Report> {
        let pipeline = self.pipeline(source, mode)?;
        let (running, mut ended) = tokio::sync::oneshot::channel::<()>();
        let run = async {
            let _running = running;
            Ok(pipeline.run().await)
        };
        let saves = async {
            while tokio::time::timeout(SAVE_EVERY, &mut ended).await.is_err() {
                self.save(saver).await?;
            }
            self.save(saver).await
        };
        let report = tokio::try_join!(Box::pin(run), Box::pin(saves))?.0?;
        if report.filtered() + report.counts().emitted() > 0 {
            self.start_anew();
            self.save(saver).await?;
            return Err(writer::changes_keys());
        }
        Ok(report)
    }
}
