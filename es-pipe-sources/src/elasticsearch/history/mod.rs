//! What a job has read of each index, and what it can no longer read. A stored format, with no I/O.
//!
//! A *round* is one run's reading of all that the job has not read yet. The history is saved when a
//! round begins, and bookmarks then say how far it has come. The next run folds them into the
//! history, whether the round finished or not.

use std::collections::BTreeMap;
use std::ops::Not;

use es_pipe_client::cluster::shards::ShardPosition;
use es_pipe_core::{Error, ErrorKind, Result, SourceContext};
use serde::{Deserialize, Serialize};

use super::bookmark::{AS_A_WHOLE, BY_VALUE, Bookmark, is_zero};
use super::coverage::{self, Coverage, SeqNos, seq_no_of};
use super::order::Order;

/// The partition whose position is the history. It has no records.
pub(super) const HISTORY: &str = "_history";
/// Version 2 added `restore_uuid` and `history_uuids`.
const VERSION: u32 = 2;

pub(super) type Bookmarks = BTreeMap<String, Bookmark>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) version: u32,
    pub(super) round: u64,
    /// The millisecond that an end such as `now-5m` stands for in this round.
    pub(super) until: Option<i64>,
    pub(super) indices: BTreeMap<String, IndexHistory>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct IndexHistory {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) uuid: Option<String>,
    /// See [`CurrentIndex`] for these two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) restore_uuid: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) history_uuids: Vec<String>,
    /// What earlier rounds have read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) read: Vec<Coverage>,
    /// How many documents those rounds took. The index cannot hold more that `read` covers.
    pub(super) taken: u64,
    /// `read` may claim documents that were never read, so it needs an audit.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) in_doubt: bool,
    /// The writes that this round goes up to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) seq_nos: Option<SeqNos>,
    /// The most documents that this round has to read.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) due: u64,
    /// Documents that wait for the end time to pass them.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) waiting: u64,
    /// The index has left the input, and the job has accepted that.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) absent: bool,
}

/// The indices of the input, as a round finds them.
#[derive(Debug, Default)]
pub(super) struct CurrentIndices {
    pub(super) indices: BTreeMap<String, CurrentIndex>,
    /// Every write up to the sequence numbers is known to be searchable.
    pub(super) is_settled: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct CurrentIndex {
    pub(super) uuid: Option<String>,
    /// The setting that a restore changes. It is empty for an index that was never restored, and
    /// `None` if the settings do not tell.
    pub(super) restore_uuid: Option<String>,
    /// Of each shard, if the statistics tell. Older servers change only these at a restore.
    pub(super) history_uuids: Vec<String>,
    /// The indices that it was shrunk, split, cloned or mounted from.
    pub(super) origins: Vec<String>,
    pub(super) seq_nos: Option<SeqNos>,
}

/// What became of an index that is no longer in the input.
#[derive(Debug)]
pub(super) enum Absence {
    Deleted,
    /// Closed, hidden or taken out of an alias, with its sequence numbers if they can be had.
    OutOfReach(Option<SeqNos>),
    Unknown,
}

/// What a job has saved.
pub(super) fn saved_in(context: &SourceContext) -> Result<(Option<History>, Bookmarks)> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    if context.position::<Header>(HISTORY)?.is_some_and(|header| header.version > VERSION) {
        let message = "the job was saved by a newer es-pipe: upgrade to continue it";
        return Err(Error::new(ErrorKind::Checkpoint, message));
    }
    let mut bookmarks = Bookmarks::new();
    for partition in context.partitions().filter(|&partition| partition != HISTORY) {
        bookmarks.extend(context.position(partition)?.map(|saved| (partition.to_owned(), saved)));
    }
    Ok((context.position(HISTORY)?, bookmarks))
}

impl History {
    /// The shard numbers to search one by one, or `None` alone if there are no sequence numbers.
    pub(super) fn shards(&self) -> Vec<Option<u32>> {
        let present = self.indices.values().filter(|index| !index.absent);
        match present.filter_map(|index| Some(index.seq_nos.as_ref()?.len())).max() {
            Some(count) => (0..count as u32).map(Some).collect(),
            None => vec![None],
        }
    }

    /// A history for a job that an old release saved without one. Under a sort, the one bookmark
    /// covers all of `indices`.
    pub(super) fn presumed(bookmarks: &Bookmarks, indices: &[String]) -> Self {
        let is_sorted = bookmarks.contains_key(BY_VALUE) || bookmarks.contains_key(AS_A_WHOLE);
        let names: Vec<_> =
            if is_sorted { indices.iter().collect() } else { bookmarks.keys().collect() };
        let index = |name: &String| {
            let taken = bookmarks.get(name).map_or(0, |bookmark| bookmark.taken);
            (name.clone(), IndexHistory { taken, due: 1, in_doubt: true, ..Default::default() })
        };
        Self { indices: names.into_iter().map(index).collect(), ..Self::default() }
    }

    /// Folds in what the round has read. `is_steady` says that the query matches the same documents
    /// at any time.
    pub(super) fn end_round(
        &mut self,
        bookmarks: &Bookmarks,
        order: &Order,
        is_steady: bool,
    ) -> Result<()> {
        for (name, index) in self.indices.iter_mut().filter(|(_, index)| !index.absent) {
            let mut own = [name, BY_VALUE, AS_A_WHOLE].into_iter().filter_map(|p| bookmarks.get(p));
            let bookmark = own.find(|bookmark| bookmark.round == self.round);
            let bookmark = bookmark.filter(|_| index.due > 0);
            let taken = bookmark.and_then(|bookmark| bookmark.by_index.get(name)).unwrap_or(&0);
            let done = index.due == 0 || bookmark.is_some_and(|bookmark| bookmark.done);
            index.taken += taken;
            index.due = if done { 0 } else { index.due.saturating_sub(*taken) };
            let latest = Coverage {
                seq_nos: index.seq_nos.clone(),
                until: self.until,
                after: bookmark.and_then(|bookmark| bookmark.after.clone()),
                done,
                all_values: done && is_steady && index.seq_nos.is_some(),
            };
            coverage::add(&mut index.read, latest, order)?;
        }
        Ok(())
    }

    /// Starts the next round on the `current` indices. Gives what is lost, in words.
    pub(super) fn begin_round(
        &mut self,
        current: &CurrentIndices,
        until: Option<i64>,
    ) -> Vec<String> {
        self.version = VERSION;
        self.round += 1;
        self.until = until.map(|now| self.until.map_or(now, |before| before.max(now)));
        let mut losses = Vec::new();
        for (name, now) in &current.indices {
            let known = self.indices.remove(name).or_else(|| self.inherit(now, current));
            let mut index = known.unwrap_or_default();
            if index.uuid.is_some() && now.uuid.is_some() && index.uuid != now.uuid {
                losses.extend(index.unread(&format!("{name} was replaced")));
                index = IndexHistory::default();
            } else if index.was_restored(now, current.is_settled) {
                losses.push(format!(
                    "{name} was restored or has gone back to an earlier state, so its new documents \
                     cannot be told from those that were read"
                ));
                index = IndexHistory::default();
            }
            index.catch_up_with(now, current.is_settled);
            self.indices.insert(name.clone(), index);
        }
        losses
    }

    /// Takes over the history of the index that `heir` was shrunk, split or mounted from, if that is
    /// gone. The documents are the same, but their sequence numbers are not.
    fn inherit(&mut self, heir: &CurrentIndex, current: &CurrentIndices) -> Option<IndexHistory> {
        let mut gone = heir.origins.iter().filter(|name| !current.indices.contains_key(*name));
        let mut index = gone.find_map(|name| self.indices.remove(name))?;
        index.forget_seq_nos();
        Some(IndexHistory { uuid: None, restore_uuid: None, history_uuids: Vec::new(), ..index })
    }

    /// Takes note of an index that is not in the input. Gives what is lost, in words.
    pub(super) fn note_absence(&mut self, name: &str, absence: Absence) -> Option<String> {
        let index = self.indices.get_mut(name)?;
        let loss = match &absence {
            _ if index.absent => None,
            Absence::Deleted => index.unread(&format!("{name} was deleted")),
            Absence::Unknown => index.unread(&format!("{name} is gone from the input")),
            Absence::OutOfReach(seq_nos) => {
                let what = format!("{name} is closed, hidden or out of its alias");
                index.due += index.waiting;
                let is_all_read = seq_nos.as_ref().is_some_and(|now| index.has_read_up_to(now));
                let doubt = || format!("{what}, and may have documents that the job has not read");
                index.unread(&what).or_else(|| (!is_all_read).then(doubt))
            }
        };
        index.absent = true;
        index.due = 0;
        index.waiting = 0;
        if matches!(absence, Absence::Deleted) {
            self.indices.remove(name);
        }
        loss
    }
}

impl IndexHistory {
    fn unread(&self, what: &str) -> Option<String> {
        (self.due > 0).then(|| format!("{what}, with up to {} documents unread", self.due))
    }

    fn has_read_up_to(&self, now: &[i64]) -> bool {
        match &self.seq_nos {
            Some(read) => (0..).zip(now).all(|(shard, &now)| now <= seq_no_of(read, shard)),
            // It cannot have more documents than it had writes.
            None => now.iter().map(|last| last + 1).sum::<i64>().unsigned_abs() <= self.taken,
        }
    }

    /// `is_settled` says that `now` has the shards' true sequence numbers. Those that a search
    /// shows also fall when the latest document is deleted.
    fn was_restored(&self, now: &CurrentIndex, is_settled: bool) -> bool {
        let restore_uuids = self.restore_uuid.as_ref().zip(now.restore_uuid.as_ref());
        if restore_uuids.is_some_and(|(before, now)| before != now) {
            return true;
        }
        let seq_nos = self.seq_nos.as_deref().zip(now.seq_nos.as_deref()).filter(|_| is_settled);
        let (seq_nos_before, seq_nos_now) = seq_nos.unwrap_or_default();
        let shards = seq_nos_before.len().max(self.history_uuids.len()) as u32;
        (0..shards).any(|shard| {
            let before = position(&self.history_uuids, seq_nos_before, shard);
            !position(&now.history_uuids, seq_nos_now, shard).continues(&before)
        })
    }

    fn forget_seq_nos(&mut self) {
        self.seq_nos = None;
        for read in &mut self.read {
            read.seq_nos = None;
            read.all_values = false;
        }
    }

    fn catch_up_with(&mut self, now: &CurrentIndex, is_settled: bool) {
        self.uuid = now.uuid.clone().or(self.uuid.take());
        self.restore_uuid = now.restore_uuid.clone().or(self.restore_uuid.take());
        if !now.history_uuids.is_empty() {
            self.history_uuids.clone_from(&now.history_uuids);
        }
        self.absent = false;
        self.in_doubt |= !is_settled;
        let Some(latest) = &now.seq_nos else { return self.forget_seq_nos() };
        // A search does not show the sequence number of a deleted document, so keep the higher one.
        let before = self.seq_nos.take().unwrap_or_default();
        let shards = 0..before.len().max(latest.len()) as u32;
        let seq_nos: SeqNos =
            shards.map(|shard| seq_no_of(&before, shard).max(seq_no_of(latest, shard))).collect();
        for read in self.read.iter_mut().filter(|read| read.seq_nos.is_none()) {
            read.seq_nos = Some(seq_nos.clone());
            self.in_doubt = true;
        }
        self.seq_nos = Some(seq_nos);
    }
}

fn position(history_uuids: &[String], seq_nos: &[i64], shard: u32) -> ShardPosition {
    ShardPosition {
        index_uuid: None,
        history_uuid: history_uuids.get(shard as usize).cloned(),
        primary_term: None,
        seq_no: seq_no_of(seq_nos, shard),
    }
}

#[cfg(test)]
mod tests;
