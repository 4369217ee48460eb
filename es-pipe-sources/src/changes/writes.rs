//! Each shard's documents, in the order of their last writes.
//!
//! A page is a search for a range of sequence numbers. It needs no snapshot, since a document only
//! ever moves to a higher sequence number, where a later page finds it.
//!
//! The documents of a shrunk index keep the numbers that they had in their old shards, so several
//! may share one. A page has all of those, or none.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use es_pipe_client::cluster::search::{Answer, Hit, Key, PageSizer, Scope, seq_no_range};
use es_pipe_client::cluster::shards::Shard;
use es_pipe_core::{
    Batch, Error, ErrorKind, Location, Record, Rejection, Result, Source, SourceContext,
    SourceInfo, async_trait,
};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::Tracker;
use super::id_log::IdLog;

/// A lane reads up to this many documents past the global checkpoint, where a document that is
/// updated all the time always is. The next round reads them again, so it is left any more.
const MOST_AHEAD: u64 = 20_000;

/// How far one lane's documents have been delivered.
#[derive(Debug, Default)]
pub(super) struct Delivery {
    next: AtomicU64,
    /// A document was rejected, so `next` stays put and the next run reads that document again.
    has_rejection: AtomicBool,
    is_cut_short: AtomicBool,
}

impl Delivery {
    /// Every document with a lower sequence number has arrived.
    pub(super) fn next(&self) -> u64 {
        self.next.load(Ordering::Acquire)
    }

    /// Whether the reading ended before it had caught up with the writes.
    pub(super) fn is_cut_short(&self) -> bool {
        self.is_cut_short.load(Ordering::Acquire)
    }
}

/// What is left to read of one shard.
pub(super) struct Lane {
    shard: String,
    scope: Scope,
    seq_nos: Range<u64>,
    /// Where the ids are recorded. A lane that has a log reads on past the end of `seq_nos`.
    id_log: Option<IdLog>,
    read_ahead: u64,
    /// The sequence numbers per live document in the last page. Updates and deletes raise it.
    seq_nos_per_hit: u64,
    delivery: Arc<Delivery>,
}

impl Lane {
    pub(super) fn new(
        tracker: &Tracker,
        shard: &Shard,
        seq_nos: Range<u64>,
        id_log: Option<IdLog>,
    ) -> Self {
        let scope = tracker.index.scope_of(shard, &tracker.cluster);
        let delivery = Arc::new(Delivery { next: seq_nos.start.into(), ..Delivery::default() });
        Self {
            shard: shard.name(),
            scope,
            seq_nos,
            id_log,
            read_ahead: 0,
            seq_nos_per_hit: 1,
            delivery,
        }
    }

    pub(super) fn delivery(&self) -> Arc<Delivery> {
        Arc::clone(&self.delivery)
    }

    /// Where a page of `size` hits should end. A search costs as much as its range has documents.
    fn page_end(&self, size: usize) -> Option<u64> {
        let Range { start, end } = self.seq_nos;
        (start < end).then(|| {
            end.min(start.saturating_add(self.seq_nos_per_hit.saturating_mul(size as u64)))
        })
    }

    /// Moves past a page, and says whether there is more to read.
    fn advance(&mut self, page: &Answer, size: usize, end: Option<u64>) -> bool {
        let read = page.hits.len() as u64;
        let last = page.hits.last().and_then(|hit| hit.seq_no);
        let after_last = last.map_or(self.seq_nos.start, |last| last + 1);
        self.seq_nos.start = end.filter(|_| read == page.total).unwrap_or(after_last);
        if end.is_none() {
            self.read_ahead += read;
            let is_too_many = self.read_ahead + (page.total - read) > MOST_AHEAD;
            self.delivery.is_cut_short.store(read < page.total && is_too_many, Ordering::Release);
            return read < page.total && !is_too_many;
        }
        let wanted = self.seq_nos_per_hit.saturating_mul(size as u64).div_ceil(page.total.max(1));
        self.seq_nos_per_hit = wanted.clamp(1, self.seq_nos_per_hit.saturating_mul(16));
        !self.seq_nos.is_empty() || self.id_log.is_some()
    }
}

/// A source of documents, which a [`Tracker`] gives.
pub struct Writes {
    naming: Naming,
    lanes: VecDeque<Lane>,
    pager: Pager,
    /// The search for the next page. The server works on it while the last page is handled.
    searching: JoinSet<Result<Fetched>>,
}

/// Searches for a lane's next page.
#[derive(Clone)]
struct Pager {
    whole_source: Value,
    with_versions: bool,
    page_bytes: usize,
    sizer: PageSizer,
}

/// The end of a search, which gives back the lane and the pager that it took.
struct Fetched {
    lane: Lane,
    pager: Pager,
    page: Answer,
    /// How many hits were asked for.
    size: usize,
    /// Where the page's range ends.
    end: Option<u64>,
}

/// Documents of one shard. The line of each record's location is its sequence number.
#[derive(Debug)]
pub struct WrittenPage {
    pub batch: Batch,
    /// The name of the shard.
    pub shard: String,
    /// The sequence number at which the shard goes on. It is `None` for a page past the global
    /// checkpoint, which a failover may undo, and which the next round reads again.
    pub next: Option<u64>,
    delivery: Arc<Delivery>,
}

impl WrittenPage {
    /// The batch, which counts as passed on at once. This is for a reader whose own position waits
    /// for the delivery.
    pub fn pass_on(self) -> Batch {
        if let Some(next) = self.next {
            self.delivery.next.store(next, Ordering::Release);
        }
        self.batch
    }

    /// The batch, which counts as passed on once it is delivered with no rejection.
    fn await_delivery(self) -> Batch {
        let Self { batch, next, delivery, .. } = self;
        batch.on_delivered(move |rejections| {
            let had_rejection =
                delivery.has_rejection.fetch_or(!rejections.is_empty(), Ordering::AcqRel);
            if let Some(next) = next.filter(|_| !had_rejection && rejections.is_empty()) {
                delivery.next.store(next, Ordering::Release);
            }
        })
    }
}

/// What a source's records say of where they are from.
#[derive(Clone)]
pub(super) struct Naming {
    pub(super) input: Arc<str>,
    stream: Option<String>,
}

impl Naming {
    pub(super) fn of(tracker: &Tracker) -> Self {
        let name = &tracker.index.name;
        let input = format!("{}/{name}", tracker.cluster.client).into();
        Self { input, stream: tracker.index.is_stream.then(|| name.clone()) }
    }

    pub(super) fn record(&self, hit: Hit) -> Result<Record, Rejection> {
        let location = Location::new(Arc::clone(&self.input), hit.seq_no.unwrap_or_default());
        let version = hit.version;
        let mut record = hit.into_record(location)?;
        record.set_version(version);
        if let Some(stream) = &self.stream {
            record.set_backing_index(record.index().map(Into::into));
            record.set_index(Some(stream.clone()));
        }
        Ok(record)
    }
}

impl Writes {
    pub(super) fn new(tracker: &Tracker, lanes: Vec<Lane>) -> Self {
        let window = lanes.iter().map(|lane| lane.scope.window).min().unwrap_or(1);
        Self {
            naming: Naming::of(tracker),
            lanes: lanes.into(),
            pager: Pager {
                whole_source: tracker.whole_source.clone(),
                with_versions: tracker.with_versions,
                page_bytes: 1 << 20,
                sizer: PageSizer::new(window.min(tracker.page_size)),
            },
            searching: JoinSet::new(),
        }
    }

    /// Only enters the keys in the id logs, and gives empty batches.
    pub(super) fn without_documents(mut self) -> Self {
        self.pager.whole_source = false.into();
        self
    }

    /// Whether there is nothing more to read.
    pub fn is_done(&self) -> bool {
        self.lanes.is_empty() && self.searching.is_empty()
    }

    fn start_search(&mut self) {
        if self.searching.is_empty()
            && let Some(lane) = self.lanes.pop_front()
        {
            self.searching.spawn(self.pager.clone().fetch(lane).in_current_span());
        }
    }

    /// The shards take turns, so that the target's shards all have work.
    pub async fn next_page(&mut self) -> Result<Option<WrittenPage>> {
        self.start_search();
        let Some(fetched) = self.searching.join_next().await else { return Ok(None) };
        let Fetched { mut lane, pager, mut page, size, end } = fetched??;
        self.pager = pager;
        let wants_documents = self.pager.whole_source != false;
        let is_whole = !wants_documents || page.hits.iter().all(|hit| hit.source.is_some());
        let entries = entries(&page.hits, lane.seq_nos.start..end.unwrap_or(u64::MAX));
        let entries = entries.filter(|_| is_whole).ok_or_else(|| {
            let message = format!(
                "a page of {} lacks its documents or their sequence numbers",
                self.naming.input
            );
            Error::new(ErrorKind::Input, message)
        })?;
        if let Some(id_log) = &lane.id_log {
            let enter = id_log.with(move |lists| match end {
                Some(_) => lists.copied.add(entries.iter().map(|(seq_no, key)| (*seq_no, key))),
                None => lists.add_unsettled(entries.iter().map(|(_, key)| key)),
            });
            enter.await?;
        }
        let has_more = lane.advance(&page, size, end);
        let delivery = lane.delivery();
        let next = end.map(|_| lane.seq_nos.start);
        let shard = lane.shard.clone();
        if has_more {
            self.lanes.push_back(lane);
        }
        self.start_search();

        if !wants_documents {
            page.hits.clear();
        }
        let naming = self.naming.clone();
        let check = move || Batch::from_iter(page.hits.into_iter().map(|hit| naming.record(hit)));
        let batch = es_pipe_core::plumbing::spawn_blocking(check).await?;
        Ok(Some(WrittenPage { batch, shard, next, delivery }))
    }
}

impl Pager {
    async fn fetch(mut self, lane: Lane) -> Result<Fetched> {
        let (page, size, end) = loop {
            let size = self.sizer.size(self.page_bytes);
            let end = lane.page_end(size);
            let limit = PageSizer::reply_limit(size, self.page_bytes);
            let mut page =
                match lane.scope.hits(self.search(lane.seq_nos.start, end), size, limit).await {
                    Err(error) if error.kind() == ErrorKind::TooLarge && size > 1 => {
                        self.sizer.overflowed(size, self.page_bytes);
                        continue;
                    }
                    page => page?,
                };
            self.sizer.saw(page.hits.len(), page.bytes);
            let is_cut = end.is_some() && (page.hits.len() as u64) < page.total;
            let Some(last) = page.hits.last().and_then(|hit| hit.seq_no).filter(|_| is_cut) else {
                break (page, size, end);
            };
            page.hits.retain(|hit| hit.seq_no != Some(last));
            if !page.hits.is_empty() {
                break (page, size, end);
            }
            let end = Some(last + 1);
            let limit = PageSizer::reply_limit(1, self.page_bytes);
            let page = lane.scope.hits(self.search(last, end), lane.scope.window, limit).await?;
            break (page, size, end);
        };
        Ok(Fetched { lane, pager: self, page, size, end })
    }

    fn search(&self, start: u64, end: Option<u64>) -> Value {
        json!({
            "query": seq_no_range(start, end),
            "sort": ["_seq_no"],
            "seq_no_primary_term": true,
            "version": self.with_versions,
            "_source": self.whole_source,
        })
    }
}

#[async_trait]
impl Source for Writes {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(&*self.naming.input)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.pager.page_bytes = (context.read_ahead_bytes() / 4).max(1 << 16);
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        Ok(self.next_page().await?.map(WrittenPage::await_delivery))
    }
}

impl std::fmt::Debug for Writes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Writes").field("input", &self.naming.input).finish_non_exhaustive()
    }
}

/// Each hit's sequence number and key, if they are in order and within `seq_nos`.
fn entries(hits: &[Hit], mut seq_nos: Range<u64>) -> Option<Vec<(u64, Key)>> {
    let entry = |hit: &Hit| {
        let seq_no = hit.seq_no.filter(|seq_no| seq_nos.contains(seq_no))?;
        seq_nos.start = seq_no;
        Some((seq_no, hit.key.clone()))
    };
    hits.iter().map(entry).collect()
}
