//! Removes what unfinished runs left, before a new backup needs the room.
//!
//! On a disk, a run holds a lock on a file in its own folder until it has published or ended. A
//! bucket has no locks, and does not fill up, so there leftovers wait for the next success.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use es_pipe_client::store::Store;
use es_pipe_core::{Error, ErrorKind, Result};
use tokio::task::spawn_blocking;

use super::manifest::{MANIFEST, Manifest, is_id};

const LOCK: &str = ".lock";

/// Shows that the run which fills a folder is alive, until it is dropped.
#[derive(Default)]
pub(super) struct FolderLock {
    _file: Option<File>,
}

/// Locks the folder `id` for this run, and removes each other one that no run or manifest needs.
pub(super) async fn claim_and_sweep(store: &dyn Store, id: &str) -> Result<FolderLock> {
    let Some(top) = store.local() else { return Ok(FolderLock::default()) };
    let folder = top.join(id);
    let own = spawn_blocking(move || lock_own(&folder)).await?.map_err(|cause| {
        Error::new(ErrorKind::Output, format!("cannot write {store}{id}")).with_source(cause)
    })?;
    for other in store.names().await?.iter().filter(|name| is_id(name) && *name != id) {
        if let Err(error) = remove_if_abandoned(store, other, top.join(other)).await {
            tracing::warn!("the files of an unfinished backup are left: {error:#}");
        }
    }
    Ok(FolderLock { _file: Some(own) })
}

async fn remove_if_abandoned(store: &dyn Store, id: &str, folder: PathBuf) -> Result<()> {
    if is_current(store, id).await? {
        return Ok(());
    }
    let lock = spawn_blocking(move || open_lock(&folder)).await??;
    // Its run may have published just before it let go.
    if lock.try_lock().is_ok() && !is_current(store, id).await? {
        remove(store, id).await?;
    }
    Ok(())
}

/// Removes the files of the run `id`, unless they are those of the backup that counts.
pub(super) async fn discard(store: &dyn Store, id: &str) -> Result<()> {
    if is_current(store, id).await? { Ok(()) } else { remove(store, id).await }
}

async fn remove(store: &dyn Store, id: &str) -> Result<()> {
    store.remove(store.files(id).await?.into_keys().collect()).await
}

async fn is_current(store: &dyn Store, id: &str) -> Result<bool> {
    match store.get(MANIFEST).await? {
        Some(text) => Ok(Manifest::parse(&text.bytes, store)?.id == id),
        None => Ok(false),
    }
}

fn open_lock(folder: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(folder.join(LOCK))
}

fn lock_own(folder: &Path) -> io::Result<File> {
    loop {
        fs::create_dir_all(folder)?;
        let file = open_lock(folder)?;
        // Where the file system has no locks, no other run can take this one for abandoned either.
        let _ = file.lock();
        // Another run may have swept the folder before the lock was taken.
        if folder.join(LOCK).exists() {
            return Ok(file);
        }
    }
}
