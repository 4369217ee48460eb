//! Tells a copy that rotation makes of a log from another log that has the same text.

use std::time::{Duration, UNIX_EPOCH};

use es_pipe_core::Result;

use super::listing::{Listed, Listing};
use super::log::Log;
use super::position::{HEAD_BYTES, Likeness, LogFile};

/// A file that holds no known log.
pub(super) struct Candidate<'a> {
    pub(super) file: &'a Listed,
    pub(super) open: &'a LogFile,
    /// It was not there at the first look.
    pub(super) is_new: bool,
    /// It has not changed since the last look, and is old enough for its rotation to be over.
    pub(super) is_settled: bool,
}

impl Candidate<'_> {
    /// Whether it is a copy of `log`. `None` if it is too early to tell.
    pub(super) fn is_copy_of(&self, log: &Log, listing: &Listing) -> Result<Option<bool>> {
        let position = &log.position;
        if !self.file.is_rotation_of(&position.path)
            || !position.starts_like(&position.head_in(self.open)?)
        {
            return Ok(Some(false));
        }
        // The log either finds a file soon, or ends.
        if log.holder.is_none() {
            return Ok(None);
        }
        // A file that is compressed is deleted afterwards.
        let Some(original) = listing.files.get(&position.file) else { return Ok(Some(true)) };
        if !original.is_at(&position.path) {
            return Ok(Some(self.file.name().is_twin_of(&original.name())));
        }
        if self.is_older_than(original) {
            return Ok(Some(false));
        }
        if !self.is_settled {
            return Ok(None);
        }
        let Some(live) = original.open()? else { return Ok(None) };
        let shared = self.open.as_start_of(&live)?;
        // If the log was truncated meanwhile, this file may be where it goes on.
        if !matches!(position.compare(&live, &position.head_in(&live)?)?, Likeness::Same(_)) {
            return Ok(None);
        }
        let Some((length, is_all)) = shared else { return Ok(Some(false)) };
        let was_written_again = is_all && original.stamp.modified > self.file.stamp.modified;
        // Unless the copying was seen, a short text is more likely what each new log starts with.
        Ok(Some(!was_written_again && (self.is_new || length >= HEAD_BYTES)))
    }

    /// Whether it was last written before `other` was made.
    fn is_older_than(&self, other: &Listed) -> bool {
        let (seconds, nanos) = self.file.stamp.modified;
        let created = other.created.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        created.is_some_and(|created| Duration::new(seconds, nanos) < created)
    }
}
