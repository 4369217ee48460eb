//! One look at the followed files, and at those beside them that rotation may have made.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use es_pipe_core::Result;

use super::position::{FileId, LogFile};
use crate::files::complaint::flaw;
use crate::files::discover::Found;
use crate::files::name::FileName;
use crate::files::position::Stamp;
use crate::files::unpack::read_error;

pub(super) struct Listed {
    pub(super) path: PathBuf,
    pub(super) id: FileId,
    pub(super) stamp: Stamp,
    /// An argument names or matches it.
    pub(super) is_asked_for: bool,
}

impl Listed {
    pub(super) fn name(&self) -> FileName {
        FileName::of(&self.path.to_string_lossy())
    }

    pub(super) fn is_at(&self, path: &str) -> bool {
        self.path.to_string_lossy() == path
    }

    pub(super) fn is_rotation_of(&self, live: &str) -> bool {
        let folder = self.path.parent().map(Path::to_string_lossy);
        folder == Path::new(live).parent().map(Path::to_string_lossy)
            && self.name().is_rotation_of(&FileName::of(live))
    }

    /// `None` if it has moved since it was listed.
    pub(super) fn open(&self) -> Result<Option<LogFile>> {
        let file = match File::open(&self.path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            file => file.map_err(read_error)?,
        };
        let is_same = FileId::of(&file.metadata()?) == self.id;
        Ok(is_same.then(|| LogFile { file, is_compressed: self.name().is_compressed }))
    }
}

pub(super) struct Listing {
    pub(super) files: HashMap<FileId, Listed>,
    /// Where logs are or were written, whether or not a file is there now.
    live_paths: BTreeSet<String>,
}

impl Listing {
    /// `known` are the paths of the logs seen so far.
    pub(super) fn take<'a>(
        found: &Found,
        known: impl Iterator<Item = &'a str>,
        excluded: &[PathBuf],
    ) -> Result<Self> {
        let asked: BTreeSet<_> = found.inputs.iter().filter_map(|input| input.absolute()).collect();
        let mut live_paths: BTreeSet<String> = known.map(Into::into).collect();
        live_paths.extend(
            found
                .identities
                .iter()
                .filter(|name| !name.contains('*') && !Path::new(name).is_dir())
                .cloned(),
        );
        let mut folders: BTreeSet<PathBuf> =
            asked.iter().filter_map(|path| Some(path.parent()?.into())).collect();
        folders.extend(live_paths.iter().filter_map(|path| Some(Path::new(path).parent()?.into())));
        live_paths.extend(asked.iter().map(|path| path.to_string_lossy().into()));

        let mut files = HashMap::new();
        let mut add = |path: PathBuf, is_asked_for, metadata: Option<fs::Metadata>| {
            if let Some(metadata) = metadata.filter(fs::Metadata::is_file) {
                let id = FileId::of(&metadata);
                let stamp = Stamp::of(&metadata);
                files.entry(id).or_insert(Listed { path, id, stamp, is_asked_for });
            }
        };
        asked.iter().for_each(|path| add(path.into(), true, fs::metadata(path).ok()));
        for folder in folders {
            let entries = match fs::read_dir(&folder) {
                Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => continue,
                // Without the listing, a rotated log would pass for a lost one.
                entries => entries.map_err(|cause| {
                    flaw(format!("cannot list {}", folder.display())).with_source(cause)
                })?,
            };
            for (path, entry) in entries.flatten().map(|entry| (entry.path(), entry)) {
                if !asked.contains(&*path) && !excluded.contains(&path) {
                    add(path, false, entry.metadata().ok());
                }
            }
        }
        Ok(Self { files, live_paths })
    }

    /// The path at which the file was written, if its name says that it was rotated from there.
    pub(super) fn rotated_from(&self, file: &Listed) -> Option<&str> {
        let paths = self.live_paths.iter().filter(|live| file.is_rotation_of(live));
        paths.min_by_key(|live| live.len()).map(String::as_str)
    }
}
