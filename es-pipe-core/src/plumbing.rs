//! Small helpers that the workspace's crates share. They are no part of the public API.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tokio::task::JoinHandle;
use tracing::Instrument;

pub use crate::json::{Cursor, push_string};
use crate::{Error, ErrorKind, Result, Shard};

/// In the name of an output, this stands for the shard's index.
pub const SHARD_PLACEHOLDER: &str = "{shard}";

/// What the generated ids of one file are made from, where the user has not named the bundle. The
/// same path in a folder beside the working folder then gets the same ids.
#[derive(Debug)]
pub struct IdOrigin {
    /// The default bundle's name.
    pub bundle: String,
    /// An absolute path.
    pub working_folder: PathBuf,
    /// The file, relative to the working folder.
    pub path: PathBuf,
}

/// `name` with the shard's index in place of each `{shard}`. `None` if it has no `{shard}`.
pub fn name_for_shard(name: &str, shard: Shard) -> Option<String> {
    let index = shard.index().to_string();
    name.contains(SHARD_PLACEHOLDER).then(|| name.replace(SHARD_PLACEHOLDER, &index))
}

/// [`name_for_shard`] for a path.
pub fn path_for_shard(path: &Path, shard: Shard) -> Option<PathBuf> {
    name_for_shard(path.to_str()?, shard).map(PathBuf::from)
}

/// Whether a table's cell is written with an apostrophe before it, and so read without one.
///
/// That is text which a spreadsheet would run, and the same after apostrophes of its own. A
/// spreadsheet runs nothing for a negative number, which is text in a CSV input.
pub fn needs_apostrophe(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_negative_number =
        || text.strip_prefix('-').is_some_and(|number| number.splitn(2, '.').all(digits));
    let bare = text.trim_start_matches('\'');
    let starts_formula = bare.starts_with(['\t', '\r', '\n'])
        || bare.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    starts_formula && !is_negative_number()
}

/// Whether a JSON object keeps its keys in the order written.
///
/// Any crate in the program may turn on serde_json's `preserve_order`, so no feature of ours tells.
pub fn values_keep_order() -> bool {
    serde_json::json!({ "b": 0, "a": 0 }).to_string().starts_with(r#"{"b""#)
}

/// `work`, made to run in the caller's `tracing` span on whichever thread it runs.
pub fn in_current_span<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let span = tracing::Span::current();
    move || span.in_scope(work)
}

/// Tokio's `spawn_blocking`, in the caller's `tracing` span.
pub fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    tokio::task::spawn_blocking(in_current_span(work))
}

/// Tokio's `spawn`, in the caller's `tracing` span.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    tokio::spawn(work.in_current_span())
}

/// The error of a run that was asked to stop.
pub fn stopped() -> Error {
    Error::new(ErrorKind::Stopped, "the run was stopped before its end")
}

/// Runs `work`, and drops it if `stop` completes first. For steps with nothing to drain, such as
/// connecting.
///
/// # Errors
/// Those of `work`, or [`stopped`].
pub async fn unless_stopped<T>(
    stop: impl Future<Output = ()>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        () = stop => Err(stopped()),
        result = work => result,
    }
}

/// Replaces the file at `path` with what `write` produces. A crash leaves either the old file or
/// the whole new one, which keeps the old one's permissions.
///
/// The content goes to `draft_path` first, which must be in the same folder. Whatever is there is
/// removed, so the caller must keep other writers away.
///
/// # Errors
/// Those of `write` and of the file system.
pub fn replace_file(
    path: &Path,
    draft_path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let _ = fs::remove_file(draft_path);
    let draft = File::create_new(draft_path)?;
    if let Ok(old) = fs::metadata(path) {
        // Some mounted file systems have no permissions to set.
        let _ = draft.set_permissions(old.permissions());
    }
    let mut out = BufWriter::new(&draft);
    write(&mut out)?;
    out.flush()?;
    draft.sync_all()?;
    rename_durably(draft_path, path)
}

/// Renames a file within its folder, and makes the new name survive a crash.
///
/// # Errors
/// If the file cannot be renamed.
pub fn rename_durably(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    sync_folder_of(to);
    Ok(())
}

/// Makes a file's creation or renaming survive a crash, on systems that can sync a folder.
pub fn sync_folder_of(path: &Path) {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let _ = File::open(folder.unwrap_or(Path::new("."))).and_then(|folder| folder.sync_all());
}
