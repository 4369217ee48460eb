//! Objects at `s3://`, `gs://` and `az://`. Only `cloud` needs the feature `buckets`.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use es_pipe_core::{Bytes, Error, Result, RetryPolicy, async_trait};
use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;

use super::Store;
#[cfg(feature = "buckets")]
use super::cloud;
use crate::ConnectionOptions;

/// Each request is short, so that no timeout runs out while the output keeps the reader waiting.
const RANGE: u64 = 4 << 20;

/// A folder in a bucket.
#[async_trait]
pub trait Bucket: Store {
    async fn head(&self, name: &str) -> Result<Option<Object>>;

    /// Every object at any depth in `folder`, by name.
    async fn list(&self, folder: &str) -> Result<Vec<Object>>;

    /// Fails if the object has been replaced.
    async fn read(&self, object: &Object, range: Range<u64>) -> Result<Bytes>;

    /// Begins an upload in parts, and gives its id.
    async fn begin(&self, name: &str) -> Result<String>;

    /// Gives the part's id. They are numbered from 0.
    async fn put_part(&self, name: &str, id: &str, nth: usize, part: Vec<Bytes>) -> Result<String>;

    async fn complete(&self, name: &str, id: &str, parts: Vec<String>) -> Result<()>;

    /// An upload that is gone already is no error.
    async fn abort(&self, name: &str, id: &str) -> Result<()>;
}

#[derive(Debug, Clone)]
pub struct Object {
    pub name: String,
    pub size: u64,
    pub modified: Timestamp,
    pub e_tag: Option<String>,
}

/// How a job reaches buckets.
#[derive(Debug, Clone)]
#[cfg_attr(not(feature = "buckets"), expect(dead_code))]
pub struct Access {
    pub(super) patience: Duration,
    pub(super) timeout: Duration,
    #[cfg(feature = "buckets")]
    pub(super) connections: cloud::Connections,
}

impl Access {
    pub fn new(retry: &RetryPolicy, connection: &ConnectionOptions) -> Self {
        Self {
            patience: retry.patience(),
            timeout: connection.timeout(),
            #[cfg(feature = "buckets")]
            connections: Default::default(),
        }
    }

    /// The folder that holds `address`, and its name there, which is empty after a `/`. Nothing is
    /// sent yet.
    pub fn split<'a>(&self, address: &'a str) -> Result<(Arc<dyn Bucket>, &'a str)> {
        let (scheme, rest) = address.split_once("://").unwrap_or_default();
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let scheme = scheme.to_ascii_lowercase();
        // It is not repeated, since what is wrong with it may be a key and its secret.
        if bucket.is_empty()
            || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            return Err(Error::usage(format!(
                "write a bucket as {scheme}://BUCKET/PATH, with its credentials in the environment"
            )));
        }
        let (folder, name) = key.split_at(key.rfind('/').map_or(0, |at| at + 1));
        let is_odd =
            |step: &str| matches!(step, "" | "." | "..") || step.contains(char::is_control);
        if key.split_terminator('/').any(is_odd) {
            return Err(Error::usage(format!(
                "{key:?} cannot be a path in a bucket: it has an empty step, a . or .., or a control \
                 character"
            )));
        }
        Ok((self.open(&scheme, bucket, folder)?, name))
    }

    /// `address` as a folder, whether or not it ends in `/`.
    pub fn folder(&self, address: &str) -> Result<Arc<dyn Bucket>> {
        Ok(self.split(&format!("{}/", address.strip_suffix('/').unwrap_or(address)))?.0)
    }

    /// The folder at `address`, if that is in a bucket or on this machine.
    pub fn store(&self, address: &str) -> Result<Option<Arc<dyn Store>>> {
        match is_bucket(address) {
            true => Ok(Some(self.folder(address)?)),
            false => Ok(super::on_disk(address)),
        }
    }

    #[cfg(not(feature = "buckets"))]
    fn open(&self, scheme: &str, _: &str, _: &str) -> Result<Arc<dyn Bucket>> {
        Err(Error::usage(format!("{scheme}:// needs the buckets feature, which this build lacks")))
    }
}

impl Default for Access {
    fn default() -> Self {
        Self::new(&RetryPolicy::default(), &ConnectionOptions::default())
    }
}

pub fn is_bucket(address: &str) -> bool {
    super::scheme(address).is_some_and(|scheme| matches!(&*scheme, "s3" | "gs" | "az"))
}

/// The object's first `length` bytes.
pub fn ranges(
    bucket: Arc<dyn Bucket>,
    object: Object,
    length: u64,
) -> impl Stream<Item = Result<Bytes>> + Send + Unpin {
    let read = move |start: u64| {
        let bucket = Arc::clone(&bucket);
        let object = object.clone();
        async move { bucket.read(&object, start..length.min(start + RANGE)).await }
    };
    Box::pin(stream::iter((0..length).step_by(RANGE as usize)).then(read))
}
