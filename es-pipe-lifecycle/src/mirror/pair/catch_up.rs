//! One round for one pair: copy what was written, delete what is gone, and count.

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use es_pipe_sources::IndexSource;

use super::Pair;
use crate::mirror::changes::Lane;
use crate::mirror::id_log::IdLog;
use crate::mirror::journal::Journal;
use crate::mirror::writer::{Mode, Sent};
use crate::mirror::{safety, survey};

const MOST_FAILED_COMPARISONS: u32 = 2;
const OTHER_WRITER: &str = "something else has written to the target";
const UNCLEAR_WRITES: &str =
    "requests went unanswered, which may hide another writer of the target";
const PIPELINE_ON: &str = "the target's final pipeline came on, as after a rollover";
const WRONG_COUNT: &str = "the target does not hold as many documents as it should";

/// How a round ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::mirror) enum Round {
    /// The target has every change from before the round began.
    Complete,
    /// It takes another round for that.
    Incomplete,
}

/// Why the target may differ in ways that the sequence numbers do not show.
type ReasonToCompare = Option<&'static str>;

impl Pair {
    /// While `writes_are_blocked`, anything that calls for a full comparison is an error.
    pub(in crate::mirror) async fn catch_up(
        &mut self,
        journal: &mut Journal,
        writes_are_blocked: bool,
    ) -> Result<Round> {
        let writes = self.target.writes(&self.config.to).await?;
        if self.config.keep_versions
            && (self.source_index.shards.is_empty() || self.target.is_stream)
        {
            let message = "versions can be kept only with the source's sequence numbers, and not in a data stream";
            return Err(Error::usage(message).with_remedy(Remedy::Unset("keep_versions")));
        } else if self.source_index.shards.is_empty() {
            self.start_anew(journal);
        } else if let Some(reason) = self.reason_to_compare(journal, writes).await? {
            self.schedule_comparison(reason, journal, writes_are_blocked).await?;
        }
        self.open_id_logs(journal).await?;
        self.count_sides().await?;
        // After a kill from here on, the next run cannot tell our writes from another's.
        self.saved.target_writes = None;
        self.save(journal).await?;
        self.findings.get().sent = Sent::default();

        let id_log = self.saved.id_log;
        let round = self.copy_and_check(journal, writes, writes_are_blocked).await;
        if round.is_err() && !writes_are_blocked && self.saved.id_log == id_log {
            self.note_own_writes(journal, writes).await;
        }
        round
    }

    /// `writes` is how many the target had taken before.
    async fn copy_and_check(
        &mut self,
        journal: &mut Journal,
        writes: Option<u64>,
        writes_are_blocked: bool,
    ) -> Result<Round> {
        let was_comparing = self.saved.is_comparing;
        let (round, reason) = match self.source_index.shards.is_empty() {
            true => (Round::Complete, self.compare_in_full(journal).await?),
            false => self.copy_changes(journal).await?,
        };
        let target_now = self.target.look_again(&self.config.to).await?;
        let writes_now = self.target.writes(&self.config.to).await?;
        let taken = writes.zip(writes_now).map_or(0, |(before, now)| now.saturating_sub(before));
        let sent = self.findings.get().sent;
        let reason = match target_now.runs_final_pipeline() {
            true => Some(PIPELINE_ON),
            false => other_writes(taken, sent).or(reason),
        };
        // A failover or a restore meanwhile makes all of it unreliable, whatever else was found.
        let now = survey::again(&self.config.from, &self.source_index).await?;
        safety::check_history(&now, &self.saved)?;
        if let Some(reason) = safety::reason_to_compare(&now, &self.saved) {
            self.update_source(now);
            return self
                .schedule_comparison(reason, journal, writes_are_blocked)
                .await
                .map(|()| Round::Incomplete);
        }
        if let Some(reason) = reason {
            self.failed_comparisons += u32::from(was_comparing && reason != UNCLEAR_WRITES);
            return self
                .schedule_comparison(reason, journal, writes_are_blocked)
                .await
                .map(|()| Round::Incomplete);
        }
        self.saved.target_writes = writes_now;
        self.failed_comparisons = 0;
        self.may_be_empty = false;
        self.save(journal).await?;
        Ok(round)
    }

    async fn reason_to_compare(
        &mut self,
        journal: &Journal,
        writes: Option<u64>,
    ) -> Result<ReasonToCompare> {
        if self.saved.target != self.target.identity() {
            return Ok(Some("the target was made anew"));
        }
        if writes.zip(self.saved.target_writes).is_some_and(|(now, before)| now != before) {
            return Ok(Some(OTHER_WRITER));
        }
        let is_whole = self.open_id_logs(journal).await?;
        let reason = safety::reason_to_compare(&self.source_index, &self.saved);
        Ok(reason.or((!is_whole).then_some("the ledger is missing or incomplete")))
    }

    /// Whether each id log that was not open has come as far as the last save says.
    async fn open_id_logs(&mut self, journal: &Journal) -> Result<bool> {
        let mut is_whole = true;
        for (name, known) in &self.saved.shards {
            if !self.id_logs.contains_key(name) {
                let id_log = IdLog::open(journal.id_log_folder(self.saved.id_log), name).await?;
                is_whole &=
                    id_log.sync().await?.iter().zip(known.listed).all(|(&now, then)| now >= then);
                self.id_logs.insert(name.clone(), id_log);
            }
        }
        Ok(is_whole)
    }

    /// Makes the next round a full comparison. Fails if writes are blocked, or if the last full
    /// comparisons did not help.
    async fn schedule_comparison(
        &mut self,
        reason: &str,
        journal: &mut Journal,
        writes_are_blocked: bool,
    ) -> Result<()> {
        self.start_anew(journal);
        self.save(journal).await?;
        let source = &self.source_index.name;
        let target = &self.target.name;
        let cause = if self.failed_comparisons >= MOST_FAILED_COMPARISONS {
            if let Some(repeated) = self.repeated_key().await? {
                let message = format!(
                    "{source} holds {repeated}, and {target} can hold an id only once; delete one \
                     of the two, or give it another id"
                );
                return Err(Error::new(ErrorKind::Input, message));
            }
            ". Let nothing else write to it or delete from it. If one id is there under several \
             routings, it needs the source's number of shards"
        } else if writes_are_blocked {
            "; run again, which compares both in full"
        } else {
            tracing::warn!("{source} and {target} are compared in full, since {reason}");
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::Output,
            format!("{target} may differ from {source}: {reason}{cause}"),
        ))
    }

    /// How to write to the target. One that is empty has nothing to compare or to sweep.
    fn mode(&self) -> Mode {
        if self.saved.is_comparing && self.target_count > 0 { Mode::Mend } else { Mode::Write }
    }

    /// Refreshes the target and gives it its replicas back, also if some documents were rejected.
    async fn after_copying<T>(&mut self, copied: Result<T>) -> Result<T> {
        if copied.as_ref().map_or_else(|error| error.kind() == ErrorKind::Rejected, |_| true) {
            self.config.to.refresh(&self.target.name).await?;
            self.target.release_speed(&self.config.to).await?;
        }
        copied
    }

    async fn copy_changes(&mut self, journal: &mut Journal) -> Result<(Round, ReasonToCompare)> {
        let mode = self.mode();
        self.saved.is_comparing = mode == Mode::Mend;

        let mut lanes = Vec::new();
        self.deliveries.clear();
        for shard in self.source_index.shards.clone() {
            let name = shard.name();
            let next = self.next_of(&shard);
            if next < shard.end() {
                let scope = self.source_index.scope_of(&shard, &self.config.from);
                let lane =
                    Lane::new(scope, next..shard.durable_end(), self.id_logs.get(&name).cloned());
                self.deliveries.insert(name, lane.delivery());
                lanes.push(lane);
            }
        }
        let copied = match lanes.is_empty() {
            true => Ok(()),
            false => self.deliver(journal, self.changes(lanes), mode).await.map(drop),
        };
        self.after_copying(copied).await?;

        if self.saved.is_comparing {
            self.sweep().await?;
            self.saved.is_comparing = false;
        }
        if self.apply_deletes().await?.is_err() {
            return Ok((
                Round::Incomplete,
                Some("the source holds documents that the ledger lacks"),
            ));
        }
        let mut settled = 0;
        let mut unsettled = 0;
        for id_log in self.id_logs.values() {
            let live = id_log.with(|lists| {
                lists.copied.compact()?;
                lists.unsettled.compact()?;
                Ok((lists.copied.live(), lists.unsettled.live()))
            });
            let live = live.await?;
            settled += live.0;
            unsettled += live.1;
        }
        let count = self.target.scope(&self.config.to).count().await?;
        self.target_count = count;
        let is_cut_short = self.deliveries.values().any(|delivery| delivery.is_cut_short());
        self.is_caught_up =
            unsettled == 0 && self.saved.shards.values().all(|known| known.next >= known.end);
        let round = if is_cut_short { Round::Incomplete } else { Round::Complete };
        Ok((round, (!safety::count_fits(count, settled, unsettled)).then_some(WRONG_COUNT)))
    }

    pub(super) fn snapshot(&self) -> Result<IndexSource> {
        IndexSource::builder(self.config.from.client.clone(), &self.source_index.name).build()
    }

    async fn compare_in_full(&mut self, journal: &mut Journal) -> Result<ReasonToCompare> {
        let mode = self.mode();
        let copied = self.deliver(journal, self.snapshot()?, mode).await;
        let read = self.after_copying(copied).await?.read();
        let swept = if mode == Mode::Mend { self.sweep().await? } else { 0 };
        // The sweep may have removed documents that were deleted from the source during the copy.
        let count = self.target.scope(&self.config.to).count().await?;
        let is_short = count + swept < read
            || (count < read && self.source_index.scope(&self.config.from).count().await? == read);
        Ok(is_short.then_some(WRONG_COUNT))
    }
}

/// Why the writes that a target has `taken` in a round may not all be ours.
fn other_writes(taken: u64, sent: Sent) -> ReasonToCompare {
    match taken.saturating_sub(sent.applied) {
        unexplained if unexplained == 0 || unexplained == sent.in_doubt => None,
        unexplained if unexplained < sent.in_doubt => Some(UNCLEAR_WRITES),
        _ => Some(OTHER_WRITER),
    }
}
