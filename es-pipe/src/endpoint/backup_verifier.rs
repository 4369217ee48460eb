//! Compares a backup with its input. A new restore point is added only once it is verified.
//!
//! An index that is in use has moved on by then, so a difference is allowed where a later write
//! explains it.

use std::sync::Arc;

use es_pipe_client::cluster::Cluster;
use es_pipe_client::store::Store;
use es_pipe_core::{Error, ErrorKind, Remedy, Result, RetryPolicy, Source, async_trait};
use es_pipe_lifecycle::backup::{
    Backup, BackupSettings, Handover, Publication, UnchangedDocuments, writes_to,
};
use es_pipe_lifecycle::compare::{DifferenceKind, Differences};
use es_pipe_sources::IndexSource;

use super::backup::BackupInput;
use crate::input::Input;
use crate::reading::SecondReading;
use crate::verification::{Verification, Verifier};
use crate::verify::Spool;

pub(super) struct BackupVerifier {
    store: Arc<dyn Store>,
    handover: Arc<Handover>,
    indices: Option<Indices>,
}

/// The job's input, if it is in a cluster.
struct Indices {
    cluster: Cluster,
    source: IndexSource,
    /// How many writes they had taken when the job began, if the cluster tells.
    writes: Option<u64>,
}

impl BackupVerifier {
    pub(super) async fn new(
        settings: &BackupSettings,
        source: Option<&IndexSource>,
        retry: &RetryPolicy,
    ) -> Result<Self> {
        settings.handover.hold();
        let mut indices = None;
        if let Some(source) = source {
            let cluster = Cluster::new(source.client().clone(), retry.clone());
            let writes = writes_to(&cluster, source.indices()).await?;
            indices = Some(Indices { cluster, source: source.clone(), writes });
        }
        let store = Arc::clone(&settings.store);
        Ok(Self { store, handover: Arc::clone(&settings.handover), indices })
    }
}

impl Indices {
    /// The point must hold every document that has not been written since, as it is. Each other
    /// document in the point needs a later write.
    async fn verify_tracked(&self, backup: Backup, input: &SecondReading) -> Result<Verification> {
        let unchanged = input.of(Unchanged {
            cluster: self.cluster.clone(),
            page_size: self.source.page_size(),
            backup: backup.clone(),
        });
        let found =
            compare(&unchanged, backup.clone()).await.map_err(|error| match error.kind() {
                ErrorKind::Output => error.with_remedy(Remedy::Set("full")),
                _ => error,
            })?;
        let [missing, different, extra] = counts(&found);
        let is_explained = missing + different == 0
            && extra > 0
            && extra <= backup.writes_since(&self.cluster).await?;
        Ok(if is_explained { explained(&found, extra) } else { Verification::of(&found) })
    }

    /// A full point has no sequence numbers. It must hold just what the job read, and the indices
    /// must have taken enough writes since then to explain the differences.
    async fn verify_full(&self, new: &Publication, input: &SecondReading) -> Result<Verification> {
        let found = compare(input, new.backup()).await?;
        let [missing, different, extra] = counts(&found);
        // An update of a record without an id shows as one that is missing and one that is extra.
        let changed = different + missing.max(extra);
        if changed > 0 {
            let writes = self.writes.zip(writes_to(&self.cluster, self.source.indices()).await?);
            if writes.is_none_or(|(before, now)| changed <= now.saturating_sub(before))
                && new.holds_what_was_written().await?
            {
                return Ok(explained(&found, changed));
            }
        }
        Ok(Verification::of(&found))
    }
}

#[async_trait]
impl Verifier for BackupVerifier {
    async fn verify(&self, input: &SecondReading) -> Result<Verification> {
        let store = &self.store;
        let Some(new) = self.handover.take() else {
            let none =
                || Error::new(ErrorKind::Output, format!("{store} holds no finished backup"));
            let latest = Backup::find(store, None).await?.ok_or_else(none)?;
            return Ok(Verification::of(&compare(input, latest).await?));
        };
        let backup = new.backup();
        let found = match &self.indices {
            Some(indices) if backup.is_tracked() => indices.verify_tracked(backup, input).await?,
            Some(indices) => indices.verify_full(&new, input).await?,
            None => Verification::of(&compare(input, backup).await?),
        };
        match found.is_same() {
            true => new.publish().await?,
            false => tracing::warn!("{store} is left as it was, since the new backup differs"),
        }
        Ok(found)
    }
}

async fn compare(input: &SecondReading, backup: Backup) -> Result<Differences> {
    let spool = Spool::new(input)?;
    spool.add_input(|record| Ok((record, None))).await?;
    spool.add_output(&BackupInput::from(backup), None).await?;
    spool.compare().await
}

fn counts(found: &Differences) -> [u64; 3] {
    [DifferenceKind::Missing, DifferenceKind::Different, DifferenceKind::Extra]
        .map(|kind| found.count(kind))
}

/// The verdict if later writes to so many documents explain all that was found.
fn explained(found: &Differences, changed: u64) -> Verification {
    let same = found.same();
    let summary = format!(
        "{same} of {same} unchanged documents are the same on both sides, and {changed} were \
         written or deleted since they were read"
    );
    Verification::new(true, summary)
        .with_count("missing", 0)
        .with_count("different", 0)
        .with_count("extra", 0)
}

/// The documents that have not been written since a point read them.
struct Unchanged {
    cluster: Cluster,
    page_size: usize,
    backup: Backup,
}

#[async_trait]
impl Input for Unchanged {
    async fn source(&self) -> Result<Box<dyn Source>> {
        Ok(Box::new(UnchangedDocuments::new(self.cluster.clone(), self.page_size, &self.backup)))
    }
}
