//! The pages of one slice of a snapshot, in order, each of them whole.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use es_pipe_client::{Client, Request};
use es_pipe_core::{Error, ErrorKind, Result, RetryPolicy};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use super::lock;
use super::order::Order;
use super::page::{Hit, Page};
use super::paging::Paging;
use super::position::LaneProgress;
use super::snapshot::{PitApi, Snapshot, searched, time_value};

/// What the lanes of one pass have in common.
#[derive(Debug)]
pub(super) struct Search {
    pub(super) client: Client,
    pub(super) retry: RetryPolicy,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) paging: Arc<Mutex<Paging>>,
    pub(super) page_bytes: usize,
    pub(super) keep_alive: Duration,
    pub(super) query: Value,
    pub(super) order: Arc<Order>,
    pub(super) several_indices: bool,
    pub(super) ask_for_vectors: bool,
}

/// The part of a snapshot that one lane reads.
#[derive(Debug, Clone)]
pub(super) struct Slice {
    pub(super) indices: String,
    /// The only shard of the index to read.
    pub(super) shard: Option<u32>,
    /// Slice `id` of `max`.
    pub(super) id: u32,
    pub(super) max: u32,
}

/// Hits, and how far their lane has come with them.
pub(super) type Fetched = Result<(Vec<Hit>, LaneProgress)>;

pub(super) struct Lane {
    search: Arc<Search>,
    slice: Slice,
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
    pub(super) fn new(search: Arc<Search>, slice: Slice, progress: LaneProgress) -> Self {
        Self { search, slice, progress, scroll: None }
    }

    /// Fetches a page whenever `pages` has room, until the last one or an error.
    pub(super) async fn run(mut self, pages: mpsc::Sender<Fetched>) {
        let mut is_resuming = self.progress.total.is_some();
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

    /// For while the sink is slow. A failure shows at the next page.
    async fn keep_pit_alive(&self) {
        let Search { client, snapshot, keep_alive, .. } = &*self.search;
        let Some((_, id)) = snapshot.pit() else { return };
        let pit = json!({"id": id, "keep_alive": time_value(*keep_alive)});
        let body = json!({"size": 0, "track_total_hits": false, "pit": pit});
        let _ = client.post(["_search"]).json(&body).send().await;
    }

    async fn next(&mut self) -> Result<Vec<Hit>> {
        let (page, size) = match self.scroll.take() {
            Some((id, size)) => (self.scroll_on(&id, size).await?, size),
            None => self.search.retry.run(|| self.search_in_a_size_that_fits()).await?,
        };
        lock(&self.search.paging).saw(page.hits.len(), page.bytes);
        if self.search.snapshot.pit().is_none() {
            self.scroll = page.context.map(|id| (id, size));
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
        let can_go_on = match self.search.snapshot.pit() {
            Some(_) => page.last_sort.is_some(),
            None => self.scroll.is_some(),
        };
        if read < total && !can_go_on {
            return Err(unusable("does not say where the next one starts"));
        }
        self.progress = LaneProgress { read, total: Some(total), search_after: page.last_sort };
        Ok(page.hits)
    }

    /// A page of the point in time, or the first of a new scroll. Either is safe to ask for again.
    async fn search_in_a_size_that_fits(&self) -> Result<(Page, usize)> {
        let Search { paging, page_bytes, snapshot, .. } = &*self.search;
        loop {
            let size = lock(paging).size(*page_bytes);
            let page = match snapshot.pit() {
                Some((api, id)) => self.search_pit(api, &id, size).await,
                None => self.start_scroll(size).await,
            };
            match page {
                Err(error) if size > 1 && error.kind() == ErrorKind::TooLarge => {
                    lock(paging).overflowed(size, *page_bytes);
                }
                Err(error) if size > 1 && error.to_string().contains("max_result_window") => {
                    lock(paging).refused(size);
                }
                page => return Ok((page?, size)),
            }
        }
    }

    async fn search_pit(&self, api: PitApi, id: &str, size: usize) -> Result<Page> {
        let search = &self.search;
        let mut sort = self.sort();
        // On OpenSearch `_shard_doc` repeats from one index to the next.
        if api == PitApi::OpenSearch && search.several_indices {
            sort.push("_index".into());
        }
        sort.push("_shard_doc".into());
        let mut members = self.members(size, sort);
        members
            .insert("pit".into(), json!({"id": id, "keep_alive": time_value(search.keep_alive)}));
        let search_after = self.progress.search_after.as_deref().map(serde_json::from_str);
        let body = Body { members, search_after: search_after.transpose()? };

        let limit = Paging::reply_limit(size, search.page_bytes).saturating_add(id.len());
        let request = search.client.post(["_search"]).json(&body).max_reply_bytes(limit);
        let mut page = fetch(&all_or_nothing(request), &search.order).await?;
        if let Some(newest) = page.context.take() {
            search.snapshot.use_pit(api, newest);
        }
        whole(page)
    }

    async fn start_scroll(&self, size: usize) -> Result<Page> {
        let search = Arc::clone(&self.search);
        let mut request = search.client.post([&self.slice.indices, "_search"]);
        if let Some(shard) = self.slice.shard {
            request = request.query("preference", format!("_shards:{shard}"));
        }
        let request = all_or_nothing(request)
            .query("scroll", time_value(search.keep_alive))
            .json(&self.members(size, self.sort()))
            .max_reply_bytes(lock(&search.paging).scroll_reply_limit(size, search.page_bytes));
        let opened = self.search.snapshot.opening(async move {
            let page = fetch(&request, &search.order).await?;
            page.context.iter().for_each(|id| search.snapshot.use_scroll(None, id));
            whole(page)
        });
        opened.await
    }

    /// One attempt only. The server may have moved on, so a second could skip a page.
    async fn scroll_on(&self, id: &str, size: usize) -> Result<Page> {
        let search = &self.search;
        let limit = lock(&search.paging).scroll_reply_limit(size, search.page_bytes);
        let body = json!({"scroll": time_value(search.keep_alive), "scroll_id": id});
        let request = search.client.post(["_search", "scroll"]).json(&body).max_reply_bytes(limit);
        let page = fetch(&request, &search.order).await.and_then(whole).map_err(|error| {
            match error.kind() {
                ErrorKind::TooLarge => lock(&search.paging).scroll_overflowed(size),
                kind if kind.is_transient() => {}
                _ => return error,
            }
            error.with_kind(ErrorKind::SnapshotLost)
        })?;
        page.context.iter().for_each(|newest| search.snapshot.use_scroll(Some(id), newest));
        Ok(page)
    }

    /// Led by `_doc`, a search starts where the last page ended. Led by `_shard_doc`, it would look
    /// at every document again.
    fn sort(&self) -> Vec<Value> {
        match self.search.order.dsl() {
            [] => vec!["_doc".into()],
            keys => keys.to_vec(),
        }
    }

    fn members(&self, size: usize, sort: Vec<Value>) -> Map<String, Value> {
        let mut members = Map::new();
        members.insert("size".into(), size.into());
        members.insert("query".into(), self.search.query.clone());
        members.insert("sort".into(), sort.into());
        members.insert("track_total_hits".into(), self.progress.total.is_none().into());
        let Slice { id, max, shard, .. } = self.slice;
        if max > 1 {
            let mut slice = json!({"id": id, "max": max});
            if shard.is_some() {
                slice["field"] = "_id".into();
            }
            members.insert("slice".into(), slice);
        }
        if self.search.ask_for_vectors {
            members.insert("_source".into(), with_vectors());
        }
        members
    }
}

/// Newer servers leave vectors out of `_source` unless asked.
pub(super) fn with_vectors() -> Value {
    json!({"exclude_vectors": false})
}

pub(super) fn all_or_nothing(request: Request) -> Request {
    request.query("allow_partial_search_results", false)
}

/// One attempt at a search. See [`whole`].
pub(super) async fn fetch(request: &Request, order: &Arc<Order>) -> Result<Page> {
    let (reply, order) = (searched(request.send().await?)?, Arc::clone(order));
    let parse = move || {
        let page = Page::parse(reply.body(), &order);
        page.map_err(|flaw| reply.unexpected(flaw).with_kind(ErrorKind::Input))
    };
    tokio::task::spawn_blocking(parse).await?
}

/// The page, if every shard answered in time and every hit has its document.
pub(super) fn whole(page: Page) -> Result<Page> {
    if let Some(flaw) = page.flaw() {
        let gone =
            |failure: &Value| failure["reason"]["type"] == "search_context_missing_exception";
        let kind = match page.shards.failures.iter().any(gone) {
            true => ErrorKind::SnapshotLost,
            false => ErrorKind::Unavailable,
        };
        return Err(Error::new(kind, format!("a page is incomplete: {flaw}")));
    }
    match page.hits.iter().find(|hit| hit.source.is_none()) {
        Some(hit) => Err(no_source(&hit.index)),
        None => Ok(page),
    }
}

pub(super) fn no_source(index: &str) -> Error {
    let message = format!(
        "{index} does not keep _source, so its documents cannot be read back; leave that index out, \
         and load its data from where it first came"
    );
    Error::new(ErrorKind::Input, message)
}
