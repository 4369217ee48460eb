//! An opened source: it reads one part after another, and replaces a snapshot that is lost.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use es_pipe_core::{Batch, Error, ErrorKind, Location, Result, SourceContext};
use serde_json::{Value, json};

use super::builder::Options;
use super::cursor::{Cursor, Kind, Step};
use super::lane::{Search, Slice};
use super::order::{Order, SortValues, Unit};
use super::page::Hit;
use super::paging::Paging;
use super::pass::Pass;
use super::plan::{self, Part};
use super::position::{LaneProgress, Position};
use super::query::follows_the_clock;
use super::share::is_in_share;
use super::snapshot::Snapshot;
use super::survey::{Survey, Surveyor};

/// So many snapshots in a row may be lost before any of them gives a document.
const MAX_LOSSES: u32 = 8;
/// A lane has a page in flight while the last one is read, and ties may be kept back.
const PAGES_HELD: usize = 3;

#[derive(Debug)]
pub(super) struct Reading {
    options: Arc<Options>,
    name: Arc<str>,
    context: SourceContext,
    survey: Survey,
    filters: Vec<Value>,
    start: SortValues,
    paging: Arc<Mutex<Paging>>,
    positions: BTreeMap<String, Position>,
    /// The documents that the job has yielded in all its runs.
    taken: u64,
    parts: VecDeque<Part>,
    /// These three are for the first of the parts.
    cursor: Option<Cursor>,
    snapshot: Option<Arc<Snapshot>>,
    pass: Option<Pass>,
    losses: u32,
}

impl Reading {
    pub(super) async fn open(options: Arc<Options>, context: &SourceContext) -> Result<Self> {
        if options.limit.is_some() && !context.shard().is_whole() {
            return Err(Error::usage("shards cannot share a limit; drop --limit or --shard"));
        }
        let surveyor = Surveyor { options: &options, retry: context.retry_policy() };
        let survey = surveyor.survey().await?;
        let order = Arc::new(Order::new(&options.sort, |field| survey.types_of(field)));
        if !order.is_empty() {
            surveyor.check_sort(&order).await?;
        }
        let mut positions = BTreeMap::<String, Position>::new();
        for partition in context.partitions() {
            positions
                .insert(partition.to_owned(), context.position(partition)?.unwrap_or_default());
        }
        let limit = options.limit.filter(|_| options.search_after.is_empty());
        let limit = limit.and_then(|limit| usize::try_from(limit.max(1)).ok());
        let mut most = options.page_size.min(limit.unwrap_or(usize::MAX));
        if context.is_checkpointed() {
            most = most.min(context.batch_records());
        }
        let reading = Self {
            name: options.name().into(),
            context: context.clone(),
            filters: surveyor.filters(&survey, &order).await?,
            start: order.start(&options.search_after),
            paging: Arc::new(Mutex::new(Paging::new(most))),
            taken: positions.values().map(|position| position.taken).sum(),
            positions,
            parts: plan::parts(&options, &survey, &order, context)?,
            survey,
            options,
            cursor: None,
            snapshot: None,
            pass: None,
            losses: 0,
        };
        let left = reading.count_what_is_left().await?;
        context.expect_work(left);
        if left > 0 {
            reading.warn_about_the_sort(&order);
        }
        Ok(reading)
    }

    fn surveyor(&self) -> Surveyor<'_> {
        Surveyor { options: &self.options, retry: self.context.retry_policy() }
    }

    /// An estimate for progress. It also shows a bad query or a dead shard before the sink opens.
    async fn count_what_is_left(&self) -> Result<u64> {
        let mut filters = self.filters.clone();
        let mut taken = self.taken;
        if let Some(part) = self.parts.front()
            && let Some(value) = self.cursor_for(part)?.first_value()
        {
            filters.extend(part.order.onward_from(value));
            taken = 0;
        }
        let page = self.surveyor().count(&self.options.indices, all_of(filters)).await?;
        let share = page.total.unwrap_or(0).div_ceil(self.context.shard().count().into());
        Ok(if self.parts.is_empty() { 0 } else { share.saturating_sub(taken).min(self.room()) })
    }

    fn warn_about_the_sort(&self, order: &Order) {
        match order.position_field() {
            Some(field) if order.first_unit() == Unit::Unmapped => {
                let name = &self.name;
                tracing::warn!("{name} has no field {field:?} to sort by; check its spelling");
            }
            None if self.context.is_checkpointed() => tracing::warn!(
                "without --sort on a time or number field, an interrupted job continues only while \
                 the server keeps its snapshot, and otherwise reads the unfinished {} again",
                if order.is_empty() { "index" } else { "input" }
            ),
            _ => {}
        }
    }

    fn room(&self) -> u64 {
        self.options.limit.map_or(u64::MAX, |limit| limit.saturating_sub(self.taken))
    }

    fn page_bytes(&self) -> usize {
        self.context.read_ahead_bytes() / PAGES_HELD
    }

    fn cursor_for(&self, part: &Part) -> Result<Cursor> {
        let position = self.positions.get(&part.partition).cloned().unwrap_or_default();
        let (order, start) = (Arc::clone(&part.order), self.start.clone());
        Cursor::new(part.kind, order, start, position, self.page_bytes())
    }

    pub(super) async fn next(&mut self) -> Result<Option<Batch>> {
        while self.room() > 0 && !self.parts.is_empty() {
            let mut cursor = match self.cursor.take() {
                Some(cursor) => cursor,
                None => self.cursor_for(&self.parts[0])?,
            };
            let (step, is_last) = match self.step(&mut cursor).await {
                Ok(stepped) => stepped,
                Err(error) => {
                    self.recover(error, &mut cursor).await?;
                    self.cursor = Some(cursor);
                    continue;
                }
            };
            self.taken += step.hits.len() as u64;
            let batch = self.batch(step).await?;
            if is_last {
                self.end_pass().await;
                let finished = self.parts.pop_front().map(|part| part.partition);
                self.positions.extend(finished.map(|name| (name, cursor.position().clone())));
            } else {
                self.cursor = Some(cursor);
            }
            if !batch.is_empty() || batch.position().is_some() {
                self.losses = 0;
                return Ok(Some(batch));
            }
        }
        self.end_pass().await;
        Ok(None)
    }

    /// The next hits, and whether they end the part.
    async fn step(&mut self, cursor: &mut Cursor) -> Result<(Step, bool)> {
        let mut pass = match self.pass.take() {
            Some(pass) => pass,
            None => self.start_pass(cursor).await?,
        };
        let hits = self.keep_our_share(pass.next().await?, pass.is_shared_by_the_server())?;
        let (step, is_last) = (cursor.take(hits, pass.place(), self.room()), pass.is_finished());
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
        let name = &self.name;
        if self.losses > MAX_LOSSES {
            let message = format!("lost {} snapshots of {name} in a row", self.losses);
            return Err(error.context(message).with_kind(ErrorKind::RetriesSpent));
        }
        if cursor.rewind() {
            tracing::info!("continuing on a new snapshot of {name}: {error:#}");
            return Ok(());
        }
        Err(error.context(match self.parts[0].kind {
            Kind::Whole => format!(
                "lost the snapshot of {name} (with --sort on a time or number field, a new one \
                 could take over)"
            ),
            _ => format!("lost the snapshot of {name} among documents with one sort value"),
        }))
    }

    async fn start_pass(&mut self, cursor: &Cursor) -> Result<Pass> {
        let snapshot = Snapshot::new(self.options.client.clone());
        self.snapshot = Some(Arc::clone(&snapshot));
        let (options, survey, part) = (&self.options, &self.survey, &self.parts[0]);
        let keep_alive = options.keep_alive;

        let mut filters = self.filters.clone();
        // A point in time works `now` out afresh for each page, where a scroll keeps its query.
        let api = survey.pit.filter(|_| !filters.iter().any(follows_the_clock));
        filters.extend(part.filter.clone());
        filters.extend(cursor.first_value().and_then(|value| part.order.onward_from(value)));

        let fresh = |slice| (slice, LaneProgress::default());
        let share = self.context.shard();
        let lanes: Vec<(Slice, LaneProgress)> = if let Some(within) = &cursor.position().within {
            let lost = || Error::new(ErrorKind::SnapshotLost, "the server has no points in time");
            snapshot.use_pit(api.ok_or_else(lost)?, within.pit.clone());
            part.slices(within.lanes.len() as u32).into_iter().zip(within.lanes.clone()).collect()
        } else if !share.is_whole()
            && let Some(slices) = part.slices_of_share(share, survey, self.surveyor()).await?
        {
            slices.into_iter().map(fresh).collect()
        } else {
            if let Some(api) = api {
                let open = || snapshot.open_pit(api, &part.expression, keep_alive);
                self.context.retry_policy().run(open).await?;
            }
            part.slices(options.slices).into_iter().map(fresh).collect()
        };

        let search = Search {
            client: options.client.clone(),
            retry: self.context.retry_policy().clone(),
            snapshot,
            paging: Arc::clone(&self.paging),
            page_bytes: self.page_bytes() / lanes.len().max(1),
            keep_alive,
            query: all_of(filters),
            order: Arc::clone(&part.order),
            several_indices: !options.sort.is_empty() && part.indices != [part.expression.as_str()],
            ask_for_vectors: survey.ask_for_vectors,
        };
        Ok(Pass::start(search, lanes))
    }

    fn keep_our_share(&self, mut hits: Vec<Hit>, by_the_server: bool) -> Result<Vec<Hit>> {
        let (share, all) = (self.context.shard(), hits.len());
        if share.is_whole() {
            return Ok(hits);
        }
        hits.retain(|hit| is_in_share(&hit.id, share));
        if !by_the_server {
            // A slice would keep the other shares' documents in memory too.
            for source in hits.iter_mut().filter_map(|hit| hit.source.as_mut()) {
                *source = Bytes::copy_from_slice(source);
            }
        } else if hits.len() < all {
            let message = format!(
                "{} slices its documents in an unknown way, so shards would miss some; run \
                 without --shard",
                self.name
            );
            return Err(Error::new(ErrorKind::Input, message));
        }
        Ok(hits)
    }

    async fn batch(&self, Step { hits, position }: Step) -> Result<Batch> {
        let part = &self.parts[0];
        let timed_by = (part.kind == Kind::ByValue).then(|| Arc::clone(&part.order));
        let location = Location::new(Arc::clone(&self.name), 0);
        let convert = move || {
            let record = |hit: Hit| {
                let time = timed_by.as_ref().and_then(|order| order.time(&hit.sort));
                hit.into_record(time, location.clone())
            };
            hits.into_iter().map(record).collect::<Batch>()
        };
        let batch = tokio::task::spawn_blocking(convert).await?.in_partition(&part.partition);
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

fn all_of(filters: Vec<Value>) -> Value {
    match filters.is_empty() {
        true => json!({"match_all": {}}),
        // Not `filter`, since a sort may be by the query's score.
        false => json!({"bool": {"must": filters}}),
    }
}
