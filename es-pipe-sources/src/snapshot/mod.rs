//! A snapshot repository of Elasticsearch or OpenSearch, read with no cluster.
//!
//! A [`Repository`] lists its snapshots. Opening one gives a [`Snapshot`]: the metadata of the picked
//! indices, checked for all that would keep their documents from being read. A [`SnapshotSource`]
//! then streams each segment's stored fields, and a [`SnapshotSeed`] gives them to a mirror.
//! docs/stored-formats.md describes the layout.

mod contents;
mod files;
mod index;
mod metadata;
mod picking;
mod position;
mod repository;
mod seed;
mod segment;
mod source;
mod status;
mod unpack;

use es_pipe_core::{Error, ErrorKind, Result};
use futures::{StreamExt, TryStreamExt, stream};

pub use self::contents::{Snapshot, SnapshotOptions};
pub use self::metadata::{ClusterMetadata, IndexMetadata, typeless};
pub use self::repository::Repository;
pub use self::seed::SnapshotSeed;
pub use self::source::SnapshotSource;
pub use self::status::{IndexSummary, RepositoryStatus, SnapshotSummary};

fn unreadable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, message.into())
}

/// Runs a few at a time, since each waits for a bucket, and gives their results in order.
async fn several_at_once<T>(tasks: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(tasks).buffered(8).try_collect().await
}
