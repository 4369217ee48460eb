//! An input while it waits for its turn. A job may have millions, so a file keeps only its path and stamp.

use std::fs::Metadata;
use std::path::{Component, Path, PathBuf};

use super::input::{Address, Input};
use super::position::Stamp;

#[derive(Debug)]
pub(super) enum Listed {
    /// `stamp` is `None` for a pipe or a device.
    File {
        path: Box<Path>,
        stamp: Option<Stamp>,
    },
    Other(Box<Input>),
}

impl Listed {
    pub(super) fn file(path: &Path, metadata: &Metadata) -> Self {
        Self::File { path: path.into(), stamp: metadata.is_file().then(|| Stamp::of(metadata)) }
    }

    pub(super) fn input(&self, working_folder: &Path) -> Input {
        match self {
            Self::File { path, stamp } => {
                Input::stamped(path, &absolute(working_folder, path), *stamp)
            }
            Self::Other(input) => Input::clone(input),
        }
    }

    /// `-` for stdin, and `None` for a URL.
    pub(super) fn local_path(&self) -> Option<&Path> {
        match self {
            Self::File { path, .. } => Some(path),
            Self::Other(input) => matches!(input.address, Address::Stdin).then(|| Path::new("-")),
        }
    }

    pub(super) fn stamp(&self) -> Option<Stamp> {
        match self {
            Self::File { stamp, .. } => *stamp,
            Self::Other(input) => input.stamp(),
        }
    }

    pub(super) fn is_stream(&self) -> bool {
        match self {
            Self::File { stamp, .. } => stamp.is_none(),
            Self::Other(input) => input.is_stream(),
        }
    }

    /// Sorts files by their absolute paths, and the others after them.
    pub(super) fn path_order(&self, working_folder: &Path) -> (bool, PathBuf) {
        match self {
            Self::File { path, .. } => (false, absolute(working_folder, path)),
            Self::Other(_) => (true, PathBuf::new()),
        }
    }
}

/// Without `.` and `..`, and without following any link.
pub(super) fn absolute(working_folder: &Path, path: &Path) -> PathBuf {
    let joined = working_folder.join(path);
    let mut whole = PathBuf::with_capacity(joined.as_os_str().len());
    for part in joined.components() {
        match part {
            Component::ParentDir => drop(whole.pop()),
            part => whole.push(part),
        }
    }
    whole
}
