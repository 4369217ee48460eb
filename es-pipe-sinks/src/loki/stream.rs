//! What has been pushed to one stream, and how much of that a resumed job would push again. No I/O.
//!
//! A save says: of this stream's lines after the saved positions, the first *n* from before time
//! *t* are pushed. That holds however a new snapshot orders lines with equal times, as long as *t*
//! does not fall among them.

use std::collections::VecDeque;

use super::entry::Entry;
use super::state::SavedStream;

/// A cluster sorts most times by the millisecond, so lines within one come in any order.
const TIE: i64 = 1_000_000;

#[derive(Default)]
pub(super) struct Stream {
    /// The lines that are done with, and not yet behind the saved positions.
    done: VecDeque<Done>,
    /// The sequence after the last line that is done with.
    next_sequence: u64,
    settled_newest: i64,
    newest: i64,
    /// No line from before this time is still to come in a tie with one that is done.
    boundary: i64,
    /// Lines that an earlier run pushed, and that have not come past again yet.
    owed: u64,
    /// The oldest time that a resumed job might push again.
    exposed: Option<i64>,
    /// Lines below this sequence were in a push whose outcome is unknown.
    pub(super) doubt_until: u64,
}

struct Done {
    sequence: u64,
    line_time: i64,
    time: i64,
}

fn tie_start(time: i64) -> i64 {
    time - time % TIE
}

impl Stream {
    pub(super) fn resuming(SavedStream(newest, pushed, before): SavedStream) -> Self {
        Self { settled_newest: newest, newest, boundary: before, owed: pushed, ..Self::default() }
    }

    pub(super) fn is_done_with(&self, sequence: u64) -> bool {
        sequence < self.next_sequence
    }

    /// Notes that a line is stored or refused. Lines come here in input order.
    pub(super) fn finish(&mut self, sequence: u64, entry: &Entry, is_checkpointed: bool) {
        self.next_sequence = sequence + 1;
        self.newest = self.newest.max(entry.time);
        self.boundary = self.boundary.max(tie_start(entry.line.time));
        self.owed = self.owed.saturating_sub(entry.was_pushed.into());
        if is_checkpointed {
            self.done.push_back(Done { sequence, line_time: entry.line.time, time: entry.time });
        }
    }

    /// Gets ready to push lines from `oldest` to `newest`, of which `first` comes first. Gives
    /// whether the state must be saved before, so that no replay falls out of Loki's window.
    pub(super) fn needs_save(&mut self, first: &Entry, newest: i64, window: i64) -> bool {
        if self.owed == 0 {
            self.boundary = self.boundary.max(tie_start(first.line.time));
        }
        self.exposed.is_some_and(|exposed| self.newest.max(newest) - exposed >= window)
    }

    pub(super) fn saved(&mut self) {
        self.exposed = (self.newest >= self.boundary).then_some(self.boundary);
    }

    pub(super) fn expose(&mut self, oldest: i64) {
        self.exposed = Some(self.exposed.map_or(oldest, |exposed| exposed.min(oldest)));
    }

    /// What to save when lines below the sequence `settled` are behind the positions.
    pub(super) fn snapshot(&mut self, settled: u64) -> SavedStream {
        while let Some(done) = self.done.pop_front_if(|done| done.sequence < settled) {
            self.settled_newest = self.settled_newest.max(done.time);
        }
        let pushed = self.owed
            + self.done.iter().filter(|done| done.line_time < self.boundary).count() as u64;
        SavedStream(self.settled_newest, pushed, if pushed > 0 { self.boundary } else { 0 })
    }
}
