//! The step that puts a new backup in the place of the old.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use es_pipe_client::store::{Store, Stored};
use es_pipe_core::{Error, ErrorKind, Result};

use super::contents::Backup;
use super::leftovers::FolderLock;
use super::manifest::{MANIFEST, Manifest, check_present, is_id};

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

    pub fn take(&self) -> Option<Publication> {
        crate::lock(&self.waiting).take()
    }

    pub(super) async fn give(&self, finished: Publication) -> Result<()> {
        if !self.is_held.load(Ordering::Relaxed) {
            return finished.publish().await;
        }
        *crate::lock(&self.waiting) = Some(finished);
        Ok(())
    }
}

/// A backup that lacks only its manifest.
pub struct Publication {
    pub(super) store: Arc<dyn Store>,
    pub(super) manifest: Manifest,
    /// The manifest that was there when the run began.
    pub(super) previous: Option<Stored>,
    pub(super) lock: FolderLock,
}

impl Publication {
    pub fn backup(&self) -> Backup {
        Backup::new(Arc::clone(&self.store), self.manifest.clone())
    }

    pub async fn publish(self) -> Result<()> {
        let Self { store, manifest, previous, lock: _held } = self;
        // Listed first, so that nothing of a run that begins after this backup is among it.
        let mut found = BTreeMap::new();
        for folder in store.names().await?.iter().filter(|name| is_id(name)) {
            found.extend(store.files(folder).await?);
        }
        let failed = |why: &str| format!("cannot complete the backup in {store}{why}");
        check_present(&*store, &found, manifest.files())
            .map_err(|error| error.context(failed("")).with_kind(ErrorKind::Output))?;

        let text = serde_json::to_string_pretty(&manifest)? + "\n";
        if store.replace(MANIFEST, previous.as_ref(), text.into()).await?.is_none() {
            let message = failed(": another run has put its own there meanwhile");
            return Err(Error::new(ErrorKind::Output, message));
        }
        let kept = BTreeSet::from_iter(manifest.files().map(|listed| &listed.file));
        let unused = found.into_keys().filter(|name| !kept.contains(name)).collect();
        if let Err(error) = store.remove(unused).await {
            tracing::warn!("the backup is complete, but older files are left: {error:#}");
        }
        Ok(())
    }
}
