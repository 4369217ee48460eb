//! One round for one pair: copy what was written, delete what is gone, and count.

use es_pipe_core::{Error, ErrorKind, Remedy, Result};
use es_pipe_sources::IndexSource;

use super::Pair;
use crate::mirror::changes::Lane;
use crate::mirror::journal::Journal;
use crate::mirror::ledger::Ledger;
use crate::mirror::writer::Mode;
use crate::mirror::{safety, survey};

const MOST_VAIN_COMPARISONS: u32 = 2;
const STRANGER: &str = "something else has written to the target";
const MISCOUNT: &str = "the target does not hold as many documents as it should";

/// How a round ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::mirror) enum Round {
    /// The target has every change from before the round began.
    Complete,
    /// That takes another.
    Incomplete,
}

/// Why the target may differ in ways that the sequence numbers do not show.
pub(super) type Doubt = Option<&'static str>;

impl Pair {
    /// `is_urgent` makes an error of anything that calls for a full comparison.
    pub(in crate::mirror) async fn catch_up(
        &mut self,
        journal: &mut Journal,
        is_urgent: bool,
    ) -> Result<Round> {
        let writes = self.target.writes(&self.config.to).await?;
        if self.config.keep_versions && (self.original.shards.is_empty() || self.target.is_stream) {
            let message = "versions can be kept only with the source's sequence numbers, and not in a data stream";
            return Err(Error::usage(message).with_remedy(Remedy::Unset("keep_versions")));
        } else if self.original.shards.is_empty() {
            self.start_anew(journal);
        } else if let Some(doubt) = self.doubt_beforehand(journal, writes).await? {
            self.give_in_to(doubt, journal, is_urgent).await?;
        }
        self.open_ledgers(journal).await?;
        // After a kill from here on, the next run cannot tell our writes from another's.
        self.saved.target_writes = None;
        self.save(journal).await?;
        self.findings.get().sent = 0;

        let was_comparing = self.saved.is_comparing;
        let (round, doubt) = match self.original.shards.is_empty() {
            true => (Round::Complete, self.compare_without_numbers(journal).await?),
            false => self.read_on(journal).await?,
        };
        let writes_now = self.target.writes(&self.config.to).await?;
        let sent = self.findings.get().sent;
        let stranger = writes.zip(writes_now).is_some_and(|(before, now)| now > before + sent);
        // A failover or a restore meanwhile makes all of it doubtful, whatever else was found.
        let now = survey::again(&self.config.from, &self.original).await?;
        safety::check_history(&now, &self.saved)?;
        if let Some(doubt) = safety::doubt_of_source(&now, &self.saved) {
            self.see(now);
            return self.give_in_to(doubt, journal, is_urgent).await.map(|()| Round::Incomplete);
        }
        if let Some(doubt) = stranger.then_some(STRANGER).or(doubt) {
            self.vain_comparisons += u32::from(was_comparing);
            return self.give_in_to(doubt, journal, is_urgent).await.map(|()| Round::Incomplete);
        }
        (self.saved.target_writes, self.vain_comparisons) = (writes_now, 0);
        self.may_be_empty = false;
        self.save(journal).await?;
        Ok(round)
    }

    async fn doubt_beforehand(&mut self, journal: &Journal, writes: Option<u64>) -> Result<Doubt> {
        if self.saved.target != self.target.identity() {
            return Ok(Some("the target was made anew"));
        }
        if writes.zip(self.saved.target_writes).is_some_and(|(now, before)| now != before) {
            return Ok(Some(STRANGER));
        }
        let is_whole = self.open_ledgers(journal).await?;
        let doubt = safety::doubt_of_source(&self.original, &self.saved);
        Ok(doubt.or((!is_whole).then_some("the ledger is missing or incomplete")))
    }

    /// Whether each ledger that was not open has come as far as the last save says.
    async fn open_ledgers(&mut self, journal: &Journal) -> Result<bool> {
        let mut is_whole = true;
        for (name, known) in &self.saved.shards {
            if !self.ledgers.contains_key(name) {
                let ledger = Ledger::open(journal.ledger_folder(self.saved.ledger), name).await?;
                is_whole &=
                    ledger.sync().await?.iter().zip(known.listed).all(|(&now, then)| now >= then);
                self.ledgers.insert(name.clone(), ledger);
            }
        }
        Ok(is_whole)
    }

    /// Sets the pair up for a full comparison, and fails if there is no time or use for one.
    async fn give_in_to(
        &mut self,
        doubt: &str,
        journal: &mut Journal,
        is_urgent: bool,
    ) -> Result<()> {
        self.start_anew(journal);
        self.save(journal).await?;
        let (source, target) = (&self.original.name, &self.target.name);
        let cause = if self.vain_comparisons >= MOST_VAIN_COMPARISONS {
            ". Let nothing else write to it or delete from it. If one id is there under several \
             routings, it needs the source's number of shards"
        } else if is_urgent {
            "; run again, which compares both in full"
        } else {
            tracing::warn!("{source} and {target} are compared in full, since {doubt}");
            return Ok(());
        };
        Err(Error::new(
            ErrorKind::Output,
            format!("{target} may differ from {source}: {doubt}{cause}"),
        ))
    }

    /// How to write to the target. One that is empty has nothing to compare or to sweep.
    async fn mode(&mut self) -> Result<Mode> {
        if self.saved.is_comparing || self.target.is_stream {
            self.config.to.refresh(&self.target.name).await?;
        }
        if self.saved.is_comparing && self.target.scope(&self.config.to).count().await? > 0 {
            return Ok(Mode::Mend);
        }
        Ok(Mode::Write)
    }

    /// Shows what was written, and puts replicas back, also if some documents were rejected.
    async fn after_copying<T>(&mut self, copied: Result<T>) -> Result<T> {
        if copied.as_ref().map_or_else(|error| error.kind() == ErrorKind::Rejected, |_| true) {
            self.config.to.refresh(&self.target.name).await?;
            self.target.release_speed(&self.config.to).await?;
        }
        copied
    }

    async fn read_on(&mut self, journal: &mut Journal) -> Result<(Round, Doubt)> {
        let mode = self.mode().await?;
        self.saved.is_comparing = mode == Mode::Mend;
        // After the survey, so that every write that it counted shows.
        self.config.from.refresh(&self.original.name).await?;
        let mut lanes = Vec::new();
        self.deliveries.clear();
        for shard in self.original.shards.clone() {
            let (name, next) = (shard.name(), self.next_of(&shard));
            if next < shard.end {
                let scope = self.original.scope_of(&shard, &self.config.from);
                let lane = Lane::new(scope, next..shard.durable, self.ledgers.get(&name).cloned());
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
        if self.clear_departed().await?.is_err() {
            return Ok((
                Round::Incomplete,
                Some("the source holds documents that the ledger lacks"),
            ));
        }
        let (mut settled, mut unsettled) = (0, 0);
        for ledger in self.ledgers.values() {
            let live = ledger.with(|lists| {
                lists.copied.tidy()?;
                lists.unsettled.tidy()?;
                Ok((lists.copied.live(), lists.unsettled.live()))
            });
            let live = live.await?;
            (settled, unsettled) = (settled + live.0, unsettled + live.1);
        }
        let count = self.target.scope(&self.config.to).count().await?;
        let is_cut_short = self.deliveries.values().any(|delivery| delivery.is_cut_short());
        self.is_level =
            unsettled == 0 && self.saved.shards.values().all(|known| known.next >= known.end);
        let round = if is_cut_short { Round::Incomplete } else { Round::Complete };
        Ok((round, (!safety::count_fits(count, settled, unsettled)).then_some(MISCOUNT)))
    }

    pub(super) fn snapshot(&self) -> Result<IndexSource> {
        IndexSource::builder(self.config.from.client.clone(), &self.original.name).build()
    }

    async fn compare_without_numbers(&mut self, journal: &mut Journal) -> Result<Doubt> {
        let mode = self.mode().await?;
        if self.can_refresh {
            self.config.from.refresh(&self.original.name).await?;
        }
        let copied = self.deliver(journal, self.snapshot()?, mode).await;
        let read = self.after_copying(copied).await?.read();
        let swept = if mode == Mode::Mend { self.sweep().await? } else { 0 };
        // What the snapshot held may have been deleted since, and swept.
        let count = self.target.scope(&self.config.to).count().await?;
        let is_short = count + swept < read
            || (count < read && self.original.scope(&self.config.from).count().await? == read);
        Ok(is_short.then_some(MISCOUNT))
    }
}
