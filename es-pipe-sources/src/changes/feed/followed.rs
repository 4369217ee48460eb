//! One index or data stream of a feed: its position, and its part of a round.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::search::{Key, Scope};
use es_pipe_core::{Batch, Error, ErrorKind, Result, Source};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::ledger::{Ledger, note_delivered_deletes};
use super::outlet::Outlet;
use crate::changes::id_log::{self, IdLog};
use crate::changes::{Reached, Tracker, survey};

const VERSION: u64 = 1;
/// A source that must be read anew this often in a row is given up.
const MOST_FRESH_STARTS: u32 = 3;

/// The position of one source, which is a partition: a stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Position {
    version: u64,
    pub(super) name: String,
    /// The batches of deletes so far. The ledger counts them too.
    pub(super) deletes: u64,
    #[serde(flatten)]
    pub(super) reached: Reached,
}

impl Position {
    pub(super) fn check_version(&self) -> Result<()> {
        if self.version > VERSION {
            let message = "the feed was saved by a newer es-pipe: upgrade to continue it";
            return Err(Error::new(ErrorKind::Checkpoint, message));
        }
        Ok(())
    }
}

pub(super) struct Followed {
    /// It has a random part, since an index may be deleted and come back.
    pub(super) partition: String,
    pub(super) tracker: Tracker,
    /// The last round left nothing to do.
    pub(super) is_caught_up: bool,
    deletes: u64,
    fresh_starts: u32,
}

/// The rest of the feed.
pub(super) struct Surroundings<'a> {
    pub(super) cluster: &'a Cluster,
    /// The whole input, as the user named it.
    pub(super) indices: &'a str,
    pub(super) ledger: &'a Ledger,
    pub(super) outlet: &'a Outlet,
    pub(super) others: &'a BTreeMap<String, Followed>,
}

impl Surroundings<'_> {
    /// Follows the `deletes` of one source with each document that has one of their ids under another
    /// routing, or in another source. An output may keep the two in one place, and would then lose
    /// the one that is still there.
    pub(super) async fn add_namesakes(&self, own: &Tracker, deletes: &mut Batch) -> Result<()> {
        let keys: Vec<_> = deletes.records().map(Key::of).collect();
        own.add_namesakes(&keys, deletes).await?;
        let mut others: Vec<_> = self.others.values().map(|other| &other.tracker).collect();
        others.retain(|other| other.index.name != own.index.name);
        let windows = others.iter().map(|other| other.index.scope(self.cluster).window);
        let Some(window) = windows.min() else { return Ok(()) };
        let window = window.min(own.index.scope(self.cluster).window);
        let everywhere = Scope { window, ..Scope::new(self.cluster, self.indices) };
        let hits = everywhere.find(&keys, &json!({ "_source": false })).await?;
        let homes: HashSet<_> = hits.into_iter().map(|hit| hit.index).collect();
        others.retain(|other| other.index.indices.keys().any(|index| homes.contains(index)));
        for other in others {
            other.add_namesakes(&keys, deletes).await?;
        }
        Ok(())
    }
}

impl Followed {
    pub(super) fn new(partition: String, tracker: Tracker, deletes: u64) -> Self {
        Self { partition, tracker, is_caught_up: false, deletes, fresh_starts: 0 }
    }

    /// One round. It says whether that has given every change from before the survey.
    pub(super) async fn catch_up(&mut self, around: &Surroundings<'_>) -> Result<bool> {
        let Surroundings { cluster, ledger, outlet, .. } = *around;
        if let Some(reason) = self.tracker.reached().reason_to_read_again(&self.tracker.index) {
            self.start_anew(reason)?;
        }
        self.tracker.open_id_logs().await?;
        self.tracker.refresh().await?;
        let mut writes = self.tracker.writes();
        writes.open(&outlet.context).await?;
        while let Some(page) = writes.next_page().await? {
            outlet.send(self.placed(page.pass_on()).await?).await?;
        }

        let former = ledger.former(&self.tracker.index.name, &self.tracker.folder()).await?;
        let former_logs = open_all(&former).await?;
        self.tracker.sync().await?;
        let mut deletes = self.tracker.deletes();
        former_logs.iter().for_each(|id_log| deletes.add_former(id_log));
        let before = self.deletes;
        while let Some(mut batch) = deletes.read().await? {
            around.add_namesakes(&self.tracker, &mut batch).await?;
            self.deletes += 1;
            outlet.send(self.placed(batch).await?).await?;
        }
        if self.deletes > before && outlet.deliver(self.placed(Batch::new()).await?).await? {
            note_delivered_deletes(&self.tracker.folder(), self.deletes).await?;
        }
        let held = self.tracker.settle().await?;

        // A failover meanwhile makes all of it unreliable.
        let now = survey::again(cluster, &self.tracker.index).await?;
        let reached = self.tracker.reached();
        reached.check_history(&now)?;
        let unknown = deletes.has_met_unknown_documents()();
        let unknown = unknown.then_some("it holds documents that the ledger lacks");
        if let Some(reason) = reached.reason_to_read_again(&now).or(unknown) {
            self.tracker.update(now);
            return self.start_anew(reason).map(|()| false);
        }

        // The former ids may go only once a saved position no longer needs them.
        let end = self.placed(Batch::new()).await?;
        if former.is_empty() {
            outlet.send(end).await?;
        } else if outlet.deliver(end).await? && are_empty(&former_logs).await? {
            former.iter().for_each(|folder| id_log::discard(folder));
        }
        self.fresh_starts = 0;
        self.is_caught_up = held.unsettled == 0 && self.tracker.reached().behind() == 0;
        Ok(!self.tracker.was_cut_short())
    }

    /// The batch with its position. Its ids are on disk by then.
    async fn placed(&mut self, batch: Batch) -> Result<Batch> {
        let reached = self.tracker.sync().await?.clone();
        let position = Position {
            version: VERSION,
            name: self.tracker.index.name.clone(),
            deletes: self.deletes,
            reached,
        };
        Ok(batch.in_partition(&self.partition).at(serde_json::to_value(position)?))
    }

    fn start_anew(&mut self, reason: &str) -> Result<()> {
        let name = &self.tracker.index.name;
        self.fresh_starts += 1;
        if self.fresh_starts > MOST_FRESH_STARTS {
            let message = format!("{name} cannot be read to its end: {reason}, again and again");
            return Err(Error::new(ErrorKind::Input, message));
        }
        tracing::warn!("{name} is read anew, since {reason}");
        self.tracker.start_anew();
        Ok(())
    }
}

pub(super) async fn open_all(folders: &[PathBuf]) -> Result<Vec<IdLog>> {
    let mut id_logs = Vec::new();
    for folder in folders {
        id_logs.extend(IdLog::all_in(folder).await?);
    }
    Ok(id_logs)
}

async fn are_empty(id_logs: &[IdLog]) -> Result<bool> {
    let mut live = 0;
    for id_log in id_logs {
        live += id_log.with(|lists| Ok(lists.copied.live() + lists.unsettled.live())).await?;
    }
    Ok(live == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_of_version_1_is_read_and_written_as_it_was_stored() {
        let stored = serde_json::json!({
            "version": 1,
            "name": "products",
            "deletes": 3,
            "sources": ["uuid"],
            "ledger": u64::MAX,
            "shards": {
                "products/0": { "history": "h", "term": 2, "next": 7, "end": 9, "listed": [7, 1] },
            },
        });
        let position: Position = serde_json::from_str(&stored.to_string()).unwrap();
        assert_eq!((position.reached.behind(), position.reached.id_log), (2, u64::MAX));
        assert_eq!(serde_json::to_value(position).unwrap(), stored);
    }
}
