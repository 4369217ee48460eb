//! A feed's rounds: each surveys the indices, and gives the writes and then the deletes of each.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::{Batch, Error, ErrorKind, Remedy, Result, Source, SourceContext, plumbing};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::Options;
use super::ledger::Ledger;
use crate::IndexSource;
use crate::changes::id_log::{self, IdLog};
use crate::changes::{ROUND_EVERY, Reached, SourceIndex, Tracker, is_outage, survey};

const VERSION: u64 = 1;
/// The partition of the deletes of indices that are gone. The ledger alone tells how far it is.
const DELETED: &str = "deleted indices";
/// A source that must be read anew this often in a row is given up.
const MOST_FRESH_STARTS: u32 = 3;
/// A run that does not follow gives up on writers that outpace it for this many rounds.
const MOST_ROUNDS: u32 = 50;

/// The position of one source, which is a partition: a stored format.
#[derive(Serialize, Deserialize)]
struct Position {
    version: u64,
    name: String,
    #[serde(flatten)]
    reached: Reached,
}

/// One index or data stream.
struct Followed {
    /// It has a random part, since an index may be deleted and come back.
    partition: String,
    tracker: Tracker,
    /// The last round left nothing to do.
    is_caught_up: bool,
    fresh_starts: u32,
}

pub(super) struct Reader {
    options: Options,
    cluster: Cluster,
    ledger: Ledger,
    outlet: Outlet,
    /// By the name of the source: the partition and position of those that no round has met yet.
    saved: BTreeMap<String, (String, Reached)>,
    followed: BTreeMap<String, Followed>,
    /// The sources that have a folder in the ledger.
    listed: BTreeSet<String>,
}

/// Where the batches go.
struct Outlet {
    batches: mpsc::Sender<Batch>,
    context: SourceContext,
}

impl Outlet {
    /// Returns once the next batch is asked for.
    async fn send(&self, batch: Batch) -> Result<()> {
        self.batches.send(batch).await.map_err(|_| plumbing::stopped())?;
        self.batches.reserve().await.map(drop).map_err(|_| plumbing::stopped())
    }

    /// Says whether the batch, and so everything before it, was delivered.
    async fn deliver(&self, batch: Batch) -> Result<bool> {
        let (delivered, is_delivered) = oneshot::channel();
        let notify = |_: &[_]| {
            let _ = delivered.send(());
        };
        self.send(batch.on_delivered(notify)).await?;
        Ok(is_delivered.await.is_ok())
    }
}

impl Reader {
    pub(super) async fn open(
        options: Options,
        context: &SourceContext,
        batches: mpsc::Sender<Batch>,
    ) -> Result<Self> {
        let mut saved = BTreeMap::new();
        for partition in context.partitions().filter(|&partition| partition != DELETED) {
            let Some(Position { version, name, reached }) = context.position(partition)? else {
                continue;
            };
            if version > VERSION {
                let message = "the feed was saved by a newer es-pipe: upgrade to continue it";
                return Err(Error::new(ErrorKind::Checkpoint, message));
            }
            saved.insert(name, (partition.to_owned(), reached));
        }
        let ledger = Ledger::open(&options, context.is_checkpointed()).await?;
        let mut reader = Self {
            cluster: Cluster::new(options.client.clone(), context.retry_policy().clone()),
            listed: ledger.sources().await?.into_iter().collect(),
            outlet: Outlet { batches, context: context.clone() },
            followed: BTreeMap::new(),
            options,
            ledger,
            saved,
        };
        let sources = reader.survey().await?;
        reader.recover_lost_ledger(&sources).await?;
        reader.admit(sources).await?;
        Ok(reader)
    }

    pub(super) async fn run(mut self) -> Result<()> {
        if !self.options.follows {
            return self.catch_up().await;
        }
        loop {
            let began = Instant::now();
            match self.round().await {
                Err(error) if is_outage(&error) => {
                    tracing::warn!("waiting for an outage to pass: {error:#}");
                }
                round => drop(round?),
            }
            sleep_until(began + ROUND_EVERY).await;
        }
    }

    async fn catch_up(&mut self) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            if self.round().await? {
                return Ok(());
            }
        }
        let message = format!("{} come faster than they can be read", self.options.name());
        Err(Error::new(ErrorKind::Input, message).with_remedy(Remedy::Set("follow")))
    }

    /// Says whether it has given every change from before it began.
    async fn round(&mut self) -> Result<bool> {
        let sources = self.survey().await?;
        let known = self.listed.iter().chain(self.saved.keys()).chain(self.followed.keys());
        let mut gone: BTreeSet<_> = known.cloned().collect();
        for source in &sources {
            gone.remove(&source.name);
        }
        self.admit(sources).await?;
        // First, as a consumer may keep the ids of several indices in one place.
        for name in gone {
            self.delete_all_of(&name).await?;
        }
        let mut is_complete = true;
        for followed in self.followed.values_mut().filter(|it| !it.is_caught_up) {
            is_complete &= followed.catch_up(&self.cluster, &self.ledger, &self.outlet).await?;
        }
        Ok(is_complete)
    }

    async fn survey(&self) -> Result<Vec<SourceIndex>> {
        let survey = survey::survey(&self.cluster, &self.options.indices).await?;
        let Some(refusal) = survey.refusal else { return Ok(survey.source_indices) };
        let message = format!(
            "changes are found by sequence number, which takes the right to monitor the indices \
             and the cluster: {refusal}"
        );
        Err(Error::new(ErrorKind::Denied, message))
    }

    /// Has each source whose id logs are not as they were saved read anew, with the consumer's own
    /// list of ids in their place.
    async fn recover_lost_ledger(&mut self, sources: &[SourceIndex]) -> Result<()> {
        let mut lost = Vec::new();
        for (name, (_, reached)) in &self.saved {
            let mut tracker = Tracker::of_deleted(&self.cluster, name, self.ledger.folder_of(name));
            tracker.reached = reached.clone();
            if !tracker.folder().is_dir() || !tracker.open_id_logs().await? {
                lost.push(name.clone());
            }
        }
        let Some(first) = lost.first() else { return Ok(()) };
        let Some(held) = &self.options.held else {
            let message = format!(
                "the ledger of {first} is lost, so its deletes cannot be named. Give a list of the \
                 ids that the consumer holds, or empty the consumer and start over"
            );
            let error = Error::new(ErrorKind::JobChanged, message);
            let remedy = Remedy::SetTo("held", "FILE".into());
            return Err(error.with_remedy(remedy).with_remedy(Remedy::StartOver));
        };
        let mut held = held()?;
        let recovered = self.ledger.recover(&mut *held, &lost, self.saved.len() == 1).await;
        held.close().await;
        recovered?;
        for source in sources.iter().filter(|source| lost.contains(&source.name)) {
            tracing::warn!("{} is read anew, since its ledger was lost", source.name);
            if let Some((_, reached)) = self.saved.get_mut(&source.name) {
                reached.check_history(source)?;
                *reached = Reached::unread(source);
            }
        }
        Ok(())
    }

    /// Gives each source a tracker, or its tracker the new survey.
    async fn admit(&mut self, sources: Vec<SourceIndex>) -> Result<()> {
        let names = sources.iter().map(|source| &source.name);
        let new = expression::lists(names.filter(|name| !self.followed.contains_key(*name)));
        for list in new {
            survey::refuse_partial_aliases(&self.cluster, &self.options.indices, &list).await?;
            let whole = IndexSource::builder(self.cluster.client.clone(), list);
            let whole = whole.allow_missing(self.options.allows_missing).build()?;
            whole.check_complete(&self.cluster.retry).await?;
        }
        for source in sources {
            let name = source.name.clone();
            if let Some(followed) = self.followed.get_mut(&name) {
                followed.tracker.reached().check_history(&source)?;
                followed.is_caught_up &= source.is_unchanged_since(&followed.tracker.index);
                followed.tracker.update(source);
                continue;
            }
            let (partition, reached) = self.saved.get(&name).cloned().unzip();
            reached.iter().try_for_each(|reached| reached.check_history(&source))?;
            let folder = self.ledger.folder_of(&name);
            let tracker = Tracker::new(&self.cluster, source, reached, folder).await?;
            refuse_unless_tracked(&tracker)?;
            self.ledger.enter(&name).await?;
            let partition =
                partition.unwrap_or_else(|| format!("{name} {:08x}", fastrand::u32(..)));
            self.saved.remove(&name);
            self.followed.insert(
                name,
                Followed { partition, tracker, is_caught_up: false, fresh_starts: 0 },
            );
        }
        Ok(())
    }

    /// Gives a delete for each document of a source that is gone, and forgets it.
    async fn delete_all_of(&mut self, name: &str) -> Result<()> {
        let followed = self.followed.get(name).map(|followed| &followed.partition);
        let partition = followed.or(self.saved.get(name).map(|(partition, _)| partition)).cloned();
        if partition.is_some() {
            survey::refuse_unless_deleted(&self.cluster, &self.options.indices, name).await?;
        }
        let folder = self.ledger.folder_of(name);
        let tracker = Tracker::of_deleted(&self.cluster, name, folder.clone());
        let mut deletes = tracker.deletes();
        for id_log in open_all(&self.ledger.former(name, &tracker.folder()).await?).await? {
            deletes.add_former(&id_log);
        }
        while let Some(batch) = deletes.read().await? {
            self.outlet.send(batch.in_partition(DELETED).at(Value::Null)).await?;
        }
        tracker.settle().await?;
        let end = partition.map(|partition| Batch::new().in_partition(partition).retiring());
        if let Some(end) = end
            && !self.outlet.deliver(end).await?
        {
            return Err(plumbing::stopped());
        }
        id_log::discard(&folder);
        self.listed.remove(name);
        self.saved.remove(name);
        self.followed.remove(name);
        Ok(())
    }
}

impl Followed {
    /// One round. It says whether that has given every change from before the survey.
    async fn catch_up(
        &mut self,
        cluster: &Cluster,
        ledger: &Ledger,
        outlet: &Outlet,
    ) -> Result<bool> {
        if let Some(reason) = self.tracker.reached().reason_to_read_again(&self.tracker.index) {
            self.start_anew(reason)?;
        }
        self.tracker.open_id_logs().await?;
        self.tracker.refresh().await?;
        let mut writes = self.tracker.writes();
        writes.open(&outlet.context).await?;
        while let Some(page) = writes.next_page().await? {
            outlet.send(self.placed(page.pass_on()).await?).await?;
        }

        let former = ledger.former(&self.tracker.index.name, &self.tracker.folder()).await?;
        let former_logs = open_all(&former).await?;
        self.tracker.sync().await?;
        let mut deletes = self.tracker.deletes().resending_namesakes();
        former_logs.iter().for_each(|id_log| deletes.add_former(id_log));
        while let Some(batch) = deletes.read().await? {
            outlet.send(self.placed(batch).await?).await?;
        }
        let held = self.tracker.settle().await?;

        // A failover meanwhile makes all of it unreliable.
        let now = survey::again(cluster, &self.tracker.index).await?;
        let reached = self.tracker.reached();
        reached.check_history(&now)?;
        let unknown = deletes.has_met_unknown_documents()();
        let unknown = unknown.then_some("it holds documents that the ledger lacks");
        if let Some(reason) = reached.reason_to_read_again(&now).or(unknown) {
            self.tracker.update(now);
            return self.start_anew(reason).map(|()| false);
        }

        // The former ids may go only once a saved position no longer needs them.
        let end = self.placed(Batch::new()).await?;
        if former.is_empty() {
            outlet.send(end).await?;
        } else if outlet.deliver(end).await? && are_empty(&former_logs).await? {
            former.iter().for_each(|folder| id_log::discard(folder));
        }
        self.fresh_starts = 0;
        self.is_caught_up = held.unsettled == 0 && self.tracker.reached().behind() == 0;
        Ok(!self.tracker.was_cut_short())
    }

    /// The batch with its position. Its ids are on disk by then.
    async fn placed(&mut self, batch: Batch) -> Result<Batch> {
        let reached = self.tracker.sync().await?.clone();
        let position =
            Position { version: VERSION, name: self.tracker.index.name.clone(), reached };
        Ok(batch.in_partition(&self.partition).at(serde_json::to_value(position)?))
    }

    fn start_anew(&mut self, reason: &str) -> Result<()> {
        let name = &self.tracker.index.name;
        self.fresh_starts += 1;
        if self.fresh_starts > MOST_FRESH_STARTS {
            let message = format!("{name} cannot be read to its end: {reason}, again and again");
            return Err(Error::new(ErrorKind::Input, message));
        }
        tracing::warn!("{name} is read anew, since {reason}");
        self.tracker.start_anew();
        Ok(())
    }
}

fn refuse_unless_tracked(tracker: &Tracker) -> Result<()> {
    let name = &tracker.index.name;
    if !tracker.can_refresh {
        let message = format!("finding the changes of {name} takes the right to refresh it");
        return Err(Error::new(ErrorKind::Denied, message));
    } else if !tracker.has_seq_nos {
        let message =
            format!("{name} has documents without a sequence number, by which changes are found");
        return Err(Error::new(ErrorKind::Input, message));
    }
    Ok(())
}

async fn open_all(folders: &[PathBuf]) -> Result<Vec<IdLog>> {
    let mut id_logs = Vec::new();
    for folder in folders {
        id_logs.extend(IdLog::all_in(folder).await?);
    }
    Ok(id_logs)
}

async fn are_empty(id_logs: &[IdLog]) -> Result<bool> {
    let mut live = 0;
    for id_log in id_logs {
        live += id_log.with(|lists| Ok(lists.copied.live() + lists.unsettled.live())).await?;
    }
    Ok(live == 0)
}
