//! One reading of a snapshot: its lanes fetch ahead, and their hits are joined here.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use es_pipe_core::{Error, ErrorKind, Remedy, Result, Shard};
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::bookmark::{LaneProgress, PitBookmark};
use super::cursor::SnapshotProgress;
use super::hit::Hit;
use super::lane::{Fetched, Lane, SharedSearch, Slice};
use super::options::MAX_LANES;
use super::plan::Part;
use super::query::{all_of, follows_the_clock};
use super::scope::ReadScope;
use super::share::is_in_share;
use super::snapshot::{PitApi, Snapshot};
use crate::lock;

/// What a pass asks of a part's documents.
pub(super) struct Selection<'a> {
    /// The filters for the shards with one number, or for all.
    pub(super) filters: &'a (dyn Fn(Option<u32>) -> Vec<Value> + Sync),
    /// More members for each search's body.
    pub(super) members: Vec<(&'static str, Value)>,
}

#[derive(Debug)]
pub(super) struct Pass {
    search: Arc<SharedSearch>,
    lanes: Vec<Feed>,
    turn: usize,
    share: Shard,
    /// Whether the server gives only the documents of that share.
    is_shared_by_the_server: bool,
    /// Dropping these stops the lanes.
    _tasks: JoinSet<()>,
}

#[derive(Debug)]
struct Feed {
    pages: mpsc::Receiver<Fetched>,
    hits: VecDeque<Hit>,
    /// As of the start of the page that `hits` is the rest of, and as of its end.
    before: LaneProgress,
    after: LaneProgress,
}

impl Feed {
    fn needs_a_page(&self) -> bool {
        self.hits.is_empty() && !self.after.is_finished()
    }

    async fn fill(&mut self) -> Result<()> {
        while self.needs_a_page() {
            let page = self.pages.recv().await;
            let (hits, mut after) =
                page.ok_or_else(|| Error::other("the task that fetches pages died"))??;
            let skipped = hits.len().min(usize::try_from(self.after.skip).unwrap_or(usize::MAX));
            after.skip = self.after.skip - skipped as u64;
            self.hits = hits.into();
            self.hits.drain(..skipped);
            self.before = std::mem::replace(&mut self.after, after);
        }
        Ok(())
    }

    fn progress(&self) -> LaneProgress {
        if self.hits.is_empty() {
            return self.after.clone();
        }
        let skip = self.after.read - self.before.read - self.hits.len() as u64;
        LaneProgress { skip, total: self.after.total, ..self.before.clone() }
    }
}

impl Pass {
    /// Opens `snapshot`, or resumes the one that was `saved`.
    pub(super) async fn start(
        scope: &ReadScope,
        part: &Part,
        snapshot: &Arc<Snapshot>,
        mut selection: Selection<'_>,
        saved: Option<&PitBookmark>,
    ) -> Result<Self> {
        let ReadScope { options, survey, .. } = scope;
        // A point in time works `now` out afresh for each page, where a scroll keeps its query.
        let api = survey.pit.filter(|_| !(selection.filters)(None).iter().any(follows_the_clock));
        let slices = if let Some(saved) = saved {
            let lost = || Error::new(ErrorKind::SnapshotLost, "the server has no points in time");
            part.slices(&snapshot.resume(api.ok_or_else(lost)?, saved), saved.lanes.len())
        } else if let Some(slices) = part.slices_of_share(scope).await? {
            slices
        } else {
            if let Some(api) = api {
                open_pits(scope, part, snapshot, api).await?;
            }
            // Each slice of a scroll would take a search context on every shard.
            let is_one_pit = snapshot.pit(None).is_some();
            let usual = if is_one_pit { part.usual_slices(scope) } else { 1 };
            part.slices(&part.shards, options.slices.unwrap_or(usual) as usize)
        };

        let has_sources = selection.members.iter().all(|(name, _)| *name != "_source");
        if has_sources {
            selection.members.push(("_source", survey.whole_source.clone()));
        }
        let search = Arc::new(SharedSearch {
            client: options.client.clone(),
            retry: scope.context.retry_policy().clone(),
            searches: survey.searches.clone(),
            snapshot: Arc::clone(snapshot),
            sizer: Arc::clone(&scope.sizer),
            page_bytes: scope.page_bytes() / slices.len().max(1),
            keep_alive: options.keep_alive,
            order: Arc::clone(&part.order),
            several_indices: part.indices != [part.partition.as_str()]
                && part.indices != [part.expression.as_str()],
            members: selection.members,
            has_sources,
            is_resumed: saved.is_some(),
            turns: Semaphore::new(MAX_LANES as usize),
        });
        let is_shared_by_the_server = slices.iter().any(|slice| slice.by_id);
        let mut tasks = JoinSet::new();
        let start = |(nth, slice): (usize, Slice)| {
            let after = saved.and_then(|saved| saved.lanes.get(nth)).cloned().unwrap_or_default();
            let mut filters = (selection.filters)(slice.shard);
            filters.extend(part.filter.clone());
            let (sender, pages) = mpsc::channel(1);
            let lane = Lane::new(Arc::clone(&search), slice, all_of(filters), after.clone());
            tasks.spawn(lane.run(sender).in_current_span());
            Feed { pages, hits: VecDeque::new(), before: LaneProgress::default(), after }
        };
        let lanes = slices.into_iter().enumerate().map(start).collect();
        let share = scope.context.shard();
        Ok(Self { search, lanes, turn: 0, share, is_shared_by_the_server, _tasks: tasks })
    }

    /// Waits until every lane has its snapshot.
    pub(super) async fn first_pages(&mut self) -> Result<()> {
        for lane in &mut self.lanes {
            lane.fill().await?;
        }
        Ok(())
    }

    pub(super) fn is_finished(&self) -> bool {
        self.lanes.iter().all(|lane| lane.hits.is_empty() && lane.after.is_finished())
    }

    pub(super) fn progress(&self) -> SnapshotProgress {
        if self.is_finished() {
            return SnapshotProgress::End;
        }
        let saved = self.search.snapshot.bookmark(self.lanes.iter().map(Feed::progress).collect());
        saved.map_or(SnapshotProgress::Unknown, SnapshotProgress::InPit)
    }

    /// The next hits of the job's share, in the sort's order if there is one.
    pub(super) async fn next(&mut self) -> Result<Vec<Hit>> {
        let is_merged = self.lanes.len() > 1 && !self.search.order.is_empty();
        let hits = if is_merged { self.merged().await? } else { self.in_turn().await? };
        self.keep_our_share(hits)
    }

    async fn in_turn(&mut self) -> Result<Vec<Hit>> {
        for _ in 0..self.lanes.len() {
            let turn = self.turn;
            self.turn = (turn + 1) % self.lanes.len();
            let lane = &mut self.lanes[turn];
            lane.fill().await?;
            if !lane.hits.is_empty() {
                return Ok(std::mem::take(&mut lane.hits).into());
            }
        }
        Ok(Vec::new())
    }

    /// Merges the lanes in the sort's order. It stops when a lane has no hits left, since that
    /// lane's next page may hold the next hit.
    async fn merged(&mut self) -> Result<Vec<Hit>> {
        self.first_pages().await?;
        let order = &self.search.order;
        let mut hits = Vec::new();
        let most = lock(&self.search.sizer).most();
        while let Some(least) = (self.lanes.iter_mut())
            .filter(|lane| !lane.hits.is_empty())
            .min_by(|a, b| order.compare(&a.hits[0].sort, &b.hits[0].sort))
        {
            hits.extend(least.hits.pop_front());
            if least.needs_a_page() || hits.len() >= most {
                break;
            }
        }
        Ok(hits)
    }

    fn keep_our_share(&self, mut hits: Vec<Hit>) -> Result<Vec<Hit>> {
        if self.share.is_whole() {
            return Ok(hits);
        }
        let all = hits.len();
        hits.retain(|hit| is_in_share(&hit.key.id, self.share));
        if !self.is_shared_by_the_server {
            // A slice would keep the other shares' documents in memory too.
            for source in hits.iter_mut().filter_map(|hit| hit.source.as_mut()) {
                *source = Bytes::copy_from_slice(source);
            }
        } else if hits.len() < all {
            let message = format!(
                "{} slices its documents in an unknown way, so shards would miss some",
                self.search.client
            );
            return Err(Error::new(ErrorKind::Input, message).with_remedy(Remedy::Unset("shard")));
        }
        Ok(hits)
    }
}

/// Opens one for each of the part's shard numbers, or none if the server refuses any.
async fn open_pits(
    scope: &ReadScope,
    part: &Part,
    snapshot: &Arc<Snapshot>,
    api: PitApi,
) -> Result<()> {
    let searches = &scope.survey.searches;
    let keep_alive = scope.options.keep_alive;
    for &shard in &part.shards {
        let open = || snapshot.open_pit(api, &part.expression, searches, shard, keep_alive);
        if !scope.cluster.with_retries(open).await? {
            snapshot.close().await;
            break;
        }
    }
    Ok(())
}
