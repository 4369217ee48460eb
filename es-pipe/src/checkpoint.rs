//! Where jobs save their progress, and what they have saved.

use es_pipe_client::store::{Access, BucketCheckpoint, is_bucket};
#[cfg(any(feature = "mysql", feature = "postgres", feature = "sqlite"))]
pub use es_pipe_core::SqlCheckpoint;
pub use es_pipe_core::{
    Checkpoint, Claim, FileCheckpoint, JobKey, JobStatus, MemoryCheckpoint, Saved,
};
use es_pipe_core::{Result, file_or_database};
pub use es_pipe_lifecycle::MirrorStatus;

/// The store that `location` names: a file's path, a `sqlite://`, `postgres://` or `mysql://` URL,
/// or a folder at `s3://`, `gs://` or `az://`. Nothing is touched until the store is used.
///
/// ```
/// # use es_pipe::checkpoint::open_checkpoint;
/// assert!(open_checkpoint("jobs.json").is_ok());
/// assert!(open_checkpoint("redis://localhost").is_err());
/// ```
///
/// # Errors
/// Of kind [`Usage`](crate::ErrorKind::Usage) if it is malformed, or its feature is off.
pub fn open_checkpoint(location: &str) -> Result<Box<dyn Checkpoint>> {
    Ok(open(location, &Access::default())?.0)
}

/// What messages may call the store at `location`: no user, password or parameter is in it.
pub fn checkpoint_name(location: &str) -> String {
    open(location, &Access::default()).map_or_else(|_| "the checkpoint".into(), |(_, name)| name)
}

pub(crate) fn open(location: &str, access: &Access) -> Result<(Box<dyn Checkpoint>, String)> {
    if !is_bucket(location) {
        return file_or_database(location);
    }
    let folder = access.folder(location)?;
    let name = folder.to_string();
    Ok((Box::new(BucketCheckpoint::new(folder)), name))
}
