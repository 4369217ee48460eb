//! Loki's rules about time, with no I/O: which nanosecond each line gets, and what a replay of it
//! may assume.
//!
//! - **The window.** Loki refuses a line too far behind its stream's newest. Such a line is rejected
//!   here, and the state is saved before a replay could fall that far behind.
//! - **Repeats.** Loki merges lines that agree in stream, time and text, so a repeat moves to a free
//!   nanosecond. Metadata cannot do that job: it plays no part before Loki 3.7.
//! - **Replays.** A line that is sent again must get the time that it had, or it shows twice. A
//!   resumed job works most times out again. Each other time is *recorded* in the checkpoint before
//!   its line is pushed, so a line with no record either follows the rules or was never sent.

mod repeats;
mod state;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::repeats::{Repeats, slot};
pub(super) use self::state::SavedTimeline;
use self::state::{MOST_SAVED, OpenTie, RULES_VERSION};
pub(super) use self::stream::InputChanged;
use self::stream::{Stream, UnsettledLine, tie_of};
use super::{Labels, instant};

/// What this Loki does, and whether the job can be resumed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Rules {
    /// How far a line may lie behind its stream's newest, in nanoseconds.
    pub(super) window: i64,
    /// Loki itself moves a line that shares its time, maybe onto a repeat, so none may share one.
    pub(super) forbids_shared_times: bool,
    /// Before this time, Loki is known to merge lines that differ only in metadata.
    pub(super) ignores_metadata_before: i64,
    pub(super) is_checkpointed: bool,
}

/// A line that needs its time in Loki.
pub(super) struct Arrival<'a> {
    /// The key of its labels, and of those that Loki may file it under.
    pub(super) stream: u64,
    pub(super) stream_in_loki: u64,
    pub(super) sequence: u64,
    /// An earlier run may have sent it.
    pub(super) is_replayed: bool,
    pub(super) own_time: i64,
    pub(super) text_hash: u64,
    pub(super) metadata: &'a Labels,
    pub(super) is_whole_document: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Placement {
    /// The time that Loki gets, which is later than the line's own only if it may be a repeat.
    pub(super) time: i64,
    /// An earlier run is known to have pushed it.
    pub(super) was_pushed: bool,
    /// An earlier run may have pushed it at another time.
    pub(super) may_show_twice: bool,
}

#[derive(Default)]
pub(super) struct Timeline {
    rules: Rules,
    streams: HashMap<u64, Stream>,
    repeats: Repeats,
    /// The newest tie of any stream. A line before it is late.
    newest_tie: i64,
    /// Lines that compete for a nanosecond may differ, so it matters which of them comes first.
    order_matters: bool,
    /// The slots of the settled lines in the newest tie that has any.
    settled_tie: OpenTie,
    earlier_runs: EarlierRuns,
    /// Lines that only their metadata keeps apart, as the first release sent them.
    apart_by_metadata: u64,
    /// Lines that earlier runs pushed, and that the input no longer has.
    vanished: u64,
}

/// What a replay may assume about the runs before this one.
#[derive(Default)]
struct EarlierRuns {
    /// They followed the first release's rules: metadata keeps lines apart, and nothing is recorded.
    is_first_release: bool,
    /// Some times could not be recorded.
    lack_records: bool,
    /// Up to this time, even unsettled lines cannot be worked out again.
    forgotten_up_to: i64,
    /// The tie that the saved position may split, and whether its slots are known.
    open_tie: Option<(i64, bool)>,
    /// The sequence of the first line that none of them can have sent.
    end: Option<u64>,
}

impl Timeline {
    pub(super) fn new(mut rules: Rules, saved: SavedTimeline) -> Self {
        let changes_rules = rules.forbids_shared_times && !saved.no_shared_times;
        rules.forbids_shared_times |= saved.no_shared_times;
        let settled_tie = saved.open_tie.clone().unwrap_or_default();
        let recorded = saved.replays.values().flat_map(|replay| &replay.recorded);
        let taken =
            recorded.map(|time| time.slot).chain(settled_tie.slots.iter().flatten().copied());
        let newest = saved.streams.values().map(|stream| stream.settled_newest).max();
        let stream = |(&key, &progress)| (key, Stream::resuming(progress, saved.replays.get(&key)));
        Self {
            rules,
            streams: saved.streams.iter().map(stream).collect(),
            repeats: Repeats::resuming(taken, saved.furthest_shift()),
            newest_tie: tie_of(newest.unwrap_or(0)),
            order_matters: rules.forbids_shared_times,
            earlier_runs: EarlierRuns {
                is_first_release: saved.rules < RULES_VERSION,
                lack_records: saved.lacks_records || (changes_rules && !saved.streams.is_empty()),
                forgotten_up_to: saved.forgotten_up_to,
                open_tie: saved.open_tie.as_ref().map(|tie| (tie.start, tie.slots.is_some())),
                end: None,
            },
            settled_tie,
            ..Self::default()
        }
    }

    /// Gives a line its time. Lines come here in input order. `Err` is the reason to reject it.
    pub(super) fn place(&mut self, line: &Arrival<'_>) -> Result<Placement, String> {
        let own_time = line.own_time;
        let tie = tie_of(line.own_time);
        if !line.is_replayed && self.earlier_runs.end.is_none() {
            self.earlier_runs.end = Some(line.sequence);
            self.vanished += self.streams.values_mut().map(Stream::end_replay).sum::<u64>();
        }
        if self.repeats.forget_oldest(tie, self.newest_tie) {
            self.streams.values_mut().for_each(Stream::forget_oldest);
        }
        let rules = self.rules;
        let earlier = &self.earlier_runs;
        let stream = self.streams.entry(line.stream).or_default();
        if own_time < stream.newest - rules.window {
            let time = instant(own_time);
            let newest = instant(stream.newest);
            return Err(format!(
                "it is out of order: its time, {time}, is too far behind {newest}, the newest in its \
                 stream, for Loki to take; sort the input by time"
            ));
        }

        let text = xxh3_64_with_seed(&line.text_hash.to_le_bytes(), line.stream_in_loki);
        let rivals = if rules.forbids_shared_times { line.stream_in_loki } else { text };
        let fingerprint = slot(line.metadata.key(text), own_time);
        let was_pushed = stream.skips_as_pushed(own_time);
        let recorded = if was_pushed { None } else { stream.take_record(fingerprint) };
        let open_tie = earlier.open_tie.filter(|&(start, _)| start == tie).map(|(_, known)| known);
        let is_behind_position = own_time <= stream.resumed_at && open_tie != Some(true);
        let is_forgotten = own_time <= stream.forgotten_up_to.max(earlier.forgotten_up_to);
        let as_first_release = line.is_replayed && earlier.is_first_release;
        // Whole documents on both sides of a position differ in the field that they are sorted by.
        let may_be_unseen_repeat =
            is_forgotten || (is_behind_position && !(as_first_release && line.is_whole_document));
        let metadata_is_enough = as_first_release
            && !line.metadata.is_empty()
            && !rules.forbids_shared_times
            && own_time >= rules.ignores_metadata_before;

        let shift = match recorded {
            Some(shift) => self.repeats.take(rivals, own_time, shift),
            None if may_be_unseen_repeat => self.repeats.take_unused(rivals, own_time),
            None if metadata_is_enough => {
                let shift = self.repeats.take_first_free(line.metadata.key(text), own_time);
                let is_shared = self.repeats.is_taken(rivals, own_time + i64::from(shift));
                self.apart_by_metadata += u64::from(is_shared);
                self.repeats.take(rivals, own_time, shift)
            }
            None => self.repeats.take_first_free(rivals, own_time),
        };
        let time = own_time + i64::from(shift);
        let is_late = tie < self.newest_tie && own_time <= stream.newest;
        let is_guess = earlier.lack_records
            || is_forgotten
            || (may_be_unseen_repeat && (as_first_release || open_tie.is_some()));
        if rules.is_checkpointed {
            stream.track(UnsettledLine {
                sequence: line.sequence,
                own_time,
                shift,
                fingerprint,
                slot: slot(rivals, time),
                needs_record: is_late || may_be_unseen_repeat || recorded.is_some(),
                is_forgotten,
                is_sent: recorded.is_some(),
                was_pushed,
                is_done: false,
            });
        }
        stream.newest = stream.newest.max(time);
        self.newest_tie = self.newest_tie.max(tie);
        self.order_matters |= !line.metadata.is_empty();
        let may_show_twice = line.is_replayed && !was_pushed && recorded.is_none() && is_guess;
        Ok(Placement { time, was_pushed, may_show_twice })
    }

    /// Whether two lines may share a push. A replay of more than a window would be refused in part.
    pub(super) fn may_share_a_push(window: i64, first: Placement, other: Placement) -> bool {
        first.time / window == other.time / window && first.was_pushed == other.was_pushed
    }

    /// The stream's lines up to the sequence `last` are about to be pushed, at times up to
    /// `newest`. Gives whether the state must be saved first.
    pub(super) fn begin_push(&mut self, stream: u64, last: u64, newest: i64) -> bool {
        let front = self.order_matters.then_some(self.newest_tie);
        let stream = self.streams.entry(stream).or_default();
        let needs_records = stream.send_up_to(last, front);
        stream.would_outrun_replay(newest, self.rules.window) || needs_records
    }

    /// The push that [began](Self::begin_push) goes ahead, after a save or without one.
    pub(super) fn allow_push(&mut self, stream: u64, oldest: i64, has_saved: bool) {
        self.streams.entry(stream).or_default().expose(oldest, has_saved);
    }

    /// Notes that a line is stored or refused. A stream's lines come here in input order.
    pub(super) fn finish(&mut self, stream: u64, sequence: u64) -> Result<(), InputChanged> {
        self.streams.entry(stream).or_default().finish(sequence)
    }

    /// Whether the line is [finished](Self::finish), so that a retry of its request leaves it out.
    pub(super) fn is_finished(&self, stream: u64, sequence: u64) -> bool {
        self.streams.get(&stream).is_some_and(|stream| stream.is_finished(sequence))
    }

    /// What to save when the lines below the sequence `settled` are behind the positions.
    pub(super) fn save(&mut self, settled: u64) -> SavedTimeline {
        let earlier = &self.earlier_runs;
        let is_replaying = earlier.end.is_none_or(|end| settled < end);
        let mut saved = SavedTimeline {
            rules: if is_replaying && earlier.is_first_release { 0 } else { RULES_VERSION },
            no_shared_times: self.rules.forbids_shared_times,
            furthest_shift: self.repeats.furthest_shift(),
            forgotten_up_to: earlier.forgotten_up_to,
            lacks_records: is_replaying && earlier.lack_records,
            ..SavedTimeline::default()
        };
        let front = self.order_matters.then_some(self.newest_tie);
        let mut room = MOST_SAVED;
        for (&key, stream) in &mut self.streams {
            stream.settle(settled, |line| self.settled_tie.add(tie_of(line.own_time), line.slot));
            let (progress, mut replay) = stream.save(front);
            saved.forgotten_up_to = saved.forgotten_up_to.max(stream.newest_forgotten_line());
            saved.lacks_records |= replay.recorded.len() > room;
            replay.recorded.truncate(room);
            room -= replay.recorded.len();
            saved.streams.insert(key, progress);
            saved.replays.extend(replay.is_needed().then_some((key, replay)));
        }
        // Once a newer tie has come, any further line of this one is late, and so is recorded.
        let start = self.settled_tie.start;
        if start == self.newest_tie || self.streams.values().any(|it| it.has_unsettled_in(start)) {
            saved.open_tie = Some(self.settled_tie.clone()).filter(|_| start > 0);
        }
        saved
    }

    /// What the user should know about the replay, once the input has ended.
    pub(super) fn notes(&mut self) -> impl Iterator<Item = String> {
        let vanished =
            self.vanished + self.streams.values_mut().map(Stream::end_replay).sum::<u64>();
        let shared = self.apart_by_metadata;
        let notes = [
            (
                vanished,
                "lines that were pushed before the job was interrupted are no longer in its input",
            ),
            (
                shared,
                "lines were sent as the es-pipe that began this job sent them, apart from others only by their metadata, which Loki merges before 3.7",
            ),
        ];
        notes.into_iter().filter(|&(lines, _)| lines > 0).map(|(lines, what)| {
            format!("{lines} {what}; verify the job to be sure that none is missing")
        })
    }
}
