//! The source of a mirror: each shard's documents, in the order of their last writes.
//!
//! A page is a search for a range of sequence numbers. It needs no snapshot, since a document only
//! ever moves to a higher number, where a later page meets it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use es_pipe_client::cluster::search::{Answer, Hit, Key, Scope, numbered};
use es_pipe_core::{
    Batch, Error, ErrorKind, Location, Record, Rejection, Result, Source, SourceContext,
    SourceInfo, async_trait,
};
use serde_json::{Value, json};

use super::ledger::Ledger;

/// A document that is rewritten all the time is always beyond the durable numbers, so we read on
/// past them. They are read again in the next round, so more than this many are left to that.
const MOST_AHEAD: u64 = 20_000;
const LARGEST_REPLY: usize = 256 << 20;

/// What has come of one lane.
#[derive(Debug, Default)]
pub(super) struct Delivery {
    next: AtomicU64,
    /// A document was rejected, and the next run must meet it again.
    is_held_up: AtomicBool,
    is_cut_short: AtomicBool,
}

impl Delivery {
    /// Every document with a lower number has arrived.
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
    numbers: Range<u64>,
    /// Where the keys are entered. A lane that has one reads on past its numbers.
    ledger: Option<Ledger>,
    read_ahead: u64,
    /// How many numbers it takes to find one document, lately.
    sparseness: u64,
    delivery: Arc<Delivery>,
}

impl Lane {
    pub(super) fn new(scope: Scope, numbers: Range<u64>, ledger: Option<Ledger>) -> Self {
        let delivery = Arc::new(Delivery { next: numbers.start.into(), ..Delivery::default() });
        Self { scope, numbers, ledger, read_ahead: 0, sparseness: 1, delivery }
    }

    pub(super) fn delivery(&self) -> Arc<Delivery> {
        Arc::clone(&self.delivery)
    }

    /// Where a page of `size` hits should end. A search costs as much as its range has documents.
    fn page_end(&self, size: usize) -> Option<u64> {
        let Range { start, end } = self.numbers;
        (start < end)
            .then(|| end.min(start.saturating_add(self.sparseness.saturating_mul(size as u64))))
    }

    /// Moves past a page, and says whether there is more to read.
    fn advance(&mut self, page: &Answer, size: usize, end: Option<u64>) -> bool {
        let (read, after_last) =
            (page.hits.len() as u64, page.hits.last().and_then(|hit| hit.number));
        let after_last = after_last.map_or(self.numbers.start, |last| last + 1);
        self.numbers.start = end.filter(|_| read == page.total).unwrap_or(after_last);
        if end.is_none() {
            self.read_ahead += read;
            let is_too_many = self.read_ahead + (page.total - read) > MOST_AHEAD;
            self.delivery.is_cut_short.store(read < page.total && is_too_many, Ordering::Release);
            return read < page.total && !is_too_many;
        }
        let wanted = self.sparseness.saturating_mul(size as u64).div_ceil(page.total.max(1));
        self.sparseness = wanted.clamp(1, self.sparseness.saturating_mul(16));
        !self.numbers.is_empty() || self.ledger.is_some()
    }
}

pub(super) struct Changes {
    name: String,
    lanes: VecDeque<Lane>,
    whole_source: Value,
    with_versions: bool,
    page_bytes: usize,
    bytes_per_hit: usize,
}

impl Changes {
    pub(super) fn new(
        name: String,
        lanes: Vec<Lane>,
        whole_source: Value,
        with_versions: bool,
    ) -> Self {
        Self {
            name,
            lanes: lanes.into(),
            whole_source,
            with_versions,
            page_bytes: 1 << 20,
            bytes_per_hit: 1024,
        }
    }

    /// The next page of a lane, the size that was asked for, and where its range ends.
    async fn page(&mut self, lane: &Lane) -> Result<(Answer, usize, Option<u64>)> {
        loop {
            let size = (self.page_bytes / self.bytes_per_hit).clamp(1, lane.scope.window);
            let end = lane.page_end(size);
            let body = json!({
                "query": numbered(lane.numbers.start, end),
                "sort": ["_seq_no"],
                "seq_no_primary_term": true,
                "version": self.with_versions,
                "_source": self.whole_source,
            });
            let limit = if size == 1 { LARGEST_REPLY } else { 2 * self.page_bytes };
            match lane.scope.hits(body, size, limit).await {
                Err(error) if error.kind() == ErrorKind::TooLarge && size > 1 => {
                    self.bytes_per_hit = self.page_bytes / size * 4;
                }
                page => {
                    let page = page?;
                    let each = page.bytes.checked_div(page.hits.len());
                    self.bytes_per_hit = each.unwrap_or(self.bytes_per_hit).max(1);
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
            entries(&page.hits, lane.numbers.start..end.unwrap_or(u64::MAX)).ok_or_else(|| {
                let message =
                    format!("a page of {} lacks its documents or their numbers", self.name);
                Error::new(ErrorKind::Input, message)
            })?;
        if let Some(ledger) = &lane.ledger {
            let enter = ledger.with(move |lists| match end {
                Some(_) => lists.copied.add(entries.iter().map(|(number, key)| (*number, key))),
                None => lists.add_unsettled(entries.iter().map(|(_, key)| key)),
            });
            enter.await?;
        }
        let has_more = lane.advance(&page, size, end);
        let (delivery, next) = (lane.delivery(), end.map(|_| lane.numbers.start));
        self.lanes.extend(has_more.then_some(lane));

        let name = Arc::<str>::from(self.name.as_str());
        let check = move || Batch::from_iter(page.hits.into_iter().map(|hit| record(hit, &name)));
        Ok(Some(tokio::task::spawn_blocking(check).await?.on_delivered(move |rejections| {
            let was_held_up =
                delivery.is_held_up.fetch_or(!rejections.is_empty(), Ordering::AcqRel);
            if let Some(next) = next.filter(|_| !was_held_up && rejections.is_empty()) {
                delivery.next.store(next, Ordering::Release);
            }
        })))
    }
}

/// Each hit's number and key, if all have a document, and ascend within `numbers`.
fn entries(hits: &[Hit], mut numbers: Range<u64>) -> Option<Vec<(u64, Key)>> {
    let entry = |hit: &Hit| {
        let number =
            hit.number.filter(|number| numbers.contains(number) && hit.source.is_some())?;
        numbers.start = number + 1;
        Some((number, hit.key.clone()))
    };
    hits.iter().map(entry).collect()
}

fn record(hit: Hit, input: &Arc<str>) -> Result<Record, Rejection> {
    let location = Location::new(Arc::clone(input), hit.number.unwrap_or_default());
    let document = Record::from_document(hit.source.unwrap_or_default());
    let mut record = document.map_err(|flaw| flaw.at(location.clone()))?.with_id(hit.key.id);
    record.set_routing(hit.key.routing);
    record.set_index(Some(hit.index));
    record.set_version(hit.version);
    Ok(record.at(location))
}
