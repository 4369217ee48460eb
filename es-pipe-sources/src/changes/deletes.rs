//! Finds the documents that are gone from a source: those in its id logs that no longer have their
//! sequence number, and that a lookup does not find under another.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use es_pipe_client::cluster::search::{Key, Scope};
use es_pipe_client::cluster::shards::Shard;
use es_pipe_core::{Batch, Record, Result, Source, SourceInfo, async_trait};

use serde_json::json;
use tokio::sync::RwLock;

use super::id_log::{IdLog, KeyList, Lists, Narrowing, RangeCount, Slot, UnknownDocuments, split};
use super::writes::Naming;
use super::{Tracker, survey};
use crate::lock;

/// With 512 entries to a block, this bounds the memory.
const BLOCKS_AT_ONCE: usize = 512;
const CANDIDATES_AT_ONCE: usize = 5000;
/// Each step of a narrowing costs the server a pass over the shard, so there are few.
const BRANCHES_AMONG_BLOCKS: usize = 4000;
const BRANCHES_IN_A_BLOCK: usize = 23;

/// Picks one of an id log's lists.
type WhichList = fn(&mut Lists) -> &mut KeyList;
const COPIED: WhichList = |lists| &mut lists.copied;
const UNSETTLED: WhichList = |lists| &mut lists.unsettled;

/// Entries of an id log whose documents may have been updated or deleted. A lookup tells which.
#[derive(Debug, Clone)]
struct Candidates {
    /// The only shard that can hold their keys, if there is one.
    home: Option<Shard>,
    id_log: IdLog,
    list: WhichList,
    slots: Vec<Slot>,
}

impl Candidates {
    async fn strike(self) -> Result<()> {
        let Self { id_log, list, slots, .. } = self;
        if slots.is_empty() {
            return Ok(());
        }
        id_log.with(move |lists| list(lists).remove(&slots)).await
    }
}

/// Entries whose deletes were delivered. They are struck from the id log only then, so that a kill
/// before that repeats the deletes. Clones share them.
#[derive(Debug, Clone, Default)]
pub(super) struct Strikes {
    due: Arc<Mutex<Vec<Candidates>>>,
    /// Each batch of deletes holds this for reading, until it is delivered or dropped.
    in_flight: Arc<RwLock<()>>,
}

impl Strikes {
    async fn strike_those_due(&self) -> Result<()> {
        let due = std::mem::take(&mut *lock(&self.due));
        for candidates in due {
            candidates.strike().await?;
        }
        Ok(())
    }

    pub(super) async fn finish(&self) -> Result<()> {
        drop(self.in_flight.write().await);
        self.strike_those_due().await
    }
}

/// What is left to do. Each step leads to smaller ones, which are taken first.
#[derive(Debug)]
enum Step {
    /// Count the shard's documents, block by block.
    Shard(Shard, IdLog),
    /// Find the entries of these blocks whose sequence numbers are gone.
    ShrunkBlocks(Shard, IdLog, Vec<usize>),
    /// Take every live entry of the list as a candidate.
    WholeList(Candidates),
    /// The same for one block.
    WholeBlock(Candidates, usize),
    LookUp(Candidates),
}

/// A source of [deletes](Record::delete), which [`Tracker::deletes`] gives.
#[derive(Debug)]
pub struct Deletes {
    tracker: Tracker,
    steps: VecDeque<Step>,

    has_met_unknown: Arc<AtomicBool>,
}

impl Deletes {
    pub(super) fn new(tracker: Tracker) -> Self {
        let logged = |shard: &Shard| {
            Some(Step::Shard(shard.clone(), tracker.id_logs.get(&shard.name())?.clone()))
        };
        let steps = tracker.index.shards.iter().filter_map(logged).collect();
        Self { tracker, steps, has_met_unknown: Arc::default() }
    }

    /// Also looks up every key of an id log from before the source was read anew.
    pub(super) fn add_former(&mut self, id_log: &IdLog) {
        for list in [COPIED, UNSETTLED] {
            let all = Candidates { home: None, id_log: id_log.clone(), list, slots: Vec::new() };
            self.steps.push_back(Step::WholeList(all));
        }
    }

    /// Tells afterwards whether the reading ended early, because the source holds documents that the
    /// id logs lack. The source must then be read anew.
    pub fn has_met_unknown_documents(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let has_met = Arc::clone(&self.has_met_unknown);
        move || has_met.load(Ordering::Relaxed)
    }

    /// The smaller steps that `step` leads to.
    async fn expand(&self, step: Step) -> Result<Result<Vec<Step>, UnknownDocuments>> {
        let Tracker { index, cluster, .. } = &self.tracker;
        // A key has one shard in an index, but may turn up in any index of a stream.
        let candidates = |shard: &Shard, id_log: &IdLog, list, slots| {
            let home = Some(shard.clone()).filter(|_| !index.is_stream);
            Candidates { home, id_log: id_log.clone(), list, slots }
        };
        Ok(match step {
            Step::Shard(shard, id_log) => {
                let next = self.tracker.next_of(&shard);
                let blocks = id_log.with(move |lists| Ok(lists.copied.block_counts(next))).await?;
                let whole = split(0..blocks.len(), 1).collect();
                let scope = index.scope_of(&shard, cluster);
                narrow(&scope, &blocks, whole, BRANCHES_AMONG_BLOCKS).await?.map(|shrunk| {
                    let unsettled = candidates(&shard, &id_log, UNSETTLED, Vec::new());
                    let shrunk = shrunk.chunks(BLOCKS_AT_ONCE).map(|blocks| {
                        Step::ShrunkBlocks(shard.clone(), id_log.clone(), blocks.into())
                    });
                    [Step::WholeList(unsettled)].into_iter().chain(shrunk).collect()
                })
            }
            Step::ShrunkBlocks(shard, id_log, blocks) => {
                let scope = index.scope_of(&shard, cluster);
                missing_from(&scope, &id_log, blocks).await?.map(|missing| {
                    let some = |slots: &[Slot]| candidates(&shard, &id_log, COPIED, slots.into());
                    missing.chunks(CANDIDATES_AT_ONCE).map(some).map(Step::LookUp).collect()
                })
            }
            Step::WholeList(all) => {
                let list = all.list;
                let blocks = all.id_log.with(move |lists| Ok(list(lists).live_blocks())).await?;
                Ok(blocks.into_iter().map(|block| Step::WholeBlock(all.clone(), block)).collect())
            }
            Step::WholeBlock(all, block) => {
                let list = all.list;
                let slots = all.id_log.with(move |lists| list(lists).slots(block)).await?;
                Ok(vec![Step::LookUp(Candidates { slots, ..all })])
            }
            step @ Step::LookUp(_) => Ok(vec![step]),
        })
    }

    /// The next few thousand candidates. It is empty at the end.
    async fn candidates(&mut self) -> Result<Vec<Candidates>> {
        let mut found = Vec::<Candidates>::new();
        while found.iter().map(|each| each.slots.len()).sum::<usize>() < CANDIDATES_AT_ONCE {
            match self.steps.pop_front() {
                None => break,
                Some(Step::LookUp(candidates)) => found.push(candidates),
                Some(step) => match self.expand(step).await? {
                    Ok(steps) => steps.into_iter().rev().for_each(|it| self.steps.push_front(it)),
                    Err(UnknownDocuments) => {
                        self.has_met_unknown.store(true, Ordering::Relaxed);
                        self.steps.clear();
                        found.clear();
                    }
                },
            }
        }
        Ok(found)
    }

    /// Strikes the candidates that the source still has, and leaves the others with their keys.
    async fn keep_gone(&self, candidates: &mut Candidates) -> Result<Vec<Key>> {
        let list = candidates.list;
        let slots = std::mem::take(&mut candidates.slots);
        let read = candidates.id_log.with(move |lists| Ok((list(lists).keys(&slots)?, slots)));
        let (keys, slots) = read.await?;
        let gone = self.tracker.lacking(keys.clone(), candidates.home.as_ref()).await?;
        let is_gone: HashSet<_> = gone.iter().collect();
        let mut present = candidates.clone();
        for (slot, key) in slots.into_iter().zip(&keys) {
            let side = if is_gone.contains(key) { &mut *candidates } else { &mut present };
            side.slots.push(slot);
        }
        present.strike().await?;
        Ok(gone)
    }

    async fn batch_of(&self, gone: &[Key]) -> Result<Batch> {
        let Tracker { index, cluster, reached, .. } = &self.tracker;
        let delete = |key: &Key| {
            let mut record = Record::delete(&key.id);
            record.set_routing(key.routing.clone());
            record.set_index(Some(index.name.clone()));
            record
        };
        let batch = Batch::from_iter(gone.iter().map(delete));
        // Asked after the lookups, as a source that was replaced meanwhile would lack everything.
        if !index.indices.is_empty() {
            reached.check_history(&survey::again(cluster, index).await?)?;
        }
        Ok(batch)
    }
}

#[async_trait]
impl Source for Deletes {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(&*Naming::of(&self.tracker).input).with_deletes(true)
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        let strikes = self.tracker.strikes.clone();
        loop {
            strikes.strike_those_due().await?;
            let mut candidates = self.candidates().await?;
            if candidates.is_empty() {
                return Ok(None);
            }
            let mut gone = Vec::new();
            for each in &mut candidates {
                gone.extend(self.keep_gone(each).await?);
            }
            if gone.is_empty() {
                continue;
            }
            gone.sort_unstable();
            gone.dedup();
            let batch = self.batch_of(&gone).await?;
            let in_flight = strikes.in_flight.read_owned().await;
            return Ok(Some(batch.on_delivered(move |rejections| {
                if rejections.is_empty() {
                    lock(&strikes.due).extend(candidates);
                }
                drop(in_flight);
            })));
        }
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
        let mut numbers = Vec::new();
        let mut runs = Vec::new();
        for block in blocks {
            let start = numbers.len();
            let live = lists.copied.slots(block)?;
            numbers.extend(live.chunk_by(|a, b| a.seq_no == b.seq_no).map(|same| RangeCount {
                seq_nos: same[0].seq_no..same[0].seq_no + 1,
                documents: same.len() as u64,
            }));
            slots.extend(live);
            runs.extend(split(start..numbers.len(), BRANCHES_IN_A_BLOCK));
        }
        Ok((slots, numbers, runs))
    });
    let (slots, numbers, runs) = read.await?;
    let places = match narrow(scope, &numbers, runs, BRANCHES_IN_A_BLOCK).await? {
        Ok(places) => places,
        Err(unknown) => return Ok(Err(unknown)),
    };
    let mut missing = Vec::new();
    let mut sharing = Vec::new();
    for RangeCount { seq_nos, documents } in places.into_iter().map(|nth| &numbers[nth]) {
        let first = slots.partition_point(|slot| slot.seq_no < seq_nos.start);
        let list = if *documents == 1 { &mut missing } else { &mut sharing };
        list.extend_from_slice(&slots[first..first + *documents as usize]);
    }
    for some in sharing.chunks(CANDIDATES_AT_ONCE) {
        missing.extend(without_their_numbers(scope, id_log, some.into()).await?);
    }
    Ok(Ok(missing))
}

/// Of entries that share their sequence numbers, those whose documents no longer have them.
async fn without_their_numbers(
    scope: &Scope,
    id_log: &IdLog,
    slots: Vec<Slot>,
) -> Result<Vec<Slot>> {
    let (keys, slots) = id_log.with(move |lists| Ok((lists.copied.keys(&slots)?, slots))).await?;
    let hits = scope.find(&keys, &json!({ "_source": false, "seq_no_primary_term": true })).await?;
    let live: HashSet<_> = hits.iter().map(|hit| (&hit.key, hit.seq_no)).collect();
    let entries = slots.into_iter().zip(&keys);
    let gone = entries.filter(|(slot, key)| !live.contains(&(*key, Some(slot.seq_no))));
    Ok(gone.map(|(slot, _)| slot).collect())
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
