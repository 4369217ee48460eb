//! A snapshot as the first copy of a mirror, with the sequence numbers to go on from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use es_pipe_client::cluster::IndexSettings;
use es_pipe_client::cluster::shards::Shard as LiveShard;
use es_pipe_client::store::Access;
use es_pipe_core::{Error, Remedy, Result, async_trait};
use tokio::sync::OnceCell;

use super::contents::{Snapshot, SnapshotOptions};
use super::index::{Index, Shard};
use super::repository::Repository;
use super::segment::SegmentOf;
use super::source::SnapshotSource;
use super::unreadable;
use crate::At;
use crate::changes::{Baseline, Seed, SeedCopy, ShardState, SourceIndex};
use crate::elasticsearch::warnings::some_of;

/// The repository is not looked at until a source needs its first copy.
pub struct SnapshotSeed {
    address: String,
    access: Access,
    options: SnapshotOptions,
    /// It is `None` if the snapshot has none of the sources.
    snapshot: OnceCell<Option<Snapshot>>,
}

/// What a source does besides, when it is read as a seed.
pub(super) struct Seeding {
    /// The index or data stream that its records go by.
    pub(super) name: String,
    /// The names of the shards to read.
    pub(super) shards: BTreeSet<String>,
    pub(super) with_versions: bool,
    pub(super) baseline: Arc<Mutex<Option<Baseline>>>,
}

impl SnapshotSeed {
    pub fn new(address: String, access: Access, at: Option<At>, allow_missing: bool) -> Self {
        let options = SnapshotOptions { at, allow_missing, ..SnapshotOptions::default() };
        Self { address, access, options, snapshot: OnceCell::new() }
    }

    async fn open(&self, sources: &[&SourceIndex], is_new_job: bool) -> Result<Option<Snapshot>> {
        let none = || Error::usage("the seed must be the folder of a snapshot repository");
        let repository = Repository::find(&self.address, &self.access).await?.ok_or_else(none)?;
        let summary = repository.pick(self.options.at.as_ref()).await?;
        let title = format!("the snapshot {} in {}", summary.name, repository.store);
        let held = BTreeSet::from_iter(&summary.indices);
        let wanted = sources.iter().flat_map(|source| source.indices.keys());
        let (found, lacking): (Vec<_>, Vec<_>) = wanted.cloned().partition(|it| held.contains(it));
        let names = some_of(&lacking, ", ");
        if found.is_empty() && is_new_job {
            let error = unreadable(format!("{title} has none of the input's indices: {names}"));
            return Err(error.with_remedy(Remedy::Set("at")).with_remedy(Remedy::Unset("seed")));
        }
        if !lacking.is_empty() {
            tracing::warn!("{title} lacks some indices, which are read from the cluster: {names}");
        }
        if found.is_empty() {
            return Ok(None);
        }
        let at = Some(summary.name.as_str().into());
        let options = SnapshotOptions { expression: found.join(","), at, ..self.options.clone() };
        repository.open(&options).await.map(Some)
    }
}

#[async_trait]
impl Seed for SnapshotSeed {
    async fn prepare(&self, sources: &[&SourceIndex], is_new_job: bool) -> Result<()> {
        let opened = self.snapshot.get_or_try_init(|| self.open(sources, is_new_job)).await?;
        let Some(snapshot) = opened else { return Ok(()) };
        for source in sources {
            shards_of(snapshot, source)?;
        }
        Ok(())
    }

    async fn copy_of(&self, source: &SourceIndex, with_versions: bool) -> Result<Option<SeedCopy>> {
        let Some(Some(snapshot)) = self.snapshot.get() else { return Ok(None) };
        let mut shards = BTreeMap::new();
        let mut doubtful = Vec::new();
        for (live, index, shard) in shards_of(snapshot, source)? {
            let checkpoint = shard.commit.user_data.get("local_checkpoint");
            match checkpoint.and_then(|text| text.parse::<i64>().ok()) {
                Some(checkpoint) if has_same_primary(live, index, shard).await? => {
                    let next = u64::try_from(checkpoint).map_or(0, |last| last + 1);
                    let next = next.min(live.durable_end());
                    shards.insert(live.name(), ShardState { next, ..ShardState::unread(live) });
                }
                _ => doubtful.push(live.name()),
            }
        }
        if !doubtful.is_empty() {
            tracing::warn!(
                "some shards may have restarted or failed over since the snapshot, so they are read \
                 from the cluster: {}",
                some_of(&doubtful, ", ")
            );
        }
        if shards.is_empty() {
            return Ok(None);
        }
        let baseline = Arc::new(Mutex::new(Some(Baseline::new()?)));
        let seeding = Seeding {
            name: source.name.clone(),
            shards: shards.keys().cloned().collect(),
            with_versions,
            baseline: Arc::clone(&baseline),
        };
        let source = Box::new(SnapshotSource::for_seed(snapshot.clone(), seeding));
        Ok(Some(SeedCopy { source, shards, baseline }))
    }
}

/// Each shard of `source` that the snapshot has. One with another history is an error.
fn shards_of<'a>(
    snapshot: &'a Snapshot,
    source: &'a SourceIndex,
) -> Result<Vec<(&'a LiveShard, &'a Index, &'a Arc<Shard>)>> {
    let refuse = |message: String| unreadable(message).with_remedy(Remedy::Unset("seed"));
    if source.shards.is_empty() {
        let name = &source.name;
        return Err(refuse(format!(
            "a seed needs the sequence numbers of {name}, which are withheld"
        )));
    }
    let mut found = Vec::new();
    for live in &source.shards {
        let Some(index) = snapshot.0.indices.get(&live.index) else { continue };
        let Some(shard) = index.shards.iter().find(|it| it.number == live.number) else { continue };
        if index.metadata.setting(IndexSettings::UUID) != live.position.index_uuid.as_deref()
            || shard.commit.user_data.get("history_uuid") != live.position.history_uuid.as_ref()
        {
            return Err(refuse(format!(
                "the snapshot {} is of another history than {}, which is on another cluster, or was \
                 recreated or restored since; take a new snapshot",
                snapshot.0.summary.name, live.index
            )));
        }
        found.push((live, index, shard));
    }
    Ok(found)
}

/// Whether the snapshot was taken in the shard's present primary term. If not, a failover may have
/// undone some of its last writes, and given their sequence numbers to others.
async fn has_same_primary(live: &LiveShard, index: &Index, shard: &Arc<Shard>) -> Result<bool> {
    let Some(term) = live.position.primary_term else { return Ok(false) };
    if index.metadata.primary_terms.get(shard.number as usize) == Some(&term) {
        return Ok(true);
    }
    // Snapshots share that metadata until a setting or a mapping changes, so it may be stale.
    for segment in Vec::from_iter(SegmentOf::all(shard)).iter().rev() {
        if segment.least_primary_term().await? == Some(term) {
            return Ok(true);
        }
    }
    Ok(false)
}
