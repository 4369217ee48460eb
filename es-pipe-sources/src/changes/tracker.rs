//! Follows one index or data stream: what has been read of it, and the ids that it had.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use es_pipe_client::cluster::Cluster;
use es_pipe_client::cluster::search::{Hit, Key};
use es_pipe_client::cluster::shards::Shard;
use es_pipe_core::{Batch, Result};
use serde_json::{Value, json};

use super::deletes::Strikes;
use super::id_log::{self, IdLog};
use super::writes::{Delivery, Lane, Naming};
use super::{Deletes, Reached, ShardState, SourceIndex, Writes};

/// A round is: [`update`](Self::update) from a survey, [`refresh`](Self::refresh), pass on all
/// [`writes`](Self::writes), then all [`deletes`](Self::deletes), and [`settle`](Self::settle).
/// Whatever [`sync`](Self::sync) gives may be saved, for a later tracker to go on from.
#[derive(Debug, Clone)]
pub struct Tracker {
    pub(super) cluster: Cluster,
    /// As of the last survey. It has no shards if it cannot be read by sequence number.
    pub index: SourceIndex,
    pub(super) reached: Reached,
    /// The folder in which that of the id logs is.
    ledger: PathBuf,
    pub can_refresh: bool,
    pub has_seq_nos: bool,
    /// Whether each record has its document's `_version`.
    pub with_versions: bool,
    /// The most documents in a page of writes.
    pub page_size: usize,
    pub(super) whole_source: Value,
    /// By the name of the shard.
    pub(super) id_logs: BTreeMap<String, IdLog>,
    deliveries: BTreeMap<String, Arc<Delivery>>,
    pub(super) strikes: Strikes,
}

/// How many documents the id logs say have been passed on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Held {
    pub settled: u64,
    /// These may or may not have been, and are looked up again in the next round.
    pub unsettled: u64,
}

impl Tracker {
    /// Finds out how the source can be read. The caller has checked the history of `reached`.
    pub async fn new(
        cluster: &Cluster,
        index: SourceIndex,
        reached: Option<Reached>,
        ledger: PathBuf,
    ) -> Result<Self> {
        let scope = index.scope(cluster);
        let can_refresh = cluster.refresh_if_allowed(&index.name).await?;
        let mut tracker = Self {
            can_refresh,
            has_seq_nos: can_refresh && scope.has_seq_nos().await?,
            whole_source: scope.whole_source().await?,
            ..Self::of_deleted(cluster, &index.name, ledger)
        };
        if let Some(reached) = reached {
            tracker.reached = reached;
        }
        tracker.update(index);
        Ok(tracker)
    }

    /// The tracker of a source that no longer exists, and so lacks every document.
    pub(super) fn of_deleted(cluster: &Cluster, name: &str, ledger: PathBuf) -> Self {
        let index = SourceIndex { name: name.into(), ..SourceIndex::default() };
        Self {
            cluster: cluster.clone(),
            reached: Reached::unread(&index),
            index,
            ledger,
            can_refresh: false,
            has_seq_nos: false,
            with_versions: false,
            page_size: usize::MAX,
            whole_source: true.into(),
            id_logs: BTreeMap::new(),
            deliveries: BTreeMap::new(),
            strikes: Strikes::default(),
        }
    }

    /// Takes a newer survey of the source. The caller has checked that it was not restored.
    pub fn update(&mut self, mut index: SourceIndex) {
        if !self.has_seq_nos {
            index.shards.clear();
        }
        self.reached.sources = index.identities();
        for shard in &index.shards {
            let known = self.reached.shards.entry(shard.name());
            known.or_insert_with(|| ShardState::unread(shard)).end = shard.end();
        }
        self.index = index;
    }

    /// As of the last [`sync`](Self::sync).
    pub fn reached(&self) -> &Reached {
        &self.reached
    }

    /// The sequence number below which a shard's documents have all been passed on.
    pub fn next_of(&self, shard: &Shard) -> u64 {
        self.reached.shards.get(&shard.name()).map_or(0, |known| known.next)
    }

    /// The folder of the present id logs.
    pub fn folder(&self) -> PathBuf {
        self.reached.folder(&self.ledger)
    }

    /// Forgets what was read, so that the next round reads everything. The old id logs stay in
    /// their [`folder`](Self::folder).
    pub fn start_anew(&mut self) {
        self.reached = Reached::unread(&self.index);
        self.id_logs.clear();
        self.deliveries.clear();
    }

    /// Whether each id log that was not open has come as far as the last save says.
    pub async fn open_id_logs(&mut self) -> Result<bool> {
        let mut is_whole = true;
        for (name, known) in &self.reached.shards {
            if !self.id_logs.contains_key(name) {
                let id_log = IdLog::open(self.folder(), name).await?;
                let listed = id_log.sync().await?;
                is_whole &= listed.iter().zip(known.listed).all(|(&now, then)| now >= then);
                self.id_logs.insert(name.clone(), id_log);
            }
        }
        Ok(is_whole)
    }

    /// This comes after the survey, so that searches show every write that it counted.
    pub async fn refresh(&self) -> Result<()> {
        if self.can_refresh { self.cluster.refresh(&self.index.name).await } else { Ok(()) }
    }

    /// The documents that were written since the last round. Each is entered in the id log before
    /// it is given out, and counts as passed on once its batch is delivered.
    pub fn writes(&mut self) -> Writes {
        let mut lanes = Vec::new();
        self.deliveries.clear();
        for shard in &self.index.shards {
            let next = self.next_of(shard);
            if next < shard.end() {
                let id_log = self.id_logs.get(&shard.name()).cloned();
                let lane = Lane::new(self, shard, next..shard.durable_end(), id_log);
                self.deliveries.insert(shard.name(), lane.delivery());
                lanes.push(lane);
            }
        }
        Writes::new(self, lanes)
    }

    /// A round for an output that has the documents already: it only enters their keys in the id logs.
    pub async fn pass_over(&mut self) -> Result<()> {
        self.open_id_logs().await?;
        if self.reached.behind() > 0 {
            self.refresh().await?;
            let mut writes = self.writes().without_documents();
            while let Some(page) = writes.next_page().await? {
                drop(page.pass_on());
            }
        }
        self.sync().await.map(drop)
    }

    /// The documents that have these sequence numbers now. Reading them changes nothing.
    pub fn documents_in(&self, mut seq_nos: impl FnMut(&Shard) -> std::ops::Range<u64>) -> Writes {
        let ranges = self.index.shards.iter().map(|shard| (shard, seq_nos(shard)));
        let lanes = ranges
            .filter(|(_, range)| !range.is_empty())
            .map(|(shard, range)| Lane::new(self, shard, range, None));
        Writes::new(self, lanes.collect())
    }

    /// Whether the last [`writes`](Self::writes) ended before they had caught up, so that a document
    /// which was updated meanwhile may be missing until the next round.
    pub fn was_cut_short(&self) -> bool {
        self.deliveries.values().any(|delivery| delivery.is_cut_short())
    }

    /// Notes how far the writes have been delivered, and makes the id logs cover that durably.
    pub async fn sync(&mut self) -> Result<&Reached> {
        for (name, known) in &mut self.reached.shards {
            known.next = self.deliveries.get(name).map_or(known.next, |delivery| delivery.next());
            if let Some(id_log) = self.id_logs.get(name) {
                known.listed = id_log.sync().await?;
            }
        }
        Ok(&self.reached)
    }

    /// The documents that are gone. It is for after the writes, and a [`sync`](Self::sync).
    pub fn deletes(&self) -> Deletes {
        Deletes::new(self.clone())
    }

    /// Ends a round. It waits until each batch of deletes is delivered or dropped.
    pub async fn settle(&self) -> Result<Held> {
        self.strikes.finish().await?;
        let mut held = Held::default();
        for id_log in self.id_logs.values() {
            let live = id_log.with(|lists| {
                lists.copied.compact()?;
                lists.unsettled.compact()?;
                Ok((lists.copied.live(), lists.unsettled.live()))
            });
            let (settled, unsettled) = live.await?;
            held.settled += settled;
            held.unsettled += unsettled;
        }
        Ok(held)
    }

    /// The source's count, if the id logs list just as many. Where nothing was written since the
    /// last round, that shows that it has left no delete undone.
    pub async fn lists_every_document(&self) -> Result<Option<u64>> {
        let held = self.settle().await?;
        let count = self.index.scope(&self.cluster).count().await?;
        Ok((held.unsettled == 0 && held.settled == count).then_some(count))
    }

    /// Deletes the present id logs.
    pub fn discard(&self) {
        id_log::discard(&self.folder());
    }

    /// Those of `keys` that the source lacks. `home` is the only shard that could have them.
    pub async fn lacking(&self, mut keys: Vec<Key>, home: Option<&Shard>) -> Result<Vec<Key>> {
        if self.index.shards.is_empty() && !self.index.indices.is_empty() {
            let scope = self.index.scope(&self.cluster);
            let hits = scope.find(&keys, &json!({ "_source": false })).await?;
            let found: HashSet<_> = hits.into_iter().map(|hit| hit.key).collect();
            keys.retain(|key| !found.contains(key));
        }
        let parts = json!({ "_source": false, "seq_no_primary_term": true });
        for shard in home.map_or(&self.index.shards[..], std::slice::from_ref) {
            let hits = self.index.scope_of(shard, &self.cluster).find(&keys, &parts).await?;
            let found: HashMap<_, _> = hits.into_iter().map(|hit| (hit.key.clone(), hit)).collect();
            let present = keys.extract_if(.., |key| found.contains_key(key));
            let present: Vec<_> = present.map(|key| found[&key].clone()).collect();
            self.note_unsettled(shard, &present).await?;
        }
        Ok(keys)
    }

    /// Adds to `batch` each document that has the id of one of `keys`, under any routing.
    pub(super) async fn add_namesakes(&self, keys: &[Key], batch: &mut Batch) -> Result<()> {
        let parts = json!({ "_source": self.whole_source, "seq_no_primary_term": true });
        let naming = Naming::of(self);
        for shard in &self.index.shards {
            let hits = self.index.scope_of(shard, &self.cluster).find(keys, &parts).await?;
            self.note_unsettled(shard, &hits).await?;
            for hit in hits {
                match naming.record(hit) {
                    Ok(record) => batch.push(record),
                    Err(rejection) => batch.reject(rejection),
                }
            }
        }
        Ok(())
    }

    /// Enters each hit whose latest write is yet to be read, as it may be deleted before that.
    async fn note_unsettled(&self, shard: &Shard, hits: &[Hit]) -> Result<()> {
        let next = self.next_of(shard);
        let ahead = hits.iter().filter(|hit| hit.seq_no.is_none_or(|seq_no| seq_no >= next));
        let keys: Vec<_> = ahead.map(|hit| hit.key.clone()).collect();
        match self.id_logs.get(&shard.name()).filter(|_| !keys.is_empty()) {
            Some(id_log) => id_log.with(move |lists| lists.add_unsettled(&keys)).await,
            None => Ok(()),
        }
    }
}
