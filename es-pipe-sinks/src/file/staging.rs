//! A file that is written beside its target and renamed over it when it is whole.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use es_pipe_core::plumbing;
use xxhash_rust::xxh3::xxh3_64;

use super::paths::{self, if_found};
use super::tally::{Committed, Tally};

/// The next version of a target file. Its methods block.
pub(super) struct Staging {
    target: PathBuf,
    draft_path: PathBuf,
    /// `None` while the target itself holds all that was written.
    draft: Option<File>,
    /// When the draft was last written, while it is closed.
    parked: Option<SystemTime>,
    tally: Tally,
    resumable: bool,
}

impl Staging {
    /// Touches nothing yet. The draft of a `resumable` job outlives a failed run.
    pub(super) fn new(target: PathBuf, resumable: bool) -> Self {
        let draft_path = draft_path(&target, if resumable { "partial" } else { "tmp" });
        Self { target, draft_path, draft: None, parked: None, tally: Tally::default(), resumable }
    }

    /// A draft that is never published, from which the target's next version is made.
    pub(super) fn spool_for(target: PathBuf, resumable: bool) -> Self {
        let draft_path = draft_path(&target, if resumable { "rows" } else { "tmp-rows" });
        Self { target, draft_path, draft: None, parked: None, tally: Tally::default(), resumable }
    }

    /// Starts from nothing, whatever an earlier run left.
    pub(super) fn start(&mut self) -> io::Result<()> {
        self.tally = Tally::default();
        self.draft = None;
        self.draft = Some(self.create_draft()?);
        Ok(())
    }

    /// Goes back to what was committed. `false` if neither the draft nor the target holds that.
    pub(super) fn resume(&mut self, committed: &Committed) -> io::Result<bool> {
        // Only a target that this run has already recognised is known to hold nothing foreign.
        let target_is_ours = self.draft.is_none() && self.tally.length() > 0;
        if self.resume_draft(committed)? {
            return Ok(true);
        }

        // The job had finished, or was killed between the rename and its last save.
        let abandoned = self.draft.take();
        let Some(target) = if_found(File::open(&self.target))? else { return Ok(false) };
        let is_whole = target.metadata()?.len() == committed.length;
        match Tally::recognize(&target, committed)? {
            Some(tally) if is_whole || target_is_ours => self.tally = tally,
            _ => return Ok(false),
        }
        if abandoned.is_some() {
            fs::remove_file(&self.draft_path)?;
        }
        if !is_whole {
            self.draft = Some(self.copy_target()?);
        }
        Ok(true)
    }

    /// Cuts the draft back to what was committed. `false` if there is none that holds that.
    pub(super) fn resume_draft(&mut self, committed: &Committed) -> io::Result<bool> {
        if self.draft.is_none() {
            self.draft = self.open_draft()?;
        }
        let Some(mut draft) = self.draft.as_ref() else { return Ok(false) };
        let Some(tally) = Tally::recognize(draft, committed)? else { return Ok(false) };
        draft.set_len(committed.length)?;
        draft.seek(io::SeekFrom::End(0))?;
        self.tally = tally;
        Ok(true)
    }

    pub(super) fn append(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let draft = match self.draft.take() {
            Some(draft) => draft,
            None => self.copy_target()?,
        };
        self.tally.append(self.draft.insert(draft), write)
    }

    /// Closes the draft, so that many can be under way. Only `unpark` may follow.
    pub(super) fn park(&mut self) -> io::Result<()> {
        self.parked = self.draft.as_ref().map(|draft| draft.metadata()?.modified()).transpose()?;
        self.draft = None;
        Ok(())
    }

    pub(super) fn unpark(&mut self) -> io::Result<()> {
        let Some(written) = self.parked.take() else { return Ok(()) };
        // It was not locked meanwhile.
        if let Some(mut draft) = self.open_draft()?
            && draft.metadata()?.modified()? == written
            && draft.seek(io::SeekFrom::End(0))? == self.length()
        {
            self.draft = Some(draft);
            return Ok(());
        }
        Err(io::Error::other("another process is writing it; wait for that, or use another name"))
    }

    pub(super) fn length(&self) -> u64 {
        self.tally.length()
    }

    pub(super) fn draft(&self) -> Option<&File> {
        self.draft.as_ref()
    }

    pub(super) fn would_replace_something(&self) -> bool {
        self.draft.is_some() && fs::metadata(&self.target).is_ok_and(|found| found.len() > 0)
    }

    /// Whether the target holds something else than an output with no record, which is `empty`.
    pub(super) fn would_replace_more_than(&self, empty: &[u8]) -> bool {
        self.would_replace_something()
            && fs::metadata(&self.target).is_ok_and(|found| found.len() != empty.len() as u64)
    }

    pub(super) fn discard(&mut self) {
        if let Some(draft) = self.draft.take()
            && paths::ensure_in_place(&draft, &self.draft_path).is_ok()
        {
            let _ = fs::remove_file(&self.draft_path);
        }
    }

    pub(super) fn commit(&self) -> io::Result<Committed> {
        // No later run reads any other draft, so `publish` is soon enough for those.
        if let Some(draft) = self.draft.as_ref().filter(|_| self.resumable) {
            draft.sync_data()?;
        }
        Ok(self.tally.committed())
    }

    pub(super) fn publish(&mut self) -> io::Result<()> {
        let Some(draft) = &self.draft else { return Ok(()) };
        draft.sync_all()?;
        paths::ensure_in_place(draft, &self.draft_path)?;
        plumbing::rename_durably(&self.draft_path, &self.target)?;
        self.draft = None;
        Ok(())
    }

    /// The draft that an earlier run left, locked.
    fn open_draft(&self) -> io::Result<Option<File>> {
        // A link in its place is nobody's draft, and must not be written through.
        if !fs::symlink_metadata(&self.draft_path).is_ok_and(|found| found.is_file()) {
            return Ok(None);
        }
        let draft = if_found(File::options().read(true).write(true).open(&self.draft_path))?;
        let Some(draft) = draft else { return Ok(None) };
        paths::lock(&draft)?;
        // Whoever held the lock may have published it meanwhile.
        Ok(paths::ensure_in_place(&draft, &self.draft_path).ok().map(|()| draft))
    }

    fn create_draft(&self) -> io::Result<File> {
        // A rename would replace a write-protected file too, so ask as a plain write would.
        let existing = if_found(File::options().write(true).open(&self.target))?;
        let existing = existing.map(|file| file.metadata()).transpose()?;
        let _abandoned = self.open_draft()?;
        if_found(fs::remove_file(&self.draft_path))?;
        let draft = create_like(&self.draft_path, existing.as_ref())?;
        paths::lock(&draft)?;
        if self.resumable {
            plumbing::sync_folder_of(&self.draft_path);
        }
        Ok(draft)
    }

    /// A finished output grows in a copy, so that it is whole at every moment.
    fn copy_target(&self) -> io::Result<File> {
        let mut draft = self.create_draft()?;
        let length = self.tally.length();
        if io::copy(&mut File::open(&self.target)?.take(length), &mut draft)? < length {
            return Err(io::Error::other("it was changed during the run"));
        }
        Ok(draft)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if (!self.resumable || self.length() == 0) && self.unpark().is_ok() {
            self.discard();
        }
    }
}

/// Hidden, so that no glob takes it for data, and the same in each run, so that none piles up.
fn draft_path(target: &Path, suffix: &str) -> PathBuf {
    let name = target.file_name().unwrap_or_default();
    let short = match name.to_str() {
        Some(name) if name.len() <= 200 => name.to_owned(),
        _ => format!("{:016x}", xxh3_64(name.as_encoded_bytes())),
    };
    target.with_file_name(format!(".{short}.es-pipe-{suffix}"))
}

/// Creates a file with the permissions and, where allowed, the owner of the one it will replace.
fn create_like(path: &Path, existing: Option<&Metadata>) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create_new(true);
    let Some(existing) = existing else { return options.open(path) };
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let file = options.open(path)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let _ = fchown(&file, None, Some(existing.gid()));
        let _ = fchown(&file, Some(existing.uid()), None);
    }
    // Some mounted file systems have no permissions to set.
    let _ = file.set_permissions(existing.permissions());
    Ok(file)
}
