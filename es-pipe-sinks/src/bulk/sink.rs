//! One attempt at storing records.

use es_pipe_core::{
    Action, Error, Order, Outcome, Record, Resend, Result, Sink, SinkContext, SinkInfo, async_trait,
};
use serde_json::Value;

use super::baseline::{self, Baseline, IndexState};
use super::create_only::LONGEST_WAIT;
use super::state::{self, State};
use super::{BulkSink, operation};
use crate::name_part::NAMED_BY_FIELDS;

#[async_trait]
impl Sink for BulkSink {
    fn info(&self) -> SinkInfo {
        let name = format!("{}/{}", self.client, self.index);
        // Stored in checkpoints as a hash, so the form must not change.
        let action = serde_json::json!(self.action);
        let pipeline = serde_json::json!(self.pipeline);
        let identity = format!("bulk {name} {action} {pipeline}");
        let ids_may_repeat =
            operation::may_overtake(self.action, self.action) && !self.takes_only_create();
        let obstacle = match self.takes_only_create() {
            true => Some("a data stream only takes new documents"),
            false => self.index.needs_document().then_some(NAMED_BY_FIELDS),
        };
        SinkInfo::new(name)
            .with_deletes(true)
            .refusing_changes(obstacle)
            .with_identity(identity)
            .with_order(if ids_may_repeat { Order::PerKey } else { Order::PerKeyDistinct })
            .with_resend(Resend::SafeWithId)
    }

    async fn open(&mut self, context: &SinkContext) -> Result<()> {
        self.create_only.ask(&self.client, &self.index.wildcard(), context.retry_policy()).await?;
        if self.takes_only_create() && !matches!(self.action, Action::Index | Action::Create) {
            let index = &self.index;
            let verb = operation::verb(self.action);
            return Err(Error::usage(format!(
                "{index} is a data stream, which only takes new documents; to {verb} one, \
                 write to its backing index"
            )));
        }
        self.written_to = self.check_earlier_writes(context).await?.into();
        self.first_seen = Default::default();
        self.context = context.clone();
        self.baseline = if context.expects_replays() {
            state::read(context)?.baseline
        } else if context.job_token().is_some() || self.action == Action::Create {
            // Without one, a replay is judged by its text alone, so no fault here ends the run.
            self.ask_for_indices().await.ok().flatten().map(Baseline::of)
        } else {
            None
        };
        Ok(())
    }

    fn prepare(&self, record: &mut Record) -> Option<Outcome> {
        let action = record.action().unwrap_or(self.action);
        // The runner counts deletes by the record's own action.
        if action == Action::Delete {
            record.set_action(Some(action));
        }
        operation::prepare(record, action, &self.index).err().map(Outcome::Rejected)
    }

    async fn write(&self, records: &[Record]) -> Result<Vec<Outcome>> {
        self.refuse_changes_across_indices(records).await?;
        let actions = self.actions(records)?;
        let replacing: Vec<_> = (0..records.len())
            .filter(|&at| actions[at] == Action::Index)
            .map(|at| &records[at])
            .collect();
        // The news that one index has lost an id must not remove another's document.
        let deletes = records.iter().filter(|record| record.is_change() && record.is_delete());
        self.refuse_ids_of_other_indices(&Vec::from_iter(replacing.iter().copied().chain(deletes)))
            .await?;
        self.refuse_ids_of_other_folders(&replacing).await?;
        let outcomes = self.write_with_accepted_ids(records, &actions).await?;
        self.note_destinations(records, &outcomes).await?;
        Ok(outcomes)
    }

    async fn finish(&self) -> Result<()> {
        self.check_own_writes().await?;
        self.mark_folders().await;
        Ok(())
    }

    async fn flush(&self) -> Result<Option<Value>> {
        if self.context.job_token().is_none() {
            return Ok(None);
        }
        let written_to = self.destinations().await;
        let state = State { version: state::VERSION, baseline: self.baseline.clone(), written_to };
        let is_empty = state.baseline.is_none() && state.written_to.is_empty();
        Ok((!is_empty).then(|| serde_json::to_value(state)).transpose()?)
    }
}

impl BulkSink {
    /// One request, unless records with actions of their own must wait for each other.
    pub(super) async fn write_in_order(
        &self,
        records: &[Record],
        actions: &[Action],
    ) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::with_capacity(records.len());
        while outcomes.len() < records.len() {
            let start = outcomes.len();
            let end = start + operation::safe_together(&records[start..], &actions[start..]);
            let wait = match self.send(&records[start..end], &actions[start..end]).await {
                Ok(part) => {
                    outcomes.extend(part);
                    outcomes[start..].iter().find_map(|outcome| match outcome {
                        Outcome::Retry(why) | Outcome::Unconfirmed(why) => {
                            Some(Outcome::retry(why))
                        }
                        _ => None,
                    })
                }
                // These kinds promise that nothing was stored, which is no longer so.
                Err(error) if start > 0 && error.kind().stored_nothing() => {
                    Some(Outcome::Retry(error.to_string()))
                }
                Err(error) => return Err(error),
            };
            if let Some(retry) = wait {
                outcomes.resize(records.len(), retry);
            }
        }
        Ok(outcomes)
    }

    pub(super) fn may_merge(&self) -> bool {
        self.merges || self.context.has_first_defaults()
    }

    fn takes_only_create(&self) -> bool {
        self.index.fixed().is_some_and(|name| self.create_only.names().contains(name))
    }

    fn actions(&self, records: &[Record]) -> Result<Vec<Action>> {
        let create_only = self.create_only.names();
        let action = |record: &Record| match record.action().unwrap_or(self.action) {
            Action::Index if !create_only.is_empty() => {
                let destination = operation::destination(record, &self.index)?;
                Ok(if create_only.contains(&*destination) { Action::Create } else { Action::Index })
            }
            action => Ok(action),
        };
        records.iter().map(action).collect()
    }

    /// The indices behind the output, after one short attempt. `None` if the cluster will not say.
    pub(super) async fn ask_for_indices(&self) -> Result<Option<Vec<IndexState>>> {
        self.ask_for_indices_of(&self.index.wildcard()).await
    }

    pub(super) async fn ask_for_indices_of(&self, name: &str) -> Result<Option<Vec<IndexState>>> {
        let asked = tokio::time::timeout(LONGEST_WAIT, baseline::indices(&self.client, name));
        asked.await.map_err(Error::other)?
    }
}
