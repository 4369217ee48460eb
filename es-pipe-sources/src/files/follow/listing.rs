//! One look at the followed files, and at those beside them that rotation may have made.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use es_pipe_core::Result;

use super::position::{FileId, LogFile, LogPosition};
use crate::files::complaint::flaw;
use crate::files::discover::Found;
use crate::files::name::FileName;
use crate::files::position::Stamp;
use crate::files::unpack::read_error;

pub(super) struct Listed {
    pub(super) path: PathBuf,
    pub(super) id: FileId,
    pub(super) stamp: Stamp,
    /// When the file was made, if its file system knows.
    pub(super) created: Option<SystemTime>,
    /// The symbolic link that it was written through, if it was rotated at the link's other end.
    pub(super) link: Option<String>,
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
        self.link.as_deref() == Some(live)
            || (self.is_beside(live) && self.name().is_rotation_of(&FileName::of(live)))
    }

    fn is_beside(&self, path: &str) -> bool {
        self.path.parent().map(Path::to_string_lossy)
            == Path::new(path).parent().map(Path::to_string_lossy)
    }

    /// Whether it was rotated at the other end of `link`, which has led to each of `targets`.
    fn is_behind(&self, link: &str, targets: &BTreeSet<String>) -> bool {
        let names: Vec<_> =
            targets.iter().filter(|it| self.is_beside(it)).map(|it| FileName::of(it)).collect();
        let (Some(first), Some(last)) = (names.first(), names.last()) else { return false };
        let name = self.name();
        // Some programs rotate by starting a file with a later name, and moving the link to it.
        name.is_between(first, last)
            || name.is_rotation_of(&FileName::of(link))
            || names.iter().any(|target| name.is_rotation_of(target))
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
    /// `known` are the logs seen so far.
    pub(super) fn take<'a>(
        found: &Found,
        known: impl Iterator<Item = &'a LogPosition>,
        excluded: &[PathBuf],
    ) -> Result<Self> {
        let inputs = Vec::from_iter(found.inputs());
        let asked: BTreeSet<_> = inputs.iter().filter_map(|input| input.absolute()).collect();
        let mut live_paths = BTreeSet::new();
        let mut links = BTreeMap::<String, BTreeSet<String>>::new();
        for log in known {
            live_paths.insert(log.path.clone());
            if let Some(target) = &log.target {
                links.entry(log.path.clone()).or_default().insert(target.clone());
            }
        }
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

        for path in &live_paths {
            if let Some(target) = target_of(path) {
                links.entry(path.clone()).or_default().insert(target);
            }
        }
        let targets = links.values().flatten();
        folders.extend(targets.filter_map(|target| Some(Path::new(target).parent()?.into())));

        let mut files = HashMap::new();
        let mut add = |path: PathBuf, is_asked_for, metadata: Option<fs::Metadata>| {
            if let Some(metadata) = metadata.filter(fs::Metadata::is_file) {
                let id = FileId::of(&metadata);
                let stamp = Stamp::of(&metadata);
                let created = metadata.created().ok();
                let listed = Listed { path, id, stamp, created, link: None, is_asked_for };
                files.entry(id).or_insert(listed);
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
        let mut links_by_folder = HashMap::<_, Vec<_>>::new();
        for (link, targets) in &links {
            for folder in targets.iter().filter_map(|target| Path::new(target).parent()) {
                links_by_folder.entry(folder).or_default().push((link, targets));
            }
        }
        for file in files.values_mut().filter(|file| !file.is_asked_for) {
            let Some(near) = file.path.parent().and_then(|it| links_by_folder.get(it)) else {
                continue;
            };
            let behind = near.iter().find(|(link, targets)| file.is_behind(link, targets));
            file.link = behind.map(|&(link, _)| link.clone());
        }
        Ok(Self { files, live_paths })
    }

    /// The path at which the file was written, if its name says that it was rotated from there.
    pub(super) fn rotated_from(&self, file: &Listed) -> Option<&str> {
        let paths = self.live_paths.iter().filter(|live| file.is_rotation_of(live));
        paths.min_by_key(|live| live.len()).map(String::as_str)
    }
}

/// Where a symbolic link leads. In the middle of a rotation, no file is there.
pub(super) fn target_of(link: &str) -> Option<String> {
    let mut path = PathBuf::from(link);
    // Linux gives up on a longer chain of links.
    for _ in 0..40 {
        let Ok(next) = fs::read_link(&path) else { break };
        path = path.parent()?.join(next);
    }
    if path == Path::new(link) {
        return None;
    }
    let folder = fs::canonicalize(path.parent()?).ok()?;
    Some(folder.join(path.file_name()?).to_string_lossy().into())
}
