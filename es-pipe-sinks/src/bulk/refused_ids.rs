//! Destinations that make their own ids, and refuse those that the runner derives.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Mutex;

use es_pipe_core::{Action, ErrorKind, Outcome, Record, Result};

use super::{BulkSink, operation};

/// The destinations that are known to refuse. Each is learnt from its first refusal, since a
/// template may create it and the login may not see its settings.
#[derive(Debug, Default)]
pub(super) struct RefusedIds(Mutex<HashMap<String, ServerIds>>);

/// How a destination makes its ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ServerIds {
    /// From the document, as a time-series index does, so a resend stores nothing twice.
    FromContent,
    Random,
}

impl ServerIds {
    /// What `reason` tells, if it refuses the derived `id`. A mapping error quotes the document,
    /// whose words must decide nothing.
    fn of_refusal(reason: &str, id: &str) -> Option<Self> {
        let is_time_series = reason.contains(&format!("but was [{id}] because"));
        let is_append_only =
            reason.contains(&format!("not allowed with a custom document id {id}"));
        let is_amazons = reason.contains("Document ID is not supported")
            && !reason.contains("parsing_exception");
        match is_time_series {
            true => Some(Self::FromContent),
            false => (is_append_only || is_amazons).then_some(Self::Random),
        }
    }
}

impl BulkSink {
    /// Writes the records, and at once again without their derived ids where those are refused.
    pub(super) async fn write_with_accepted_ids(
        &self,
        records: &[Record],
        actions: &[Action],
    ) -> Result<Vec<Outcome>> {
        let mut outcomes = self.write_without_refused_ids(records, actions).await?;
        let mut refused = Vec::new();
        for (at, (record, outcome)) in records.iter().zip(&outcomes).enumerate() {
            if let Outcome::Rejected(reason) = outcome
                && let Some(id) = record.id().filter(|_| record.has_derived_id())
                && let Some(ids) = ServerIds::of_refusal(reason, id)
            {
                let destination = operation::destination(record, &self.index)?;
                crate::lock(&self.refused_ids.0).insert(destination.into(), ids);
                refused.push(at);
            }
        }
        if refused.is_empty() {
            return Ok(outcomes);
        }
        let (records, actions): (Vec<_>, Vec<_>) =
            refused.iter().map(|&at| (records[at].clone(), actions[at])).unzip();
        // An error would stand for the other records too, which may be stored.
        let again = match self.write_without_refused_ids(&records, &actions).await {
            Err(error) if error.kind().stored_nothing() => {
                vec![Outcome::Retry(error.to_string()); records.len()]
            }
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                vec![Outcome::Unconfirmed(error.to_string()); records.len()]
            }
            again => again?,
        };
        for (at, outcome) in refused.into_iter().zip(again) {
            outcomes[at] = outcome;
        }
        Ok(outcomes)
    }

    async fn write_without_refused_ids(
        &self,
        records: &[Record],
        actions: &[Action],
    ) -> Result<Vec<Outcome>> {
        let mut sent = Cow::Borrowed(records);
        let mut unprotected = Vec::new();
        {
            let refusing = crate::lock(&self.refused_ids.0);
            for (at, record) in records.iter().enumerate() {
                if !refusing.is_empty()
                    && record.has_derived_id()
                    && let Some(&ids) = refusing.get(&*operation::destination(record, &self.index)?)
                {
                    sent.to_mut()[at].set_id(None);
                    unprotected
                        .extend((record.is_replayed() && ids == ServerIds::Random).then_some(at));
                }
            }
        }
        let mut outcomes = self.write_in_order(&sent, actions).await?;
        for at in unprotected {
            if outcomes[at] == Outcome::Stored {
                outcomes[at] = Outcome::MaybeDuplicated;
            }
        }
        Ok(outcomes)
    }
}
