//! The ways to run such a mirror, and the round that each is made of: compare, write, delete.

use std::convert::Infallible;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use es_pipe_core::{Error, ErrorKind, Event, Remedy, Result, SourceInfo};
use es_pipe_sources::changes::unless_outage;
use futures::FutureExt;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::changes::Changes;
use super::diff::{Diff, Entries, Totals, diff};
use super::entry::Entry;
use super::ledger::{Ledger, Stamp};
use super::spool::{Keeps, Records, Spool};
use super::state::SavedJob;
use super::target::SyncTarget;
use super::{Passes, SyncConfig, disk_error, on_disk};
use crate::mirror::safety::{self, Step};
use crate::mirror::target::Target;
use crate::mirror::{MirrorPlan, MirrorReport};
use crate::replace::check_shrink;

impl SyncConfig {
    /// It reads both sides, and leaves the checkpoint alone. `more` gives what else there is to show.
    pub async fn plan<P: Passes>(
        self,
        passes: &mut P,
        more: impl FnOnce(&P) -> Option<String>,
    ) -> Result<MirrorPlan> {
        let index = self.index.clone();
        let mut rounds = Rounds { config: self, job: None, ledger: None };
        let Comparison { input, step, diff, rejected, .. } = rounds.compare(passes).await?;
        let preview = Preview {
            input: input.name().into(),
            index,
            step,
            totals: diff.totals,
            rejected: rejected.map(|error| format!("{error:#}")),
            more: more(passes),
        };
        Ok(MirrorPlan { comparison: Some(preview), ..MirrorPlan::default() })
    }

    pub async fn run(self, passes: &mut dyn Passes) -> Result<MirrorReport> {
        Rounds::open(self).await?.round(passes).await
    }

    /// Begins a round each `interval`, or at once if the last took longer.
    pub async fn follow(self, passes: &mut dyn Passes, interval: Duration) -> Result<Infallible> {
        let mut rounds = Rounds::open(self).await?;
        let mut has_succeeded = false;
        loop {
            let began = Instant::now();
            unless_outage(rounds.round(passes).await, has_succeeded)?;
            has_succeeded = true;
            // What the user allowed was about the target as it was at the start.
            rounds.config.start_over = false;
            rounds.config.take_over = false;
            let rest = sleep(interval.saturating_sub(began.elapsed()));
            rounds.config.to.unless_stopped(rest.map(Ok)).await?;
        }
    }
}

struct Rounds {
    config: SyncConfig,
    job: Option<SavedJob>,
    ledger: Option<Ledger>,
}

/// How the two sides differed, before anything was changed.
struct Comparison {
    input: SourceInfo,
    target: SyncTarget,
    seen: Option<Target>,
    stamp: Option<Stamp>,
    step: Step,
    diff: Diff,
    records: Records,
    /// Set if some of the input was rejected, so that what it lacks is not known.
    rejected: Option<Error>,
}

impl Rounds {
    async fn open(config: SyncConfig) -> Result<Self> {
        let job = config.to.unless_stopped(SavedJob::open(&config)).await?;
        let path = job.as_ref().filter(|_| !config.start_over).map(|job| job.ledger_path.clone());
        let ledger = on_disk(move || Ok(path.and_then(|path| Ledger::load(&path)))).await?;
        Ok(Self { config, job, ledger })
    }

    async fn round(&mut self, passes: &mut dyn Passes) -> Result<MirrorReport> {
        let began = Timestamp::now();
        let comparison = Box::pin(self.compare(passes)).await?;
        let input = comparison.input.name().to_owned();
        self.config.progress.update(|report| report.compared += comparison.diff.totals.same);
        self.save(&input, false).await?;
        Box::pin(self.apply(passes, comparison)).await?;
        self.save(&input, true).await?;
        Ok(self.config.progress.update(|report| report.lag.as_of = Some(began)))
    }

    async fn save(&self, input: &str, is_finished: bool) -> Result<()> {
        let Some(job) = &self.job else { return Ok(()) };
        let report = self.config.progress.update(|_| {});
        job.save(input, report.written + report.deleted, is_finished).await
    }

    /// Reads the input, and fails if a guard does not hold. It changes nothing.
    async fn compare(&mut self, passes: &mut dyn Passes) -> Result<Comparison> {
        let spool = Spool::new(Keeps::Records)?;
        let reading = passes.reading(spool.clone());
        let (input, reading) = self.config.to.unless_stopped(reading).await?;
        let target = SyncTarget::new(&self.config, &input);
        // A refusal should not wait for a long reading.
        let (seen, _) = target.look().await?;
        if seen.is_some() && !self.config.allow_missing {
            target.refuse_hidden_documents().await?;
        }
        let rejected = match reading.run().await {
            Ok(_) => None,
            Err(failure) if failure.kind() == ErrorKind::Rejected => Some(Error::from(failure)),
            Err(failure) => return Err(failure.into()),
        };
        let (mut wanted, mut records) = spool.finish().await?;

        let (seen, step) = target.look().await?;
        let stamp = match &seen {
            Some(seen) => target.stamp(seen).await?,
            None => None,
        };
        let held: Entries = match &self.ledger {
            _ if seen.is_none() => Box::new(|| Ok(None)),
            Some(ledger) if Some(&ledger.stamp) == stamp.as_ref() => {
                ledger.entries().map_err(disk_error)?
            }
            _ => {
                tracing::info!("Reading {} to see what it holds", self.config.index);
                Box::pin(target.read()).await?
            }
        };
        let diff = on_disk(move || diff(Box::new(move || Entry::pop(&mut wanted)), held)).await?;

        if let Some(both) = diff.repeated.as_ref().filter(|_| !self.config.merges) {
            return Err(repeated_id(input.name(), both, &mut records));
        }
        if rejected.is_none() {
            self.check_loss(input.name(), diff.totals)?;
        }
        Ok(Comparison { input, target, seen, stamp, step, diff, records, rejected })
    }

    fn check_loss(&self, input: &str, totals: Totals) -> Result<()> {
        let SyncConfig { index, max_shrink, start_over, .. } = &self.config;
        check_shrink(index, totals.held, totals.wanted(), *max_shrink)?;
        if totals.wanted() == 0 && totals.held > 0 && !start_over && *max_shrink != Some(1.0) {
            return Err(safety::emptied(input, index));
        }
        Ok(())
    }

    /// Writes, and deletes only once every record of the input is known to be stored.
    async fn apply(&mut self, passes: &mut dyn Passes, comparison: Comparison) -> Result<()> {
        let Comparison { input, target, seen, stamp, step, diff, records, rejected } = comparison;
        let Diff { totals, writes, deletes, ledger, .. } = diff;
        let records = Arc::new(Mutex::new(records));
        let info = SourceInfo::new(input.name());
        let has_deletes = deletes.next_key().is_some();
        // The count of writes that the target has if no other has come between ours.
        let mut expected = if seen.is_some() { stamp.map(|stamp| stamp.writes) } else { Some(0) };
        let mut has_changed = false;

        let mut stored = Ok(0);
        if step != Step::Continue || writes.next_key().is_some() {
            let claim = target.clone().claim(seen.clone()).boxed();
            let changes = Changes::new(info.clone(), writes, Arc::clone(&records), claim);
            stored = self.send(passes, changes).await;
            has_changed = true;
        }
        let stored = match (stored, rejected) {
            (Ok(stored), None) => stored,
            (Err(error), _) if error.kind() != ErrorKind::Rejected => return Err(error),
            (Err(error), _) | (_, Some(error)) if has_deletes => {
                let index = &self.config.index;
                return Err(error.context(format!("nothing was deleted from {index}")));
            }
            (Err(error), _) | (_, Some(error)) => return Err(error),
        };
        expected = expected.map(|writes| writes + stored);

        if has_deletes {
            let now = target.look_again(seen.as_ref()).await?;
            let least = totals.held + totals.new;
            check_count(&target, &now, least..=least + totals.rerouted, expected).await?;
            let fence = target.clone();
            let fence = async move { fence.look_again(Some(&now)).await.map(drop) };
            let changes = Changes::new(info.with_deletes(true), deletes, records, fence.boxed());
            let deleted = self.send(passes, changes).await?;
            expected = expected.map(|writes| writes + deleted);
            has_changed = true;
        }
        let now = target.look_again(seen.as_ref()).await?;
        if has_changed {
            check_count(&target, &now, totals.wanted()..=totals.wanted(), expected).await?;
        }
        match target.stamp(&now).await?.filter(|stamp| Some(stamp.writes) == expected) {
            Some(stamp) => self.keep(Ledger::new(stamp, ledger)).await,
            None => Ok(()),
        }
    }

    /// Gives the number of records that were stored.
    async fn send(&mut self, passes: &mut dyn Passes, changes: Changes) -> Result<u64> {
        let progress = self.config.progress.clone();
        let before = progress.update(|_| {});
        let pipeline = self.config.to.unless_stopped(passes.writing(changes)).await?;
        let pipeline = pipeline.observe(move |event| {
            if let Event::Progress(pass) = event {
                let deleted = pass.counts().deleted();
                progress.update(|report| {
                    report.written = before.written + pass.written() - deleted;
                    report.deleted = before.deleted + deleted;
                });
            }
        });
        Ok(pipeline.run().await?.written())
    }

    async fn keep(&mut self, ledger: Ledger) -> Result<()> {
        if self.ledger.as_ref().is_some_and(|known| known.stamp == ledger.stamp) {
            return Ok(());
        }
        let path = self.job.as_ref().map(|job| job.ledger_path.clone());
        let save = move || {
            if let Some(path) = path
                && let Err(cause) = ledger.save(&path)
            {
                let path = path.display();
                tracing::warn!("cannot write {path}, so the next run reads the target: {cause}");
            }
            Ok(ledger)
        };
        self.ledger = Some(on_disk(save).await?);
        Ok(())
    }
}

/// Fails unless the target holds so many documents. It has `writes` if only ours have reached it.
async fn check_count(
    target: &SyncTarget,
    now: &Target,
    documents: RangeInclusive<u64>,
    writes: Option<u64>,
) -> Result<()> {
    let count = target.count(now).await?;
    if documents.contains(&count) {
        return Ok(());
    }
    if writes.is_some() && target.stamp(now).await?.map(|stamp| stamp.writes) > writes {
        return Err(target.changed_meanwhile());
    }
    let message = format!(
        "{} holds {count} documents, and should hold {}; a mirror cannot work through an ingest \
         pipeline that drops documents or changes their ids, or beside another writer",
        now.name,
        documents.start()
    );
    Err(Error::new(ErrorKind::Output, message))
}

fn repeated_id(input: &str, both: &[Entry; 2], records: &mut Records) -> Error {
    let located = both.iter().filter_map(|entry| records.get(entry).ok());
    let located = located.filter(|record| record.location().input().is_some());
    let places = Vec::from_iter(located.map(|record| record.location().to_string()));
    let places = if places.is_empty() { input.into() } else { places.join(" and ") };
    let message = format!(
        "two different records have the _id {:?} ({places}), and an index can hold only one; give \
         each an id of its own, or else let the last one count",
        both[0].key.id
    );
    Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set("merge"))
}

/// What a dry run has found.
#[derive(Debug)]
pub(in crate::mirror) struct Preview {
    input: String,
    index: String,
    step: Step,
    totals: Totals,
    rejected: Option<String>,
    more: Option<String>,
}

impl Preview {
    pub(in crate::mirror) fn check(&self) -> Result<()> {
        match &self.rejected {
            Some(why) => Err(Error::new(ErrorKind::Rejected, why.clone())),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { input, index, step, totals, rejected, more } = self;
        let Totals { same, new, changed, gone, .. } = totals;
        let verb = match step {
            Step::Create => "Create",
            Step::TakeOver => "Take over",
            Step::Continue => "Catch up",
        };
        let gone = if rejected.is_some() { 0 } else { *gone };
        writeln!(
            f,
            "{verb} {index} from {input}: {new} new, {changed} changed, {gone} to delete, {same} the same"
        )?;
        f.write_str(more.as_deref().unwrap_or_default())
    }
}
