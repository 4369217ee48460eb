//! What it takes to verify a new restore point while its indices are written to.

use std::collections::VecDeque;

use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::{
    Batch, Error, ErrorKind, Record, Result, Source, SourceContext, SourceInfo, async_trait,
};
use es_pipe_sources::changes::{Tracker, Writes, is_outage, survey};

use super::contents::Backup;
use super::position::Position;
use super::source::BackupSource;
use crate::compare::{Digest, Side};

/// How many writes the indices have ever taken, or `None` if the cluster does not tell.
pub async fn writes_to(cluster: &Cluster, indices: &str) -> Result<Option<u64>> {
    let statistics = match cluster.with_retries(|| cluster.shard_statistics_once(indices)).await {
        Err(error) if !is_outage(&error) => return Ok(None),
        statistics => statistics?,
    };
    Ok(Some(statistics.indices.values().flatten().map(|shard| shard.end()).sum()))
}

/// A hash of the records' ids, routing and content. Those of several batches add up, in any order.
pub(super) fn checksum<'a>(records: impl IntoIterator<Item = &'a Record>) -> u64 {
    records.into_iter().fold(0, |sum: u64, record| {
        let Digest { key, content, .. } = Digest::of(record, Side::Input, None, false);
        let both = [key, content].map(|hash| hash.unwrap_or_default().to_le_bytes());
        sum.wrapping_add(xxhash_rust::xxh3::xxh3_64(both.as_flattened()))
    })
}

impl Backup {
    /// The [`checksum`] of all that it gives.
    pub(super) async fn checksum(&self) -> Result<u64> {
        let mut source = BackupSource::new(self.clone());
        source.open(&SourceContext::default()).await?;
        let mut sum = 0_u64;
        while let Some(batch) = source.read().await? {
            let more = es_pipe_core::plumbing::spawn_blocking(move || checksum(batch.records()));
            sum = sum.wrapping_add(more.await?);
        }
        Ok(sum)
    }

    /// Whether it knows how far it has read each index's writes.
    pub fn is_tracked(&self) -> bool {
        self.positions().next().is_some()
    }

    fn positions(&self) -> impl Iterator<Item = (&String, &Position)> {
        self.point.indices.iter().filter_map(|(name, it)| Some((name, it.position.as_ref()?)))
    }

    /// How many writes its indices have taken past its positions.
    pub async fn writes_since(&self, cluster: &Cluster) -> Result<u64> {
        let mut now = 0;
        for list in expression::lists(self.point.indices.keys()) {
            now += writes_to(cluster, &list).await?.unwrap_or_default();
        }
        Ok(now.saturating_sub(self.positions().map(|(_, position)| position.writes()).sum()))
    }
}

/// The documents in a cluster whose last write is from before a point's positions. The point must
/// hold each of them as it is.
pub struct UnchangedDocuments {
    cluster: Cluster,
    page_size: usize,
    waiting: VecDeque<(String, Position)>,
    current: Option<Writes>,
    context: SourceContext,
}

impl UnchangedDocuments {
    pub fn new(cluster: Cluster, page_size: usize, backup: &Backup) -> Self {
        let waiting = backup.positions().map(|(name, at)| (name.clone(), at.clone())).collect();
        Self { cluster, page_size, waiting, current: None, context: SourceContext::default() }
    }

    async fn documents_of(&self, name: &str, position: &Position) -> Result<Writes> {
        let found = survey::survey(&self.cluster, name).await?.source_indices.pop();
        let index = found.unwrap_or_default();
        if let Some(reason) = position.reason_to_read_again(&index) {
            let message = format!("cannot verify {name}, since {reason} after it was read");
            return Err(Error::new(ErrorKind::Input, message));
        }
        // It keeps no ledger, since it reads no changes.
        let mut tracker = Tracker::new(&self.cluster, index, None, Default::default()).await?;
        tracker.page_size = self.page_size;
        let mut documents = tracker.documents_in(|shard| 0..position.next_of(shard.number));
        documents.open(&self.context).await?;
        Ok(documents)
    }
}

#[async_trait]
impl Source for UnchangedDocuments {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(self.cluster.client.to_string())
    }

    async fn open(&mut self, context: &SourceContext) -> Result<()> {
        self.context = context.clone();
        Ok(())
    }

    async fn read(&mut self) -> Result<Option<Batch>> {
        loop {
            if let Some(current) = &mut self.current
                && let Some(page) = current.next_page().await?
            {
                return Ok(Some(page.pass_on()));
            }
            let Some((name, position)) = self.waiting.pop_front() else { return Ok(None) };
            self.current = Some(self.documents_of(&name, &position).await?);
        }
    }
}
