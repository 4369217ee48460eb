//! The indices that a run or a checkpointed job has written to, so that it does not go on as if a
//! deleted one still held its documents.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Outcome, Record, Remedy, Result, SinkContext};

use super::baseline::{self, IndexState};
use super::{BulkSink, operation};

/// Each destination's uuid, which is saved with the job. It is `None` until it has been asked for, and
/// empty for an alias, a data stream, or a login that may not see it.
pub(super) type WrittenTo = BTreeMap<String, Option<String>>;

/// The uuids of the indices behind each destination, just after this run first wrote to it. There are
/// none if the cluster would not say.
pub(super) type FirstSeen = BTreeMap<String, Vec<String>>;

impl BulkSink {
    pub(super) async fn note_destinations(
        &self,
        records: &[Record],
        outcomes: &[Outcome],
    ) -> Result<()> {
        let is_job = self.context.job_token().is_some();
        // Retention may delete dated indices during a run.
        let watches = self.notices_deletion && !self.index.needs_document();
        if !is_job && !watches {
            return Ok(());
        }
        let mut names = Vec::new();
        for (record, outcome) in records.iter().zip(outcomes) {
            if matches!(outcome, Outcome::Rejected(_) | Outcome::Retry(_) | Outcome::Skipped)
                || record.is_delete()
            {
                continue;
            }
            let name = operation::destination(record, &self.index)?;
            if names.last() != Some(&name) {
                names.push(name);
            }
            if self.index.fixed().is_some() {
                break;
            }
        }
        names.sort_unstable();
        names.dedup();
        if is_job {
            let mut written_to = crate::lock(&self.written_to);
            names.iter().for_each(|name| _ = written_to.entry(name.to_string()).or_default());
        }
        if watches {
            for name in names {
                self.look_once_at(&name).await;
            }
        }
        Ok(())
    }

    async fn look_once_at(&self, name: &str) {
        match crate::lock(&self.first_seen).entry(name.to_owned()) {
            Entry::Occupied(_) => return,
            Entry::Vacant(entry) => entry.insert(Vec::new()),
        };
        // The documents are stored, so a fault here must not have them sent again.
        let Ok(Some(indices)) = self.ask_for_indices_of(name).await else { return };
        if let Some(saved @ None) = crate::lock(&self.written_to).get_mut(name) {
            *saved = uuid_of(name, Some(&indices)).map(Into::into);
        }
        let uuids = indices.into_iter().map(|index| index.uuid).collect();
        crate::lock(&self.first_seen).insert(name.to_owned(), uuids);
    }

    /// Fails if a destination was deleted after this run first wrote to it. The cluster creates a
    /// missing index for the next request, so no write fails for that.
    pub(super) async fn check_own_writes(&self) -> Result<()> {
        let first_seen = crate::lock(&self.first_seen).clone();
        for (name, then) in first_seen.iter().filter(|(_, uuids)| !uuids.is_empty()) {
            let now = self.context.retry_policy().run(|| baseline::indices(&self.client, name));
            // An alias or a data stream may roll over and lose its oldest indices.
            if now.await?.is_some_and(|now| now.iter().all(|index| !then.contains(&index.uuid))) {
                self.refuse_loss(&self.context, name, "this run")?;
            }
        }
        Ok(())
    }

    /// The destinations so far, after asking for the uuids of new ones.
    pub(super) async fn destinations(&self) -> WrittenTo {
        let mut known = crate::lock(&self.written_to).clone();
        if known.values().any(Option::is_none)
            && let Ok(indices) = self.ask_for_indices().await
        {
            for (name, uuid) in known.iter_mut().filter(|(_, uuid)| uuid.is_none()) {
                *uuid = Some(uuid_of(name, indices.as_deref()).unwrap_or_default().into());
            }
            crate::lock(&self.written_to).extend(known.clone());
        }
        crate::lock(&self.written_to).clone()
    }

    /// Fails if what the job's earlier runs wrote has been deleted with its index. Gives the
    /// destinations that are left.
    #[doc(hidden)]
    pub async fn check_earlier_writes(&self, context: &SinkContext) -> Result<WrittenTo> {
        let mut saved = super::state::read(context)?.written_to;
        // A job that has saved no progress sends everything again.
        if saved.is_empty() || !context.is_continued() {
            return Ok(WrittenTo::new());
        }
        let retry = context.retry_policy();
        let pattern = self.index.wildcard();
        let indices = retry.run(|| baseline::indices(&self.client, &pattern)).await?;
        let cluster = Cluster::new(self.client.clone(), retry.clone());
        let mut gone = Vec::new();
        for (name, then) in &saved {
            let is_gone = match uuid_of(name, indices.as_deref()) {
                Some(now) => then.as_deref().is_some_and(|then| !then.is_empty() && then != now),
                None => cluster.visible_indices(name).await?.is_some_and(|found| found.is_empty()),
            };
            gone.extend(is_gone.then(|| name.clone()));
        }
        saved.retain(|name, _| !gone.contains(name));
        // Retention deletes some of a job's indices between its runs, and dated ones during them too.
        let needs_all = context.is_interrupted() && !self.index.needs_document();
        if let Some(name) = gone.first().filter(|_| saved.is_empty() || needs_all) {
            self.refuse_loss(context, name, "the job's earlier runs")?;
        }
        Ok(saved)
    }

    fn refuse_loss(&self, context: &SinkContext, name: &str, writer: &str) -> Result<()> {
        let message = format!("{name} is gone or was made anew, and with it what {writer} wrote");
        if self.allows_missing {
            context.note(message);
            return Ok(());
        }
        let mut error = Error::new(ErrorKind::JobChanged, message);
        if context.job_token().is_some() {
            error = error.with_remedy(Remedy::StartOver);
        }
        Err(error.with_remedy(Remedy::Set("allow_missing")))
    }
}

fn uuid_of<'a>(name: &str, indices: Option<&'a [IndexState]>) -> Option<&'a str> {
    indices?.iter().find(|index| index.name == name).map(|index| &*index.uuid)
}
