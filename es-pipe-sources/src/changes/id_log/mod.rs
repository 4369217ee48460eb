//! A log on disk of which id had which sequence number, to name the documents that were deleted.
//! The manual and the flags call it the ledger.
//!
//! An id is logged before its document is sent, so the output holds none that the log lacks. The
//! log only says where to look: a document is deleted once a lookup in the source has not found it,
//! and a log that is lost or wrong has the source read anew.

mod list;
mod narrow;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use es_pipe_client::cluster::search::Key;
use es_pipe_core::{Error, ErrorKind, Remedy, Result};

pub(super) use self::list::{KeyList, Slot};
pub(super) use self::narrow::{Narrowing, RangeCount, UnknownDocuments, split};

/// The id log of one shard. Clones share it.
#[derive(Debug, Clone)]
pub(super) struct IdLog {
    folder: Arc<Path>,
    lists: Arc<Mutex<Lists>>,
}

#[derive(Debug)]
pub(super) struct Lists {
    /// The documents that were read, by sequence number.
    pub(super) copied: KeyList,
    /// Keys that the target may hold, whose latest write is beyond what `copied` covers.
    pub(super) unsettled: KeyList,
}

impl Lists {
    pub(super) fn add_unsettled<'a>(
        &mut self,
        keys: impl IntoIterator<Item = &'a Key>,
    ) -> io::Result<()> {
        self.unsettled.add((self.unsettled.next_seq_no()..).zip(keys))
    }
}

impl IdLog {
    /// The id log of the shard with this name. It is empty if `folder` has none.
    pub(super) async fn open(folder: PathBuf, shard: &str) -> Result<Self> {
        Self::at(folder.as_path().into(), folder.join(hashed(shard))).await
    }

    /// Every id log in `folder`.
    pub(super) async fn all_in(folder: &Path) -> Result<Vec<Self>> {
        let stems = on_disk(folder.into(), |folder| {
            let stem = |entry: io::Result<fs::DirEntry>| Ok(entry?.path().with_extension(""));
            fs::read_dir(folder)?.map(stem).collect::<io::Result<BTreeSet<_>>>()
        });
        let mut id_logs = Vec::new();
        for stem in stems.await? {
            id_logs.push(Self::at(folder.into(), stem).await?);
        }
        Ok(id_logs)
    }

    async fn at(folder: Arc<Path>, stem: PathBuf) -> Result<Self> {
        let lists = on_disk(Arc::clone(&folder), move |folder| {
            create_folder(folder)?;
            let copied = KeyList::open(stem.with_extension("copied"))?;
            Ok(Lists { copied, unsettled: KeyList::open(stem.with_extension("unsettled"))? })
        });
        Ok(Self { lists: Arc::new(Mutex::new(lists.await?)), folder })
    }

    /// Does `work` on a blocking thread.
    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Lists) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let lists = Arc::clone(&self.lists);
        let locked = move |_: &Path| work(&mut crate::lock(&lists));
        on_disk(Arc::clone(&self.folder), locked).await
    }

    /// Makes what was added durable, and returns how far each list has come.
    pub(super) async fn sync(&self) -> Result<[u64; 2]> {
        self.with(|Lists { copied, unsettled }| {
            copied.sync()?;
            unsettled.sync()?;
            Ok([copied.next_seq_no(), unsettled.next_seq_no()])
        })
        .await
    }
}

/// A file name that stands for `name`.
pub(super) fn hashed(name: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(name.as_bytes()))
}

/// Only its owner may look into it. Ids may be personal data, and its parent may be shared.
pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

pub(super) async fn on_disk<T: Send + 'static>(
    folder: Arc<Path>,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let work = move || {
        work(&folder).map_err(|cause| {
            let message = format!("cannot keep the ledger in {}", folder.display());
            let error = Error::new(ErrorKind::Checkpoint, message).with_source(cause);
            error.with_remedy(Remedy::SetTo("ledger", "FOLDER".into()))
        })
    };
    es_pipe_core::plumbing::spawn_blocking(work).await?
}

/// Deletes id logs that nothing refers to any more. One that stays only takes room.
pub fn discard(folder: &Path) {
    let _ = fs::remove_dir_all(folder);
}
