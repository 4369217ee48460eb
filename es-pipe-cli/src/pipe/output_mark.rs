//! A note on an output file of the inputs that it was made from, kept as an extended attribute.
//! It is all that tells a rerun of `es-pipe in.ndjson out.ndjson` from `es-pipe *.ndjson`.

pub(super) use system::{has, put};

#[cfg(any(target_os = "linux", target_os = "macos"))]
mod system {
    use std::path::Path;

    use rustix::fs::{XattrFlags, getxattr, setxattr};
    use rustix::io::Errno;

    const NAME: &str = "user.es-pipe.inputs";

    /// Whether the file has this mark, or `None` if its file system keeps none.
    pub(in crate::pipe) fn has(path: &Path, mark: &str) -> Option<bool> {
        let mut found = [0_u8; 64];
        match getxattr(path, NAME, &mut found[..]) {
            Ok(length) => Some(found.get(..length) == Some(mark.as_bytes())),
            Err(Errno::NOTSUP) => None,
            Err(_) => Some(false),
        }
    }

    /// Without the mark, the next run only has to be told that it may overwrite the file.
    pub(in crate::pipe) fn put(path: &Path, mark: &str) {
        let _ = setxattr(path, NAME, mark.as_bytes(), XattrFlags::empty());
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod system {
    use std::path::Path;

    pub(in crate::pipe) fn has(_: &Path, _: &str) -> Option<bool> {
        None
    }

    pub(in crate::pipe) fn put(_: &Path, _: &str) {}
}
