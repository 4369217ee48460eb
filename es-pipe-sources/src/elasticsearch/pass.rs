//! One reading of a snapshot: its lanes fetch ahead, and their hits are joined here.

use std::collections::VecDeque;
use std::sync::Arc;

use es_pipe_core::{Error, Result};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::cursor::Place;
use super::lane::{Fetched, Lane, Search, Slice};
use super::page::Hit;
use super::position::{LaneProgress, Within};

#[derive(Debug)]
pub(super) struct Pass {
    search: Arc<Search>,
    lanes: Vec<Feed>,
    turn: usize,
    shared_by_the_server: bool,
    /// Dropping these stops the lanes.
    _tasks: JoinSet<()>,
}

#[derive(Debug)]
struct Feed {
    pages: mpsc::Receiver<Fetched>,
    hits: VecDeque<Hit>,
    /// As of the end of `hits`.
    progress: LaneProgress,
}

impl Feed {
    fn needs_a_page(&self) -> bool {
        self.hits.is_empty() && !self.progress.is_finished()
    }

    async fn fill(&mut self) -> Result<()> {
        if self.needs_a_page() {
            let page = self.pages.recv().await;
            let (hits, progress) =
                page.ok_or_else(|| Error::other("the task that fetches pages died"))??;
            (self.hits, self.progress) = (hits.into(), progress);
        }
        Ok(())
    }
}

impl Pass {
    pub(super) fn start(search: Search, lanes: Vec<(Slice, LaneProgress)>) -> Self {
        let shared_by_the_server = lanes.iter().any(|(slice, _)| slice.shard.is_some());
        let (search, mut tasks) = (Arc::new(search), JoinSet::new());
        let start = |(slice, progress): (Slice, LaneProgress)| {
            let (sender, pages) = mpsc::channel(1);
            tasks.spawn(Lane::new(Arc::clone(&search), slice, progress.clone()).run(sender));
            Feed { pages, hits: VecDeque::new(), progress }
        };
        let lanes = lanes.into_iter().map(start).collect();
        Self { search, lanes, turn: 0, shared_by_the_server, _tasks: tasks }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.lanes.iter().all(|lane| lane.hits.is_empty() && lane.progress.is_finished())
    }

    /// Whether the server gives only the documents of this process's shard.
    pub(super) fn is_shared_by_the_server(&self) -> bool {
        self.shared_by_the_server
    }

    pub(super) fn place(&self) -> Place {
        match self.search.snapshot.pit() {
            _ if self.is_finished() => Place::End,
            Some((_, pit)) if !self.is_merged() => {
                let lanes = self.lanes.iter().map(|lane| lane.progress.clone()).collect();
                Place::Within(Within { pit, lanes })
            }
            _ => Place::Unknown,
        }
    }

    fn is_merged(&self) -> bool {
        self.lanes.len() > 1 && !self.search.order.is_empty()
    }

    /// The next hits, in the sort's order if there is one.
    pub(super) async fn next(&mut self) -> Result<Vec<Hit>> {
        if self.is_merged() {
            return self.merged().await;
        }
        for _ in 0..self.lanes.len() {
            let turn = self.turn;
            self.turn = (turn + 1) % self.lanes.len();
            let lane = &mut self.lanes[turn];
            if lane.needs_a_page() {
                lane.fill().await?;
                return Ok(std::mem::take(&mut lane.hits).into());
            }
        }
        Ok(Vec::new())
    }

    /// Takes the least hit until a lane runs dry, as its next page may hold a lesser one.
    async fn merged(&mut self) -> Result<Vec<Hit>> {
        for lane in &mut self.lanes {
            lane.fill().await?;
        }
        let (order, mut hits) = (&self.search.order, Vec::new());
        while let Some(least) = (self.lanes.iter_mut())
            .filter(|lane| !lane.hits.is_empty())
            .min_by(|a, b| order.compare(&a.hits[0].sort, &b.hits[0].sort))
        {
            hits.extend(least.hits.pop_front());
            if least.needs_a_page() {
                break;
            }
        }
        Ok(hits)
    }
}
