//! Removes what unfinished runs left, before a new backup needs the room.
//!
//! On a disk, a run holds a lock on a file in its own folder until it has published or ended. A
//! bucket has no locks, and does not fill up, so there leftovers wait for the next success.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use es_pipe_client::store::Store;
use es_pipe_core::plumbing::spawn_blocking;
use es_pipe_core::{Error, ErrorKind, Result};
use tempfile::TempDir;

use super::manifest::{Manifest, is_id};

const LOCK: &str = ".lock";
const LEDGER_PREFIX: &str = "es-pipe-backup-ledger-";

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
    let mut others = store.names().await?;
    others.retain(|name| is_id(name) && name != id);
    if let Err(error) = remove_abandoned(store, top, others).await {
        tracing::warn!("the files of an unfinished backup are left: {error:#}");
    }
    Ok(FolderLock { _file: Some(own) })
}

async fn remove_abandoned(store: &dyn Store, top: &Path, ids: Vec<String>) -> Result<()> {
    for id in unneeded(store, ids).await? {
        let folder = top.join(&id);
        let lock = spawn_blocking(move || open_lock(&folder)).await??;
        if lock.try_lock().is_ok() {
            // Its run may have published just before it let go.
            discard(store, &id).await?;
        }
    }
    Ok(())
}

/// Removes the files of the run `id`, unless a restore point needs one of them.
pub(super) async fn discard(store: &dyn Store, id: &str) -> Result<()> {
    if unneeded(store, vec![id.into()]).await?.is_empty() {
        return Ok(());
    }
    store.remove(store.files(id).await?.into_keys().collect()).await
}

/// Those of the folders `ids` in which no restore point has a file.
async fn unneeded(store: &dyn Store, mut ids: Vec<String>) -> Result<Vec<String>> {
    let Some(manifest) = Manifest::read(store).await? else { return Ok(ids) };
    let points = manifest.points();
    ids.retain(|id| points.iter().all(|point| point.name() != id));
    if !ids.is_empty() {
        let needed = manifest.needed_files(store).await?;
        let folders = BTreeSet::from_iter(needed.iter().filter_map(|file| file.split('/').next()));
        ids.retain(|id| !folders.contains(id.as_str()));
    }
    Ok(ids)
}

/// A temporary folder for a run's ledger, which is locked until it is dropped.
pub(super) struct LedgerFolder {
    pub(super) folder: TempDir,
    _lock: Option<File>,
}

impl LedgerFolder {
    /// It first removes those of killed runs, and blocks.
    pub(super) fn new() -> io::Result<Self> {
        let lock = |path: &Path| File::open(path).ok().filter(|file| file.try_lock().is_ok());
        for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
            // One without that file may be about to be locked.
            if entry.file_name().to_string_lossy().starts_with(LEDGER_PREFIX)
                && entry.path().join(LOCK).exists()
                && let Some(_held) = lock(&entry.path())
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = TempDir::with_prefix(LEDGER_PREFIX)?;
        let held = lock(folder.path());
        File::create(folder.path().join(LOCK))?;
        Ok(Self { folder, _lock: held })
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
