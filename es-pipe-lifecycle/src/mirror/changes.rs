//! The source of a mirror: each shard's documents, in the order of their last writes.
//!
//! A page is a search for a range of sequence numbers. It needs no snapshot, since a document only
//! ever moves to a higher sequence number, where a later page finds it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use es_pipe_client::cluster::search::{Answer, Hit, Key, PageSizer, Scope, seq_no_range};
use es_pipe_core::{
    Batch, Error, ErrorKind, Location, Record, Rejection, Result, Source, SourceContext,
    SourceInfo, async_trait,
};
use serde_json::{Value, json};

use super::id_log::IdLog;

/// A lane reads up to this many documents past the global checkpoint, where a document that is
/// updated all the time always is. The next round reads them again, so it is left any more.
const MOST_AHEAD: u64 = 20_000;

/// How far one lane's documents have reached the target.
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
    pub(super) fn new(scope: Scope, seq_nos: Range<u64>, id_log: Option<IdLog>) -> Self {
        let delivery = Arc::new(Delivery { next: seq_nos.start.into(), ..Delivery::default() });
        Self { scope, seq_nos, id_log, read_ahead: 0, seq_nos_per_hit: 1, delivery }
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

pub(super) struct Changes {
    name: String,
    lanes: VecDeque<Lane>,
    whole_source: Value,
    with_versions: bool,
    page_bytes: usize,
    sizer: PageSizer,
}

impl Changes {
    pub(super) fn new(
        name: String,
        lanes: Vec<Lane>,
        whole_source: Value,
        with_versions: bool,
    ) -> Self {
        let window = lanes.iter().map(|lane| lane.scope.window).min().unwrap_or(1);
        Self {
            name,
            lanes: lanes.into(),
            whole_source,
            with_versions,
            page_bytes: 1 << 20,
            sizer: PageSizer::new(window),
        }
    }

    /// The next page of a lane, the size that was asked for, and where its range ends.
    async fn page(&mut self, lane: &Lane) -> Result<(Answer, usize, Option<u64>)> {
        loop {
            let size = self.sizer.size(self.page_bytes);
            let end = lane.page_end(size);
            let body = json!({
                "query": seq_no_range(lane.seq_nos.start, end),
                "sort": ["_seq_no"],
                "seq_no_primary_term": true,
                "version": self.with_versions,
                "_source": self.whole_source,
            });
            let limit = PageSizer::reply_limit(size, self.page_bytes);
            match lane.scope.hits(body, size, limit).await {
                Err(error) if error.kind() == ErrorKind::TooLarge && size > 1 => {
                    self.sizer.overflowed(size, self.page_bytes);
                }
                page => {
                    let page = page?;
                    self.sizer.saw(page.hits.len(), page.bytes);
                    return Ok((page, size, end));
                }
            }
        }
    }
}

#[async_trait]
impl Source for Changes {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(&self.name)
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.page_bytes = (context.read_ahead_bytes() / 4).max(1 << 16);
        Ok(())
    }

    /// The shards take turns, so that the target's shards all have work.
    async fn read(&mut self) -> Result<Option<Batch>> {
        let Some(mut lane) = self.lanes.pop_front() else { return Ok(None) };
        let (page, size, end) = self.page(&lane).await?;
        let entries =
            entries(&page.hits, lane.seq_nos.start..end.unwrap_or(u64::MAX)).ok_or_else(|| {
                let message = format!(
                    "a page of {} lacks its documents or their sequence numbers",
                    self.name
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
        if has_more {
            self.lanes.push_back(lane);
        }

        let name = Arc::<str>::from(self.name.as_str());
        let check = move || Batch::from_iter(page.hits.into_iter().map(|hit| record(hit, &name)));
        Ok(Some(es_pipe_core::plumbing::spawn_blocking(check).await?.on_delivered(
            move |rejections| {
                let had_rejection =
                    delivery.has_rejection.fetch_or(!rejections.is_empty(), Ordering::AcqRel);
                if let Some(next) = next.filter(|_| !had_rejection && rejections.is_empty()) {
                    delivery.next.store(next, Ordering::Release);
                }
            },
        )))
    }
}

/// Each hit's sequence number and key, if all have a document, and ascend within `seq_nos`.
fn entries(hits: &[Hit], mut seq_nos: Range<u64>) -> Option<Vec<(u64, Key)>> {
    let entry = |hit: &Hit| {
        let seq_no =
            hit.seq_no.filter(|seq_no| seq_nos.contains(seq_no) && hit.source.is_some())?;
        seq_nos.start = seq_no + 1;
        Some((seq_no, hit.key.clone()))
    };
    hits.iter().map(entry).collect()
}

fn record(hit: Hit, input: &Arc<str>) -> Result<Record, Rejection> {
    let location = Location::new(Arc::clone(input), hit.seq_no.unwrap_or_default());
    let version = hit.version;
    let mut record = hit.into_record(location)?;
    record.set_version(version);
    Ok(record)
}
