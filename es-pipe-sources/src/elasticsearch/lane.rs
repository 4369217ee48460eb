//! The pages of one slice of a snapshot, in order, each of them whole.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use es_pipe_client::Client;
use es_pipe_client::cluster::search::{Page, PageSizer};
use es_pipe_core::{Error, ErrorKind, Result, RetryPolicy};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::sync::{Semaphore, mpsc};

use super::bookmark::LaneProgress;
use super::gaps::no_source;
use super::hit::Hit;
use super::order::Order;
use super::snapshot::{PitApi, Snapshot, time_value};
use super::survey::ShardSearches;
use crate::lock;

/// What the lanes of one pass have in common.
#[derive(Debug)]
pub(super) struct SharedSearch {
    pub(super) client: Client,
    pub(super) retry: RetryPolicy,
    pub(super) searches: ShardSearches,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) sizer: Arc<Mutex<PageSizer>>,
    pub(super) page_bytes: usize,
    pub(super) keep_alive: Duration,
    pub(super) order: Arc<Order>,
    pub(super) several_indices: bool,
    /// More members for each search's body.
    pub(super) members: Vec<(&'static str, Value)>,
    pub(super) has_sources: bool,
    /// The snapshot is an earlier run's.
    pub(super) is_resumed: bool,
    /// Bounds the requests in flight, as an index may have a thousand shards.
    pub(super) turns: Semaphore,
}

/// The part of a snapshot that one lane reads.
#[derive(Debug, Clone)]
pub(super) struct Slice {
    pub(super) indices: String,
    /// The only shard number to read.
    pub(super) shard: Option<u32>,
    /// Slice `id` of `max`.
    pub(super) id: u32,
    pub(super) max: u32,
    /// It is a job's share, cut by `_id`.
    pub(super) by_id: bool,
}

/// Hits, and how far their lane has come with them.
pub(super) type Fetched = Result<(Vec<Hit>, LaneProgress)>;

pub(super) struct Lane {
    search: Arc<SharedSearch>,
    slice: Slice,
    query: Value,
    progress: LaneProgress,
    /// The scroll's id and its fixed size.
    scroll: Option<(String, usize)>,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    members: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    search_after: Option<&'a RawValue>,
}

impl Lane {
    pub(super) fn new(
        search: Arc<SharedSearch>,
        slice: Slice,
        query: Value,
        progress: LaneProgress,
    ) -> Self {
        Self { search, slice, query, progress, scroll: None }
    }

    /// Fetches a page whenever `pages` has room, until the last one or an error.
    pub(super) async fn run(mut self, pages: mpsc::Sender<Fetched>) {
        let mut is_resuming = self.search.is_resumed;
        while !self.progress.is_finished() {
            let room = match tokio::time::timeout(self.search.keep_alive / 3, pages.reserve()).await
            {
                Ok(Ok(room)) => room,
                Ok(Err(_)) => return,
                Err(_) => {
                    self.keep_pit_alive().await;
                    continue;
                }
            };
            let search = Arc::clone(&self.search);
            let _turn = search.turns.acquire().await;
            match self.next().await {
                Ok(hits) => room.send(Ok((hits, self.progress.clone()))),
                // A server has many ways to refuse a point in time that it has long forgotten.
                Err(error) if is_resuming && error.kind() == ErrorKind::Input => {
                    return room.send(Err(error.with_kind(ErrorKind::SnapshotLost)));
                }
                Err(error) => return room.send(Err(error)),
            }
            is_resuming = false;
        }
    }

    /// Keeps the point in time from expiring while the sink is slow. A failure shows at the next page.
    async fn keep_pit_alive(&self) {
        let SharedSearch { searches, snapshot, keep_alive, .. } = &*self.search;
        let Some((_, id)) = snapshot.pit(self.slice.shard) else { return };
        let pit = json!({"id": id, "keep_alive": time_value(*keep_alive)});
        let body = json!({"size": 0, "track_total_hits": false, "pit": pit});
        let _ = searches.builder.search_in_pit().json(&body).send().await;
    }

    async fn next(&mut self) -> Result<Vec<Hit>> {
        let (page, size) = match self.scroll.take() {
            Some((id, size)) => (self.scroll_on(&id, size).await?, size),
            None => self.search.retry.run(|| self.search_in_a_size_that_fits()).await?,
        };
        lock(&self.search.sizer).saw(page.hits.len(), page.bytes);
        if self.search.snapshot.pit(self.slice.shard).is_none() {
            self.scroll = page.context.map(|id| (id, size));
        }

        if let Some(hit) = page.hits.iter().find(|hit| hit.source.is_none())
            && self.search.has_sources
        {
            return Err(no_source(&hit.index));
        }

        let indices = &self.slice.indices;
        let unusable = |what| Error::new(ErrorKind::Input, format!("a page of {indices} {what}"));
        let total = self.progress.total.or(page.total).ok_or_else(|| unusable("has no total"))?;
        let read = self.progress.read + page.hits.len() as u64;
        // Only the last page may be short, so a loss shows before any position past it is given.
        if read > total || (read < total && page.hits.len() < size) {
            let message = format!(
                "the snapshot of {indices} holds {total} matching documents, but the server gave \
                 {read}; check the cluster's health and any proxy on the way, then run again"
            );
            return Err(Error::new(ErrorKind::Input, message));
        }
        let last_sort = page.hits.last().and_then(|hit| hit.sort.as_deref());
        let search_after = last_sort.map(|text| String::from_utf8_lossy(text).into_owned());
        let can_go_on = match self.search.snapshot.pit(self.slice.shard) {
            Some(_) => search_after.is_some(),
            None => self.scroll.is_some(),
        };
        if read < total && !can_go_on {
            return Err(unusable("does not say where the next one starts"));
        }
        self.progress = LaneProgress { read, total: Some(total), search_after, skip: 0 };
        let hits =
            page.hits.into_iter().map(|hit| Hit::new(hit, &self.search.order, self.slice.shard));
        hits.collect::<Result<_, _>>().map_err(|_| unusable("has a hit without its sort values"))
    }

    /// A page of the point in time, or the first of a new scroll. Either is safe to ask for again.
    async fn search_in_a_size_that_fits(&self) -> Result<(Page, usize)> {
        let SharedSearch { sizer, page_bytes, snapshot, .. } = &*self.search;
        loop {
            let size = lock(sizer).size(*page_bytes);
            let page = match snapshot.pit(self.slice.shard) {
                Some((api, id)) => self.search_pit(api, &id, size).await,
                None => self.start_scroll(size).await,
            };
            match page {
                Err(error) if size > 1 && error.kind() == ErrorKind::TooLarge => {
                    lock(sizer).overflowed(size, *page_bytes);
                }
                Err(error) if size > 1 && error.to_string().contains("max_result_window") => {
                    lock(sizer).refused(size);
                }
                page => return Ok((page?, size)),
            }
        }
    }

    async fn search_pit(&self, api: PitApi, id: &str, size: usize) -> Result<Page> {
        let search = &self.search;
        let mut sort = self.sort();
        // On OpenSearch `_shard_doc` repeats from one index to the next.
        if api != PitApi::Elasticsearch && search.several_indices {
            sort.push("_index".into());
        }
        sort.push(if api == PitApi::Collection { "_id" } else { "_shard_doc" }.into());
        let mut members = self.members(size, sort);
        members
            .insert("pit".into(), json!({"id": id, "keep_alive": time_value(search.keep_alive)}));
        let search_after = self.progress.search_after.as_deref().map(serde_json::from_str);
        let body = Body { members, search_after: search_after.transpose()? };

        let limit = PageSizer::reply_limit(size, search.page_bytes).saturating_add(id.len());
        let request = search.searches.builder.search_in_pit().json(&body).max_reply_bytes(limit);
        let mut page = Page::read(request.send().await?).await?;
        if let Some(newest) = page.context.take() {
            search.snapshot.use_pit(api, self.slice.shard, newest);
        }
        page.complete()
    }

    async fn start_scroll(&self, size: usize) -> Result<Page> {
        let search = Arc::clone(&self.search);
        let request = (search.searches.search(&self.slice.indices, self.slice.shard))
            .query("scroll", time_value(search.keep_alive))
            .json(&self.members(size, self.sort()))
            .max_reply_bytes(lock(&search.sizer).scroll_reply_limit(size, search.page_bytes));
        let opened = self.search.snapshot.opening(async move {
            let page = Page::read(request.send().await?).await?;
            if let Some(id) = &page.context {
                search.snapshot.use_scroll(None, id);
            }
            page.complete()
        });
        opened.await
    }

    /// One attempt only. The server may have moved on, so a second could skip a page.
    async fn scroll_on(&self, id: &str, size: usize) -> Result<Page> {
        let search = &self.search;
        let limit = lock(&search.sizer).scroll_reply_limit(size, search.page_bytes);
        let body = json!({"scroll": time_value(search.keep_alive), "scroll_id": id});
        let request = search.client.post(["_search", "scroll"]).json(&body).max_reply_bytes(limit);
        let page = async { Page::read(request.send().await?).await?.complete() };
        let page = page.await.map_err(|error| {
            match error.kind() {
                ErrorKind::TooLarge => lock(&search.sizer).scroll_overflowed(size),
                kind if kind.is_transient() => {}
                _ => return error,
            }
            error.with_kind(ErrorKind::SnapshotLost)
        })?;
        if let Some(newest) = &page.context {
            search.snapshot.use_scroll(Some(id), newest);
        }
        Ok(page)
    }

    /// With `_doc` as the first key, the server skips to where the last page ended. With
    /// `_shard_doc` alone, it would look at every document again.
    fn sort(&self) -> Vec<Value> {
        match self.search.order.dsl() {
            [] => vec!["_doc".into()],
            keys => keys.to_vec(),
        }
    }

    fn members(&self, size: usize, sort: Vec<Value>) -> Map<String, Value> {
        let mut members = Map::new();
        members.insert("size".into(), size.into());
        members.insert("query".into(), self.query.clone());
        members.insert("sort".into(), sort.into());
        members.insert("track_total_hits".into(), self.progress.total.is_none().into());
        let Slice { id, max, by_id, .. } = self.slice;
        if max > 1 {
            let mut slice = json!({"id": id, "max": max});
            if by_id {
                slice["field"] = "_id".into();
            }
            members.insert("slice".into(), slice);
        }
        members.extend(self.search.members.iter().map(|(name, v)| ((*name).into(), v.clone())));
        members
    }
}
