//! Reads one index's changes for a restore point: its writes, and then its deletes.
//!
//! The tracker's ledger is made for each run from the parts' lists of keys. A job that resumes adds
//! the lists of the parts that it has stored, and so finds all its deletes again.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::search::Key;
use es_pipe_core::plumbing::spawn_blocking;
use es_pipe_core::{Batch, Error, ErrorKind, Result, Source, SourceContext};
use es_pipe_sources::changes::{
    Baseline, Deletes, ROUND_EVERY, SourceIndex, Tracker, Writes, WrittenPage, survey,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::keys::{Keys, LastWrite};
use super::live::Outdated;
use super::manifest::{Index, Part, check_present};
use super::position::Position;
use super::sink::BackupSettings;
use super::tracking::{Start, TrackedIndex};
use super::versions::Versions;

/// What goes before an index's name in a checkpoint. No index has a `/` in its own.
pub(super) const PARTITION: &str = "changes/";
/// How often an index's writes are read again, while they come faster than they are read.
const MOST_ROUNDS: u32 = 60;
/// How often one run begins an index anew.
const MOST_BASES: u32 = 3;

/// What all the indices of a run have in common.
pub(super) struct Surroundings {
    pub(super) settings: BackupSettings,
    pub(super) cluster: Cluster,
    pub(super) context: SourceContext,
    pub(super) start: Arc<Start>,
    /// Those in the folders that the latest point needs.
    pub(super) files: BTreeMap<String, u64>,
}

/// What a checkpoint holds for an index.
#[derive(Serialize, Deserialize)]
struct Progress {
    /// The id of the point that is being made.
    point: String,
    position: Position,
    /// Whether it builds on the latest point. Otherwise it is a new base.
    inherits: bool,
    /// How many of the job's first lines are from before it began the index anew.
    void_lines: u64,
}

impl Surroundings {
    fn latest(&self, index: &str) -> Option<&Index> {
        self.start.latest.as_ref()?.indices.get(index)
    }

    fn resumed(&self, index: &str) -> &[Part] {
        self.start.resumed.get(index).map_or(&[], Vec::as_slice)
    }

    fn saved(&self, index: &str) -> Result<Option<Progress>> {
        let saved = self.context.position::<Progress>(&format!("{PARTITION}{index}"))?;
        Ok(saved.filter(|saved| saved.point == self.start.id))
    }

    /// Where to go on from, if the job or the latest point has read some of the index.
    fn progress(&self, index: &str) -> Result<Option<Progress>> {
        let inherited = self.latest(index).and_then(|latest| latest.position.clone());
        let inherited = inherited.filter(|_| !self.settings.is_full).map(|position| Progress {
            point: self.start.id.clone(),
            position,
            inherits: true,
            void_lines: lines_in(self.resumed(index)),
        });
        Ok(self.saved(index)?.or(inherited))
    }

    pub(super) fn unread_writes(&self, index: &SourceIndex) -> Result<u64> {
        let position = self.progress(&index.name)?.map(|progress| progress.position);
        let usable = position.filter(|position| position.reason_to_read_again(index).is_none());
        Ok(usable.unwrap_or_else(|| Position::unread(index)).reached(index).behind())
    }
}

fn lines_in(parts: &[Part]) -> u64 {
    parts.iter().map(|part| part.documents).sum()
}

pub(super) struct IndexReading {
    surroundings: Arc<Surroundings>,
    tracker: Tracker,
    progress: Progress,
    inherited: Vec<Part>,
    /// The job's lines for this index, over all its runs.
    own_lines: u64,
    /// `None` only while a blocking thread has it.
    versions: Option<Versions>,
    step: Step,
    rounds: u32,
    bases: u32,
}

enum Step {
    Begin,
    Writes(Writes),
    Deletes(Box<Deletes>),
    Done,
}

impl IndexReading {
    /// `None` if the index has had no write since the latest point, whose parts it then keeps.
    pub(super) async fn begin(
        tracker: Tracker,
        surroundings: Arc<Surroundings>,
    ) -> Result<Option<Self>> {
        let name = tracker.index.name.clone();
        let unread = Progress {
            point: surroundings.start.id.clone(),
            position: Position::unread(&tracker.index),
            inherits: false,
            void_lines: 0,
        };
        let mut changes = Self {
            own_lines: lines_in(surroundings.resumed(&name)),
            surroundings: Arc::clone(&surroundings),
            tracker,
            progress: unread,
            inherited: Vec::new(),
            versions: None,
            step: Step::Begin,
            rounds: 0,
            bases: 0,
        };
        let Some(progress) = surroundings.progress(&name)? else {
            return changes.begin_base().await.map(|()| Some(changes));
        };
        match changes.go_on_from(progress).await {
            Err(error) if error.kind() == ErrorKind::Input => {
                tracing::warn!("{name} is stored in full, since {error:#}");
                changes.begin_base().await?;
            }
            other => other?,
        }
        Ok((!matches!(changes.step, Step::Done)).then_some(changes))
    }

    /// The error is of kind `Input` if what is stored cannot be built on.
    async fn go_on_from(&mut self, progress: Progress) -> Result<()> {
        let surroundings = Arc::clone(&self.surroundings);
        let store = &surroundings.settings.store;
        let index = self.tracker.index.clone();
        if let Some(reason) = progress.position.reason_to_read_again(&index) {
            return Err(Error::new(ErrorKind::Input, reason));
        }
        if let Some(latest) = surroundings.latest(&index.name).filter(|_| progress.inherits) {
            self.inherited = latest.parts.clone();
        }
        check_present(&**store, &surroundings.files, self.inherited.iter().flat_map(Part::files))?;
        self.progress = progress;
        if surroundings.saved(&index.name)?.is_none() && self.progress.position.is_at_end_of(&index)
        {
            self.hand_over(Outdated::default(), None);
            return Ok(());
        }

        let inherited_lines = lines_in(&self.inherited);
        let void = inherited_lines..inherited_lines + self.progress.void_lines;
        let mut lists = (Baseline::new()?, Versions::new()?);
        let mut first_line = 0;
        for part in self.inherited.iter().chain(surroundings.resumed(&index.name)) {
            let keys = Keys::read(part, store).await?;
            let void = void.clone();
            let name = index.name.clone();
            let enter = move || {
                let (baseline, versions) = &mut lists;
                keys.for_each_live(|line, LastWrite { shard, seq_no }, key| {
                    if void.contains(&(first_line + line)) {
                        return Ok(());
                    }
                    baseline.add(&format!("{name}/{shard}"), seq_no, key)?;
                    versions.add(key, Some(first_line + line))
                })?;
                Ok::<_, Error>(lists)
            };
            lists = spawn_blocking(enter).await??;
            first_line += part.documents;
        }
        let (baseline, versions) = lists;
        self.versions = Some(versions);
        self.tracker.preload(&self.progress.position.reached(&index).shards, baseline).await
    }

    /// Sets aside all that is stored of the index, and reads it from its start.
    async fn begin_base(&mut self) -> Result<()> {
        self.tracker.discard();
        self.tracker.start_anew();
        self.tracker.open_id_logs().await?;
        self.progress.position = Position::unread(&self.tracker.index);
        self.progress.inherits = false;
        self.progress.void_lines = self.own_lines;
        self.inherited.clear();
        self.versions = Some(Versions::new()?);
        self.step = Step::Begin;
        self.bases += 1;
        Ok(())
    }

    /// Goes back to the writes, with a newer survey. `flaw` says why what was read cannot be trusted.
    async fn begin_again(&mut self, now: SourceIndex, flaw: Option<&str>) -> Result<()> {
        let name = now.name.clone();
        self.tracker.update(now);
        self.tracker.refresh().await?;
        self.step = Step::Begin;
        match flaw {
            None => Ok(()),
            Some(flaw) if self.bases >= MOST_BASES => {
                let message =
                    format!("{name} was read in full {MOST_BASES} times, and again {flaw}");
                Err(Error::new(ErrorKind::Input, message))
            }
            Some(flaw) => {
                tracing::warn!("{name} is stored in full, since {flaw}");
                self.begin_base().await
            }
        }
    }

    /// `None` once the index is read, and handed over to the sink.
    pub(super) async fn next(&mut self) -> Result<Option<Batch>> {
        loop {
            match &mut self.step {
                Step::Begin => {
                    let mut writes = self.tracker.writes();
                    writes.open(&self.surroundings.context).await?;
                    self.step = Step::Writes(writes);
                }
                Step::Writes(writes) => match writes.next_page().await? {
                    Some(page) => return self.take_writes(page).await.map(Some),
                    None => self.end_writes().await?,
                },
                Step::Deletes(deletes) => match deletes.read().await {
                    Ok(Some(batch)) => return self.take_deletes(batch).await.map(Some),
                    Err(error) if error.kind() != ErrorKind::JobChanged => return Err(error),
                    // The last survey finds a changed history too.
                    _ => {
                        let has_met_unknown = deletes.has_met_unknown_documents()();
                        self.end_deletes(has_met_unknown).await?;
                    }
                },
                Step::Done => return Ok(None),
            }
        }
    }

    async fn take_writes(&mut self, page: WrittenPage) -> Result<Batch> {
        let shards = &self.tracker.index.shards;
        let shard = shards.iter().find(|it| it.name() == page.shard).map_or(0, |it| it.number);
        let before = self.progress.position.next_of(shard);
        let next = page.next.unwrap_or(before);
        self.progress.position.advance(shard, next);
        let mut batch = page.pass_on();
        for item in batch.take_items() {
            match item {
                Ok(mut record) => {
                    let seq_no = record.location().line().unwrap_or_default();
                    record.attach(LastWrite { shard, seq_no });
                    batch.push(record);
                }
                Err(rejection) => batch.reject(rejection),
            }
        }
        self.take(batch.covering(next.saturating_sub(before))).await
    }

    async fn take_deletes(&mut self, mut batch: Batch) -> Result<Batch> {
        // The ledger ends with the run, so it need not wait for the sink.
        if let Some(delivered) = batch.take_on_delivered() {
            delivered(&[]);
        }
        self.take(batch.covering(0)).await
    }

    /// Notes the batch's keys, and gives it its position.
    async fn take(&mut self, batch: Batch) -> Result<Batch> {
        let mut line = lines_in(&self.inherited) + self.own_lines;
        self.own_lines += batch.records().filter(|record| !record.is_delete()).count() as u64;
        let mut versions = self.take_versions()?;
        let note = move || {
            for record in batch.records() {
                versions.add(&Key::of(record), (!record.is_delete()).then_some(line))?;
                line += u64::from(!record.is_delete());
            }
            Ok::<_, Error>((batch, versions))
        };
        let (batch, versions) = spawn_blocking(note).await??;
        self.versions = Some(versions);
        let partition = format!("{PARTITION}{}", self.tracker.index.name);
        Ok(batch.in_partition(partition).at(json!(self.progress)))
    }

    fn take_versions(&mut self) -> Result<Versions> {
        self.versions.take().ok_or_else(|| Error::other("the source was read after it had failed"))
    }

    /// Until the reading has caught up, it may lack a document that was updated before its turn.
    async fn end_writes(&mut self) -> Result<()> {
        self.tracker.sync().await?;
        if !self.tracker.was_cut_short() {
            self.step = Step::Deletes(Box::new(self.tracker.deletes()));
            return Ok(());
        }
        self.rounds += 1;
        if self.rounds > MOST_ROUNDS {
            let name = &self.tracker.index.name;
            let message =
                format!("{name} is written faster than it is read; try at a quieter time");
            return Err(Error::new(ErrorKind::Input, message));
        }
        tokio::time::sleep(ROUND_EVERY).await;
        let now = survey::again(&self.surroundings.cluster, &self.tracker.index).await?;
        let flaw = self.progress.position.reason_to_read_again(&now);
        self.begin_again(now, flaw).await
    }

    async fn end_deletes(&mut self, has_met_unknown: bool) -> Result<()> {
        let documents = self.tracker.lists_every_document().await?;
        // Asked last, so that it vouches for all that was read.
        let now = survey::again(&self.surroundings.cluster, &self.tracker.index).await?;
        let is_quiet = self.progress.position.is_at_end_of(&now);
        let is_miscounted = has_met_unknown || (is_quiet && documents.is_none());
        let flaw = self.progress.position.reason_to_read_again(&now);
        let flaw = flaw.or(is_miscounted.then_some("its count is not that of the stored ids"));
        if flaw.is_some() {
            return self.begin_again(now, flaw).await;
        }
        let documents = documents.filter(|_| is_quiet);
        let versions = self.take_versions()?;
        let outdated = match documents == Some(versions.lines()) {
            true => Outdated::default(),
            false => spawn_blocking(move || versions.outdated()).await??,
        };
        self.hand_over(outdated, documents);
        Ok(())
    }

    fn hand_over(&mut self, mut outdated: Outdated, documents: Option<u64>) {
        let first_own = lines_in(&self.inherited);
        for line in first_own..first_own + self.progress.void_lines {
            outdated.insert(line);
        }
        let index = TrackedIndex {
            position: self.progress.position.clone(),
            inherited: std::mem::take(&mut self.inherited),
            own_lines: self.own_lines,
            outdated,
            documents,
        };
        let name = self.tracker.index.name.clone();
        self.surroundings.settings.tracking.lock().indices.insert(name, index);
        self.tracker.discard();
        self.step = Step::Done;
    }
}
