//! From the text of a checkpoint's place to its store, buckets included.

use es_pipe_client::store::{Access, BucketCheckpoint, is_bucket};
use es_pipe_core::{Checkpoint, Result};

/// The store that `location` names: a folder at `s3://`, `gs://` or `az://`, or anything that
/// [`es_pipe_core::open_checkpoint`] takes. Nothing is touched until the store is used.
///
/// # Errors
/// Of kind [`Usage`](crate::ErrorKind::Usage) if it is malformed, or its feature is off.
pub fn open_checkpoint(location: &str) -> Result<Box<dyn Checkpoint>> {
    open_with(location, &Access::default())
}

/// What messages may call the store at `location`: no user, password or parameter is in it.
pub fn checkpoint_name(location: &str) -> String {
    let folder = is_bucket(location).then(|| Access::default().folder(location).ok()).flatten();
    folder.map_or_else(|| es_pipe_core::checkpoint_name(location), |folder| folder.to_string())
}

pub(crate) fn open_with(location: &str, access: &Access) -> Result<Box<dyn Checkpoint>> {
    match is_bucket(location) {
        true => Ok(Box::new(BucketCheckpoint::new(access.folder(location)?))),
        false => es_pipe_core::open_checkpoint(location),
    }
}
