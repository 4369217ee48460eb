//! The indices that a checkpointed job has written to, so that it does not go on as if a deleted one
//! still held its documents.

use std::collections::BTreeMap;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Outcome, Record, Remedy, Result, SinkContext};

use super::baseline::{self, IndexState};
use super::{BulkSink, operation};

/// Each destination's uuid, which is saved with the job. It is `None` until it has been asked for, and
/// empty for an alias, a data stream, or a login that may not see it.
pub(super) type WrittenTo = BTreeMap<String, Option<String>>;

impl BulkSink {
    pub(super) fn note_destinations(&self, records: &[Record], outcomes: &[Outcome]) -> Result<()> {
        if self.context.job_token().is_none() {
            return Ok(());
        }
        let mut written_to = crate::lock(&self.written_to);
        for (record, outcome) in records.iter().zip(outcomes) {
            if matches!(outcome, Outcome::Rejected(_) | Outcome::Retry(_) | Outcome::Skipped)
                || record.is_delete()
            {
                continue;
            }
            let name = operation::destination(record, &self.index)?;
            if !written_to.contains_key(&*name) {
                written_to.insert(name.into_owned(), None);
            }
            if self.index.fixed().is_some() {
                break;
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
        let Some(name) = gone.first().filter(|_| saved.is_empty() || needs_all) else {
            return Ok(saved);
        };
        let message = format!(
            "{name} is gone or was made anew, and with it what the job's earlier runs wrote"
        );
        if self.allows_missing {
            context.note(message);
            return Ok(saved);
        }
        let error = Error::new(ErrorKind::JobChanged, message).with_remedy(Remedy::StartOver);
        Err(error.with_remedy(Remedy::Set("allow_missing")))
    }
}

fn uuid_of<'a>(name: &str, indices: Option<&'a [IndexState]>) -> Option<&'a str> {
    indices?.iter().find(|index| index.name == name).map(|index| &*index.uuid)
}
