//! A feed's rounds: each surveys the indices, and catches up with those that have changed.

use std::collections::{BTreeMap, BTreeSet};

use es_pipe_client::cluster::{Cluster, expression};
use es_pipe_core::{Batch, Error, ErrorKind, Remedy, Result, Source, SourceContext, plumbing};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::Options;
use super::followed::{Followed, Position, Surroundings, open_all};
use super::ledger::{Ledger, delivered_deletes};
use super::outlet::Outlet;
use crate::IndexSource;
use crate::changes::{ROUND_EVERY, Reached, SourceIndex, Tracker, id_log, survey, unless_outage};

/// The partition of the deletes of indices that are gone. The ledger alone tells how far it is.
const DELETED: &str = "deleted indices";
/// A run that does not follow gives up on writers that outpace it for this many rounds.
const MOST_ROUNDS: u32 = 50;

pub(super) struct Reader {
    options: Options,
    cluster: Cluster,
    ledger: Ledger,
    outlet: Outlet,
    /// By the name of the source: the partition and position of those that no round has met yet.
    saved: BTreeMap<String, (String, Position)>,
    followed: BTreeMap<String, Followed>,
    /// The sources that have a folder in the ledger.
    listed: BTreeSet<String>,
}

impl Reader {
    pub(super) async fn open(
        options: Options,
        context: &SourceContext,
        batches: mpsc::Sender<Batch>,
    ) -> Result<Self> {
        let mut saved = BTreeMap::new();
        for partition in context.partitions().filter(|&partition| partition != DELETED) {
            if let Some(position) = context.position::<Position>(partition)? {
                position.check_version()?;
                saved.insert(position.name.clone(), (partition.to_owned(), position));
            }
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
            unless_outage(self.round().await, true)?;
            sleep_until(began + ROUND_EVERY).await;
        }
    }

    async fn catch_up(&mut self) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            if self.round().await? {
                return Ok(());
            }
        }
        let message = format!("{} cannot keep up with the writes", self.options.name());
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
        let behind = self.followed.iter().filter(|(_, followed)| !followed.is_caught_up);
        for name in Vec::from_iter(behind.map(|(name, _)| name.clone())) {
            let Some(mut followed) = self.followed.remove(&name) else { continue };
            let round = followed.catch_up(&self.surroundings()).await;
            self.followed.insert(name, followed);
            is_complete &= round?;
        }
        Ok(is_complete)
    }

    fn surroundings(&self) -> Surroundings<'_> {
        Surroundings {
            cluster: &self.cluster,
            indices: &self.options.indices,
            ledger: &self.ledger,
            outlet: &self.outlet,
            others: &self.followed,
        }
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
        for (name, (_, position)) in &self.saved {
            let mut tracker = Tracker::of_deleted(&self.cluster, name, self.ledger.folder_of(name));
            tracker.reached = position.reached.clone();
            // A checkpoint that was put back needs ids that the ledger has struck since.
            if !tracker.folder().is_dir()
                || delivered_deletes(&tracker.folder()).await? > position.deletes
                || !tracker.open_id_logs().await?
            {
                lost.push(name.clone());
            }
        }
        let Some(first) = lost.first() else { return Ok(()) };
        let Some(held) = &self.options.held else {
            let message = format!(
                "the ledger of {first} is lost, or is not of the same time as the checkpoint, so \
                 deletes cannot be named. Give a list of the \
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
            if let Some((_, Position { reached, .. })) = self.saved.get_mut(&source.name) {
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
            let (partition, position) = self.saved.get(&name).cloned().unzip();
            let deletes = position.as_ref().map_or(0, |position| position.deletes);
            let reached = position.map(|position| position.reached);
            reached.iter().try_for_each(|reached| reached.check_history(&source))?;
            let folder = self.ledger.folder_of(&name);
            let mut tracker = Tracker::new(&self.cluster, source, reached, folder).await?;
            refuse_unless_tracked(&tracker)?;
            self.ledger.enter(&name).await?;
            tracker.open_id_logs().await?;
            let partition =
                partition.unwrap_or_else(|| format!("{name} {:08x}", fastrand::u32(..)));
            self.saved.remove(&name);
            self.followed.insert(name, Followed::new(partition, tracker, deletes));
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
        while let Some(mut batch) = deletes.read().await? {
            self.surroundings().add_namesakes(&tracker, &mut batch).await?;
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
