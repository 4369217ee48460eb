//! Finds the documents that are gone from the source, and deletes them from the target.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use es_pipe_client::cluster::search::{Key, Scope};
use es_pipe_client::cluster::shards::Shard;
use es_pipe_core::{Result, StreamSource};
use serde_json::json;

use super::Pair;
use crate::mirror::id_log::{
    IdLog, KeyList, Lists, Narrowing, RangeCount, Slot, UnknownDocuments, split,
};
use crate::mirror::safety;
use crate::mirror::survey;
use crate::mirror::writer::{Mode, deletion};

/// With 512 entries to a block, this bounds the memory.
const BLOCKS_AT_ONCE: usize = 512;
const CANDIDATES_AT_ONCE: usize = 5000;
/// Each step of a narrowing costs the server a pass over the shard, so there are few.
const BRANCHES_AMONG_BLOCKS: usize = 4000;
const BRANCHES_IN_A_BLOCK: usize = 23;

/// Picks one of an id log's lists.
type WhichList = fn(&mut Lists) -> &mut KeyList;

/// Entries of an id log whose documents were updated or deleted. Only a lookup tells which.
struct Candidates<'a> {
    shard: &'a Shard,
    id_log: &'a IdLog,
    list: WhichList,
    slots: Vec<Slot>,
}

impl Pair {
    /// Finds each logged document that no longer has its sequence number, and deletes it from the
    /// target unless it was only updated.
    pub(super) async fn apply_deletes(&self) -> Result<Result<(), UnknownDocuments>> {
        let mut waiting = Vec::new();
        for shard in &self.source_index.shards {
            let Some(id_log) = self.id_logs.get(&shard.name()) else { continue };
            let scope = self.source_index.scope_of(shard, &self.config.from);
            let next = self.next_of(shard);
            let (unsettled, blocks) = id_log
                .with(move |lists| {
                    Ok((lists.unsettled.live_blocks(), lists.copied.block_counts(next)))
                })
                .await?;
            for block in unsettled {
                let slots = id_log.with(move |lists| lists.unsettled.slots(block)).await?;
                let list: WhichList = |lists| &mut lists.unsettled;
                self.queue(&mut waiting, Candidates { shard, id_log, list, slots }).await?;
            }
            let whole = split(0..blocks.len(), 1).collect();
            let Ok(shrunk) = narrow(&scope, &blocks, whole, BRANCHES_AMONG_BLOCKS).await? else {
                return Ok(Err(UnknownDocuments));
            };
            for blocks in shrunk.chunks(BLOCKS_AT_ONCE) {
                let Ok(missing) = missing_from(&scope, id_log, blocks.to_vec()).await? else {
                    return Ok(Err(UnknownDocuments));
                };
                for slots in missing.chunks(CANDIDATES_AT_ONCE).map(Vec::from) {
                    let list: WhichList = |lists| &mut lists.copied;
                    self.queue(&mut waiting, Candidates { shard, id_log, list, slots }).await?;
                }
            }
        }
        self.delete_if_gone(waiting).await?;
        self.refresh_after_deletes().await.map(Ok)
    }

    async fn queue<'a>(
        &self,
        waiting: &mut Vec<Candidates<'a>>,
        more: Candidates<'a>,
    ) -> Result<()> {
        waiting.push(more);
        if waiting.iter().map(|each| each.slots.len()).sum::<usize>() >= CANDIDATES_AT_ONCE {
            self.delete_if_gone(std::mem::take(waiting)).await?;
        }
        Ok(())
    }

    /// Looks the candidates up, and deletes those that the source lacks. Their entries are marked
    /// as removed last, so that a kill before that only repeats the work.
    async fn delete_if_gone(&self, waiting: Vec<Candidates<'_>>) -> Result<()> {
        let mut gone = Vec::new();
        for &Candidates { shard, id_log, list, ref slots } in &waiting {
            let slots = slots.clone();
            let keys = id_log.with(move |lists| list(lists).keys(&slots)).await?;
            // A key has one shard in an index, but may turn up in any index of a stream.
            gone.extend(
                self.not_in_source(keys, Some(shard).filter(|_| !self.source_index.is_stream))
                    .await?,
            );
        }
        self.remove(gone).await?;
        for Candidates { id_log, list, slots, .. } in waiting {
            id_log.with(move |lists| list(lists).remove(&slots)).await?;
        }
        Ok(())
    }

    /// Those of `keys` that the source lacks. One whose latest write is yet to be copied is
    /// entered as unsettled, as it may be deleted before that.
    pub(super) async fn not_in_source(
        &self,
        mut keys: Vec<Key>,
        home: Option<&Shard>,
    ) -> Result<Vec<Key>> {
        let from = &self.config.from;
        if self.source_index.shards.is_empty() {
            let hits =
                self.source_index.scope(from).find(&keys, &json!({ "_source": false })).await?;
            let found: HashSet<_> = hits.into_iter().map(|hit| hit.key).collect();
            keys.retain(|key| !found.contains(key));
        }
        let parts = json!({ "_source": false, "seq_no_primary_term": true });
        for shard in home.map_or(&self.source_index.shards[..], std::slice::from_ref) {
            let hits = self.source_index.scope_of(shard, from).find(&keys, &parts).await?;
            let found: HashMap<_, _> = hits.into_iter().map(|hit| (hit.key, hit.seq_no)).collect();
            let mut unsettled: Vec<_> =
                keys.extract_if(.., |key| found.contains_key(key)).collect();
            unsettled.retain(|key| found[key].is_none_or(|seq_no| seq_no >= self.next_of(shard)));
            if let Some(id_log) = self.id_logs.get(&shard.name()) {
                id_log.with(move |lists| lists.add_unsettled(&unsettled)).await?;
            }
        }
        Ok(keys)
    }

    /// Deletes these documents from the target, and returns how many it held.
    async fn remove(&self, gone: Vec<Key>) -> Result<u64> {
        // A delete goes by id within a shard, so it could hit the same id under another routing.
        let mut held =
            self.target.scope(&self.config.to).find(&gone, &json!({ "_source": false })).await?;
        let gone: HashSet<_> = gone.into_iter().collect();
        held.retain(|hit| gone.contains(&hit.key));
        if held.is_empty() {
            return Ok(0);
        }
        // Asked after the lookups, as a source that was replaced meanwhile would lack everything.
        let now = survey::again(&self.config.from, &self.source_index).await?;
        safety::check_history(&now, &self.saved)?;
        let left = now.scope(&self.config.from).count().await?;
        self.check_loss(left)?;
        if left == 0 && !self.may_be_empty && self.config.max_shrink != Some(1.0) {
            return Err(safety::emptied(&now.name, &self.target.name));
        }
        let records = held.iter().map(deletion).collect::<Result<Vec<_>>>()?;
        let source = StreamSource::from_records(futures::stream::iter(records));
        self.findings.get().has_unshown_deletes = true;
        Ok(self.pipeline(source, Mode::Remove)?.run().await?.written())
    }

    async fn refresh_after_deletes(&self) -> Result<()> {
        let is_due = std::mem::take(&mut self.findings.get().has_unshown_deletes);
        if is_due { self.config.to.refresh(&self.target.name).await } else { Ok(()) }
    }

    /// Looks every document of the target up in the source. It returns how many it deleted.
    pub(super) async fn sweep(&self) -> Result<u64> {
        let mut target_keys = self.target_keys()?;
        let swept = async {
            let mut swept = 0;
            while let Some(keys) = target_keys.next().await? {
                swept += self.remove(self.not_in_source(keys, None).await?).await?;
            }
            self.refresh_after_deletes().await.map(|()| swept)
        };
        let swept = swept.await;
        target_keys.close().await;
        swept
    }
}

/// The entries of these blocks whose sequence numbers no document has any more.
async fn missing_from(
    scope: &Scope,
    id_log: &IdLog,
    blocks: Vec<usize>,
) -> Result<Result<Vec<Slot>, UnknownDocuments>> {
    let read = id_log.with(|lists| {
        let mut slots = Vec::new();
        let mut runs = Vec::new();
        for block in blocks {
            let start = slots.len();
            slots.extend(lists.copied.slots(block)?);
            runs.extend(split(start..slots.len(), BRANCHES_IN_A_BLOCK));
        }
        Ok((slots, runs))
    });
    let (slots, runs) = read.await?;
    let single = |slot: &Slot| RangeCount { seq_nos: slot.seq_no..slot.seq_no + 1, documents: 1 };
    let singles: Vec<_> = slots.iter().map(single).collect();
    let missing = narrow(scope, &singles, runs, BRANCHES_IN_A_BLOCK).await?;
    Ok(missing.map(|places| places.into_iter().map(|nth| slots[nth]).collect()))
}

async fn narrow(
    scope: &Scope,
    counts: &[RangeCount],
    runs: Vec<Range<usize>>,
    branches: usize,
) -> Result<Result<Vec<usize>, UnknownDocuments>> {
    let mut narrowing = Narrowing::new(counts, runs, branches);
    loop {
        let ranges = narrowing.next_ranges();
        if ranges.is_empty() {
            return Ok(Ok(narrowing.finish()));
        }
        if let Err(unknown) = narrowing.take_counts(&scope.count_ranges(&ranges).await?) {
            return Ok(Err(unknown));
        }
    }
}
