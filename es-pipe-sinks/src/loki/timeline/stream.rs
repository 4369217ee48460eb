//! What has been pushed to one stream, and how much of that a resumed job would push again.
//!
//! A save says: of this stream's lines after the saved positions, the first *n* from before a
//! *boundary* are pushed. That holds however a new snapshot orders the lines of a tie, as long as
//! the boundary does not fall among them. A digest of those lines shows whether it held.

use std::collections::{HashMap, HashSet, VecDeque};

use super::state::{RecordedTime, Replay, StreamProgress};

/// A cluster sorts most times by the millisecond, so lines within one come in any order.
pub(super) const TIE: i64 = 1_000_000;

pub(super) fn tie_of(time: i64) -> i64 {
    time - time % TIE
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
    /// Slots up to this time may be forgotten, and those up to the next will be.
    pub(super) forgotten_up_to: i64,
    next_forgotten_up_to: i64,
    /// The lines that are not yet behind the saved positions, if the job has a checkpoint.
    unsettled: VecDeque<UnsettledLine>,
    settled_newest: i64,
    /// The sequence after the last finished line.
    finished_until: u64,
    newest_finished: i64,
    /// The newest tie that a line was sent from.
    sent_tie: i64,
    /// No line from before this time is still to come in a tie with a finished one.
    boundary: i64,
    /// The oldest time that a resumed job might push again.
    oldest_exposed: Option<i64>,
    /// Of the lines that earlier runs pushed: how many have not come again, how many are not
    /// finished again, and the sum of the latter's fingerprints.
    to_skip: u64,
    to_finish: u64,
    digest_to_finish: Option<u64>,
    /// What earlier runs recorded for lines that have not come again, by fingerprint, last first.
    records: HashMap<u64, Vec<RecordedTime>>,
}

pub(super) struct UnsettledLine {
    pub(super) sequence: u64,
    pub(super) own_time: i64,
    pub(super) shift: u32,
    /// A hash of its stream, own time, text and metadata.
    pub(super) fingerprint: u64,
    pub(super) slot: u64,
    /// A replay could not work its time out, in whatever order the lines came.
    pub(super) needs_record: bool,
    /// Its rivals were forgotten, to bound memory.
    pub(super) is_forgotten: bool,
    pub(super) is_sent: bool,
    /// By an earlier run.
    pub(super) was_pushed: bool,
    pub(super) is_done: bool,
}

impl UnsettledLine {
    fn time(&self) -> i64 {
        self.own_time + i64::from(self.shift)
    }

    /// `front` is the tie that may get more lines, if it matters which rival comes first. Then a
    /// rival's shift is recorded as soon as any line of its tie is sent.
    fn must_be_recorded(&self, sent_tie: i64, front: Option<i64>) -> bool {
        let tie = tie_of(self.own_time);
        let depends_on_order =
            front.is_some_and(|front| tie <= sent_tie && (self.shift > 0 || tie == front));
        !self.was_pushed && (self.needs_record && self.is_sent || depends_on_order)
    }
}

impl Stream {
    pub(super) fn resuming(saved: StreamProgress, replay: Option<&Replay>) -> Self {
        let newest = saved.settled_newest;
        let mut records = HashMap::<_, Vec<_>>::new();
        for &time in replay.into_iter().flat_map(|replay| &replay.recorded) {
            records.entry(time.fingerprint).or_default().push(time);
        }
        Self {
            newest,
            resumed_at: newest,
            settled_newest: newest,
            newest_finished: newest,
            boundary: saved.boundary,
            to_skip: saved.pushed,
            to_finish: saved.pushed,
            digest_to_finish: replay.and_then(|it| it.digest).or((saved.pushed == 0).then_some(0)),
            records,
            ..Self::default()
        }
    }

    pub(super) fn forget_oldest(&mut self) {
        self.forgotten_up_to = std::mem::replace(&mut self.next_forgotten_up_to, self.newest);
    }

    /// Whether the next line, which has this time, is among those that an earlier run pushed.
    pub(super) fn skips_as_pushed(&mut self, own_time: i64) -> bool {
        let was_pushed = self.to_skip > 0 && own_time < self.boundary;
        self.to_skip -= u64::from(was_pushed);
        was_pushed
    }

    /// The shift that an earlier run recorded for such a line.
    pub(super) fn take_record(&mut self, fingerprint: u64) -> Option<u32> {
        Some(self.records.get_mut(&fingerprint)?.pop()?.shift)
    }

    /// No more lines of earlier runs will come. Gives how many that they pushed never did.
    pub(super) fn end_replay(&mut self) -> u64 {
        self.records = HashMap::new();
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

    /// Notes that the lines up to the sequence `last` are sent. Gives whether that needs new records.
    pub(super) fn send_up_to(&mut self, last: u64, front: Option<i64>) -> bool {
        let mut first_tie = None;
        let mut sent_tie = self.sent_tie;
        let mut needs_records = false;
        for line in self.unfinished().take_while(|line| line.sequence <= last) {
            first_tie.get_or_insert(tie_of(line.own_time));
            sent_tie = sent_tie.max(tie_of(line.own_time));
            line.is_sent = true;
            needs_records |= line.needs_record;
        }
        self.sent_tie = sent_tie;
        self.advance_boundary(first_tie.unwrap_or(0));
        needs_records
            || front.is_some()
                && self.unfinished().any(|line| line.must_be_recorded(sent_tie, front))
    }

    /// The count of an earlier run's lines holds only for the boundary that it was saved with.
    fn advance_boundary(&mut self, tie: i64) {
        if self.to_finish == 0 {
            self.boundary = self.boundary.max(tie);
        }
    }

    /// Whether a push up to `newest` would put a replay from the last save out of Loki's window.
    pub(super) fn would_outrun_replay(&self, newest: i64, window: i64) -> bool {
        self.oldest_exposed
            .is_some_and(|oldest| self.newest_finished.max(newest) - oldest >= window)
    }

    pub(super) fn expose(&mut self, oldest: i64, has_saved: bool) {
        if has_saved {
            self.oldest_exposed = (self.newest_finished >= self.boundary).then_some(self.boundary);
        }
        self.oldest_exposed = Some(self.oldest_exposed.map_or(oldest, |it| it.min(oldest)));
    }

    pub(super) fn is_finished(&self, sequence: u64) -> bool {
        sequence < self.finished_until
    }

    pub(super) fn finish(&mut self, sequence: u64) -> Result<(), InputChanged> {
        let found = self.unsettled.binary_search_by_key(&sequence, |line| line.sequence);
        if let Some(line) = found.ok().map(|at| &mut self.unsettled[at]).filter(|it| !it.is_done) {
            if line.was_pushed {
                let rest = self.digest_to_finish.map(|sum| sum.wrapping_sub(line.fingerprint));
                // This line stays unfinished, so every later run fails in the same way.
                if self.to_finish == 1 && rest.is_some_and(|rest| rest != 0) {
                    return Err(InputChanged);
                }
                self.to_finish -= 1;
                self.digest_to_finish = rest;
            }
            line.is_done = true;
            let time = line.time();
            let tie = tie_of(line.own_time);
            self.newest_finished = self.newest_finished.max(time);
            self.advance_boundary(tie);
        }
        self.finished_until = self.finished_until.max(sequence + 1);
        Ok(())
    }

    /// Lets go of the lines below the sequence `settled`.
    pub(super) fn settle(&mut self, settled: u64, mut each: impl FnMut(&UnsettledLine)) {
        while let Some(line) = self.unsettled.pop_front_if(|line| line.sequence < settled) {
            self.settled_newest = self.settled_newest.max(line.time());
            each(&line);
        }
    }

    pub(super) fn has_unsettled_in(&self, tie: i64) -> bool {
        self.unsettled.iter().any(|line| tie_of(line.own_time) == tie)
    }

    /// The newest own time among the unsettled lines whose rivals were forgotten, or 0.
    pub(super) fn newest_forgotten_line(&self) -> i64 {
        let forgotten = self.unsettled.iter().filter(|line| line.is_forgotten);
        forgotten.map(|line| line.own_time).max().unwrap_or(0)
    }

    pub(super) fn save(&self, front: Option<i64>) -> (StreamProgress, Replay) {
        let mut pushed = self.to_finish;
        let mut digest = if pushed == 0 { Some(0) } else { self.digest_to_finish };
        let is_counted = |line: &&UnsettledLine| line.is_done && line.own_time < self.boundary;
        for line in self.unsettled.iter().filter(is_counted) {
            pushed += 1;
            digest = digest.map(|sum| sum.wrapping_add(line.fingerprint));
        }
        // Equal lines take their records in turn, so if one has a record, those before it need theirs.
        let uncounted = || self.unsettled.iter().filter(|it| !is_counted(it) && !it.was_pushed);
        let mut recorded: Vec<_> = self.records.values().flatten().copied().collect();
        let mut with_record: HashSet<_> = recorded.iter().map(|time| time.fingerprint).collect();
        for line @ &UnsettledLine { fingerprint, slot, shift, .. } in uncounted().rev() {
            if line.must_be_recorded(self.sent_tie, front) || with_record.contains(&fingerprint) {
                with_record.insert(fingerprint);
                recorded.push(RecordedTime { fingerprint, slot, shift });
            }
        }
        let boundary = if pushed > 0 { self.boundary } else { 0 };
        let progress = StreamProgress { settled_newest: self.settled_newest, pushed, boundary };
        (progress, Replay { digest: digest.filter(|_| pushed > 0), recorded })
    }
}
