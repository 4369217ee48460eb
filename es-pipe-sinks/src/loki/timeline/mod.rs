//! Decides the timestamp that each line gets in Loki, and what a resumed job must send again. No
//! I/O.
//!
//! Three of Loki's rules make that necessary:
//!
//! - Loki refuses a line that is more than a *window* older than its stream's newest. Such a line
//!   is rejected here, and the state is saved before a resumed job could fall that far behind.
//! - Loki deduplicates lines with the same stream, timestamp and text, so a duplicate in the input
//!   is moved to a free nanosecond. Metadata cannot keep them apart: before 3.7, Loki ignores it.
//! - So a line that is sent again must get the timestamp that it had, or it shows twice. A resumed
//!   job can compute most timestamps again. Any other is saved in the checkpoint before its line is
//!   pushed, so a line with nothing saved either follows the rules or was never sent.
//!
//! # Terms
//!
//! - A line's *dedup key* is a hash of what Loki compares besides the timestamp: stream and text.
//! - A *slot* is one nanosecond under one dedup key. No two lines may have the same slot.
//! - A *shift* is how many nanoseconds a line was moved from its original time.
//! - A line is *finished* once Loki has stored or refused it, and *settled* once the source's saved
//!   position has passed it, so that no later run reads it again.
//! - A *replay* is the part of a resumed run that reads lines which an earlier run may have sent.
//! - Elasticsearch usually sorts by the *millisecond*, so a replay may bring the lines of one
//!   millisecond in another order.

mod slots;
mod state;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::slots::{Slots, slot};
pub(super) use self::state::SavedTimeline;
use self::state::{MAX_SAVED, OpenMillisecond, RULES_VERSION};
pub(super) use self::stream::InputChanged;
use self::stream::{Stream, UnsettledLine, millisecond_of};
use super::{Labels, instant};

/// How this Loki treats timestamps, and whether the job can be resumed.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Rules {
    /// How far a line may lie behind its stream's newest, in nanoseconds.
    pub(super) window: i64,
    /// With `increment_duplicate_timestamp`, Loki moves a line that has the same timestamp as
    /// another, perhaps onto a duplicate. So every line of a stream needs its own timestamp.
    pub(super) forbids_shared_times: bool,
    /// Before this time, Loki is known to deduplicate lines that differ only in metadata.
    pub(super) ignores_metadata_before: i64,
    pub(super) is_checkpointed: bool,
}

/// A line that needs its timestamp in Loki.
pub(super) struct NewLine<'a> {
    /// The hash of its stream's labels.
    pub(super) stream: u64,
    /// The hash of the stream that Loki may store it in, after adding a `service_name`.
    pub(super) stream_in_loki: u64,
    pub(super) sequence: u64,
    /// An earlier run may have sent it.
    pub(super) is_replayed: bool,
    pub(super) original_time: i64,
    pub(super) text_hash: u64,
    pub(super) metadata: &'a Labels,
    /// The line's text is the document's whole JSON.
    pub(super) is_whole_document: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Placement {
    /// The timestamp that Loki gets. It is later than the original only if the line may be a
    /// duplicate.
    pub(super) time: i64,
    /// An earlier run is known to have pushed it.
    pub(super) was_pushed: bool,
    /// An earlier run may have pushed it at another time.
    pub(super) may_show_twice: bool,
}

/// The timestamps given out so far, and each stream's progress.
#[derive(Default)]
pub(super) struct Timeline {
    rules: Rules,
    streams: HashMap<u64, Stream>,
    slots: Slots,
    /// The newest millisecond of any stream. A line in an earlier one is late.
    newest_millisecond: i64,
    /// Lines with the same dedup key may differ from each other. Then it matters which of them got
    /// which shift, and a replay in another order could swap them.
    order_matters: bool,
    /// The newest millisecond that has settled lines, and their slots.
    settled_millisecond: OpenMillisecond,
    earlier_runs: EarlierRuns,
    /// How many replayed lines differ from another only in metadata. See
    /// [`EarlierRuns::is_first_release`].
    differing_only_in_metadata: u64,
    /// How many lines earlier runs pushed that the input no longer has.
    vanished: u64,
}

/// What a replay may assume about the runs before this one.
#[derive(Default)]
struct EarlierRuns {
    /// They followed the first release's rules: lines with different metadata were not shifted, and
    /// no shifts were saved.
    is_first_release: bool,
    /// Some shifts are missing from the checkpoint.
    lack_shifts: bool,
    /// Lines up to this time were placed after their neighbours' slots had been evicted, so a
    /// replay cannot compute their shifts.
    evicted_up_to: i64,
    /// The millisecond that the saved position may fall within, and whether the slots of its
    /// settled lines were saved.
    open_millisecond: Option<(i64, bool)>,
    /// The sequence number at which the replay ended: no earlier run can have sent that line.
    replay_end: Option<u64>,
}

impl Timeline {
    pub(super) fn new(mut rules: Rules, saved: SavedTimeline) -> Self {
        let changes_rules = rules.forbids_shared_times && !saved.no_shared_times;
        rules.forbids_shared_times |= saved.no_shared_times;
        let settled_millisecond = saved.open_millisecond.clone().unwrap_or_default();
        let shifts = saved.replays.values().flat_map(|replay| &replay.shifts);
        let taken = shifts
            .map(|saved| saved.slot)
            .chain(settled_millisecond.slots.iter().flatten().copied());
        let newest = saved.streams.values().map(|stream| stream.settled_newest).max();
        let stream = |(&key, &progress)| (key, Stream::resuming(progress, saved.replays.get(&key)));
        Self {
            rules,
            streams: saved.streams.iter().map(stream).collect(),
            slots: Slots::resuming(taken, saved.furthest_shift()),
            newest_millisecond: millisecond_of(newest.unwrap_or(0)),
            order_matters: rules.forbids_shared_times,
            earlier_runs: EarlierRuns {
                is_first_release: saved.rules < RULES_VERSION,
                lack_shifts: saved.lacks_shifts || (changes_rules && !saved.streams.is_empty()),
                evicted_up_to: saved.evicted_up_to,
                open_millisecond: saved
                    .open_millisecond
                    .as_ref()
                    .map(|open| (open.start, open.slots.is_some())),
                replay_end: None,
            },
            settled_millisecond,
            ..Self::default()
        }
    }

    /// Gives a line its timestamp. Lines come here in input order. `Err` is the reason to reject
    /// it.
    pub(super) fn place(&mut self, line: &NewLine<'_>) -> Result<Placement, String> {
        let original_time = line.original_time;
        let millisecond = millisecond_of(line.original_time);
        if !line.is_replayed && self.earlier_runs.replay_end.is_none() {
            self.earlier_runs.replay_end = Some(line.sequence);
            self.vanished += self.streams.values_mut().map(Stream::end_replay).sum::<u64>();
        }
        if self.slots.evict_oldest(millisecond, self.newest_millisecond) {
            self.streams.values_mut().for_each(Stream::evict_oldest);
        }
        let rules = self.rules;
        let earlier = &self.earlier_runs;
        let stream = self.streams.entry(line.stream).or_default();
        if original_time < stream.newest - rules.window {
            let time = instant(original_time);
            let newest = instant(stream.newest);
            return Err(format!(
                "it is out of order: its time, {time}, is too far behind {newest}, the newest in its \
                 stream, for Loki to take; sort the input by time"
            ));
        }

        let stream_and_text = xxh3_64_with_seed(&line.text_hash.to_le_bytes(), line.stream_in_loki);
        // Where no two lines may share a timestamp, the text plays no part in the dedup key.
        let dedup_key =
            if rules.forbids_shared_times { line.stream_in_loki } else { stream_and_text };
        let fingerprint = slot(line.metadata.key(stream_and_text), original_time);
        let was_pushed = stream.skips_as_pushed(original_time);
        let saved_shift = if was_pushed { None } else { stream.take_saved_shift(fingerprint) };
        // `Some` if the saved position may fall within this line's millisecond.
        let has_open_slots = earlier
            .open_millisecond
            .filter(|&(start, _)| start == millisecond)
            .map(|(_, known)| known);
        let is_behind_position = original_time <= stream.resumed_at && has_open_slots != Some(true);
        let is_after_eviction = original_time <= stream.evicted_up_to.max(earlier.evicted_up_to);
        let as_first_release = line.is_replayed && earlier.is_first_release;
        // Could the line duplicate one whose slot is no longer known? The first release assumed
        // that a whole document cannot: those on either side of a position differ in their sort
        // field.
        let may_be_unknown_duplicate = is_after_eviction
            || (is_behind_position && !(as_first_release && line.is_whole_document));
        let metadata_is_enough = as_first_release
            && !line.metadata.is_empty()
            && !rules.forbids_shared_times
            && original_time >= rules.ignores_metadata_before;

        let shift = match saved_shift {
            Some(shift) => self.slots.take(dedup_key, original_time, shift),
            None if may_be_unknown_duplicate => self.slots.take_unused(dedup_key, original_time),
            None if metadata_is_enough => {
                let shift =
                    self.slots.take_first_free(line.metadata.key(stream_and_text), original_time);
                let is_shared = self.slots.is_taken(dedup_key, original_time + i64::from(shift));
                self.differing_only_in_metadata += u64::from(is_shared);
                self.slots.take(dedup_key, original_time, shift)
            }
            None => self.slots.take_first_free(dedup_key, original_time),
        };
        let time = original_time + i64::from(shift);
        let is_late = millisecond < self.newest_millisecond && original_time <= stream.newest;
        // An earlier run may have chosen another shift for this line, and not saved it.
        let is_guess = earlier.lack_shifts
            || is_after_eviction
            || (may_be_unknown_duplicate && (as_first_release || has_open_slots.is_some()));
        if rules.is_checkpointed {
            stream.track(UnsettledLine {
                sequence: line.sequence,
                original_time,
                shift,
                fingerprint,
                slot: slot(dedup_key, time),
                is_unpredictable: is_late || may_be_unknown_duplicate || saved_shift.is_some(),
                is_after_eviction,
                is_sent: saved_shift.is_some(),
                was_pushed,
                is_finished: false,
            });
        }
        stream.newest = stream.newest.max(time);
        self.newest_millisecond = self.newest_millisecond.max(millisecond);
        self.order_matters |= !line.metadata.is_empty();
        let may_show_twice = line.is_replayed && !was_pushed && saved_shift.is_none() && is_guess;
        Ok(Placement { time, was_pushed, may_show_twice })
    }

    /// Whether two lines may share a push. One that spans more than a window would be partly
    /// refused if it were sent again.
    pub(super) fn may_share_a_push(window: i64, first: Placement, other: Placement) -> bool {
        first.time / window == other.time / window && first.was_pushed == other.was_pushed
    }

    /// Notes that the stream's lines up to the sequence number `last` are about to be pushed, with
    /// timestamps up to `newest`. Returns whether the state must be saved first.
    pub(super) fn begin_push(&mut self, stream: u64, last: u64, newest: i64) -> bool {
        let open_millisecond = self.order_matters.then_some(self.newest_millisecond);
        let stream = self.streams.entry(stream).or_default();
        let needs_save = stream.send_up_to(last, open_millisecond);
        stream.would_put_replay_out_of_window(newest, self.rules.window) || needs_save
    }

    /// Notes that the push which [began](Self::begin_push) goes ahead, with timestamps from
    /// `oldest` on. `has_saved` says whether the state was saved in between.
    pub(super) fn allow_push(&mut self, stream: u64, oldest: i64, has_saved: bool) {
        self.streams.entry(stream).or_default().note_push(oldest, has_saved);
    }

    /// Notes that a line is stored or refused. A stream's lines come here in input order.
    pub(super) fn finish(&mut self, stream: u64, sequence: u64) -> Result<(), InputChanged> {
        self.streams.entry(stream).or_default().finish(sequence)
    }

    /// Whether the line is [finished](Self::finish), so that a retry of its request leaves it out.
    pub(super) fn is_finished(&self, stream: u64, sequence: u64) -> bool {
        self.streams.get(&stream).is_some_and(|stream| stream.is_finished(sequence))
    }

    /// The state to save, once all lines with a sequence number below `settled` are settled.
    pub(super) fn save(&mut self, settled: u64) -> SavedTimeline {
        let earlier = &self.earlier_runs;
        let is_replaying = earlier.replay_end.is_none_or(|end| settled < end);
        let mut saved = SavedTimeline {
            rules: if is_replaying && earlier.is_first_release { 0 } else { RULES_VERSION },
            no_shared_times: self.rules.forbids_shared_times,
            furthest_shift: self.slots.furthest_shift(),
            evicted_up_to: earlier.evicted_up_to,
            lacks_shifts: is_replaying && earlier.lack_shifts,
            ..SavedTimeline::default()
        };
        let open_millisecond = self.order_matters.then_some(self.newest_millisecond);
        let mut room = MAX_SAVED;
        for (&key, stream) in &mut self.streams {
            stream.settle(settled, |line| {
                self.settled_millisecond.add(millisecond_of(line.original_time), line.slot)
            });
            let (progress, mut replay) = stream.save(open_millisecond);
            saved.evicted_up_to = saved.evicted_up_to.max(stream.newest_after_eviction());
            saved.lacks_shifts |= replay.shifts.len() > room;
            replay.shifts.truncate(room);
            room -= replay.shifts.len();
            saved.streams.insert(key, progress);
            saved.replays.extend(replay.is_needed().then_some((key, replay)));
        }
        // A millisecond's slots are needed only while more of its lines may come in order. Once a
        // newer millisecond has begun, any further line is late, and has its shift saved.
        let start = self.settled_millisecond.start;
        if start == self.newest_millisecond
            || self.streams.values().any(|stream| stream.has_unsettled_in(start))
        {
            saved.open_millisecond = Some(self.settled_millisecond.clone()).filter(|_| start > 0);
        }
        saved
    }

    /// What the user should know about the replay, once the input has ended.
    pub(super) fn notes(&mut self) -> impl Iterator<Item = String> {
        let vanished =
            self.vanished + self.streams.values_mut().map(Stream::end_replay).sum::<u64>();
        let shared = self.differing_only_in_metadata;
        let notes = [
            (
                vanished,
                "lines that were pushed before the job was interrupted are no longer in its input",
            ),
            (
                shared,
                "lines differ from another only in their metadata, and Loki before 3.7 keeps just one of those. They were sent that way to match the older es-pipe that began this job",
            ),
        ];
        notes.into_iter().filter(|&(lines, _)| lines > 0).map(|(lines, what)| {
            format!("{lines} {what}; verify the job to be sure that none is missing")
        })
    }
}
