//! An opened source: it reads one part after another, and replaces a snapshot that is lost.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use es_pipe_core::{Batch, Error, ErrorKind, Location, Remedy, Result, SourceContext};

use super::bookmark::Bookmark;
use super::cursor::{Cursor, PartKind, Step};
use super::history::{self, Bookmarks, HISTORY, History};
use super::hit::Hit;
use super::options::Options;
use super::pass::{Pass, Selection};
use super::plan::{self, Part};
use super::round::{self, Round};
use super::scope::ReadScope;
use super::snapshot::Snapshot;
use super::unread::ReadStatus;
use super::{gaps, refresh, warnings};

/// So many snapshots in a row may be lost before any of them gives a document.
const MAX_LOSSES: u32 = 8;

#[derive(Debug)]
pub(super) struct IndexReader {
    scope: ReadScope,
    /// `None` without a checkpoint, and while a job that has no history ends its point in time.
    round: Option<Round>,
    stage: Stage,
    bookmarks: Bookmarks,
    /// The documents that the job has yielded in all its runs.
    taken: u64,
    parts: VecDeque<Part>,
    /// These three are for the first of the parts.
    cursor: Option<Cursor>,
    snapshot: Option<Arc<Snapshot>>,
    pass: Option<Pass>,
    /// Snapshots lost since the last document.
    losses: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Reading the rest of a killed run's point in time. A new round follows.
    EndingSavedPit,
    /// A round has begun, and its history must be saved ahead of its documents.
    SavingHistory,
    Reading,
}

impl IndexReader {
    pub(super) async fn open(options: Arc<Options>, context: &SourceContext) -> Result<Self> {
        if options.limit.is_some() && !context.shard().is_whole() {
            let error = Error::usage("shards cannot share a limit");
            return Err(error
                .with_remedy(Remedy::Unset("limit"))
                .with_remedy(Remedy::Unset("shard")));
        }
        let (history, bookmarks) = history::saved_in(context)?;
        let scope = ReadScope::survey(options, context).await?;
        warnings::about_closed_indices(&scope);
        gaps::warn(&scope.cluster, &scope.options).await?;
        let mut reader = Self {
            scope,
            round: None,
            stage: Stage::Reading,
            taken: bookmarks.values().map(|bookmark| bookmark.taken).sum(),
            bookmarks,
            parts: VecDeque::new(),
            cursor: None,
            snapshot: None,
            pass: None,
            losses: 0,
        };
        let has_pit = reader.bookmarks.values().any(|bookmark| bookmark.within.is_some());
        // The counts are an estimate for progress. They also show a bad query or a dead shard
        // before the sink opens.
        let left = if reader.room() == 0 {
            0
        } else if has_pit {
            reader.resume_saved_pit(history)?;
            reader.count_share().await?.saturating_sub(reader.taken)
        } else if context.is_checkpointed() || !reader.bookmarks.is_empty() {
            reader.begin_round(history).await?
        } else {
            refresh::show_latest_writes(&reader.scope).await?;
            reader.parts = plan::parts(&reader.scope, &reader.everything()).into();
            reader.count_share().await?
        };
        context.expect_work(left.min(reader.room()));
        if left > 0 {
            warnings::about_the_sort(&reader.scope);
        }
        Ok(reader)
    }

    /// Whether a file must say which index each document is from, since two may have one id.
    pub(super) fn shows_indices(&self) -> bool {
        self.scope.survey.indices.len() > 1 && !self.scope.context.has_first_defaults()
    }

    fn everything(&self) -> BTreeMap<String, BTreeSet<Option<u32>>> {
        self.scope.survey.indices.iter().map(|index| (index.clone(), [None].into())).collect()
    }

    async fn count_share(&self) -> Result<u64> {
        let total = self.scope.count(self.scope.filters(None)).await?;
        Ok(total.div_ceil(self.scope.context.shard().count().into()))
    }

    fn resume_saved_pit(&mut self, history: Option<History>) -> Result<()> {
        self.round = history.map(|history| Round::resume(&self.scope, history)).transpose()?;
        let mut due = self.round.as_ref().map_or_else(|| self.everything(), |r| r.due.clone());
        let in_pit = self.bookmarks.iter().filter(|(_, bookmark)| bookmark.within.is_some());
        let in_pit: Vec<_> = in_pit.map(|(partition, _)| partition.clone()).collect();
        if self.round.is_none() && self.scope.order.is_empty() {
            // Without a history, this is the only sign of an unfinished index.
            for index in in_pit.iter().filter(|index| !self.scope.survey.has_index(index)) {
                round::accept(
                    &self.scope,
                    &[format!("{index} is gone, and was not read to its end")],
                )?;
                due.insert(index.clone(), BTreeSet::new());
            }
        }
        let is_in_pit =
            |part: &Part| part.kind != PartKind::ByValue && in_pit.contains(&part.partition);
        self.parts = plan::parts(&self.scope, &due).into_iter().filter(is_in_pit).collect();
        if self.parts.len() < in_pit.len() {
            return Err(Error::new(ErrorKind::SnapshotLost, "the saved snapshot has another sort"));
        }
        self.stage = Stage::EndingSavedPit;
        Ok(())
    }

    /// Returns an estimate of the documents that the round has to read.
    async fn begin_round(&mut self, history: Option<History>) -> Result<u64> {
        let round = Round::begin(&self.scope, history, &self.bookmarks).await?;
        let due: u64 = round.history.indices.values().map(|index| index.due).sum();
        self.parts = plan::parts(&self.scope, &round.due).into();
        self.round = Some(round);
        self.stage = Stage::SavingHistory;
        Ok(due.div_ceil(self.scope.context.shard().count().into()))
    }

    /// How many more documents the limit allows.
    fn room(&self) -> u64 {
        self.scope.options.limit.map_or(u64::MAX, |limit| limit.saturating_sub(self.taken))
    }

    fn cursor_for(&self, part: &Part) -> Result<Cursor> {
        let round = self.round.as_ref().map_or(0, |round| round.history.round);
        let saved = self.bookmarks.get(&part.partition);
        let bookmark = saved.unwrap_or(&Bookmark::default()).in_round(round);
        let start = self.scope.start.clone();
        Cursor::new(part.kind, Arc::clone(&part.order), start, bookmark, self.scope.page_bytes())
    }

    pub(super) async fn next(&mut self) -> Result<Option<Batch>> {
        while self.room() > 0 {
            let batch = match (self.stage, &self.round) {
                (Stage::SavingHistory, Some(round)) => {
                    self.stage = Stage::Reading;
                    Batch::new().in_partition(HISTORY).at(serde_json::to_value(&round.history)?)
                }
                _ if !self.parts.is_empty() => self.read_on().await?,
                (Stage::EndingSavedPit, _) => {
                    let ReadScope { options, context, .. } = &self.scope;
                    self.scope = ReadScope::survey(Arc::clone(options), context).await?;
                    let history = self.round.take().map(|round| round.history);
                    self.begin_round(history).await?;
                    continue;
                }
                _ => break,
            };
            if !batch.is_empty() || batch.position().is_some() {
                self.losses = 0;
                return Ok(Some(batch));
            }
        }
        self.end_pass().await;
        Ok(None)
    }

    /// One step through the first of the parts, which may give nothing.
    async fn read_on(&mut self) -> Result<Batch> {
        let mut cursor = match self.cursor.take() {
            Some(cursor) => cursor,
            None => self.cursor_for(&self.parts[0])?,
        };
        let (step, is_last) = match self.step(&mut cursor).await {
            Ok(stepped) => stepped,
            Err(error) => {
                self.recover(error, &mut cursor).await?;
                self.cursor = Some(cursor);
                return Ok(Batch::new());
            }
        };
        self.taken += step.hits.len() as u64;
        let batch = self.batch(step).await?;
        if is_last {
            self.end_pass().await;
            let finished = self.parts.pop_front().map(|part| part.partition);
            self.bookmarks.extend(finished.map(|name| (name, cursor.position().clone())));
        } else {
            self.cursor = Some(cursor);
        }
        Ok(batch)
    }

    /// The next hits, and whether they end the part.
    async fn step(&mut self, cursor: &mut Cursor) -> Result<(Step, bool)> {
        let mut pass = match self.pass.take() {
            Some(pass) => pass,
            None => self.start_pass(cursor).await?,
        };
        let mut hits = pass.next().await?;
        if let Some(Round { filter, .. }) = &self.round {
            let statuses = hits.iter().map(|hit| filter.status_of(hit, self.parts[0].kind));
            let mut statuses = statuses.collect::<Result<Vec<_>>>()?.into_iter();
            hits.retain(|_| statuses.next() == Some(ReadStatus::Due));
        }
        let step = cursor.take(hits, pass.progress(), self.room());
        let is_last = pass.is_finished();
        self.pass = Some(pass);
        Ok((step, is_last))
    }

    /// Succeeds if a new snapshot can take over. Otherwise the runner may still go back to a save.
    async fn recover(&mut self, error: Error, cursor: &mut Cursor) -> Result<()> {
        if error.kind() != ErrorKind::SnapshotLost {
            return Err(error);
        }
        self.end_pass().await;
        self.losses += 1;
        let name = self.scope.options.name();
        if self.losses > MAX_LOSSES {
            let message = format!("lost {} snapshots of {name} in a row", self.losses);
            return Err(error.context(message).with_kind(ErrorKind::RetriesSpent));
        }
        if cursor.rewind() {
            tracing::info!("continuing on a new snapshot of {name}: {error:#}");
            return Ok(());
        }
        Err(error.context(match self.parts[0].kind {
            PartKind::Whole => format!(
                "lost the snapshot of {name} (with a sort on a time or number field, a new one \
                 could take over)"
            ),
            _ => format!("lost the snapshot of {name} among documents with one sort value"),
        }))
    }

    async fn start_pass(&mut self, cursor: &Cursor) -> Result<Pass> {
        let snapshot = Snapshot::new(self.scope.options.client.clone());
        self.snapshot = Some(Arc::clone(&snapshot));
        let scope = &self.scope;
        let part = &self.parts[0];
        let round = self.round.as_ref();
        let filters = |shard| {
            let mut filters = scope.filters(round.and_then(|round| round.history.until));
            filters.extend(cursor.first_value().and_then(|value| part.order.onward_from(value)));
            filters.extend(round.map(|round| round.filter.unread(&part.indices, shard)));
            filters
        };
        let members = round.map(|round| round.filter.search_members()).unwrap_or_default();
        let selection = Selection { filters: &filters, members };
        let saved = cursor.position();
        let mut pass =
            Pass::start(scope, part, &snapshot, selection, saved.within.as_ref()).await?;
        if saved.within.is_none() {
            pass.first_pages().await?;
            part.check_none_has_left(scope).await?;
        }
        Ok(pass)
    }

    async fn batch(&self, Step { hits, position }: Step) -> Result<Batch> {
        let part = &self.parts[0];
        let timed_by = (part.kind == PartKind::ByValue).then(|| Arc::clone(&part.order));
        let location = Location::new(self.scope.options.name(), 0);
        let convert = move || {
            let record = |hit: Hit| {
                let time = timed_by.as_ref().and_then(|order| order.time(&hit.sort));
                hit.into_record(time, location.clone())
            };
            hits.into_iter().map(record).collect::<Batch>()
        };
        let batch =
            es_pipe_core::plumbing::spawn_blocking(convert).await?.in_partition(&part.partition);
        Ok(match position {
            Some(position) if position.within.is_some() => batch.at_provisional(&position),
            Some(position) => batch.at(&position),
            None => batch,
        })
    }

    /// Stops the lanes and frees the snapshot.
    pub(super) async fn end_pass(&mut self) {
        self.pass = None;
        if let Some(snapshot) = &self.snapshot {
            snapshot.close().await;
        }
        self.snapshot = None;
    }
}
