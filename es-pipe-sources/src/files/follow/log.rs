//! One log: the text that was written to a path between two rotations, in whatever file holds it now.

use std::path::PathBuf;
use std::sync::Weak;
use std::time::{Duration, Instant};

use es_pipe_core::Result;

use super::listing::{Listed, Listing};
use super::position::{FileId, Likeness, LogFile, LogPosition};
use super::tail::Activity;
use crate::files::position::Stamp;

/// After this long with no new line, a stack trace is taken to be whole.
const PAUSE: Duration = Duration::from_millis(400);
/// A writer may go on with a rotated file for a moment, and a rotation takes one too.
pub(super) const GRACE: Duration = Duration::from_secs(3);

pub(super) struct Log {
    pub(super) partition: String,
    pub(super) position: LogPosition,
    /// Alive until the log's first position is saved. No record goes before that, since their ids
    /// come from the partition's name.
    pub(super) unsaved: Weak<()>,
    pub(super) holder: Option<Holder>,
    /// What it means if no file turns out to hold it, and since when none has.
    pub(super) absence: (Absence, Instant),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Absence {
    /// It was read to its end.
    Harmless,
    /// It may have had lines that nobody saw.
    Doubtful,
    /// It was seen to have more than was taken.
    Loss,
}

pub(super) struct Holder {
    pub(super) path: PathBuf,
    pub(super) stamp: Stamp,
    /// It is no longer where the log is written.
    is_rotated: bool,
    is_compressed: bool,
    is_listed: bool,
    changed_at: Instant,
    /// How it was last read since it changed. `Closed` once nothing is left.
    pub(super) read_as: Option<Activity>,
    /// When it was last read, its end was left for later.
    pub(super) has_more: bool,
    /// Kept open, it can be read to its end even after it is deleted.
    pub(super) open: Option<LogFile>,
}

impl Holder {
    pub(super) fn new(file: &Listed, live_path: &str) -> Self {
        Self {
            path: file.path.clone(),
            stamp: file.stamp,
            is_rotated: !file.is_at(live_path),
            is_compressed: file.name().is_compressed,
            is_listed: true,
            changed_at: Instant::now(),
            read_as: None,
            has_more: false,
            open: None,
        }
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.changed_at.elapsed() >= GRACE
    }

    /// How to read it now, if that could give anything.
    pub(super) fn due(&self) -> Option<Activity> {
        let activity = match self.changed_at.elapsed() {
            _ if self.is_compressed => Activity::Closed,
            quiet if quiet >= GRACE && self.is_rotated => Activity::Closed,
            quiet if quiet >= PAUSE => Activity::Paused,
            _ => Activity::Growing,
        };
        (Some(activity) > self.read_as).then_some(activity)
    }
}

impl Log {
    pub(super) fn new(partition: String, position: LogPosition) -> Self {
        let absence = (Absence::Doubtful, Instant::now());
        Self { partition, position, unsaved: Weak::new(), holder: None, absence }
    }

    pub(super) fn held_in(&self) -> Option<FileId> {
        self.holder.as_ref().map(|_| self.position.file)
    }

    /// Notes where its file is now, and whether that has changed.
    pub(super) fn update(&mut self, listing: &Listing) -> Result<()> {
        let Some(holder) = &mut self.holder else { return Ok(()) };
        let listed = listing.files.get(&self.position.file);
        let stamp = match (listed, &holder.open) {
            (Some(listed), _) => listed.stamp,
            (None, Some(open)) => Stamp::of(&open.file.metadata()?),
            (None, None) => {
                self.lose_holder();
                return Ok(());
            }
        };
        let is_rotated = listed.is_none_or(|listed| !listed.is_at(&self.position.path));
        if stamp != holder.stamp {
            holder.changed_at = Instant::now();
            holder.read_as = None;
        } else if is_rotated && !holder.is_rotated {
            holder.changed_at = Instant::now();
        }
        if stamp.length < holder.stamp.length && !holder.is_compressed {
            self.lose_holder();
            return Ok(());
        }
        holder.stamp = stamp;
        holder.is_rotated = is_rotated;
        holder.is_listed = listed.is_some();
        listed.inspect(|listed| holder.path.clone_from(&listed.path));
        if !holder.is_listed && holder.is_at_rest() && holder.read_as == Some(Activity::Closed) {
            self.holder = None;
            self.absence = (Absence::Harmless, Instant::now());
        }
        Ok(())
    }

    /// Its file is gone, or holds another text.
    pub(super) fn lose_holder(&mut self) {
        let Some(holder) = self.holder.take() else { return };
        let absence = match holder.read_as {
            Some(Activity::Closed) if holder.is_rotated => Absence::Harmless,
            _ if holder.has_more => Absence::Loss,
            _ => Absence::Doubtful,
        };
        self.absence = (absence, Instant::now());
    }

    /// Looks for the log among files that hold no other: its own, a rotated copy, or one in its place.
    pub(super) fn find_holder(&mut self, free: &mut Vec<&Listed>) {
        let path = &self.position.path;
        let id = self.position.file;
        let rank = |file: &Listed| match file.is_rotation_of(path) {
            _ if file.id == id => Some(0),
            true => Some(1 + u8::from(file.name().is_compressed)),
            false => file.is_at(path).then_some(3),
        };
        let mut likely: Vec<_> =
            free.iter().filter_map(|&file| Some((rank(file)?, file))).collect();
        likely.sort_by_key(|&(rank, file)| (rank, file.stamp.modified));
        // A file that cannot be read now, such as one still being compressed, is tried again.
        let likeness = |file: &Listed| {
            let open = file.open().ok()??;
            self.position.compare(&open, &open.head().ok()?).ok()
        };
        let holds = |&(_, file): &(u8, &Listed)| match likeness(file) {
            Some(Likeness::Same(_)) => true,
            // Lines that came between a copy and the truncation were taken, but are not in the copy.
            Some(Likeness::Shorter) => !file.is_at(path),
            _ => false,
        };
        if let Some((_, file)) = likely.into_iter().find(holds) {
            self.holder = Some(Holder::new(file, path));
            self.position.file = file.id;
            free.retain(|other| other.id != file.id);
        }
    }

    /// Whether a file with this head is a copy that rotation is making of it.
    pub(super) fn is_copied_in(&self, file: &Listed, head: &[u8]) -> bool {
        let is_no_longer = |holder: &Holder| {
            holder.is_compressed
                || file.name().is_compressed
                || file.stamp.length <= holder.stamp.length
        };
        file.is_rotation_of(&self.position.path)
            && self.position.starts_like(head)
            && self.holder.as_ref().is_none_or(is_no_longer)
    }
}
