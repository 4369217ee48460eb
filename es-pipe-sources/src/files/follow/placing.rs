//! Decides which file holds which log.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use es_pipe_core::{Batch, ErrorKind, Result};
use jiff::Timestamp;
use serde_json::json;

use super::copies::Candidate;
use super::follower::Follower;
use super::listing::{Listed, Listing, target_of};
use super::log::{GRACE, Holder, Log};
use super::position::{Beginning, LogPosition};
use crate::files::position::Stamp;

/// A rotated file that has just appeared may be a copy that has too little in it to tell.
const COPY_TIME: Duration = Duration::from_secs(1);

/// A file that holds no log.
#[derive(Clone, Copy)]
pub(super) struct OtherFile {
    seen: Instant,
    /// It was not there at the first look.
    is_new: bool,
    /// As it was at the last look.
    stamp: Stamp,
    /// With that stamp, it is no new log.
    is_ruled_out: bool,
}

impl Follower {
    /// Finds a file for each log that has none, and a log for each wanted file that has none.
    pub(super) fn place_logs(&mut self, listing: &Listing) -> Result<()> {
        let held: HashSet<_> = self.logs.iter().filter_map(Log::held_in).collect();
        let mut free: Vec<_> =
            listing.files.values().filter(|file| !held.contains(&file.id)).collect();
        // Compressing a file may change its time, so a date in its name counts for more.
        free.sort_by_cached_key(|file| {
            let date = file.name().rotation_date();
            (date.is_none(), date, file.stamp.modified, &file.path)
        });
        // After a truncation, an older log may still name the file that a newer one is in.
        for log in self.logs.iter_mut().rev().filter(|log| log.holder.is_none()) {
            log.keep_holder(&mut free);
        }
        let history_until = self.history_until();
        for log in self.logs.iter_mut().filter(|log| log.holder.is_none()) {
            log.find_holder(&mut free, history_until);
        }
        if !self.beginning.as_ref().is_some_and(|beginning| beginning.covers_all) {
            self.mark_history(&free, listing)?;
        }

        let before = std::mem::take(&mut self.others);
        for file in free {
            let other = before.get(&file.id).copied().unwrap_or(OtherFile {
                seen: Instant::now(),
                is_new: !self.is_first_look,
                stamp: file.stamp,
                is_ruled_out: false,
            });
            let is_young = other.seen.elapsed() < GRACE;
            let mut is_ruled_out = other.is_ruled_out && other.stamp == file.stamp;
            if !is_ruled_out || (file.is_asked_for && is_young) {
                is_ruled_out = match self.consider(file, listing, other) {
                    Ok(is_settled) => is_settled,
                    Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
                    Err(_) if is_young || other.stamp != file.stamp => false,
                    Err(error) if error.kind() == ErrorKind::JobChanged => false,
                    Err(error) => self.complain(&file.path, &error).map(|()| false)?,
                };
            }
            if self.logs.last().and_then(Log::held_in) != Some(file.id) {
                self.others.insert(file.id, OtherFile { stamp: file.stamp, is_ruled_out, ..other });
            }
        }
        Ok(())
    }

    fn history_until(&self) -> (u64, u32) {
        self.beginning.as_ref().map(|beginning| beginning.history_until).unwrap_or_default()
    }

    /// Saves which of the rotated files are from before the job. If the first release began it, they
    /// are those that are older than a log which it has read.
    fn mark_history(&mut self, free: &[&Listed], listing: &Listing) -> Result<()> {
        let is_history = |file: &Listed| {
            let Some(live) = listing.rotated_from(file) else { return false };
            let logs = self.logs.iter().filter(|log| log.position.path == live);
            let holders = logs.filter_map(|log| log.holder.as_ref());
            match self.beginning {
                None => !file.is_asked_for,
                Some(_) => {
                    let oldest_read = holders.map(|holder| holder.stamp.modified).min();
                    !file.is_asked_for && Some(file.stamp.modified) < oldest_read
                }
            }
        };
        let times = free.iter().filter(|file| is_history(file)).map(|file| file.stamp.modified);
        let history_until = times.max().unwrap_or_default().max(self.history_until());
        self.beginning =
            Some(Beginning { version: self.options.version, history_until, covers_all: true });
        self.send(Batch::new().at(json!(self.beginning)))
    }

    /// Takes the file for a new log if it is one. `false` if it is too early to tell.
    fn consider(&mut self, file: &Listed, listing: &Listing, other: OtherFile) -> Result<bool> {
        let age = other.seen.elapsed();
        let rotated_from = listing.rotated_from(file);
        let was_missed = rotated_from.is_some() && file.stamp.modified > self.history_until();
        if file.stamp.length == 0 || !(file.is_asked_for || was_missed) {
            return Ok(file.stamp.length == 0 || file.is_asked_for || age >= GRACE);
        }
        if rotated_from.is_some() && other.is_new && age < COPY_TIME {
            return Ok(false);
        }
        let Some(open) = file.open()? else { return Ok(false) };
        let path = rotated_from.map_or_else(|| file.path.to_string_lossy().into(), String::from);
        let Some(mut position) = LogPosition::start(path, file.id, &open)? else { return Ok(true) };
        let is_settled = age >= COPY_TIME && other.stamp == file.stamp;
        let candidate = Candidate { file, open: &open, is_new: other.is_new, is_settled };
        for log in &self.logs {
            match candidate.is_copy_of(log, listing)? {
                Some(false) => {}
                is_copy => return Ok(is_copy.is_some()),
            }
        }
        position.target = target_of(&position.path);
        self.add_log(file, position).map(|()| true)
    }

    fn add_log(&mut self, file: &Listed, position: LogPosition) -> Result<()> {
        let path = &position.path;
        // Its name must never come again, and sorts it after the logs before it.
        let partition =
            format!("{:020}.{} {path}", Timestamp::now().as_nanosecond(), self.logs.len());
        let holder = Some(Holder::new(file, path));
        let mut log = Log { holder, ..Log::new(partition, position) };
        let mut batch = Batch::new().in_partition(&log.partition).at(json!(log.position));
        if self.context.is_checkpointed() {
            let unsaved = Arc::new(());
            log.unsaved = Arc::downgrade(&unsaved);
            batch = batch.on_delivered(move |_| drop(unsaved));
        }
        self.logs.push(log);
        self.send(batch)
    }
}
