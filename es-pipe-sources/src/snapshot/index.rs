//! One index of a snapshot: its metadata, and the commit of each shard.

use std::collections::BTreeMap;
use std::sync::Arc;

use es_pipe_core::Result;
use es_pipe_lucene::Commit;
use serde::Deserialize;

use super::files::{Blob, Blobs, File, Folder};
use super::metadata::{IndexMetadata, Summary};
use super::repository::Repository;
use super::{several_at_once, unreadable};

/// A server's own limit is 1,024, unless it is started with a higher one.
const MOST_SHARDS: u32 = 1 << 16;
/// The files that reading documents may need. The rest are for searching.
const NEEDED: [&str; 8] = [".cfe", ".cfs", ".dvd", ".dvm", ".fdm", ".fdt", ".fnm", ".liv"];

pub(super) struct Index {
    pub(super) metadata: IndexMetadata,
    /// Without those that a partial snapshot lacks.
    pub(super) shards: Vec<Arc<Shard>>,
}

pub(super) struct Shard {
    pub(super) index: String,
    pub(super) number: u32,
    pub(super) folder: Folder,
    pub(super) blobs: Blobs,
    /// The length of all its files.
    pub(super) bytes: u64,
    pub(super) commit: Commit,
}

impl Index {
    pub(super) async fn read(
        repository: &Repository,
        summary: &Summary,
        name: &str,
        metadata: IndexMetadata,
    ) -> Result<Self> {
        let count = metadata.setting("index.number_of_shards").and_then(|text| text.parse().ok());
        let count = count.filter(|count| (1..=MOST_SHARDS).contains(count));
        let count = count.ok_or_else(|| unreadable(format!("{name} has no number of shards")))?;
        let mut reads = Vec::new();
        for (number, folder) in (0..).zip(repository.shard_folders(name, count).await?) {
            if !summary.failures.iter().any(|it| it.index == name && it.shard_id == number) {
                reads.push(Shard::read(name, number, folder, &summary.uuid));
            }
        }
        Ok(Self { metadata, shards: several_at_once(reads).await? })
    }

    /// Each nested object counts as one too.
    pub(super) fn documents(&self) -> u64 {
        let segments = self.shards.iter().flat_map(|shard| &shard.commit.segments);
        segments.map(|segment| u64::from(segment.live_documents())).sum()
    }
}

impl Shard {
    async fn read(index: &str, number: u32, folder: Folder, snapshot: &str) -> Result<Arc<Self>> {
        #[derive(Deserialize)]
        struct Listing {
            files: Vec<Arc<Blob>>,
        }
        let name = format!("snap-{snapshot}.dat");
        let Listing { files } = folder.metadata(&name, "snapshot").await?;
        let bytes = files.iter().map(|blob| blob.length).fold(0, u64::saturating_add);
        let mut blobs = Blobs::new();
        let mut infos = BTreeMap::new();
        let mut commit_file = None;
        for blob in files {
            let name = blob.physical_name.clone();
            if name.starts_with("segments_") {
                commit_file = Some(File::new(&folder, &blob));
            } else if name.ends_with(".si") {
                infos.insert(name, File::new(&folder, &blob).whole().await?);
            } else if NEEDED.iter().any(|end| name.ends_with(end)) {
                blobs.insert(name, blob);
            }
        }
        let file =
            commit_file.ok_or_else(|| unreadable(format!("{folder}{name} lists no commit")))?;
        let commit = Commit::parse(&file.whole().await?, |name| infos.get(name).map(|it| &it[..]));
        let commit = commit.map_err(|flaw| file.flawed(flaw))?;
        Ok(Arc::new(Self { index: index.into(), number, folder, blobs, bytes, commit }))
    }

    /// As a cluster's shard is named.
    pub(super) fn name(&self) -> String {
        format!("{}/{}", self.index, self.number)
    }

    pub(super) async fn check_present(&self) -> Result<()> {
        self.folder.check_present(Vec::from_iter(self.blobs.values().map(|blob| &**blob))).await
    }
}
