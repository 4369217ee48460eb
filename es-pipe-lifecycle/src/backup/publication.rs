//! The step that adds a restore point, and drops those that are no longer kept.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use es_pipe_client::store::{Store, Stored};
use es_pipe_core::{Error, ErrorKind, Result};

use super::contents::Backup;
use super::leftovers::FolderLock;
use super::manifest::{
    Earlier, MANIFEST, Manifest, Point, VERSION, check_present, files_in, is_id,
};
use super::retention::{Fate, Retention};
use super::shrink;

/// Takes a finished backup from its sink, and publishes it unless it must wait to be verified.
#[derive(Default)]
pub struct Handover {
    is_held: AtomicBool,
    waiting: Mutex<Option<Publication>>,
}

impl Handover {
    pub fn hold(&self) {
        self.is_held.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_held(&self) -> bool {
        self.is_held.load(Ordering::Relaxed)
    }

    pub fn take(&self) -> Option<Publication> {
        crate::lock(&self.waiting).take()
    }

    pub(super) async fn give(&self, finished: Publication) -> Result<()> {
        if !self.is_held() {
            return finished.publish().await;
        }
        *crate::lock(&self.waiting) = Some(finished);
        Ok(())
    }
}

/// A restore point that lacks only its place in the manifest.
pub struct Publication {
    pub(super) store: Arc<dyn Store>,
    pub(super) point: Point,
    /// The manifest that was there when the run began.
    pub(super) previous: Option<Stored>,
    pub(super) retention: Retention,
    /// Of the records that the job wrote, if the point is full and waits to be verified.
    pub(super) checksum: u64,
    pub(super) lock: FolderLock,
}

impl Publication {
    pub fn backup(&self) -> Backup {
        Backup::new(Arc::clone(&self.store), self.point.clone())
    }

    /// Whether a full point gives back just the records that its job wrote.
    pub async fn holds_what_was_written(&self) -> Result<bool> {
        Ok(self.backup().checksum().await? == self.checksum)
    }

    /// Replaces the manifest, and only then removes files, so a kill leaves every listed point whole.
    pub async fn publish(self) -> Result<()> {
        let store = &*self.store;
        // Listed first, so that nothing of a run that begins after this point is among it.
        let names = store.names().await?;
        let ids = names.iter().map(String::as_str).filter(|name| is_id(name)).collect();
        let mut found = files_in(store, ids).await?;
        let failed = |why: &str| format!("cannot complete the backup in {store}{why}");
        check_present(store, &found, self.point.files())
            .map_err(|error| error.context(failed("")).with_kind(ErrorKind::Output))?;

        let earlier = self.earlier_points().await?;
        let manifest = Manifest { version: VERSION, latest: self.point, earlier };
        let text = serde_json::to_string_pretty(&manifest)? + "\n";
        if store.replace(MANIFEST, self.previous.as_ref(), text.into()).await?.is_none() {
            let message = failed(": another run has put its own there meanwhile");
            return Err(Error::new(ErrorKind::Output, message));
        }
        let sweep = async {
            let needed = manifest.needed_files(store).await?;
            found.retain(|name, _| !needed.contains(name));
            store.remove(found.into_keys().collect()).await
        };
        if let Err(error) = sweep.await {
            tracing::warn!("the backup is complete, but older files are left: {error:#}");
        }
        drop(self.lock);
        Ok(())
    }

    /// The points that stay. The one that was the latest gets a file of its own.
    async fn earlier_points(&self) -> Result<Vec<Earlier>> {
        let store = &*self.store;
        let Some(previous) = &self.previous else { return Ok(Vec::new()) };
        let Manifest { latest, mut earlier, .. } = Manifest::parse(&previous.bytes, store)?;
        let mut unwritten = None;
        // They are the same if the job was killed after it had published.
        if latest.id != self.point.id {
            let has_shrunk = shrink::check(&latest, &self.point, None).is_err();
            let (entry, text) = Earlier::of(&latest, has_shrunk.then_some(self.point.documents))?;
            unwritten = Some(text);
            earlier.push(entry);
        }
        let count = earlier.len();
        let mut kept = Vec::new();
        for (place, point) in earlier.into_iter().enumerate() {
            match self.retention.fate(&point, count - place, self.point.finished) {
                Fate::Removed => continue,
                Fate::KeptBeforeShrink => tracing::warn!(
                    "the restore point {} is kept, as the last before the backup shrank sharply; a \
                     run that allows that shrink removes it",
                    point.id
                ),
                Fate::Kept => {}
            }
            if let Some(text) = unwritten.take_if(|_| point.id == latest.id) {
                store.put(&point.point.file, vec![text]).await?;
            }
            kept.push(point);
        }
        Ok(kept)
    }
}
