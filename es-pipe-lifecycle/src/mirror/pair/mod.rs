//! One source and its target, and what makes them equal.

mod catch_up;
mod deletes;
mod proof;
mod target_keys;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use es_pipe_client::cluster::search::Key;
use es_pipe_client::cluster::shards::Shard;
use es_pipe_core::{Pipeline, Report, Result, Source};
use serde_json::Value;
use tokio::time::Instant;

pub(super) use self::catch_up::Round;
pub(super) use self::proof::Writes;
use super::changes::{Changes, Delivery, Lane};
use super::config::MirrorConfig;
use super::id_log::{self, IdLog};
use super::journal::Journal;
use super::state::{PairState, ShardState};
use super::survey::SourceIndex;
use super::target::Target;
use super::writer::{self, Mode, SharedFindings, Writer};
use crate::definitions::strict::{StrictSink, StrictTarget};

const SAVE_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Pair {
    config: Arc<MirrorConfig>,
    pub(super) source_index: SourceIndex,
    pub(super) target: Target,
    pub(super) saved: PairState,
    /// The version of the source's definitions that the target has.
    pub(super) definitions_version: Option<String>,
    pub(super) strict: Option<StrictTarget>,
    pub(super) can_refresh: bool,
    has_seq_nos: bool,
    whole_source: Value,
    /// By the name of the shard.
    id_logs: BTreeMap<String, IdLog>,
    deliveries: BTreeMap<String, Arc<Delivery>>,
    /// For each shard, the sequence number below which every document was read back from the target.
    proven: BTreeMap<String, u64>,
    findings: SharedFindings,
    /// The last round left nothing to do.
    pub(super) is_caught_up: bool,
    /// When it was last checked that nothing else had changed the target.
    pub(super) target_checked_at: Instant,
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
    ) -> Result<Self> {
        let scope = source_index.scope(&config.from);
        let name = &source_index.name;
        let can_refresh = config.from.refresh_if_allowed(name).await?;
        let has_seq_nos = can_refresh && scope.has_seq_nos().await?;
        if !can_refresh {
            config.warn_once(format!(
                "this login may not refresh {name}, so each round compares both sides in full, and \
                 sees only what a search shows"
            ));
        } else if !has_seq_nos {
            config.warn_once(format!(
                "{name} has documents without a sequence number, so each round compares both sides in full"
            ));
        }
        let fresh =
            || PairState { is_comparing: true, id_log: fastrand::u64(..), ..Default::default() };
        let mut pair = Self {
            whole_source: scope.whole_source().await?,
            saved: saved.unwrap_or_else(|| PairState { target: target.identity(), ..fresh() }),
            may_be_empty: config.start_over,
            config,
            source_index: SourceIndex::default(),
            target,
            definitions_version: None,
            strict: None,
            can_refresh,
            has_seq_nos,
            id_logs: BTreeMap::new(),
            deliveries: BTreeMap::new(),
            proven: BTreeMap::new(),
            findings: SharedFindings::default(),
            is_caught_up: false,
            target_checked_at: Instant::now(),
            target_count: 0,
            peak_count: 0,
            failed_comparisons: 0,
        };
        pair.update_source(source_index);
        Ok(pair)
    }

    /// Takes a newer survey of the source. The caller has checked that it was not restored.
    pub(super) fn update_source(&mut self, mut source_index: SourceIndex) {
        if !self.has_seq_nos {
            source_index.shards.clear();
        }
        self.saved.sources = source_index.identities();
        for shard in &source_index.shards {
            let known =
                self.saved.shards.entry(shard.name()).or_insert_with(|| ShardState::unread(shard));
            known.end = shard.end();
        }
        self.source_index = source_index;
        self.is_caught_up = false;
    }

    /// Whether a survey shows nothing for this pair to do.
    pub(super) fn is_caught_up_with(&self, source_index: &SourceIndex) -> bool {
        self.is_caught_up
            && source_index.is_unchanged_since(&self.source_index)
            && self.definitions_version.as_ref() == Some(&source_index.definitions_version)
    }

    /// Forgets what was read, so that the next round compares everything.
    pub(super) fn start_anew(&mut self, journal: &Journal) {
        id_log::discard(&journal.id_log_folder(self.saved.id_log));
        self.saved = PairState {
            sources: self.source_index.identities(),
            target: self.target.identity(),
            target_writes: None,
            id_log: fastrand::u64(..),
            is_comparing: true,
            shards: self
                .source_index
                .shards
                .iter()
                .map(|shard| (shard.name(), ShardState::unread(shard)))
                .collect(),
        };
        self.id_logs.clear();
        self.deliveries.clear();
        self.proven.clear();
        self.is_caught_up = false;
    }

    /// The sequence number below which a shard's documents have all arrived.
    fn next_of(&self, shard: &Shard) -> u64 {
        self.saved.shards.get(&shard.name()).map_or(0, |known| known.next)
    }

    /// The id logs are made durable first, so that they cover whatever the save says has arrived.
    async fn save(&mut self, journal: &mut Journal) -> Result<()> {
        for (name, known) in &mut self.saved.shards {
            known.next = self.deliveries.get(name).map_or(known.next, |delivery| delivery.next());
            if let Some(id_log) = self.id_logs.get(name) {
                known.listed = id_log.sync().await?;
            }
        }
        journal.state.pairs.insert(self.source_index.name.clone(), self.saved.clone());
        journal.save().await
    }

    fn changes(&self, lanes: Vec<Lane>) -> Changes {
        let name = format!("{}/{}", self.config.from.client, self.source_index.name);
        Changes::new(name, lanes, self.whole_source.clone(), self.config.keep_versions)
    }

    fn pipeline(&self, source: impl Source + 'static, mode: Mode) -> Result<Pipeline> {
        let writer = Writer::new(&self.config, &self.target, mode, self.findings.clone())?;
        let strict = self.strict.clone().filter(|_| matches!(mode, Mode::Write | Mode::Mend));
        let writer = StrictSink::new(writer, self.config.to.unstoppable(), strict);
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
        journal: &mut Journal,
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
                self.save(journal).await?;
            }
            self.save(journal).await
        };
        let report = tokio::try_join!(run, saves)?.0?;
        if report.filtered() + report.counts().emitted() > 0 {
            self.start_anew(journal);
            self.save(journal).await?;
            return Err(writer::changes_keys());
        }
        Ok(report)
    }
}
