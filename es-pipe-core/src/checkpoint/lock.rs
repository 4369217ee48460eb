//! Locks that the system frees when their process dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_64;

use super::{Claim, JobKey};
use crate::{Error, ErrorKind, Remedy, Result};

/// How long a claim waits for a process that was just killed to let go.
pub(super) const CLAIM_GRACE: Duration = Duration::from_secs(1);

/// An exclusive lock on an empty file. A file that a killed process left locks nothing.
pub(super) struct FileLock {
    path: PathBuf,
    _file: File,
}

impl FileLock {
    /// Blocks for up to `patience`, and gives `None` if the lock is still held then.
    pub(super) fn take(path: PathBuf, patience: Duration) -> io::Result<Option<Self>> {
        let start = Instant::now();
        loop {
            let file = File::options().append(true).create(true).open(&path)?;
            match file.try_lock() {
                Ok(()) if is_at(&file, &path)? => return Ok(Some(Self { path, _file: file })),
                Err(TryLockError::Error(error)) => return Err(error),
                _ if start.elapsed() >= patience => return Ok(None),
                _ => std::thread::sleep(Duration::from_millis(fastrand::u64(1..10))),
            }
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // Only where `is_at` can tell a waiter that its file is gone.
        if cfg!(unix) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(unix)]
fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let inode = file.metadata()?.ino();
    Ok(fs::metadata(path).is_ok_and(|found| found.ino() == inode))
}

#[cfg(not(unix))]
fn is_at(_: &File, _: &Path) -> io::Result<bool> {
    Ok(true)
}

/// The real path of a store's file, which need not exist yet.
pub(super) fn resolve(store: &Path) -> io::Result<PathBuf> {
    match fs::canonicalize(store) {
        Ok(real) if real.is_file() => Ok(real),
        Ok(_) => Err(io::Error::other("that is a folder or a device; name a file")),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        Err(_) => match fs::read_link(store) {
            Ok(link) => resolve(&store.with_file_name(link)),
            Err(_) => std::path::absolute(store),
        },
    }
}

/// A hidden file that belongs to the store at the real path `store`.
pub(super) fn beside(store: &Path, suffix: &str) -> PathBuf {
    let name = xxh3_64(store.file_name().unwrap_or_default().as_encoded_bytes());
    store.with_file_name(format!(".es-pipe-{name:016x}.{suffix}"))
}

/// A number for the lock on `job` among the others of `scope`. Every release must agree on it.
pub(super) fn number(scope: &str, job: &JobKey) -> u64 {
    xxh3_64(format!("{scope}\0{}\0{}", job.shard(), job.name()).as_bytes())
}

/// Claims `job` in the store whose file is at `store`.
pub(super) async fn claim_beside(store: &Path, job: &JobKey) -> Result<Claim> {
    let path = store.to_owned();
    let suffix = format!("{:016x}.claim", number("", job));
    let take = move || FileLock::take(beside(&resolve(&path)?, &suffix), CLAIM_GRACE);
    match crate::plumbing::spawn_blocking(take).await? {
        Ok(Some(lock)) => Ok(Claim::new(lock)),
        Ok(None) => Err(held(job, store.display())),
        Err(cause) => Err(cannot_use(store, cause)),
    }
}

pub(super) fn cannot_use(store: &Path, cause: io::Error) -> Error {
    let error =
        Error::new(ErrorKind::Checkpoint, format!("cannot use the checkpoint {}", store.display()));
    match cause.kind() {
        io::ErrorKind::NotFound => error.with_source("its folder does not exist; create it first"),
        _ => error.with_source(cause),
    }
}

pub(super) fn held(job: &JobKey, store: impl std::fmt::Display) -> Error {
    let message = format!("another process is running {job} in {store}; wait for it or stop it");
    Error::new(ErrorKind::JobTaken, message).with_remedy(Remedy::SetTo("job", "NAME".into()))
}

pub(super) fn overtaken(job: &JobKey, store: impl std::fmt::Display) -> Error {
    let message = format!(
        "{job} in {store} was taken over or removed by another process, so this run cannot save"
    );
    Error::new(ErrorKind::JobTaken, message)
}
