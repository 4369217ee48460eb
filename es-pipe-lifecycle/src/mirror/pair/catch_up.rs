//! One round for one pair: copy what was written, delete what is gone, and count.

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use es_pipe_sources::IndexSource;
use es_pipe_sources::changes::survey;

use tokio::time::Instant;

use super::Pair;
use crate::mirror::together::Saver;
use crate::mirror::writer::{Mode, Sent};
use crate::mirror::{safety, way_back};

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
        saver: &Saver<'_>,
        writes_are_blocked: bool,
    ) -> Result<Round> {
        let writes = self.target.writes(&self.config.to).await?;
        if self.config.keep_versions
            && (self.source.index.shards.is_empty() || self.target.is_stream)
        {
            let message = "versions can be kept only with the source's sequence numbers, and not in a data stream";
            return Err(Error::usage(message).with_remedy(Remedy::Unset("keep_versions")));
        } else if self.source.index.shards.is_empty() {
            self.start_anew();
        } else if let Some(reason) = self.reason_to_compare(writes).await? {
            self.schedule_comparison(reason, saver, writes_are_blocked).await?;
        } else if self.has_nothing_to_do(writes).await? {
            self.target.release_speed(&self.config.to).await?;
            self.is_caught_up = true;
            return Ok(Round::Complete);
        }
        self.source.open_id_logs().await?;
        self.count_sides().await?;
        // After a kill from here on, the next run cannot tell our writes from another's.
        self.saved.target_writes = None;
        self.saved.is_open = !way_back::guarded(&self.config, &self.target).is_empty();
        self.save(saver).await?;
        way_back::unblock(&self.config, &self.target).await?;
        self.busy_at = Instant::now();
        self.findings.get().sent = Sent::default();

        let id_log = self.source.reached().id_log;
        let round = Box::pin(self.copy_and_check(saver, writes, writes_are_blocked)).await;
        if round.is_err() && !writes_are_blocked && self.source.reached().id_log == id_log {
            self.note_own_writes(saver, writes).await;
        }
        round
    }

    /// `writes` is how many the target had taken before.
    async fn copy_and_check(
        &mut self,
        saver: &Saver<'_>,
        writes: Option<u64>,
        writes_are_blocked: bool,
    ) -> Result<Round> {
        let was_comparing = self.saved.is_comparing;
        let (round, reason) = match self.source.index.shards.is_empty() {
            true => (Round::Complete, Box::pin(self.compare_in_full(saver)).await?),
            false => Box::pin(self.copy_changes(saver)).await?,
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
        let now = survey::again(&self.config.from, &self.source.index).await?;
        self.source.reached().check_history(&now)?;
        if let Some(reason) = self.source.reached().reason_to_read_again(&now) {
            self.update_source(now);
            return self
                .schedule_comparison(reason, saver, writes_are_blocked)
                .await
                .map(|()| Round::Incomplete);
        }
        if let Some(reason) = reason {
            self.failed_comparisons += u32::from(was_comparing && reason != UNCLEAR_WRITES);
            return self
                .schedule_comparison(reason, saver, writes_are_blocked)
                .await
                .map(|()| Round::Incomplete);
        }
        self.saved.target_writes = writes_now;
        self.failed_comparisons = 0;
        self.may_be_empty = false;
        self.save(saver).await?;
        Ok(round)
    }

    /// Whether neither side has had a write since a round that came to its end.
    async fn has_nothing_to_do(&mut self, writes: Option<u64>) -> Result<bool> {
        let is_still = writes.is_some() && writes == self.saved.target_writes;
        if !is_still || self.saved.is_comparing || self.source.reached().behind() > 0 {
            return Ok(false);
        }
        let Some(listed) = self.source.lists_every_document().await? else { return Ok(false) };
        self.target_count = self.target.scope(&self.config.to).count().await?;
        self.peak_count = self.peak_count.max(self.target_count);
        Ok(self.target_count == listed)
    }

    async fn reason_to_compare(&mut self, writes: Option<u64>) -> Result<ReasonToCompare> {
        if self.saved.target != self.target.identity() {
            return Ok(Some("the target was made anew"));
        }
        if self.saved.has_other_writes
            || writes.zip(self.saved.target_writes).is_some_and(|(now, before)| now != before)
        {
            return Ok(Some(OTHER_WRITER));
        }
        let is_whole = self.source.open_id_logs().await?;
        let reason = self.source.reached().reason_to_read_again(&self.source.index);
        Ok(reason.or((!is_whole).then_some("the ledger is missing or incomplete")))
    }

    /// Makes the next round a full comparison. Fails if writes are blocked, or if the last full
    /// comparisons did not help.
    async fn schedule_comparison(
        &mut self,
        reason: &str,
        saver: &Saver<'_>,
        writes_are_blocked: bool,
    ) -> Result<()> {
        if matches!(reason, OTHER_WRITER | WRONG_COUNT) && self.config.spares_other_writes() {
            self.saved.has_other_writes = true;
            self.save(saver).await?;
            return Err(way_back::has_other_writes(&self.target.name));
        }
        self.start_anew();
        self.save(saver).await?;
        let source = &self.source.index.name;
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
    pub(super) fn mode(&self) -> Mode {
        if self.saved.is_comparing && self.target_count > 0 { Mode::Mend } else { Mode::Write }
    }

    /// Refreshes the target and gives it its replicas back, also if some documents were rejected.
    pub(super) async fn after_copying<T>(&mut self, copied: Result<T>) -> Result<T> {
        if copied.as_ref().map_or_else(|error| error.kind() == ErrorKind::Rejected, |_| true) {
            self.config.to.refresh(&self.target.name).await?;
            if std::mem::take(&mut self.findings.get().has_held_a_setting) {
                self.target = self.target.look_again(&self.config.to).await?;
            }
            self.target.release_speed(&self.config.to).await?;
        }
        copied
    }

    async fn copy_changes(&mut self, saver: &Saver<'_>) -> Result<(Round, ReasonToCompare)> {
        Box::pin(self.take_seed(saver)).await?;
        let mode = self.mode();
        self.saved.is_comparing = mode == Mode::Mend;

        let writes = self.source.writes();
        let copied = match writes.is_done() {
            true => Ok(()),
            false => self.deliver(saver, writes, mode).await.map(drop),
        };
        self.after_copying(copied).await?;

        if self.saved.is_comparing {
            self.sweep().await?;
            self.saved.is_comparing = false;
        }
        if !Box::pin(self.apply_deletes()).await? {
            return Ok((
                Round::Incomplete,
                Some("the source holds documents that the ledger lacks"),
            ));
        }
        let held = self.source.settle().await?;
        self.target_count = self.target.scope(&self.config.to).count().await?;
        self.is_caught_up = held.unsettled == 0 && self.source.reached().behind() == 0;
        let round = if self.source.was_cut_short() { Round::Incomplete } else { Round::Complete };
        Ok((round, (!safety::count_fits(self.target_count, held)).then_some(WRONG_COUNT)))
    }

    pub(super) fn snapshot(&self) -> Result<IndexSource> {
        IndexSource::builder(self.config.from.client.clone(), &self.source.index.name).build()
    }

    async fn compare_in_full(&mut self, saver: &Saver<'_>) -> Result<ReasonToCompare> {
        let mode = self.mode();
        let copied = self.deliver(saver, self.snapshot()?, mode).await;
        let read = self.after_copying(copied).await?.read();
        let swept = if mode == Mode::Mend { self.sweep().await? } else { 0 };
        // The sweep may have removed documents that were deleted from the source during the copy.
        let count = self.target.scope(&self.config.to).count().await?;
        let is_short = count + swept < read
            || (count < read && self.source.index.scope(&self.config.from).count().await? == read);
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
