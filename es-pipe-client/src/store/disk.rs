//! A folder on this machine.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, slice};

use es_pipe_core::{Bytes, Error, ErrorKind, Result, async_trait};
use walkdir::WalkDir;

use super::{Store, Stored};

pub struct Disk(PathBuf);

impl Disk {
    pub fn new(folder: &Path) -> Self {
        Self(folder.components().collect())
    }

    /// Runs `work` on the path of `name`, off the async threads.
    async fn at<T: Send + 'static>(
        &self,
        (verb, kind): (&str, ErrorKind),
        name: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = self.0.join(name);
        es_pipe_core::plumbing::spawn_blocking(move || work(&path)).await?.map_err(|cause| {
            Error::new(kind, format!("cannot {verb} {self}{name}")).with_source(cause)
        })
    }
}

const READ: (&str, ErrorKind) = ("read", ErrorKind::Input);
const WRITE: (&str, ErrorKind) = ("write", ErrorKind::Output);

#[async_trait]
impl Store for Disk {
    fn identity(&self) -> String {
        std::path::absolute(&self.0).as_ref().unwrap_or(&self.0).to_string_lossy().into()
    }

    fn local(&self) -> Option<&Path> {
        Some(&self.0)
    }

    async fn get(&self, name: &str) -> Result<Option<Stored>> {
        let bytes = self.at(READ, name, |path| if_found(fs::read(path))).await?;
        Ok(bytes.map(|bytes| Stored { bytes: bytes.into(), ..Stored::default() }))
    }

    async fn range(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        self.at(READ, name, move |path| {
            let mut file = File::open(path)?;
            if file.metadata()?.len() < range.end {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut bytes).map(|()| bytes.into())
        })
        .await
    }

    async fn put(&self, name: &str, chunks: Vec<Bytes>) -> Result<()> {
        self.at(WRITE, name, move |path| write(path, &chunks)).await
    }

    async fn replace(
        &self,
        name: &str,
        old: Option<&Stored>,
        new: Bytes,
    ) -> Result<Option<Stored>> {
        let old = old.map(|old| old.bytes.clone());
        self.at(WRITE, name, move |path| {
            make_folder(folder_of(path))?;
            // A file system without locks can still take the file.
            let _lock = File::open(folder_of(path)).inspect(|folder| drop(folder.lock()));
            if if_found(fs::read(path))?.as_deref() != old.as_deref() {
                return Ok(None);
            }
            write(path, slice::from_ref(&new))
                .map(|()| Some(Stored { bytes: new, ..Stored::default() }))
        })
        .await
    }

    async fn names(&self) -> Result<Vec<String>> {
        self.at(READ, "", |path| {
            let entries = if_found(fs::read_dir(path))?.into_iter().flatten();
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
        })
        .await
    }

    async fn files(&self, folder: &str) -> Result<BTreeMap<String, u64>> {
        let top = self.0.clone();
        self.at(READ, folder, move |path| {
            let mut files = BTreeMap::new();
            for entry in WalkDir::new(path).follow_root_links(false) {
                let Some(entry) = if_found(entry.map_err(Into::into))? else { continue };
                if entry.file_type().is_file() {
                    let steps = entry.path().strip_prefix(&top).map_err(io::Error::other)?;
                    let steps = Vec::from_iter(steps.iter().map(|step| step.to_string_lossy()));
                    files.insert(steps.join("/"), entry.metadata()?.len());
                }
            }
            Ok(files)
        })
        .await
    }

    async fn remove(&self, names: Vec<String>) -> Result<()> {
        self.at(("remove files in", ErrorKind::Output), "", move |top| {
            for name in &names {
                if_found(fs::remove_file(top.join(name)))?;
                // As in a bucket, a folder goes with its last file.
                let folders = name.rmatch_indices('/').map(|(end, _)| top.join(&name[..end]));
                let _ = folders.into_iter().try_for_each(fs::remove_dir);
            }
            Ok(())
        })
        .await
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.join("").display().fmt(f)
    }
}

fn write(path: &Path, chunks: &[Bytes]) -> io::Result<()> {
    let folder = folder_of(path);
    make_folder(folder)?;
    // A temporary file's own permissions would be the owner's alone.
    let mut draft = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    chunks.iter().try_for_each(|chunk| draft.write_all(chunk))?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    sync(folder);
    Ok(())
}

fn make_folder(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|above| !above.exists()).count();
    fs::create_dir_all(folder)?;
    folder.ancestors().take(missing).for_each(|made| sync(folder_of(made)));
    Ok(())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// Makes a folder's entries durable, where the system can.
fn sync(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
