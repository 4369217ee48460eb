//! What a repository holds.

use es_pipe_core::{Result, Time};

use super::index::Index;
use super::metadata::Summary;
use super::repository::Repository;
use super::several_at_once;
use crate::At;

/// The snapshots in a repository, and the indices of one.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RepositoryStatus {
    /// Oldest first. One that is still running is not here.
    pub snapshots: Vec<SnapshotSummary>,
    /// The snapshot that `indices` are of. An empty repository has none.
    pub shown: Option<String>,
    /// In order of name.
    pub indices: Vec<IndexSummary>,
}

/// One snapshot of a repository.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SnapshotSummary {
    /// The name that an [`At`] picks it by.
    pub name: String,
    /// When it ended.
    pub finished: Time,
    /// `success`, `partial` or `failed`.
    pub state: String,
    /// The names of its indices.
    pub indices: Vec<String>,
}

/// One index of a snapshot. The numbers are 0 if its shards cannot be read.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct IndexSummary {
    /// Its name.
    pub name: String,
    /// The data stream that it backs.
    pub data_stream: Option<String>,
    /// How many of its shards the snapshot has.
    pub shards: usize,
    /// As in `_cat/indices`, each nested object counts too.
    pub documents: u64,
    /// The length of its files, which other snapshots may share.
    pub bytes: u64,
    /// Why a job would refuse it, as far as its metadata shows.
    pub obstacle: Option<String>,
}

impl Repository {
    /// With the indices of the snapshot that `at` picks, or else of the latest that is no clone,
    /// since a job reads a later clone only by its name.
    pub async fn status(&self, at: Option<&At>) -> Result<RepositoryStatus> {
        let mut status = RepositoryStatus::default();
        let summaries = self.summaries().await?;
        for summary in &summaries {
            status.snapshots.push(SnapshotSummary {
                name: summary.name.clone(),
                finished: self.point(summary)?.finished(),
                state: summary.state.to_lowercase(),
                indices: summary.indices.clone(),
            });
        }
        let shown = match at {
            Some(_) => Some(self.pick(at).await?),
            None => summaries.into_iter().max_by_key(|summary| !summary.looks_cloned()),
        };
        let Some(shown) = shown else { return Ok(status) };
        let reads = Vec::from_iter(shown.indices.iter().map(|name| self.describe(&shown, name)));
        status.indices = several_at_once(reads).await?;
        status.indices.sort_by(|a, b| a.name.cmp(&b.name));
        let cluster = self.cluster_metadata(&shown).await?;
        let streams = cluster.streams();
        for index in &mut status.indices {
            index.data_stream = streams.get(index.name.as_str()).map(|name| name.to_string());
        }
        status.shown = Some(shown.name);
        Ok(status)
    }

    async fn describe(&self, snapshot: &Summary, name: &str) -> Result<IndexSummary> {
        let mut summary = IndexSummary { name: name.into(), ..IndexSummary::default() };
        let read = async {
            let metadata = self.index_metadata(snapshot, name).await?;
            let trimmed = metadata.is_trimmed().then_some("leaves fields out of _source");
            summary.obstacle = metadata.obstacle().or(trimmed).map(String::from);
            Index::read(self, snapshot, name, metadata).await
        };
        match read.await {
            Ok(index) => {
                summary.shards = index.shards.len();
                summary.documents = index.documents();
                summary.bytes = index.shards.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
            }
            Err(error) => summary.obstacle = summary.obstacle.or(Some(format!("{error:#}"))),
        }
        Ok(summary)
    }
}
