//! What has been pushed to one stream, and how much of that a resumed job would push again.
//!
//! A checkpoint says: of this stream's unsettled lines from before a *boundary* time, the first *n*
//! are pushed. The boundary never falls within a millisecond, so that holds even if the next run
//! reads the lines of one millisecond in another order. A digest of the *n* lines lets that run
//! check that it skipped the same ones.

use std::collections::{HashMap, HashSet, VecDeque};

use super::state::{Replay, SavedShift, StreamProgress};

/// Elasticsearch sorts most dates by the millisecond, so the lines within one come in any order.
pub(super) const MILLISECOND: i64 = 1_000_000;

/// The start of the millisecond that holds `time`.
pub(super) fn millisecond_of(time: i64) -> i64 {
    time - time % MILLISECOND
}

/// The lines that a resumed job skipped as pushed are not those that were.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::loki) struct InputChanged;

#[derive(Default)]
pub(super) struct Stream {
    /// The newest time that any line has been given.
    pub(super) newest: i64,
    /// The newest time that was settled when this run began.
    pub(super) resumed_at: i64,
    /// Slots up to this time may have been evicted.
    pub(super) evicted_up_to: i64,
    /// What `evicted_up_to` becomes at the next eviction.
    next_evicted_up_to: i64,
    /// The lines that a resumed job would read again. Empty if the job has no checkpoint.
    unsettled: VecDeque<UnsettledLine>,
    settled_newest: i64,
    /// The sequence number after that of the last finished line.
    finished_until: u64,
    newest_finished: i64,
    /// The newest millisecond that a line was sent from.
    sent_millisecond: i64,
    /// The start of the newest millisecond that has been pushed to. Only finished lines before it
    /// count as pushed in a checkpoint.
    boundary: i64,
    /// The oldest time that a resumed job might push again.
    oldest_replayable: Option<i64>,
    /// How many lines that earlier runs pushed are still to be read again.
    to_skip: u64,
    /// How many lines that earlier runs pushed are still to be finished again.
    to_finish: u64,
    /// The sum of those lines' fingerprints, if it is known.
    digest_to_finish: Option<u64>,
    /// The shifts that earlier runs saved for lines still to be read again. They are keyed by
    /// fingerprint, and each list is in reverse input order.
    saved_shifts: HashMap<u64, Vec<SavedShift>>,
}

pub(super) struct UnsettledLine {
    pub(super) sequence: u64,
    pub(super) original_time: i64,
    pub(super) shift: u32,
    /// A hash of its stream, original time, text and metadata.
    pub(super) fingerprint: u64,
    pub(super) slot: u64,
    /// A replay could not compute its shift, even if the lines came in the same order.
    pub(super) is_unpredictable: bool,
    /// The slots around its time had been evicted when it was placed.
    pub(super) is_after_eviction: bool,
    pub(super) is_sent: bool,
    /// An earlier run pushed it.
    pub(super) was_pushed: bool,
    pub(super) is_finished: bool,
}

impl UnsettledLine {
    fn time(&self) -> i64 {
        self.original_time + i64::from(self.shift)
    }

    /// Whether the checkpoint must hold this line's shift.
    ///
    /// `open_millisecond` is the one that may get more lines, and is given only if the order of
    /// lines with one dedup key matters. Then a shift is saved as soon as any line of its
    /// millisecond is sent.
    fn must_save_shift(&self, sent_millisecond: i64, open_millisecond: Option<i64>) -> bool {
        let millisecond = millisecond_of(self.original_time);
        let depends_on_order = open_millisecond.is_some_and(|open_millisecond| {
            millisecond <= sent_millisecond && (self.shift > 0 || millisecond == open_millisecond)
        });
        !self.was_pushed && (self.is_unpredictable && self.is_sent || depends_on_order)
    }
}

impl Stream {
    pub(super) fn resuming(saved: StreamProgress, replay: Option<&Replay>) -> Self {
        let newest = saved.settled_newest;
        let mut saved_shifts = HashMap::<_, Vec<_>>::new();
        if let Some(replay) = replay {
            for &shift in &replay.shifts {
                saved_shifts.entry(shift.fingerprint).or_default().push(shift);
            }
        }
        Self {
            newest,
            resumed_at: newest,
            settled_newest: newest,
            newest_finished: newest,
            boundary: saved.boundary,
            to_skip: saved.pushed,
            to_finish: saved.pushed,
            digest_to_finish: replay
                .and_then(|replay| replay.digest)
                .or((saved.pushed == 0).then_some(0)),
            saved_shifts,
            ..Self::default()
        }
    }

    pub(super) fn evict_oldest(&mut self) {
        self.evicted_up_to = std::mem::replace(&mut self.next_evicted_up_to, self.newest);
    }

    /// Whether the next line, which has this time, is among those that an earlier run pushed.
    pub(super) fn skips_as_pushed(&mut self, original_time: i64) -> bool {
        let was_pushed = self.to_skip > 0 && original_time < self.boundary;
        self.to_skip -= u64::from(was_pushed);
        was_pushed
    }

    /// The shift that an earlier run saved for the next line with this fingerprint.
    pub(super) fn take_saved_shift(&mut self, fingerprint: u64) -> Option<u32> {
        Some(self.saved_shifts.get_mut(&fingerprint)?.pop()?.shift)
    }

    /// Ends the replay. Returns how many lines that earlier runs pushed were not read again.
    pub(super) fn end_replay(&mut self) -> u64 {
        self.saved_shifts = HashMap::new();
        if self.to_skip > 0 {
            self.to_finish -= self.to_skip;
            self.digest_to_finish = None;
        }
        std::mem::take(&mut self.to_skip)
    }

    pub(super) fn track(&mut self, line: UnsettledLine) {
        self.unsettled.push_back(line);
    }

    fn unfinished(&mut self) -> impl Iterator<Item = &mut UnsettledLine> {
        let first = self.unsettled.partition_point(|line| line.sequence < self.finished_until);
        self.unsettled.range_mut(first..)
    }

    /// Marks the lines up to the sequence number `last` as sent. Returns whether there are shifts
    /// to save first.
    pub(super) fn send_up_to(&mut self, last: u64, open_millisecond: Option<i64>) -> bool {
        let mut first_millisecond = None;
        let mut sent_millisecond = self.sent_millisecond;
        let mut needs_save = false;
        for line in self.unfinished().take_while(|line| line.sequence <= last) {
            first_millisecond.get_or_insert(millisecond_of(line.original_time));
            sent_millisecond = sent_millisecond.max(millisecond_of(line.original_time));
            line.is_sent = true;
            needs_save |= line.is_unpredictable;
        }
        self.sent_millisecond = sent_millisecond;
        self.advance_boundary(first_millisecond.unwrap_or(0));
        needs_save
            || open_millisecond.is_some()
                && self
                    .unfinished()
                    .any(|line| line.must_save_shift(sent_millisecond, open_millisecond))
    }

    /// Moves the boundary forward, but not during a replay: an earlier run's count of pushed lines
    /// holds only for the boundary that it was saved with.
    fn advance_boundary(&mut self, millisecond: i64) {
        if self.to_finish == 0 {
            self.boundary = self.boundary.max(millisecond);
        }
    }

    /// Whether, after a push with timestamps up to `newest`, a job resumed from the last save would
    /// send lines that are too old for Loki's window.
    pub(super) fn would_put_replay_out_of_window(&self, newest: i64, window: i64) -> bool {
        self.oldest_replayable
            .is_some_and(|oldest| self.newest_finished.max(newest) - oldest >= window)
    }

    /// Notes a push with timestamps from `oldest` on, which a resumed job might send again.
    pub(super) fn note_push(&mut self, oldest: i64, has_saved: bool) {
        if has_saved {
            self.oldest_replayable =
                (self.newest_finished >= self.boundary).then_some(self.boundary);
        }
        self.oldest_replayable =
            Some(self.oldest_replayable.map_or(oldest, |known| known.min(oldest)));
    }

    pub(super) fn is_finished(&self, sequence: u64) -> bool {
        sequence < self.finished_until
    }

    /// Marks a line as stored or refused. At the last line that an earlier run pushed, it checks
    /// that the skipped lines match the saved digest.
    pub(super) fn finish(&mut self, sequence: u64) -> Result<(), InputChanged> {
        let found = self.unsettled.binary_search_by_key(&sequence, |line| line.sequence);
        if let Some(line) =
            found.ok().map(|at| &mut self.unsettled[at]).filter(|line| !line.is_finished)
        {
            if line.was_pushed {
                let rest = self.digest_to_finish.map(|sum| sum.wrapping_sub(line.fingerprint));
                // This line stays unfinished, so every later run fails in the same way.
                if self.to_finish == 1 && rest.is_some_and(|rest| rest != 0) {
                    return Err(InputChanged);
                }
                self.to_finish -= 1;
                self.digest_to_finish = rest;
            }
            line.is_finished = true;
            let time = line.time();
            let millisecond = millisecond_of(line.original_time);
            self.newest_finished = self.newest_finished.max(time);
            self.advance_boundary(millisecond);
        }
        self.finished_until = self.finished_until.max(sequence + 1);
        Ok(())
    }

    /// Drops the lines with a sequence number below `settled`, and passes each to `each`.
    pub(super) fn settle(&mut self, settled: u64, mut each: impl FnMut(&UnsettledLine)) {
        while let Some(line) = self.unsettled.pop_front_if(|line| line.sequence < settled) {
            self.settled_newest = self.settled_newest.max(line.time());
            each(&line);
        }
    }

    pub(super) fn has_unsettled_in(&self, millisecond: i64) -> bool {
        self.unsettled.iter().any(|line| millisecond_of(line.original_time) == millisecond)
    }

    /// The newest original time of an unsettled line that was placed after an eviction, or 0.
    pub(super) fn newest_after_eviction(&self) -> i64 {
        let affected = self.unsettled.iter().filter(|line| line.is_after_eviction);
        affected.map(|line| line.original_time).max().unwrap_or(0)
    }

    pub(super) fn save(&self, open_millisecond: Option<i64>) -> (StreamProgress, Replay) {
        let mut pushed = self.to_finish;
        let mut digest = if pushed == 0 { Some(0) } else { self.digest_to_finish };
        let is_counted =
            |line: &&UnsettledLine| line.is_finished && line.original_time < self.boundary;
        for line in self.unsettled.iter().filter(is_counted) {
            pushed += 1;
            digest = digest.map(|sum| sum.wrapping_add(line.fingerprint));
        }
        // In a replay, identical lines take the saved shifts in order. So if one has its shift
        // saved, the identical lines before it need theirs saved too.
        let uncounted =
            || self.unsettled.iter().filter(|line| !is_counted(line) && !line.was_pushed);
        let mut shifts: Vec<_> = self.saved_shifts.values().flatten().copied().collect();
        let mut with_saved_shift: HashSet<_> =
            shifts.iter().map(|saved| saved.fingerprint).collect();
        for line @ &UnsettledLine { fingerprint, slot, shift, .. } in uncounted().rev() {
            if line.must_save_shift(self.sent_millisecond, open_millisecond)
                || with_saved_shift.contains(&fingerprint)
            {
                with_saved_shift.insert(fingerprint);
                shifts.push(SavedShift { fingerprint, slot, shift });
            }
        }
        let boundary = if pushed > 0 { self.boundary } else { 0 };
        let progress = StreamProgress { settled_newest: self.settled_newest, pushed, boundary };
        (progress, Replay { digest: digest.filter(|_| pushed > 0), shifts })
    }
}
