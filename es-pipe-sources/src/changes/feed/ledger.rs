//! A feed's folder of id logs.
//!
//! Each source has a folder in it, with a file that gives its name, and a folder for each time that
//! it was read from its start. All of those but the present one are *former*: the consumer may hold
//! their ids, so they stay until each id was found in the source or given as a delete.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use es_pipe_client::cluster::search::Key;
use es_pipe_core::{Error, ErrorKind, Remedy, Result, Source, SourceContext};
use tempfile::TempDir;

use super::Options;
use crate::changes::id_log::{IdLog, create_folder, hashed, on_disk};

const NAME: &str = "name";
/// Beside the id logs: how many batches of deletes were delivered, and so struck from them.
const DELETES: &str = "deletes";

pub(super) struct Ledger {
    folder: PathBuf,
    _lock: Option<File>,
    _temporary: Option<TempDir>,
}

impl Ledger {
    /// A job with no checkpoint gets a temporary one.
    pub(super) async fn open(options: &Options, is_checkpointed: bool) -> Result<Self> {
        if !is_checkpointed {
            let parent = options.ledger.clone().filter(|folder| folder.is_dir());
            let parent = parent.unwrap_or_else(std::env::temp_dir);
            let temporary = on_disk(parent.into(), |parent| tempfile::tempdir_in(parent)).await?;
            let folder = temporary.path().into();
            return Ok(Self { folder, _lock: None, _temporary: Some(temporary) });
        }
        let Some(parent) = &options.ledger else {
            let message = "a feed with a checkpoint needs a lasting folder for its list of ids";
            return Err(Error::usage(message).with_remedy(Remedy::SetTo("ledger", "FOLDER".into())));
        };
        let folder = parent.join(hashed(&format!("{}\0{}", options.name(), options.job)));
        let lock = on_disk(folder.as_path().into(), |folder| {
            create_folder(folder)?;
            let lock = File::create(folder.join("lock"))?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => Ok(None),
                locked => locked.map(|()| Some(lock)).map_err(io::Error::from),
            }
        });
        let Some(lock) = lock.await? else {
            let message = format!("another feed is using the ledger in {}", folder.display());
            return Err(Error::new(ErrorKind::JobTaken, message));
        };
        Ok(Self { folder, _lock: Some(lock), _temporary: None })
    }

    pub(super) fn folder_of(&self, source: &str) -> PathBuf {
        self.folder.join(hashed(source))
    }

    /// Makes the source's folder, before any of its ids are logged.
    pub(super) async fn enter(&self, source: &str) -> Result<()> {
        let name = source.to_owned();
        let write = move |folder: &Path| {
            create_folder(folder)?;
            match fs::read_to_string(folder.join(NAME)) {
                Ok(written) if written == name => Ok(()),
                _ => fs::write(folder.join(NAME), name),
            }
        };
        on_disk(self.folder_of(source).into(), write).await
    }

    /// The names of the sources that have a folder.
    pub(super) async fn sources(&self) -> Result<Vec<String>> {
        let list = |folder: &Path| {
            let names = folders_in(folder)?.into_iter().map(|it| fs::read_to_string(it.join(NAME)));
            Ok(names.flatten().filter(|name| !name.is_empty()).collect())
        };
        on_disk(self.folder.as_path().into(), list).await
    }

    /// The folders of a source's id logs, but for the `present` one.
    pub(super) async fn former(&self, source: &str, present: &Path) -> Result<Vec<PathBuf>> {
        let mut folders = on_disk(self.folder_of(source).into(), folders_in).await?;
        folders.retain(|folder| folder != present);
        Ok(folders)
    }

    /// Enters what the consumer holds of the `lost` sources, as former ids.
    pub(super) async fn recover(
        &self,
        held: &mut dyn Source,
        lost: &[String],
        has_one_source: bool,
    ) -> Result<()> {
        let mut id_logs = BTreeMap::new();
        for source in lost {
            self.enter(source).await?;
            let folder = self.folder_of(source).join(format!("{:016x}", fastrand::u64(..)));
            id_logs.insert(source.as_str(), IdLog::open(folder, "held").await?);
        }
        let name = held.info().name().to_owned();
        let unusable = |flaw: &str| {
            Error::new(ErrorKind::Input, format!("cannot tell what is held from {name}: {flaw}"))
        };
        held.open(&SourceContext::default()).await?;
        while let Some(batch) = held.read().await? {
            let unread = batch.rejected_inputs().map(|(_, reason)| reason);
            if let Some(reason) = batch.rejections().map(|it| it.reason()).chain(unread).next() {
                return Err(unusable(reason));
            }
            let mut keys = BTreeMap::<&str, Vec<Key>>::new();
            for record in batch.records().filter(|record| !record.is_delete()) {
                if record.id().is_none() || record.has_generated_id() {
                    return Err(unusable("a record has no _id"));
                }
                let only = lost.first().filter(|_| has_one_source).map(String::as_str);
                let source = only.or(record.index());
                let source = source.ok_or_else(|| unusable("a record has no _index"))?;
                keys.entry(source).or_default().push(Key::of(record));
            }
            for (source, keys) in keys {
                if let Some(id_log) = id_logs.get(source) {
                    id_log.with(move |lists| lists.add_unsettled(&keys)).await?;
                }
            }
        }
        for id_log in id_logs.values() {
            id_log.sync().await?;
        }
        Ok(())
    }
}

pub(super) async fn delivered_deletes(id_logs: &Path) -> Result<u64> {
    let read = |folder: &Path| match fs::read_to_string(folder.join(DELETES)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
        // A crash may have left it empty.
        text => Ok(text?.parse().unwrap_or(0)),
    };
    on_disk(id_logs.into(), read).await
}

pub(super) async fn note_delivered_deletes(id_logs: &Path, count: u64) -> Result<()> {
    on_disk(id_logs.into(), move |folder| fs::write(folder.join(DELETES), count.to_string())).await
}

fn folders_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.is_dir());
    Ok(paths)
}
