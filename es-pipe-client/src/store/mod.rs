//! A folder of whole files, on a disk or in a bucket. It is plumbing for the other es-pipe crates,
//! and no part of the API.

mod bucket;
mod checkpoint;
#[cfg(feature = "buckets")]
mod cloud;
mod disk;
#[cfg(feature = "buckets")]
mod rounds;
mod scheme;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use es_pipe_core::{Bytes, Result, async_trait};

pub use self::bucket::{Access, Bucket, Object, is_bucket, ranges};
pub use self::checkpoint::BucketCheckpoint;
pub use self::disk::Disk;
pub use self::scheme::scheme;

/// A name is a relative path with `/` between its steps, and the store prints as what goes before
/// one. Passing faults are retried inside, so no error is of a transient kind.
#[async_trait]
pub trait Store: fmt::Display + Send + Sync {
    /// The same under every spelling of the address.
    fn identity(&self) -> String;

    /// The folder, if it is on this machine.
    fn local(&self) -> Option<&Path> {
        None
    }

    async fn get(&self, name: &str) -> Result<Option<Stored>>;

    /// Some bytes of a file, which must have them all.
    async fn range(&self, name: &str, range: Range<u64>) -> Result<Bytes>;

    /// Stores the chunks as one file, durably, and whole or not at all.
    async fn put(&self, name: &str, chunks: Vec<Bytes>) -> Result<()>;

    /// The same, but only if the file is still `old`. `None` if it is not.
    async fn replace(&self, name: &str, old: Option<&Stored>, new: Bytes)
    -> Result<Option<Stored>>;

    /// The files and folders at its top.
    async fn names(&self) -> Result<Vec<String>>;

    /// Every file at any depth in `folder`, with its size.
    async fn files(&self, folder: &str) -> Result<BTreeMap<String, u64>>;

    /// A file that is gone already is no error.
    async fn remove(&self, names: Vec<String>) -> Result<()>;
}

/// A file as it was at one moment.
#[derive(Debug, Clone, Default)]

pub struct Stored {
    pub bytes: Bytes,
    /// A bucket knows the moment by one of these.
    pub e_tag: Option<String>,
    pub generation: Option<String>,
}

/// The folder at `address`, if that is on this machine.
pub fn on_disk(address: &str) -> Option<Arc<dyn Store>> {
    let is_local = scheme(address).is_none_or(|scheme| scheme == "file");
    is_local.then(|| Arc::new(Disk::new(local_path(address))) as _)
}

/// A path, less any `file:` before it.
pub fn local_path(address: &str) -> &Path {
    let uri = address.strip_prefix("file:").map(|rest| rest.strip_prefix("//").unwrap_or(rest));
    Path::new(uri.unwrap_or(address))
}
