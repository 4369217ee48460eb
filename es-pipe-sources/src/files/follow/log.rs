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

    /// Takes the file that held it last, if that is among those that hold no other, and still does.
    pub(super) fn keep_holder(&mut self, free: &mut Vec<&Listed>) {
        let own = free.iter().find(|file| file.id == self.position.file).copied();
        if let Some(file) = own.filter(|file| self.fit(file).is_some()) {
            self.hold(file, free);
        }
    }

    /// Looks for the log among files that hold no other: a rotated copy, or one in its place. They
    /// come oldest first. Those that were last written by `history_until` are the least likely.
    pub(super) fn find_holder(&mut self, free: &mut Vec<&Listed>, history_until: (u64, u32)) {
        let path = &self.position.path;
        let mut likely: Vec<_> =
            free.iter().filter(|file| file.is_rotation_of(path) || file.is_at(path)).collect();
        likely.sort_by_key(|file| (file.is_at(path), file.stamp.modified <= history_until));
        let mut found = None;
        for &file in likely {
            match self.fit(file) {
                Some(Fit::Whole) if found.is_none() || !file.is_at(path) => {
                    found = Some(file);
                    break;
                }
                Some(_) => found = found.or(Some(file)),
                None => {}
            }
        }
        if let Some(file) = found {
            self.hold(file, free);
        }
    }

    /// A file that cannot be read now, such as one still being compressed, is tried again.
    fn fit(&self, file: &Listed) -> Option<Fit> {
        let open = file.open().ok()??;
        match self.position.compare(&open, &self.position.head_in(&open).ok()?).ok()? {
            Likeness::Same(_) => Some(Fit::Whole),
            Likeness::Shorter if !file.is_at(&self.position.path) => Some(Fit::Part),
            _ => None,
        }
    }

    fn hold(&mut self, file: &Listed, free: &mut Vec<&Listed>) {
        self.holder = Some(Holder::new(file, &self.position.path));
        self.position.file = file.id;
        free.retain(|other| other.id != file.id);
    }
}

/// How much of what was taken from a log a file has.
enum Fit {
    Whole,
    /// Lines that came between a copy and the truncation were taken, but are not in the copy.
    Part,
}
