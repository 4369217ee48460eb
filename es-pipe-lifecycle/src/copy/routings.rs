//! Notices when a copy has lost a document to another with the same id.
//!
//! An index can hold one id under two routings, each in a shard of its own. In a target with other
//! shards, one may replace the other. So that target then holds fewer documents than the run stored.

use std::collections::BTreeMap;
use std::sync::Mutex;

use es_pipe_client::cluster::Cluster;
use es_pipe_core::{Error, ErrorKind, Outcome, Record, Remedy, Result};
use es_pipe_sinks::IndexName;

use crate::lock;

/// For a run that reads each document of its input once.
#[derive(Debug)]
pub(crate) struct RoutingCheck {
    to: Cluster,
    /// By the name of the target.
    tallies: Mutex<BTreeMap<String, Tally>>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    stored: u64,
    has_routing: bool,
    has_overwritten: bool,
}

impl RoutingCheck {
    pub(crate) fn new(to: Cluster) -> Self {
        Self { to, tallies: Mutex::default() }
    }

    pub(crate) fn note(&self, names: &IndexName, records: &[Record], outcomes: &[Outcome]) {
        let mut tallies = lock(&self.tallies);
        for (record, outcome) in records.iter().zip(outcomes) {
            if matches!(outcome, Outcome::Stored | Outcome::Overwritten)
                && let Ok(name) = names.for_record(record)
            {
                let tally = match tallies.get_mut(&*name) {
                    Some(tally) => tally,
                    None => tallies.entry(name.into_owned()).or_default(),
                };
                tally.stored += 1;
                tally.has_routing |= record.routing().is_some();
                tally.has_overwritten |= *outcome == Outcome::Overwritten;
            }
        }
    }

    /// Counts only the targets in which it can have happened.
    pub(crate) async fn finish(&self) -> Result<()> {
        let tallies = lock(&self.tallies).clone();
        for (name, Tally { stored, has_routing, has_overwritten }) in tallies {
            if has_routing
                && has_overwritten
                && let Some(held) = self.count(&name).await?
                && held < stored
            {
                let message = format!(
                    "{name} was sent {stored} documents and holds {held}: some have one _id under \
                     several routings, and replaced each other in one of its shards. Copy them to \
                     a new index with the source's number of shards, or else let them merge"
                );
                return Err(
                    Error::new(ErrorKind::Output, message).with_remedy(Remedy::Set("merge"))
                );
            }
        }
        Ok(())
    }

    /// `None` for a login that may only write.
    async fn count(&self, name: &str) -> Result<Option<u64>> {
        let count = async {
            self.to.refresh(name).await?;
            self.to.count(name).await
        };
        match count.await {
            Err(error) if error.kind() == ErrorKind::Denied => Ok(None),
            count => count.map(Some),
        }
    }
}
