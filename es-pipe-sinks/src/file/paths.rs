//! What an output's path stands for, and the file system's small chores.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use same_file::Handle;

/// The last extension, in lower case.
pub(super) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether the path is a device, a pipe or an inherited descriptor, which are written in place.
pub(super) fn is_stream(path: &Path) -> bool {
    let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    descriptors.iter().any(|descriptor| path.starts_with(descriptor))
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

pub(super) fn open_stream(path: &Path) -> io::Result<File> {
    File::options().append(true).open(path)
}

/// The absolute path of the regular file that writing to `path` would reach, even if it is yet to
/// be made.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let ends_in_slash = path.to_string_lossy().ends_with(std::path::is_separator);
    if ends_in_slash || path.is_dir() {
        return Err(io::Error::other("that is a folder; name a file in it"));
    }
    let path = std::path::absolute(path)?;
    // A loop of links fails here, so the recursion ends.
    if let Some(real) = if_found(fs::canonicalize(&path))? {
        return Ok(real);
    }
    match fs::read_link(&path) {
        Ok(link) => resolve(&folder(&path).join(link)),
        Err(_) if folder(&path).is_dir() => Ok(path),
        Err(_) => {
            let folder = folder(&path).display();
            Err(io::Error::other(format!("there is no folder {folder}; create it first")))
        }
    }
}

/// The folder of an absolute path.
pub(super) fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub(super) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Keeps other runs off a file while it is open.
pub(super) fn lock(file: &File) -> io::Result<()> {
    // A process that was just killed takes a moment to let go.
    for _ in 0..50 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            // A file system without locks can still take the output.
            Ok(()) | Err(TryLockError::Error(_)) => return Ok(()),
        }
    }
    Err(io::Error::other("another process is writing it; wait for that, or use another name"))
}

/// Fails unless `path` still names the open `file`.
pub(super) fn ensure_in_place(file: &File, path: &Path) -> io::Result<()> {
    if if_found(Handle::from_path(path))? == Some(Handle::from_file(file.try_clone()?)?) {
        return Ok(());
    }
    Err(io::Error::other(format!("{} was removed or replaced during the run", path.display())))
}
